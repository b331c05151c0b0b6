"""The metrics of the DCASE captioning task."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aacsel.api import MetricComponent, hookimpl, option

OFFICIAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-TinyBERT-L6-v2"


_metric = partial(MetricComponent, takes_rows=True, clip_by_clip=True)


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


@hookimpl
def aacsel_metrics() -> list[MetricComponent]:
    return [
        _metric(
            "bleu",
            "BLEU-1 to BLEU-4.",
            "aacsel.scoring.metrics.bleu:Bleu",
            scores=("bleu_1", "bleu_2", "bleu_3", "bleu_4"),
        ),
        _metric("rouge_l", "ROUGE-L.", "aacsel.scoring.metrics.rouge:RougeL"),
        _metric(
            "meteor",
            "METEOR 1.5, on Java.",
            "aacsel.scoring.official.meteor:Meteor",
            tier="official",
            check="aacsel.scoring.official.parts:meteor_problem",
        ),
        _metric(
            "cider_d",
            "CIDEr-D.",
            "aacsel.scoring.metrics.cider:CiderD",
            CiderOptions,
            clip_by_clip=False,
            pairwise="aacsel.scoring.metrics.cider:pairwise",
        ),
        _metric(
            "spice",
            "SPICE 1.0 on CoreNLP 3.6.0, on Java.",
            "aacsel.scoring.official.spice:Spice",
            tier="official",
            check="aacsel.scoring.official.parts:spice_problem",
        ),
        _metric(
            "spice-estimate",
            "An estimate of SPICE.",
            "aacsel.scoring.estimates.spice:SpiceEstimate",
            scores=("spice",),
            tier="estimate",
        ),
        _metric(
            "spider",
            "The mean of CIDEr-D and SPICE.",
            "aacsel.scoring.metrics.spider:Spider",
            needs=("cider_d", "spice"),
            clip_by_clip=False,
        ),
        _metric(
            "fer",
            "The share of captions that FENSE's error detector flags.",
            "aacsel.scoring.official.detector:FluencyDetector",
            tier="official",
            check="aacsel.scoring.official.parts:detector_problem",
            lower_is_better=True,
        ),
        _metric(
            "fer-estimate",
            "An estimate of the fluency flag, with a reason for each.",
            "aacsel.scoring.estimates.fluency:FluencyEstimate",
            scores=("fer",),
            tier="estimate",
            lower_is_better=True,
        ),
        _metric(
            "spider_fl",
            "SPIDEr, cut to a tenth on each flagged caption.",
            "aacsel.scoring.metrics.spider:SpiderFl",
            needs=("spider", "fer"),
            clip_by_clip=False,
        ),
        _metric(
            "sbert_sim",
            "Sentence-BERT similarity to the references.",
            "aacsel.scoring.metrics.fense:SentenceSimilarity",
            SentenceOptions,
            pairwise="aacsel.scoring.metrics.fense:pairwise",
        ),
        _metric(
            "fense",
            "Sentence-BERT similarity, cut to a tenth on each flagged caption.",
            "aacsel.scoring.metrics.spider:Fense",
            needs=("sbert_sim", "fer"),
        ),
        _metric(
            "faithfulness",
            "The sounds that a caption covers and invents, and one score to rank by.",
            "aacsel.scoring.metrics.fidelity:Fidelity",
            SentenceOptions,
            scores=("coverage", "hallucination", "fidelity"),
            tier="estimate",
            lower_is_better=("hallucination",),
            takes_clips=True,
        ),
        _metric(
            "broken",
            "The share of captions that people would call broken, by aacsel's own rules.",
            "aacsel.scoring.broken:Broken",
            tier="estimate",
            lower_is_better=True,
            needs_references=False,
        ),
        _metric(
            "clap_sim",
            "CLAP's similarity of a caption to its audio. It needs no references.",
            "aacsel.scoring.metrics.clap:ClapSimilarity",
            ClapOptions,
            needs_audio=True,
            needs_references=False,
        ),
    ]
