"""Sentence embeddings from sentence-transformers, cached by model and text.

The library is imported only for a text that is not cached, since its import takes seconds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from aacsel.api import AacselError
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.scoring.catalog import MetricOptions
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.metrics.base import Vectors, cached_vectors
from aacsel.support import hub
from aacsel.support.cache import Cache, cache_folder, files_digest
from aacsel.support.devices import metric_device
from aacsel.support.files import stamp

_ADVICE = "Get its files again, or name another model."
_TEXTS_AT_ONCE, _TEXTS_IN_A_BATCH, _TOKENS_ON_A_CPU = 2048, 256, 1024


class SentenceModel:
    """A model by its name or folder. The same files give the same instance."""

    name: str
    """With its owner, as `sentence-transformers/all-MiniLM-L6-v2`, or a folder's own name."""
    folder: Path
    official: bool
    _instances: ClassVar[dict[object, SentenceModel]] = {}

    def __new__(cls, name_or_folder: str | Path) -> SentenceModel:
        folder = sentence_files.find(str(name_or_folder))
        name = sentence_files.canonical_name(str(name_or_folder))
        key = name, cache_folder(), *map(stamp, sentence_files.files_in(folder))
        if key not in cls._instances:
            model = cls._instances[key] = super().__new__(cls)
            model.name, model.folder = name, folder.absolute()
            model.official = name == OFFICIAL_SENTENCE_MODEL
        return cls._instances[key]

    @cached_property
    def identity(self) -> str:
        """A digest of its files: the same wherever they are, and whatever the folder is called."""
        return files_digest(sentence_files.files_in(self.folder))[:16]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """[texts, width], of unit length. The empty text gets zeros."""
        # The empty text is embedded too, which gives the width where there is no other.
        vectors = cached_vectors(
            self._cache, texts or [""], self._computed, _TEXTS_AT_ONCE, "Sentence embeddings"
        )[: len(texts)]
        vectors[[not text for text in texts]] = 0
        return vectors

    @cached_property
    def _cache(self) -> Cache:
        return Cache("sentences", self.identity)

    @cached_property
    def network(self) -> Any:
        """The `SentenceTransformer`. It runs none of the folder's code, and reads only tensors."""
        import torch
        from sentence_transformers import SentenceTransformer

        # Building draws initial weights, which must not disturb a caller's seeded run.
        with torch.random.fork_rng(devices=[]), hub.quietly():
            network = SentenceTransformer(
                str(self.folder),
                device="cpu",
                local_files_only=True,
                trust_remote_code=False,
                model_kwargs={"dtype": torch.float32, "weights_only": True},
            )
            if (self.folder / hub.CONFIG_FILE).is_file() and network.transformers_model is not None:
                _check_whole(network.transformers_model, network.tokenizer, self.folder)
        return network

    def _computed(self, texts: list[str]) -> Vectors:
        import torch

        device = metric_device()
        with hub.loading(f"The sentence model {self.name}", _ADVICE):
            network = self.network.to(device)
            # On a GPU, counting the tokens would cost more than the padding does.
            batches = list(_equal_lengths(network, texts)) if device == "cpu" else [texts]
        encode = partial(network.encode, normalize_embeddings=True, show_progress_bar=False)
        rows: dict[str, Vectors] = {}
        # A training loop's lower precision would go into the cache.
        with torch.autocast(torch.device(device).type, enabled=False):
            for batch in batches:
                rows.update(zip(batch, encode(batch, batch_size=_TEXTS_IN_A_BATCH), strict=True))
        if not np.isfinite(vectors := np.array([rows[text] for text in texts])).all():
            raise AacselError(f"The sentence model {self.name} gives NaN. {_ADVICE}")
        return vectors


def _equal_lengths(network: Any, texts: list[str]) -> Iterator[list[str]]:
    """Batches without padding, on which the library's own sorting by letters spends a seventh."""
    masks = network.preprocess(texts).get("attention_mask")
    counts = [1] * len(texts) if masks is None else masks.sum(1).tolist()
    lengths = dict(zip(texts, counts, strict=True))
    for length, group in groupby(sorted(texts, key=lengths.__getitem__), lengths.__getitem__):
        alike, size = list(group), max(1, _TOKENS_ON_A_CPU // max(1, length))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _check_whole(transformer: Any, tokenizer: Any, folder: Path) -> None:
    """The library fills in absent weights at random, and does not say which they were."""
    if getattr(transformer.config, "auto_map", None):
        raise ValueError("it needs code of its own, which aacsel does not run")
    _, report = hub.pretrained(type(transformer), folder, output_loading_info=True)
    if absent := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {absent[0]}")
    hub.check_tokenizer(tokenizer, transformer.config.get_text_config().vocab_size)


def sentence_model(options: MetricOptions) -> SentenceModel:
    """The one that `sbert_sim` uses."""
    return SentenceModel(sentence_files.chosen(options))
