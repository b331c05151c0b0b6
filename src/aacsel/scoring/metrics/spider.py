"""SPIDEr, SPIDEr-FL and FENSE, which are made of other scores clip by clip."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aacsel.api import MeanMetric, Statistics
from aacsel.scoring.metrics.base import Captions, Needed, Rows

FLAGGED_SHARE_KEPT = 0.1


class Derived(MeanMetric):
    def __init__(self, references: Sequence[Captions]) -> None:
        """The scores that it is made of have seen the references already."""


class Spider(Derived):
    name = "spider"

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        return Statistics(((needed["cider_d"] + needed["spice"]) / 2)[:, None])


class SpiderFl(Derived):
    name, base = "spider_fl", "spider"

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        kept = np.where(needed["fer"] > 0, FLAGGED_SHARE_KEPT, 1.0)
        return Statistics((needed[self.base] * kept)[:, None])


class Fense(SpiderFl):
    """The same penalty, from the run's own `fer`, so both have the same flags."""

    name, base = "fense", "sbert_sim"
