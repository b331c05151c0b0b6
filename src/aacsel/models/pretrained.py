"""Start from published weights: PANNs' CNN14 and a transformers BART."""

from __future__ import annotations

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer, BartForConditionalGeneration

from aacsel.api import AacselError
from aacsel.models.checkpoint import load_model
from aacsel.models.cnn14 import Cnn14
from aacsel.models.sizes import BartSize
from aacsel.models.vocabulary import BpeVocabulary

_PANNS_RATE_OF_WINDOW = {256: 8_000, 512: 16_000, 1024: 32_000}


def load_encoder(encoder: Cnn14, path: Path) -> None:
    """Fill `encoder` from a PANNs checkpoint, or from the encoder of an aacsel model folder."""
    rate: int | None
    if path.is_dir():
        donor = load_model(path).encoder
        state, rate = donor.state_dict(), donor.size.sample_rate
    else:
        state = _read_panns(path)
        fourier = state.get("spectrogram_extractor.stft.conv_real.weight")
        rate = None if fourier is None else _PANNS_RATE_OF_WINDOW.get(fourier.shape[-1])
    if rate not in (None, encoder.size.sample_rate):
        raise AacselError(
            f"{path}: is for {rate} Hz audio, and the recipe's encoder for "
            f"{encoder.size.sample_rate} Hz. Set sample_rate, window and hop under [encoder]."
        )
    for name, tensor in encoder.state_dict().items():
        if name not in state or state[name].shape != tensor.shape:
            raise AacselError(
                f"{path}: has no {name} of shape {list(tensor.shape)}. "
                "Use the preset or the [encoder] sizes that it was trained with."
            )
    encoder.load_state_dict(state, strict=False)


def _read_panns(path: Path) -> dict[str, Any]:
    # The 16 kHz file also holds plain NumPy arrays, under the module name of NumPy 1.
    rebuild = np.empty(0).__reduce__()[0]
    arrays: list[Any] = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    arrays += [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?bBhHiIlLfd")]
    try:
        with torch.serialization.safe_globals(arrays):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return dict(checkpoint["model"])
    except OSError as error:
        raise AacselError(f"{path}: cannot be read ({error.strerror}).") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise AacselError(
            f"{path}: not a whole PANNs checkpoint of plain tensors. Download it again."
        ) from error


def read_bart(name: str, size: BartSize) -> tuple[BartSize, BpeVocabulary, dict[str, Any]]:
    """A BART by hub name or folder: `size` with its dimensions, its vocabulary and its weights."""
    try:
        bart = BartForConditionalGeneration.from_pretrained(name)
        vocabulary = BpeVocabulary(AutoTokenizer.from_pretrained(name).backend_tokenizer)
    except (OSError, ValueError) as error:
        raise AacselError(f"The BART {name!r} cannot be loaded: {error}") from error
    config = bart.config
    if (
        config.model_type != "bart"
        or config.scale_embedding
        or config.activation_function != "gelu"
    ):
        raise AacselError(f"{name!r} is not built like facebook/bart-base or bart-large.")
    if config.vocab_size != len(vocabulary):
        bart.resize_token_embeddings(len(vocabulary))
    size = replace(
        size,
        width=config.d_model,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        heads=config.decoder_attention_heads,
        feed_forward=config.decoder_ffn_dim,
        positions=config.max_position_embeddings,
    )
    return size, vocabulary, bart.state_dict()
