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
_ADVICE = "Give a BART such as facebook/bart-base, or a folder saved with its tokenizer."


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


def check_bart(name: str, size: BartSize) -> tuple[BartSize, BpeVocabulary]:
    """`size` with the BART's dimensions, and its vocabulary. No weights are fetched or read."""
    with hub.loading(name, _ADVICE):
        folder = hub.model_folder(name, hub.TOKENIZER, weights=False)
        config = hub.pretrained(AutoConfig, folder)
        if (
            config.model_type != "bart"
            or config.scale_embedding
            or config.activation_function != "gelu"
            or config.encoder_attention_heads != config.decoder_attention_heads
            or config.encoder_ffn_dim != config.decoder_ffn_dim
        ):
            raise AacselError(f"{name!r} is not built like facebook/bart-base or bart-large.")
        tokenizer = hub.pretrained(AutoTokenizer, folder)
        hub.check_tokenizer(tokenizer, config.vocab_size)
        unset = (key for key in INNER_DROPOUTS if getattr(size, key) is None)
        dropouts: dict[str, Any] = {key: getattr(config, key) or None for key in unset}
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
        return size, BpeVocabulary(tokenizer.backend_tokenizer)


def read_bart(name: str, size: BartSize) -> tuple[BartSize, BpeVocabulary, dict[str, Any]]:
    """A BART by hub name or folder: `size` with its dimensions, its vocabulary and its weights."""
    size, vocabulary = check_bart(name, size)
    with hub.loading(name, _ADVICE):
        bart = hub.pretrained_network(BartForConditionalGeneration, hub.model_folder(name))
    if bart.config.vocab_size != len(vocabulary):
        bart.resize_token_embeddings(len(vocabulary))
    return size, vocabulary, bart.state_dict()
