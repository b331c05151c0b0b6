"""`aacsel.import_model`."""

from __future__ import annotations

from pathlib import Path

from aacsel.api import AacselError
from aacsel.models.card import MODEL_FILES
from aacsel.support.files import sha256
from aacsel.support.spelling import setting


def import_model(
    checkpoint: str | Path,
    output: str | Path,
    *,
    bart: str | Path | None = None,
    force: bool = False,
) -> Path:
    """Convert one of WavCaps' CNN14-BART checkpoints to a model folder, and return the folder.

    `bart` is the Hugging Face name or the folder that gives the tokenizer, if not the one that the
    checkpoint names. Only `force` replaces a model.
    """
    checkpoint, output = Path(checkpoint), Path(output)
    if not checkpoint.is_file():
        raise AacselError(f"{checkpoint}: no such file. Name the checkpoint, a .pt file.")
    if output.exists() and not output.is_dir():
        raise AacselError(f"{output}: is a file. Name a folder for the model.")
    for path in (output / name for name in MODEL_FILES):
        if path.exists() and path.samefile(checkpoint):
            raise AacselError(f"{path}: is also the input, and would be lost. Name another folder.")
        if path.exists() and not force:
            raise AacselError(
                f"{output}: already holds {path.name}. {setting('force', True)} replaces the model."
            )
    from aacsel.models.checkpoint import save_model
    from aacsel.models.wavcaps import read_wavcaps

    model = read_wavcaps(checkpoint, bart=None if bart is None else str(bart))
    source = {"file": checkpoint.name, "sha256": sha256(checkpoint)}
    save_model(model, output, rl=False, imported=source)
    return output
