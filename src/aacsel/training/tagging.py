"""Train the encoder as a sound tagger, as PANNs did. From captions alone it learns far slower."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from aacsel.api import Clip
from aacsel.models.cnn14_bart import Cnn14Bart
from aacsel.training.augment import spec_augment
from aacsel.training.examples import Examples
from aacsel.training.stages import Tagging

MAX_TAGS = 1000
_FUNCTION_WORDS = frozenset(
    """a an the and or but of in on at to by for from with into over through as while then before
    after is are was be being been it its this that there some something followed""".split()  # noqa: SIM905
)


def tags_of(clip: Clip) -> set[str]:
    """Its own tags, or else the content words of its captions."""
    words = {word for caption in clip.captions for word in caption.split()}
    return set(clip.tags) or words - _FUNCTION_WORDS


class TaggingObjective:
    def __init__(
        self, model: Cnn14Bart, examples: Examples, stage: Tagging, random: Random
    ) -> None:
        tags = [tags_of(clip) for clip in examples.clips]
        counts = Counter(tag for clip in tags for tag in sorted(clip))
        columns = {tag: column for column, (tag, _) in enumerate(counts.most_common(MAX_TAGS))}
        self._columns = [[columns[tag] for tag in clip if tag in columns] for clip in tags]
        self._examples, self._encoder = examples, model.encoder.train()
        self._head = nn.Linear(model.encoder.size.channels[-1], len(columns)).to(model.bart.device)
        options = stage.spec_augment
        self._augment = options and partial(spec_augment, options=options, random=random)
        self.size = len(tags) if columns else 0
        self.parameters = [*self._encoder.parameters(), *self._head.parameters()]

    def loss(self, batch: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
        features = self._encoder([self._examples.wave(index) for index in batch], self._augment)
        logits = self._head(torch.stack([clip.amax(0) + clip.mean(0) for clip in features]))
        targets = torch.zeros(logits.shape)
        for row, index in enumerate(batch):
            targets[row, self._columns[index]] = 1
        loss = functional.binary_cross_entropy_with_logits(logits, targets.to(logits.device))
        return loss, {"loss": loss.item()}
