"""The detector's network: BERT, and a linear head on its first token."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertModel

from aacsel.api import AacselError
from aacsel.support import progress
from aacsel.support.devices import metric_device
from aacsel.support.pickles import NotPlainTensors, read_torch_file

MAX_TOKENS = 64
BATCH_SIZE = 32
OUTPUTS = 6
_HEAD_WIDTH = 64
"""Of every published BERT. It is the one dimension that the weights' shapes do not show."""


class ErrorModel:
    def __init__(self, checkpoint: Path, vocabulary: Path) -> None:
        try:
            saved = read_torch_file(checkpoint)
            # Building draws initial weights, which must not disturb a caller's seeded run.
            with torch.random.fork_rng(devices=[]):
                self._network = _build(saved["state_dict"])
        except (NotPlainTensors, LookupError, RuntimeError, TypeError) as error:
            raise AacselError(
                f"{checkpoint}: not the plain weights of FENSE's detector. "
                "Run `aacsel setup detector`."
            ) from error
        self._tokenizer = BertWordPieceTokenizer(str(vocabulary), lowercase=True)
        self._tokenizer.enable_truncation(MAX_TOKENS)

    @torch.no_grad()
    def probabilities(self, texts: Sequence[str]) -> list[list[float]]:
        """Six per text. Texts of like length share a batch, which leaves little padding."""
        tokens = [torch.tensor(self._tokenizer.encode(text).ids) for text in texts]
        by_length = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        result, device = torch.empty(len(texts), OUTPUTS), metric_device()
        self._network.to(device)
        with progress.task("Fluency detector", len(texts)) as advance:
            for start in range(0, len(texts), BATCH_SIZE):
                batch = by_length[start : start + BATCH_SIZE]
                result[batch] = self._logits([tokens[i] for i in batch], device).sigmoid().cpu()
                advance(len(batch))
        return result.tolist()

    def _logits(self, tokens: list[torch.Tensor], device: str) -> torch.Tensor:
        padded = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)
        lengths = torch.tensor([len(row) for row in tokens])
        mask = torch.arange(padded.shape[1]) < lengths[:, None]
        states = self._network["encoder"](padded.to(device), mask.long().to(device))
        logits: torch.Tensor = self._network["clf"](states.last_hidden_state[:, 0])
        return logits


def _build(weights: Mapping[str, torch.Tensor]) -> torch.nn.ModuleDict:
    """The network that the weights' shapes describe, so that no configuration is downloaded."""
    words, width = weights["encoder.embeddings.word_embeddings.weight"].shape
    config = BertConfig(
        vocab_size=words,
        hidden_size=width,
        num_attention_heads=width // _HEAD_WIDTH,
        num_hidden_layers=sum(key.endswith(".intermediate.dense.bias") for key in weights),
        intermediate_size=len(weights["encoder.encoder.layer.0.intermediate.dense.bias"]),
        max_position_embeddings=len(weights["encoder.embeddings.position_embeddings.weight"]),
    )
    network = torch.nn.ModuleDict(
        {"encoder": BertModel(config), "clf": torch.nn.Linear(width, OUTPUTS)}
    )
    # The transformers of 2021 saved this constant among the weights.
    stale = "encoder.embeddings.position_ids"
    network.load_state_dict({key: value for key, value in weights.items() if key != stale})
    return network.eval()
