"""BERTScore, which comes from the optional aac-metrics package."""

from dataclasses import dataclass

from aacsel.api import MetricComponent, hookimpl, option

_BRIDGE = "aacsel.scoring.aac_metrics_bridge"


@dataclass(frozen=True)
class BertScoreOptions:
    model: str = option("FacebookAI/roberta-large", help="A model's name or folder.")


@hookimpl
def aacsel_metrics() -> list[MetricComponent]:
    return [
        MetricComponent(
            "bert_score",
            "BERTScore against the closest reference, from aac-metrics.",
            f"{_BRIDGE}:BertScore",
            BertScoreOptions,
            scores=("bert_score", "bert_score_precision", "bert_score_recall"),
            tier="official",
            check=f"{_BRIDGE}:problem",
            takes_rows=True,
        ),
    ]
