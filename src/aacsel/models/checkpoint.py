"""Save and load a CNN14-BART as a folder of safetensors and JSON."""

from __future__ import annotations

import shutil
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import nn

from aacsel import __version__, settings
from aacsel.api import AacselError
from aacsel.data.files import read_text, replacing, sha256
from aacsel.models.card import CARD_FILE, TOKENIZER_FILE, WEIGHTS_FILE, read_card, write_card
from aacsel.models.cnn14_bart import Cnn14Bart
from aacsel.models.sizes import BartSize, EncoderSize
from aacsel.models.vocabulary import BpeVocabulary

BACKEND = "cnn14-bart"


def _tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    """The model's state, with a tensor that several layers share under its first name only."""
    unique: dict[int, tuple[str, torch.Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        unique.setdefault(id(tensor), (name, tensor.detach()))
    return dict(unique.values())


def save_weights(model: nn.Module, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in _tensors(model).items()}
    try:
        safetensors.torch.save_file(tensors, path)
    except SafetensorError as error:
        raise AacselError(f"{path.parent}: the weights cannot be written ({error}).") from error


def load_weights(model: nn.Module, path: Path) -> None:
    try:
        tensors = safetensors.torch.load_file(path)
        if tensors.keys() != _tensors(model).keys():
            raise RuntimeError("they are for other layers")
        model.load_state_dict(tensors, strict=False)
    except (OSError, SafetensorError, RuntimeError) as error:
        cause = str(error).splitlines()[-1].strip()
        raise AacselError(f"{path}: the weights do not fit {CARD_FILE} ({cause}).") from error


def save_model(model: Cnn14Bart, folder: Path, **details: object) -> None:
    """Write the folder's three files, leaving any others in it alone. `details` go in the card."""
    with replacing(folder / WEIGHTS_FILE) as weights, replacing(folder / TOKENIZER_FILE) as words:
        save_weights(model, weights)
        words.write_bytes(model.vocabulary.tokenizer.to_str().encode())
        shutil.copymode(words, weights)  # safetensors would make it private to its owner.
        digest = sha256(weights)
    write_card(
        folder,
        BACKEND,
        aacsel=__version__,
        weights_sha256=digest,
        vocabulary=model.vocabulary.fingerprint,
        encoder=asdict(model.encoder.size),
        bart=asdict(model.bart_size),
        **details,
    )


def load_model(path: Path, device: str = "cpu", options: None = None) -> Cnn14Bart:
    card, where = read_card(path), str(path / CARD_FILE)
    text = read_text(path / TOKENIZER_FILE)
    try:
        vocabulary = BpeVocabulary(Tokenizer.from_str(text))
    except Exception as error:  # tokenizers raises nothing narrower.
        raise AacselError(f"{path / TOKENIZER_FILE}: not a usable tokenizer: {error}") from error
    for file, found, key in (
        (TOKENIZER_FILE, vocabulary.fingerprint, "vocabulary"),
        (WEIGHTS_FILE, sha256(path / WEIGHTS_FILE), "weights_sha256"),
    ):
        if found != card.get(key):
            raise AacselError(
                f"{path / file}: cut short, or from another run than {CARD_FILE}. "
                "Copy the folder again, or retrain with --force."
            )
    model = Cnn14Bart(
        settings.build(EncoderSize, card.get("encoder"), f"{where}: encoder"),
        settings.build(BartSize, card.get("bart"), f"{where}: bart"),
        vocabulary,
    )
    load_weights(model, path / WEIGHTS_FILE)
    return model.to(device).eval()
