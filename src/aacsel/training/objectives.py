"""What each stage trains, and on what loss: tagging and cross-entropy. SCST has its own module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from aacsel.api import Clip, ModelTraits
from aacsel.api.training import Augment
from aacsel.training.augment import pair_groups, spec_augment
from aacsel.training.batches import Row
from aacsel.training.model import Model, evaluating, forced, tokens_of
from aacsel.training.stages import CrossEntropy, Finetune, Pretrain, SpecAugment, Stage, Tagging
from aacsel.training.synonyms import load_thesaurus, substitute

MAX_TAGS = 1000
_FUNCTION_WORDS = frozenset(
    """a an the and or but of in on at to by for from with into over through as while then before
    after is are was be being been it its this that there some something followed""".split()  # noqa: SIM905
)


def trained_by(stage: Stage, model: Model) -> list[nn.Parameter]:
    trained = list(model.trained_parameters(stage.trains_encoder))
    others = model.trained_parameters(encoder=False) if isinstance(stage, Tagging) else ()
    untouched = set(map(id, others))
    return [parameter for parameter in trained if id(parameter) not in untouched]


class Objective(nn.Module):
    """The loss and figures are sums over rows, so a batch can be split in any way."""

    figures: tuple[str, ...] = ("loss",)
    """The names of what `loss` gives to log."""
    estimated: tuple[str, ...] = ()
    """Those of them that rest on an estimate."""
    examples: Sequence[Row]
    """One epoch."""

    def __init__(self, model: Model, stage: Stage) -> None:
        super().__init__()
        self.model = model.train().requires_grad_(False)
        for parameter in trained_by(stage, model):
            parameter.requires_grad_(True)

    def epoch(self, random: Random) -> Sequence[Row]:
        """The examples after the changes that concern a whole epoch."""
        return self.examples

    def augmented(self, rows: list[Row], random: Random) -> list[Row]:
        """A whole batch after the changes that concern several of its rows."""
        return rows

    def weight(self, row: Row) -> float:
        """The row's part in the number that the batch's sums are divided by."""
        return 1.0

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The loss and the figures. `inputs` are waveforms or features, as the stage says."""
        raise NotImplementedError

    def forward(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if rows:
            return self.loss(rows, inputs)
        # The other processes wait for a gradient from this one, even if it has no rows.
        first, *rest = (part.sum() * 0 for part in self.parameters() if part.requires_grad)
        return sum(rest, first), first.new_zeros(len(self.figures))


def spec_augmenter(rows: Sequence[Row], options: SpecAugment | None) -> Augment | None:
    """For one call of the encoder: each row's stripes come from its own seed."""
    if options is None:
        return None
    masks = (partial(spec_augment, options=options, random=Random(row.seed)) for row in rows)
    return lambda spectrogram: next(masks)(spectrogram)


def tags_of(clip: Clip) -> set[str]:
    """Its own tags, or else the content words of its captions."""
    words = {word for caption in clip.captions for word in caption.split()}
    return set(clip.tags) or words - _FUNCTION_WORDS


class TaggingObjective(Objective):
    """Trains the encoder as a sound tagger, as PANNs did. From captions it learns far slower.

    An example is one clip.
    """

    def __init__(self, model: Model, clips: Sequence[Clip], stage: Tagging) -> None:
        super().__init__(model, stage)
        tags = [tags_of(clip) for clip in clips]
        counts = Counter(tag for clip in tags for tag in sorted(clip))
        columns = {tag: column for column, (tag, _) in enumerate(counts.most_common(MAX_TAGS))}
        self._columns = [[columns[tag] for tag in clip if tag in columns] for clip in tags]
        self._stripes = stage.spec_augment
        device = next(model.parameters()).device
        with evaluating(model):
            (features,) = model.encode([torch.zeros(model.sample_rate, device=device)])
        self.head = nn.Linear(features.shape[1], len(columns)).to(device)
        # Starting at each tag's share spares the encoder from first learning that most are absent.
        shares = torch.tensor([(counts[tag] + 1) / (len(clips) + 2) for tag in columns])
        self.head.bias.detach().copy_(shares.logit())
        self.examples = [Row((index,)) for index in range(len(clips))] if columns else []

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        features = self.model.encode(inputs, spec_augmenter(rows, self._stripes))
        logits = self.head(torch.stack([clip.amax(0) + clip.mean(0) for clip in features])).float()
        targets = torch.zeros(logits.shape)
        for place, row in enumerate(rows):
            targets[place, self._columns[row.clips[0]]] = 1
        targets = targets.to(logits.device, non_blocking=True)
        loss = functional.binary_cross_entropy_with_logits(logits, targets) * len(rows)
        return loss, loss.detach()[None]


class _CaptionObjective(Objective):
    """An example is one caption of one clip, and the loss is the mean over tokens."""

    def __init__(self, model: Model, clips: Sequence[Clip], stage: CrossEntropy) -> None:
        super().__init__(model, stage)
        self._smoothing, most = stage.label_smoothing, ModelTraits.of(model).max_tokens
        self._tokens = lru_cache(stage.batch_size)(partial(tokens_of, model, most=most))
        self.examples = [
            Row((index,), caption) for index, clip in enumerate(clips) for caption in clip.captions
        ]

    def weight(self, row: Row) -> float:
        return len(self._tokens(row.caption))

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        logits, targets = forced(self.model, inputs, [[self._tokens(row.caption)] for row in rows])
        loss = functional.cross_entropy(
            logits, targets, label_smoothing=self._smoothing, reduction="sum"
        )
        return loss, loss.detach()[None]


class PretrainObjective(_CaptionObjective):
    def __init__(self, model: Model, clips: Sequence[Clip], stage: Pretrain) -> None:
        super().__init__(model, clips, stage)
        self._stage = stage

    def augmented(self, rows: list[Row], random: Random) -> list[Row]:
        if (options := self._stage.pairmix) is None:
            return rows
        return [
            Row(
                tuple(rows[member].clips[0] for member in group),
                options.joiner.join(rows[member].caption for member in group),
                options.weight,
            )
            for group in pair_groups(len(rows), options, random)
        ]

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if self._stage.needs_waveforms:
            with nullcontext() if self._stage.trains_encoder else evaluating(self.model):
                inputs = self.model.encode(inputs, spec_augmenter(rows, self._stage.spec_augment))
        return super().loss(rows, inputs)


class FinetuneObjective(_CaptionObjective):
    def __init__(self, model: Model, clips: Sequence[Clip], stage: Finetune) -> None:
        super().__init__(model, clips, stage)
        self._synonyms = stage.synonyms
        self._thesaurus = stage.synonyms and load_thesaurus(stage.synonyms.source)

    def epoch(self, random: Random) -> Sequence[Row]:
        if not (self._synonyms and self._thesaurus):
            return self.examples
        rows = self.examples
        texts = substitute([row.caption for row in rows], self._synonyms, self._thesaurus, random)
        return [replace(row, caption=text) for row, text in zip(rows, texts, strict=True)]
