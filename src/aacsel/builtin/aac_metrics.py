"""The metrics that come from the optional aac-metrics package."""

from dataclasses import dataclass

from aacsel.api import MetricComponent, hookimpl, option

_BRIDGE = "aacsel.scoring.aac_metrics_bridge"
_CHECK = f"{_BRIDGE}:problem"


@dataclass(frozen=True)
class SentenceOptions:
    model: str = option(
        "sentence-transformers/paraphrase-TinyBERT-L6-v2", help="A model's name or folder."
    )


@dataclass(frozen=True)
class BertScoreOptions:
    model: str = option("FacebookAI/roberta-large", help="A model's name or folder.")


@hookimpl
def aacsel_metrics() -> list[MetricComponent]:
    return [
        MetricComponent(
            "sbert_sim",
            "Sentence-BERT similarity to the references, from aac-metrics.",
            f"{_BRIDGE}:SentenceSimilarity",
            SentenceOptions,
            tier="official",
            check=_CHECK,
        ),
        MetricComponent(
            "fense",
            "Sentence-BERT similarity, cut to a tenth on each flagged caption.",
            f"{_BRIDGE}:Fense",
            tier="official",
            needs=("sbert_sim", "fer"),
            check=_CHECK,
        ),
        MetricComponent(
            "bert_score",
            "BERTScore against the closest reference, from aac-metrics.",
            f"{_BRIDGE}:BertScore",
            BertScoreOptions,
            scores=("bert_score", "bert_score_precision", "bert_score_recall"),
            tier="official",
            check=_CHECK,
        ),
    ]
