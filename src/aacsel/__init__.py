"""Train audio captioning models, score their captions, and choose which to combine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aacsel.api import AacselError
    from aacsel.data.captions import write_predictions
    from aacsel.report.scores import format_scores
    from aacsel.workflows.caption import caption
    from aacsel.workflows.combine import combine
    from aacsel.workflows.demo import demo
    from aacsel.workflows.score import score
    from aacsel.workflows.select import select
    from aacsel.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "AacselError",
    "caption",
    "combine",
    "demo",
    "format_scores",
    "score",
    "select",
    "train",
    "write_predictions",
]

_MODULES = {
    "AacselError": "api",
    "format_scores": "report.scores",
    "write_predictions": "data.captions",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring never pays for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'aacsel' has no attribute {name!r}")
    return getattr(import_module(f"aacsel.{_MODULES.get(name, f'workflows.{name}')}"), name)
