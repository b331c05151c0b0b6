"""model.json, which makes a folder a model. Reading it needs no torch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.models.sizes import ENCODER_TYPES, AnySize
from aacsel.support import settings
from aacsel.support.files import read_text, write_text
from aacsel.support.formats import check_format

CARD_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "model.json", "model.safetensors", "tokenizer.json"
BACKEND = "cnn14-bart"
"""aacsel's own."""
MODEL_FILES = (CARD_FILE, WEIGHTS_FILE, TOKENIZER_FILE)
MODEL_FORMAT = 3
"""2 added `layout`. 3 added `encoder_type`, and BART's attention and activation dropout."""


def is_trained(folder: Path) -> bool:
    return (folder / CARD_FILE).is_file()


def read_card(folder: Path) -> dict[str, Any]:
    path = folder / CARD_FILE
    if not path.is_file():
        raise AacselError(f"{folder}: holds no trained model ({CARD_FILE}). Run `aacsel train`.")
    try:
        card = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise AacselError(f"{path}: not valid JSON: {error}.") from error
    if not isinstance(card, dict) or not isinstance(card.get("backend"), str):
        raise AacselError(f"{path}: not an aacsel model, as it names no backend.")
    check_format(card.get("format"), MODEL_FORMAT, path)
    return card


def encoder_size(folder: Path) -> AnySize:
    card, where = read_card(folder), folder / CARD_FILE
    if (size := ENCODER_TYPES.get(str(card.get("encoder_type", "cnn14")))) is None:
        raise AacselError(
            f"{where}: has an encoder that this aacsel does not know. Upgrade aacsel."
        )
    return settings.build(size, card.get("encoder"), f"{where}: encoder")


def write_card(folder: Path, backend: str, **details: object) -> None:
    card = {"format": MODEL_FORMAT, "backend": backend, **details}
    write_text(folder / CARD_FILE, json.dumps(card, indent=2, ensure_ascii=False) + "\n")
