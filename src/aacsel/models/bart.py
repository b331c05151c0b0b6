"""BART's byte-level vocabulary, published or learned, and reading a published BART."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoTokenizer, BartForConditionalGeneration

from aacsel.api import AacselError
from aacsel.models.sizes import INNER_DROPOUTS, BartSize
from aacsel.support import hub

_START, _PAD, _END = "<s>", "<pad>", "</s>"
_BYTES = 256


class BpeVocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        # A caption that holds the text "</s>" must not end there.
        tokenizer.encode_special_tokens = True
        special: list[Any] = [tokenizer.token_to_id(token) for token in (_START, _PAD, _END)]
        if None in special:
            raise AacselError(f"Not a BART vocabulary: it lacks {_START}, {_PAD} or {_END}.")
        self.start_token, self.pad_token, self.end_token = map(int, special)
        self.prefix = (self.end_token, self.start_token)
        """What BART's decoder reads before the first word."""

    @classmethod
    def learn(cls, captions: Iterable[str], max_size: int) -> BpeVocabulary:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=max_size,
            special_tokens=[_START, _PAD, _END],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(captions, trainer)
        return cls(tokenizer)

    def __len__(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    @cached_property
    def fingerprint(self) -> str:
        table = json.dumps(self.tokenizer.get_vocab(), sort_keys=True)
        return hashlib.sha256(table.encode()).hexdigest()[:16]

    def encode(self, caption: str) -> list[int]:
        """The caption's tokens, then the end token."""
        return [*self.tokenizer.encode(caption, add_special_tokens=False).ids, self.end_token]

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.tokenizer.decode(list(tokens), skip_special_tokens=True).split())


def _unloadable(name: str, cause: object) -> AacselError:
    first_line = str(cause).strip().partition("\n")[0].rstrip(".")
    return AacselError(
        f"The BART {name!r} cannot be loaded: {first_line}. Give a Hugging Face name such as "
        "facebook/bart-base, or a folder saved with its tokenizer."
    )


def check_bart(name: str, size: BartSize) -> tuple[BartSize, BpeVocabulary]:
    """`size` with the BART's dimensions, and its vocabulary. No weights are fetched or read."""
    try:
        folder = hub.model_folder(name, hub.TOKENIZER, weights=False)
        config = hub.pretrained(AutoConfig, folder)
        tokenizer = hub.pretrained(AutoTokenizer, folder).backend_tokenizer
    except Exception as error:  # The classes vary with the versions of transformers and its hub.
        raise _unloadable(name, error) from error
    if (
        config.model_type != "bart"
        or config.scale_embedding
        or config.activation_function != "gelu"
        or config.encoder_attention_heads != config.decoder_attention_heads
        or config.encoder_ffn_dim != config.decoder_ffn_dim
    ):
        raise AacselError(f"{name!r} is not built like facebook/bart-base or bart-large.")
    vocabulary = BpeVocabulary(tokenizer)
    # Without the tokenizer's files, transformers 5 makes one of only the special tokens.
    if len(vocabulary) < min(_BYTES, config.vocab_size // 2):
        raise _unloadable(name, "its tokenizer is missing")
    unset = (key for key in INNER_DROPOUTS if getattr(size, key) is None)
    dropouts: dict[str, Any] = {key: getattr(config, key) or None for key in unset}
    try:
        size = replace(
            size,
            width=config.d_model,
            encoder_layers=config.encoder_layers,
            decoder_layers=config.decoder_layers,
            heads=config.decoder_attention_heads,
            feed_forward=config.decoder_ffn_dim,
            positions=config.max_position_embeddings,
            **dropouts,
        )
    except ValueError as error:
        raise _unloadable(name, error) from error
    return size, vocabulary


def read_bart(name: str, size: BartSize) -> tuple[BartSize, BpeVocabulary, dict[str, Any]]:
    """A BART by hub name or folder: `size` with its dimensions, its vocabulary and its weights."""
    size, vocabulary = check_bart(name, size)
    try:
        bart, report = hub.pretrained(
            BartForConditionalGeneration, hub.model_folder(name), output_loading_info=True
        )
    except Exception as error:
        raise _unloadable(name, error) from error
    if missing := sorted(key for key in report["missing_keys"] if ".layers." in key):
        raise _unloadable(name, f"its weights lack {missing[0]}")
    if bart.config.vocab_size != len(vocabulary):
        bart.resize_token_embeddings(len(vocabulary))
    return size, vocabulary, bart.state_dict()
