"""The metrics of the DCASE captioning task."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from aacsel.api import MetricComponent, hookimpl, option

OFFICIAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-TinyBERT-L6-v2"


@dataclass(frozen=True, eq=False)
class Corpus:
    """References that a Python call gives, as tokens."""

    clips: tuple[tuple[tuple[str, ...], ...], ...] = field(repr=False)


@dataclass(frozen=True)
class CiderOptions:
    corpus: Corpus | Path | None = option(None, help="References for document frequencies.")
    end_token: bool = option(False, help="Count the end of a caption as a word, for a reward.")


@dataclass(frozen=True)
class SentenceOptions:
    model: str = option(OFFICIAL_SENTENCE_MODEL, help="A model's name or folder.")
    tokenize: bool = option(True, help="Embed the PTB tokens. If false, the text as it is written.")


@dataclass(frozen=True)
class ClapOptions:
    model: str = option("laion/clap-htsat-unfused", help="A ClapModel's name or folder.")


def _metric(name: str, about: str, target: str, *options: Any, **traits: Any) -> MetricComponent:
    """`target` is under aacsel.scoring."""
    traits = {"takes_rows": True, "clip_by_clip": True, **traits}
    return MetricComponent(name, about, f"aacsel.scoring.{target}", *options, **traits)


def _official(name: str, about: str, target: str, **traits: Any) -> MetricComponent:
    """Its module has the name of the part that `aacsel setup` gets for it."""
    check = f"aacsel.scoring.official.parts:{target.partition(':')[0]}_problem"
    return _metric(name, about, f"official.{target}", tier="official", check=check, **traits)


_estimate = partial(_metric, tier="estimate")
_BLEU = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")


@hookimpl
def aacsel_metrics() -> list[MetricComponent]:
    return [
        _metric("bleu", "BLEU-1 to BLEU-4.", "metrics.bleu:Bleu", scores=_BLEU),
        _metric("rouge_l", "ROUGE-L.", "metrics.rouge:RougeL"),
        _official("meteor", "METEOR 1.5, on Java.", "meteor:Meteor"),
        _metric(
            "cider_d",
            "CIDEr-D.",
            "metrics.cider:CiderD",
            CiderOptions,
            clip_by_clip=False,
            pairwise="aacsel.scoring.metrics.cider:pairwise",
        ),
        _official("spice", "SPICE 1.0 on CoreNLP 3.6.0, on Java.", "spice:Spice"),
        _estimate(
            "spice-estimate",
            "An estimate of SPICE.",
            "estimates.spice:SpiceEstimate",
            scores=("spice",),
        ),
        _metric(
            "spider",
            "The mean of CIDEr-D and SPICE.",
            "metrics.spider:Spider",
            needs=("cider_d", "spice"),
            clip_by_clip=False,
        ),
        _official(
            "fer",
            "The share of captions that FENSE's error detector flags.",
            "detector:FluencyDetector",
            lower_is_better=True,
        ),
        _estimate(
            "fer-estimate",
            "An estimate of the fluency flag, with a reason for each.",
            "estimates.fluency:FluencyEstimate",
            scores=("fer",),
            lower_is_better=True,
        ),
        _metric(
            "spider_fl",
            "SPIDEr, cut to a tenth on each flagged caption.",
            "metrics.spider:SpiderFl",
            needs=("spider", "fer"),
            clip_by_clip=False,
        ),
        _metric(
            "sbert_sim",
            "Sentence-BERT similarity to the references.",
            "metrics.fense:SentenceSimilarity",
            SentenceOptions,
            pairwise="aacsel.scoring.metrics.fense:pairwise",
        ),
        _metric(
            "fense",
            "Sentence-BERT similarity, cut to a tenth on each flagged caption.",
            "metrics.spider:Fense",
            needs=("sbert_sim", "fer"),
        ),
        _estimate(
            "faithfulness",
            "The sounds that a caption covers and invents, and one score to rank by.",
            "metrics.fidelity:Fidelity",
            SentenceOptions,
            scores=("coverage", "hallucination", "fidelity"),
            lower_is_better=("hallucination",),
            takes_clips=True,
        ),
        _estimate(
            "broken",
            "The share of captions that people would call broken, by aacsel's own rules.",
            "broken:Broken",
            lower_is_better=True,
            needs_references=False,
        ),
        _metric(
            "clap_sim",
            "CLAP's similarity of a caption to its audio. It needs no references.",
            "metrics.clap:ClapSimilarity",
            ClapOptions,
            needs_audio=True,
            needs_references=False,
        ),
    ]
