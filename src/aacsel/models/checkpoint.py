"""Save and load a caption model as a folder of safetensors and JSON."""

from __future__ import annotations

import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

import safetensors.torch
import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import nn

from aacsel import __version__
from aacsel.api import AacselError, current_run
from aacsel.models.bart import BpeVocabulary
from aacsel.models.caption_model import CaptionModel, Layout
from aacsel.models.card import (
    BACKEND,
    CARD_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    encoder_size,
    read_card,
    write_card,
)
from aacsel.models.encoders.base import Encoder
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.encoders.stored import StoredFeatures
from aacsel.models.sizes import (
    BLOCKS,
    ENCODER_TYPES,
    POOLED_BLOCKS,
    AnySize,
    BartSize,
    EncoderSize,
    FeatureSize,
)
from aacsel.support import settings
from aacsel.support.files import read_text, replacing, sha256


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
        raise _misfit(path, error) from error


def _misfit(path: Path, error: Exception) -> AacselError:
    cause = str(error).splitlines()[-1].strip()
    return AacselError(f"{path}: the weights do not fit {CARD_FILE} ({cause}).")


def save_model(model: CaptionModel, folder: Path, **details: object) -> None:
    """Write the folder's three files, leaving any others in it alone. `details` go in the card."""
    with replacing(folder / WEIGHTS_FILE) as weights, replacing(folder / TOKENIZER_FILE) as words:
        save_weights(model, weights)
        words.write_bytes(model.vocabulary.tokenizer.to_str().encode())
        shutil.copymode(words, weights)  # safetensors would make it private to its owner.
        digest = sha256(weights)
    size = model.encoder.size
    (encoder_type,) = (name for name, kind in ENCODER_TYPES.items() if isinstance(size, kind))
    bart = {key: value for key, value in asdict(model.bart_size).items() if value is not None}
    write_card(
        folder,
        BACKEND,
        aacsel=__version__,
        weights_sha256=digest,
        vocabulary=model.vocabulary.fingerprint,
        layout=model.layout,
        encoder_type=encoder_type,
        encoder=asdict(size),
        bart=bart,
        **details,
    )


def new_encoder(size: AnySize, layout: Layout = "aacsel") -> Encoder:
    """Its weights are random."""
    if isinstance(size, EncoderSize):
        return Cnn14(size, BLOCKS if layout == "wavcaps" else POOLED_BLOCKS)
    if isinstance(size, FeatureSize):
        return StoredFeatures(size)
    from aacsel.models.encoders.hub import new_hub_encoder

    return new_hub_encoder(size)


def load_model(path: Path, device: str = "cpu", options: None = None) -> CaptionModel:
    """A model of its own, from a model folder or from a checkpoint file of WavCaps."""
    if path.is_file():
        from aacsel.models.wavcaps import read_wavcaps

        return read_wavcaps(path, device)
    card, where = read_card(path), str(path / CARD_FILE)
    layout: Any = card.get("layout", "aacsel")
    if layout not in get_args(Layout):
        raise AacselError(f"{where}: has a layout that this aacsel does not know. Upgrade aacsel.")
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
                "Copy the folder again, or train it again."
            )
    encoder = partial(new_encoder, encoder_size(path), layout)
    bart = settings.build(BartSize, card.get("bart"), f"{where}: bart")
    try:
        tensors = safetensors.torch.load_file(path / WEIGHTS_FILE)
        return CaptionModel.from_tensors(encoder, bart, vocabulary, layout, tensors, device)
    except (OSError, SafetensorError, ValueError) as error:
        raise _misfit(path / WEIGHTS_FILE, error) from error


def load_to_caption(path: Path, device: str = "cpu", options: None = None) -> CaptionModel:
    """A model that must not be trained: its encoder is one with every identical one so loaded."""
    model = load_model(path, device)
    model.encoder = model.encoder.shared()
    if current_run().precision == "bfloat16":
        model.bart.bfloat16()
    return model
