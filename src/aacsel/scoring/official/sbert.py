"""FENSE's sentence model, as `aacsel setup` keeps it: a folder, where the other parts are files."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from aacsel.api import AacselError
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.official.parts import parts_folder, writing
from aacsel.support import hub
from aacsel.support.files import read_text

_SHAPE: dict[str, object] = {
    "model_type": "bert",
    "num_hidden_layers": 6,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "vocab_size": 30522,
    "modules": ["Transformer", "Pooling"],
    "pooling": "mean",
}
_RECORD = "identity.txt"
"""No checksum of the model is pinned, so damage is told by the one that it had at setup."""


def problem() -> str | None:
    folder = sentence_files.set_up_folder()
    if not folder.is_dir():
        return sentence_files.NOT_SET_UP
    try:
        whole = SentenceModel(folder).identity == read_text(folder / _RECORD)
    except AacselError:
        whole = False
    return None if whole else "FENSE's sentence model is damaged: run `aacsel setup sbert`."


def install(folder: Path | None, *, download: bool) -> list[str]:
    """From `folder`, else Hugging Face's cache or site. Returns the places that were filled."""
    if problem() is None:
        return []
    name, target = OFFICIAL_SENTENCE_MODEL, sentence_files.set_up_folder()
    source = (folder and _copy_in(folder, target)) or sentence_files.cached_snapshot(name)
    if source is None and not download:
        raise AacselError(
            f"FENSE's sentence model is not on this machine. Run `aacsel setup sbert --from "
            f"FOLDER` on a folder that holds {target.name}, or allow downloads."
        )
    source = source or sentence_files.download(name)
    files = [file.relative_to(source) for file in sentence_files.files_in(source)]
    model = SentenceModel(source)
    _require_official(model)
    with writing(), tempfile.TemporaryDirectory(prefix=".", dir=parts_folder()) as scratch:
        copy = Path(scratch, "copy")
        for file in files:
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, copy / file)
        (copy / _RECORD).write_text(model.identity, encoding="ascii")
        target.parent.mkdir(exist_ok=True)
        if target.exists():
            target.rename(Path(scratch, "damaged"))
        copy.rename(target)
    return [(target / file).relative_to(parts_folder()).as_posix() for file in files]


def _require_official(model: SentenceModel) -> None:
    """A folder's name proves nothing, and this copy's scores will count as official."""
    with hub.loading(str(model.folder), "Get its files again."):  # Such as one that was cut short.
        network = model.network
        found = {name: getattr(network.transformers_model.config, name, None) for name in _SHAPE}
        found["modules"] = [type(module).__name__ for module in network]
        found["pooling"] = getattr(network[-1], "pooling_mode", None)
    for name, official in _SHAPE.items():
        if found[name] != official:
            raise AacselError(
                f"{model.folder}: is not {OFFICIAL_SENTENCE_MODEL}, whose {name} is {official} "
                f"and not {found[name]}. Name it with --sentence-model instead."
            )


def _copy_in(folder: Path, target: Path) -> Path | None:
    """A folder of the model's name at any depth, or its snapshot in a Hugging Face cache."""
    for config in sorted(folder.resolve().rglob("modules.json")):
        found = config.parent
        named = found.parents[1] if found.parent.name == "snapshots" else found
        is_it = named.name.rpartition("--")[2].lower() == target.name.lower()
        if is_it and found != target.resolve():
            return found
    return None
