"""`aacsel.evaluate`, which takes and returns what aac-metrics' `evaluate` does."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aacsel.api import AacselError, Caption
from aacsel.scoring import catalog
from aacsel.scoring.aac_metrics_bridge import THEIR_KEYS
from aacsel.scoring.given import ReferenceSource, caption_lists, given_texts, listed
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import MetricOptions, Scorer, callers_level, warn_of_estimates
from aacsel.scoring.tokenizer import prepare, split

_BLEU = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")
_SETS = {
    "bleu": ("bleu_4",),
    "default": (*_BLEU, "meteor", "rouge_l", "spider"),
    "dcase2020": (*_BLEU, "meteor", "rouge_l", "spider"),
    "dcase2023": ("meteor", "spider_fl"),
    "dcase2024": ("meteor", "spider_fl", "fense", "vocab"),
    "all": (*_BLEU, "meteor", "rouge_l", "fense", "spider_fl", "vocab", "bert_score"),
}
_OTHER_CLAP = (
    "aac-metrics' clap_sim uses Microsoft's CLAP, and aacsel's is another measure: it compares a "
    "caption with its audio under LAION's CLAP. For that one, call aacsel.score with `audio`."
)
_VOCABULARY_SEED = 1234


def evaluate(
    candidates: Sequence[str],
    mult_references: Sequence[Sequence[str]],
    preprocess: bool | Callable[[list[str]], list[str]] = True,
    metrics: str | Iterable[str | Callable[..., Any]] = "default",
    cache_path: object = None,
    java_path: object = None,
    tmp_path: object = None,
    device: object = "cuda_if_available",
    verbose: object = 0,
    *,
    scorer: str = "auto",
    corpus: ReferenceSource | None = None,
    sentence_model: str | Path | None = None,
    options: MetricOptions | None = None,
) -> tuple[dict[str, np.float64], dict[str, Floats]]:
    """The corpus scores and the sentence scores, under aac-metrics' keys.

    `metrics` holds names and aac-metrics' own callables, or names one of its sets. A metric comes
    with those that it is made of. Unless `preprocess` is True, texts are only split at spaces. The
    three paths and `verbose` have no effect. The last four arguments are those of `Scorer`.
    """
    texts = given_texts(candidates, "candidates")
    references = caption_lists(mult_references, "mult_references", candidates=texts)
    if not texts:
        raise AacselError("candidates holds no captions.")
    if callable(preprocess):
        texts, references = preprocess(texts), list(map(preprocess, references))
    tokenize = bool(preprocess) and not callable(preprocess)
    read = prepare if tokenize else split
    options = with_model(options or {}, sentence_model)
    if isinstance(metrics, set | frozenset):
        metrics = sorted(metrics, key=str)
    wanted = [metrics] if isinstance(metrics, str) else listed(metrics, "metrics")
    names = _names([one for one in wanted if not callable(one)], scorer, options)
    functions: list[Any] = [one for one in wanted if callable(one)]
    if not names and not functions:
        raise AacselError('metrics names no metric. Try metrics=["cider_d", "spider_fl"].')
    totals: dict[str, np.float64] = {}
    sentences: dict[str, Floats] = {}
    if scores := [name for name in names if name != "vocab"]:
        device = None if device == "cuda_if_available" else device
        make = partial(Scorer, corpus=corpus, tokenize=tokenize, device=device)
        # Each comes after the scores that it is made of, but one BLEU without the other three.
        parts = [name for part in catalog.plan(scores, scorer).metrics for name in part.score_names]
        scores = [name for name in parts if name in scores or name not in _BLEU]
        prepared = make(references, scores, scorer, options)
        found = prepared.score(dict(zip(prepared.clips, texts, strict=True)))
        warn_of_estimates(prepared.estimated)
        for name in found.scores:
            key = THEIR_KEYS.get(name, name)
            totals[key], sentences[key] = np.float64(found.scores[name]), found.per_clip[name]
    if "vocab" in names:
        totals |= _vocabulary(texts, references, read)
    for function in functions:
        own, *theirs = ([" ".join(read(t).tokens) for t in one] for one in (texts, *references))
        of_corpus, of_sentences = function(own, theirs)
        totals, sentences = totals | of_corpus, sentences | of_sentences
    return totals, sentences


def _names(metrics: Sequence[object], scorer: str, options: MetricOptions) -> list[str]:
    """What a set holds but cannot be had is left out, with a warning."""
    names: list[str] = []
    for spelling in ",".join(given_texts(metrics, "metrics")).replace(",", " ").split():
        for name in _SETS.get(spelling.lower(), [spelling]):
            if name == "vocab":
                names.append(name)
            elif name == "clap_sim":
                raise AacselError(_OTHER_CLAP)
            elif spelling.lower() in _SETS and (absent := catalog.absence(name, scorer, options)):
                warnings.warn(f"{name} is left out. {absent}", stacklevel=callers_level())
            else:
                names += catalog.score_names(name)
    return names


def _vocabulary(
    texts: Sequence[str], references: Sequence[Sequence[str]], tokenize: Callable[[str], Caption]
) -> dict[str, np.float64]:
    def size(sentences: Sequence[str]) -> np.float64:
        return np.float64(len({w for s in sentences for w in " ".join(tokenize(s).tokens).split()}))

    counts = np.array([len(clip) for clip in references])
    if not counts.all():
        raise AacselError(f"mult_references[{counts.argmin()}] holds no caption.")
    # One reference a clip, drawn as aac-metrics does: torch's generator gives these same bits.
    shape = counts.max(), len(counts)
    draws = np.random.RandomState(_VOCABULARY_SEED).randint(2**32, size=shape, dtype=np.uint32)
    drawn = [[c[i] for c, i in zip(references, row, strict=True)] for row in draws % counts]
    own, full = size(texts), size([text for clip in references for text in clip])
    usual = np.float64(np.mean([size(sentences) for sentences in drawn]))
    return {
        "vocab.cands": own,
        "vocab.mrefs_full": full,
        "vocab.ratio_full": own / full,
        "vocab.mrefs_avg": usual,
        "vocab.ratio_avg": own / usual,
    }
