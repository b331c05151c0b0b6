"""The detector's network: BERT, and a linear head on its first token."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertModel

from aacsel.api import AacselError
from aacsel.support.devices import metric_device
from aacsel.support.pickles import NotPlainTensors, read_torch_file

MAX_TOKENS = 64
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
        self._tokenizer.enable_padding()

    @torch.no_grad()
    def probabilities(self, texts: list[str]) -> torch.Tensor:
        """[texts, OUTPUTS], on the CPU."""
        device, encoded = metric_device(), self._tokenizer.encode_batch(texts)
        tokens = torch.tensor([one.ids for one in encoded], device=device)
        mask = torch.tensor([one.attention_mask for one in encoded], device=device)
        states = self._network.to(device)["encoder"](tokens, mask).last_hidden_state
        return torch.sigmoid(self._network["clf"](states[:, 0])).float().cpu()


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
