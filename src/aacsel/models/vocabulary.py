"""BART's byte-level BPE: a published vocabulary, or one learned from the training captions."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from aacsel.api import AacselError

_START, _PAD, _END = "<s>", "<pad>", "</s>"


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
