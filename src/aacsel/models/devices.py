"""Hand work to a device without waiting for it, and size that work by its memory."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor


def upload(values: Any, device: torch.device) -> Tensor:
    """The host's values on `device`. A plain copy would wait for all that a GPU has queued."""
    tensor = torch.as_tensor(values, device="cpu")
    if device.type == "cuda" and tensor.numel() and torch.cuda.is_initialized():
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def free_bytes(device: torch.device) -> float:
    """What this process can still take of a CUDA device. Infinite for any other."""
    if device.type != "cuda" or not torch.cuda.is_initialized():
        return math.inf
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept
