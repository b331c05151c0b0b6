"""Choose a device, and load a model of any backend onto it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Captioner, Component, ModelTraits, StepModel
from aacsel.models.card import BACKEND, MODEL_FILES, is_trained, read_card
from aacsel.models.hub.names import HUB_BACKEND, WHAT_TO_NAME, is_hub_folder, located
from aacsel.plugins import registry
from aacsel.support import hub
from aacsel.support.devices import pick_device
from aacsel.support.files import stamp

Model = StepModel | Captioner
_TINY_PARAMETERS = 1_000_000


def is_out_of_memory(error: BaseException | None) -> bool:
    import torch

    if isinstance(error, AacselError):  # Which is how a plugin's errors arrive.
        error = error.__cause__
    # MPS and the CPU raise a plain RuntimeError.
    said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def is_tiny(model: object) -> bool:
    return ModelTraits.of(model).size < _TINY_PARAMETERS


@contextmanager
def threads_for(model: object) -> Iterator[None]:
    """Run a tiny model on one thread.

    Its operations are so short that a second thread gains little, and makes it several times
    slower as soon as another program takes a core.
    """
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1 if is_tiny(model) else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class StoredModel:
    """Where a model is, and what loads it."""

    path: Path
    backend: str | None = None
    """None goes by the folder's model.json or config.json, and takes aacsel's own for a file."""
    options: Mapping[str, Any] = field(default_factory=dict)
    base: Path = Path()
    """What paths in `options` are relative to."""

    @classmethod
    def on_hub(cls, name: str) -> StoredModel:
        return cls(Path(name), HUB_BACKEND, {"model": name})

    def component(self) -> Component:
        if not (self.backend or is_trained(self.path)) and is_hub_folder(self.path):
            return registry.find("backend", HUB_BACKEND)
        name = self.backend or (BACKEND if self.path.is_file() else read_card(self.path)["backend"])
        return registry.find("backend", name)

    def settings(self) -> Any:
        """`options` as the backend's own dataclass."""
        where = f"{self.path}: options"
        return registry.options_for(self.component(), self.options, where, self.base)

    def with_prompt(self, prompt: str) -> StoredModel | None:
        """None if its backend has no option `prompt`."""
        if not hasattr(self.settings(), "prompt"):
            return None
        return replace(self, options={**self.options, "prompt": prompt})

    @property
    def has_files(self) -> bool:
        """Whether its `identity` is sure to change with its weights."""
        is_named = self.component().name == HUB_BACKEND and bool(self.settings().model)
        return self.path.exists() or is_named

    def identity(self) -> object:
        """What changes with the backend's code or options, or any file that the model may read.

        A file counts by its size and its times, since a plugin's may be of any size.
        """
        backend, options = self.component(), self.settings()
        named = fields(options) if options else ()
        given = [getattr(options, one.name) for one in named if one.compare]
        files: list[Path] = []
        if backend.name == HUB_BACKEND and self.has_files:
            with hub.loading(options.model or str(self.path), WHAT_TO_NAME):
                model = located(options.model or self.path)
                return registry.identity(backend), given, model.prompt, model.identity()
        if self.path.is_dir() and backend.name == BACKEND:
            files += [self.path / name for name in MODEL_FILES]
        else:
            for path in (self.path, *(one for one in given if isinstance(one, Path))):
                files += [path, *sorted(path.rglob("*"))]
        stamps = [stamp(file) for file in files if file.is_file()]
        return registry.identity(backend), str(self.path.absolute()), given, stamps

    def vocabulary(self) -> str | None:
        """The fingerprint of it that model.json gives, which saves loading the model to ask."""
        card = read_card(self.path) if is_trained(self.path) else {}
        known = card.get("vocabulary") if self.backend in (None, card.get("backend")) else None
        return known if isinstance(known, str) else None

    def described(self, name: str) -> str:
        """A member's name in a message, with the plugin that its model comes from."""
        backend = self.component()
        return (
            f"{name} (the {registry.named(backend)})" if registry.is_third_party(backend) else name
        )

    def load(self, device: str, precision: str = "auto") -> Model:
        """A model to caption with. It may share its parts with others, so it is never trained."""
        from aacsel.models.checked import checked
        from aacsel.models.runtime import Runtime

        backend, options, device = self.component(), self.settings(), pick_device(device)
        # A Hugging Face model's default depends on how it is stored.
        if precision == "auto" and backend.name != HUB_BACKEND:
            precision = "float32"
        with registry.isolated(backend), Runtime(precision).batch():
            model = registry.load(backend)(self.path, device, options)
            if not isinstance(model, StepModel | Captioner):
                raise AacselError(
                    f"The {registry.named(backend)} gave neither a step model nor a captioner."
                )
        return checked(model, backend) if registry.is_third_party(backend) else model
