"""Put a transformers network on its devices, and a peft adapter on the network."""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from aacsel.api import AacselError
from aacsel.models.hub.names import PublicModel
from aacsel.support import hub
from aacsel.support.cache import digest
from aacsel.support.spelling import setting

# Where these stand in a weight's name differs between releases of transformers and of peft.
_WRAPPERS = {"base_model", "model", "thinker", "language_model", "base_layer"}
_VOICE = {"talker", "token2wav", "code2wav"}  # Parts of Qwen's Omni models that are not loaded.
_USABLE_SHARE = 0.9
"""Of a GPU's free memory, for weights."""
_in_use: WeakValueDictionary[str, Any] = WeakValueDictionary()


def read_network(kind: Any, name: str, config: Any, device: str, dtype: torch.dtype) -> Any:
    """On the device "meta" it has only its shapes, and no weights are fetched."""
    if device == "meta":
        return _blank(kind, config).to(dtype)
    devices = device_map(name, _blank(kind, config), device, dtype) if "cuda" in device else device
    folder = hub.model_folder(name, "generation_config.json")
    return hub.pretrained_network(kind, folder, dtype=dtype, device_map=devices)


def _blank(kind: Any, config: Any) -> Any:
    build = getattr(kind, "from_config", kind)
    with torch.device("meta"):
        return build(deepcopy(getattr(config, "thinker_config", config)))


def device_map(name: str, blank: Any, device: str, dtype: torch.dtype) -> str:
    """One GPU if the weights fit on it. Else all of them, unless `device` has a number."""
    torch.cuda.empty_cache()
    gpus = [device] if ":" in device else [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    needed = blank.num_parameters() * dtype.itemsize
    if needed <= _USABLE_SHARE * torch.cuda.mem_get_info(device)[0]:
        return device
    free = sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    if needed <= _USABLE_SHARE * free:
        return "auto"
    halved = f"{setting('precision', 'bfloat16')}, " if dtype == torch.float32 else ""
    raise AacselError(
        f"{name}: its weights take {needed / 1e9:.1f} GB, too much for the {free / 1e9:.1f} GB "
        f"that are free on {', '.join(gpus)}. Use {halved}more GPUs, a smaller model, or "
        f"{setting('device', 'cpu')}."
    )


def shared_network(kind: Any, name: str, config: Any, device: str, dtype: torch.dtype) -> Any:
    """Modules of its own, to put an adapter on, around weights that are in memory only once."""
    key = digest([PublicModel(name).identity(), device, str(dtype)])
    if (base := _in_use.get(key)) is None:
        base = _in_use[key] = read_network(kind, name, config, device, dtype)
    network = deepcopy(base, {id(one): one for one in (*base.parameters(), *base.buffers())})
    network.original = (base,)  # It stays in `_in_use` meanwhile. A tuple is no submodule.
    return network


class Adapter:
    """A peft adapter as it was saved, by aacsel or by any other program."""

    def __init__(self, source: str | Path) -> None:
        import peft

        folder = str(hub.model_folder(source))
        self._config: Any = peft.PeftConfig.from_pretrained(folder)
        if self._config.is_prompt_learning:
            raise ValueError("it is a learned prompt, and aacsel takes adapters such as LoRA")
        saved = peft.load_peft_weights(folder, "cpu")
        self._weights: dict[str, Tensor] = {
            _plain(name): one for name, one in saved.items() if _VOICE.isdisjoint(name.split("."))
        }

    @property
    def changes_base(self) -> bool:
        """As one does that has its own biases or embeddings, or that starts as PiSSA does."""
        plain = getattr(self._config, "init_lora_weights", None) in (True, False, "gaussian")
        return not (plain and all(".lora_" in name for name in self._weights))

    @property
    def changes_encoder(self) -> bool:
        parts = {part for name in self._weights for part in name.split(".")}
        return not parts.isdisjoint({"encoder", "audio_tower", "multi_modal_projector"})

    def put_on(self, network: Any) -> Any:
        """Change `network` in place, and give the `PeftModel` around it."""
        import peft

        adapted = {name.partition(".lora_")[0] for name in self._weights if ".lora_" in name}
        if modules := [name for name, _ in network.named_modules() if _plain(name) in adapted]:
            self._config.target_modules = set(modules)
        self._config.task_type, self._config.inference_mode = None, False
        self._config.base_model_name_or_path = (
            None  # Else peft warns that the cache's path differs.
        )
        self.fill(model := peft.get_peft_model(network, self._config))
        return model

    def fill(self, model: Any) -> None:
        """peft leaves out weights whose names do not match, and this refuses them."""
        import peft

        wanted = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
        names = {_plain(name): name for name in (*model.state_dict(), *wanted)}
        if strange := self._weights.keys() - names.keys():
            raise ValueError(f"its base model has no place for {min(strange)}")
        if missing := {*map(_plain, wanted)} - self._weights.keys():
            raise ValueError(f"its weights lack {min(missing)}")
        peft.set_peft_model_state_dict(model, {names[n]: one for n, one in self._weights.items()})


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)
