"""Choose a device, and load a model of any backend onto it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Captioner, StepModel
from aacsel.models.card import read_card
from aacsel.plugins import registry

Model = StepModel | Captioner


def pick_device(name: str = "auto") -> str:
    """`auto` takes CUDA, then MPS, then the CPU. A named device must be present."""
    import torch

    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    present += ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = name.strip().lower()
    if name != "auto" and name not in present:
        raise AacselError(f"No device {name!r} here. Use auto or one of: {', '.join(present)}.")
    return present[0] if name == "auto" else name


@dataclass(frozen=True)
class Weights:
    path: Path
    backend: str | None = None
    """None takes the one that the folder's model.json names."""
    options: Mapping[str, Any] = field(default_factory=dict)
    base: Path = Path()
    """What paths in `options` are relative to."""

    def load(self, device: str) -> Model:
        backend = registry.find("backend", self.backend or read_card(self.path)["backend"])
        options = registry.options_for(backend, self.options, f"{self.path}: options", self.base)
        model = registry.resolve(backend.target)(self.path, pick_device(device), options)
        if not isinstance(model, StepModel | Captioner):
            raise AacselError(
                f"The backend {backend.name} gave neither a step model nor a captioner."
            )
        return model
