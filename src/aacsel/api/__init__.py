"""The types and protocols that plugins import. Importing this loads neither numpy nor torch."""

from aacsel.api.backends import (
    Captioner,
    Hypotheses,
    ModelTraits,
    Run,
    SearchRules,
    StepModel,
    Vocabulary,
    current_run,
)
from aacsel.api.clips import Audio, Clip, Pcm16
from aacsel.api.components import (
    API_VERSION,
    BackendComponent,
    Component,
    MetricComponent,
    hookimpl,
    option,
)
from aacsel.api.errors import AacselError
from aacsel.api.metrics import Caption, MeanMetric, Metric, Statistics
from aacsel.api.strategies import Choice, Pool, ScoredModel, StrategyComponent, Trial, Way
from aacsel.api.training import Trainable, Tuning

__all__ = [
    "API_VERSION",
    "AacselError",
    "Audio",
    "BackendComponent",
    "Caption",
    "Captioner",
    "Choice",
    "Clip",
    "Component",
    "Hypotheses",
    "MeanMetric",
    "Metric",
    "MetricComponent",
    "ModelTraits",
    "Pcm16",
    "Pool",
    "Run",
    "ScoredModel",
    "SearchRules",
    "Statistics",
    "StepModel",
    "StrategyComponent",
    "Trainable",
    "Trial",
    "Tuning",
    "Vocabulary",
    "Way",
    "current_run",
    "hookimpl",
    "option",
]
