"""Conformance checks for each kind of component. Only those for backends import torch."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from aacsel.api import (
    AacselError,
    Audio,
    Captioner,
    Choice,
    Clip,
    MetricComponent,
    Pool,
    StepModel,
    Trainable,
    Tuning,
)
from aacsel.data.audio import audio_of
from aacsel.decoding.options import DecodingOptions
from aacsel.models.card import write_card
from aacsel.plugins import registry
from aacsel.scoring.scorer import Scorer, SystemScores
from aacsel.support import settings
from aacsel.testing.fakes import REFERENCES, SYSTEMS, fake_audio, fake_pool

if TYPE_CHECKING:
    from torch import Tensor

Options = Mapping[str, Any] | None
_CLIPS_WITH_AUDIO = 20
_TOLERANCE = 1e-3


class _Subject:
    """The component under test, in whose name a check fails."""

    def __init__(self, kind: registry.Kind, name: str, options: Options = None) -> None:
        try:
            self.component = registry.find(kind, name)
        except AacselError as error:
            raise AssertionError(
                f"{error} Is the plugin installed? Run `pip install -e .` in its folder."
            ) from error
        self.options = registry.options_for(self.component, options or {}, name)
        self.target = registry.load(self.component)

    def must(self, holds: object, duty: str) -> None:
        if not holds:
            raise AssertionError(f"The {registry.named(self.component)} must {duty}.")


def check_strategy(name: str, options: Options = None, pool: Pool | None = None) -> Choice:
    """The choice from `pool`, or from `fake_pool()`. It must be well formed and repeatable."""
    subject = _Subject("strategy", name, options)
    pool = pool or fake_pool()
    choice: Choice = subject.target(pool, subject.options)
    subject.must(isinstance(choice, Choice), f"return a Choice, not {choice!r}")

    known, members = {model.name for model in pool.candidates}, list(choice.members)
    subject.must(members, "choose at least one member")
    for model in (*members, *choice.excluded):
        subject.must(isinstance(model, str) and model in known, f"name models, not {model!r}")
    weights = [1.0] * len(members) if choice.weights is None else list(choice.weights)
    valid = len(weights) == len(members) and all(0 < weight < math.inf for weight in weights)
    subject.must(valid, "give each member one finite weight above 0")
    again = subject.target(pool, subject.options)
    subject.must(list(again.members) == members, "choose the same from the same pool")
    return choice


def check_metric(
    name: str,
    options: Options = None,
    systems: Mapping[str, Mapping[str, str]] = SYSTEMS,
    references: Mapping[str, Sequence[str]] = REFERENCES,
) -> dict[str, Mapping[str, float]]:
    """Each system's scores. A clip's values must not depend on other captions, or on any order.

    A metric that needs audio gets a tone for each clip.
    """
    subject = _Subject("metric", name, options)
    metric = subject.component
    assert isinstance(metric, MetricComponent)
    tones = [
        Clip(clip, partial(fake_audio, hertz=200 + 100 * (index % 70)))
        for index, clip in enumerate(references)
    ]

    def scorer_for(clips: Sequence[str]) -> Scorer:
        mode = "auto" if metric.tier == "official" else "builtin"
        chosen = {clip: references[clip] for clip in clips}
        return Scorer(chosen, metric.score_names, mode, {metric.name: options or {}}, tones)

    def agree(one: SystemScores, other: SystemScores, clips: Sequence[str]) -> bool:
        here, there = ([list(s.captions).index(clip) for clip in clips] for s in (one, other))
        return np.allclose(one.statistics[here], other.statistics[there], rtol=1e-4, atol=1e-5)

    clips = list(references)
    scorer = scorer_for(clips)
    subject.must(metric in scorer.plan.metrics, "give a score that no other metric gives first")
    scored = {system: scorer.score(captions) for system, captions in systems.items()}
    first = next(iter(scored.values()))
    subject.must(agree(first, scorer.score(first.captions), clips), "give the same values again")
    backwards = scorer_for(clips[::-1]).score(first.captions)
    subject.must(agree(first, backwards, clips), "give the same values in any order of clips")
    for odd in ("", "...", "a dog barks and " * 25):
        changed = scorer.score({**first.captions, clips[0]: odd})
        subject.must(agree(first, changed, clips[1:]), "score each caption apart from the others")
    return {system: result.scores for system, result in scored.items()}


def check_reader(name: str, path: str | Path, options: Options = None) -> list[Clip]:
    """The clips at `path`. They must be well formed and in a fixed order, with readable audio."""
    subject = _Subject("reader", name, options)
    clips = list(subject.target(Path(path), subject.options))
    subject.must(clips, f"find clips in {path}")
    for clip in clips:
        subject.must(isinstance(clip, Clip), f"give Clips, not {clip!r}")
        subject.must(isinstance(clip.name, str) and clip.name, "name each clip with text")
        for texts in (clip.captions, clip.tags):
            is_texts = isinstance(texts, tuple) and all(isinstance(text, str) for text in texts)
            subject.must(is_texts, f"give captions and tags as tuples of text, not {texts!r}")
        usable = clip.audio is None or isinstance(clip.audio, Path) or callable(clip.audio)
        subject.must(usable, f"give audio as a Path or a function, not {clip.audio!r}")
    names = [clip.name for clip in clips]
    subject.must(len(set(names)) == len(names), "give each clip once, with all its captions")
    again = [clip.name for clip in subject.target(Path(path), subject.options)]
    subject.must(again == names, "give the clips in the same order each time")
    for clip in [clip for clip in clips if clip.audio][:_CLIPS_WITH_AUDIO]:
        audio = clip.audio() if callable(clip.audio) else audio_of(clip)
        mono = isinstance(audio, Audio) and audio.samples.ndim == 1
        subject.must(mono and audio.samples.dtype == np.float32, "give Audio in mono float32")
    return clips


def check_backend(
    name: str,
    path: str | Path,
    options: Options = None,
    clips: Sequence[Audio] | None = None,
    decoding: Options = None,
    device: str = "cpu",
) -> list[str]:
    """The model's captions for `clips`, or for two tones of different lengths and sample rates.

    A step model must give normalised log-probabilities, and the same ones for a row of a
    reordered batch as for that row alone. `decoding` has the keys of the table [decoding].
    """
    import torch

    from aacsel.decoding.decoder import Decoder

    subject = _Subject("backend", name, options)
    model = subject.target(Path(path), device, subject.options)
    clips = clips or [fake_audio(1.0, 16_000, 440), fake_audio(2.5, 44_100, 2000)]
    subject.must(isinstance(model, StepModel | Captioner), "load a StepModel or a Captioner")
    if isinstance(model, StepModel):
        with torch.inference_mode():
            _check_steps(subject, model, clips)
    decoder = Decoder(model, settings.build(DecodingOptions, decoding or {}, name))
    captions = [one.listed[0][0] for one in decoder.captions(clips)]
    whole = len(captions) == len(clips) and all(isinstance(text, str) for text in captions)
    subject.must(whole, "give one text per clip")
    return captions


def check_trainable(
    name: str, path: str | Path, options: Options = None, tuning: Tuning | None = None
) -> list[float]:
    """The loss on two tones before and after a step of training.

    The model's logits must be those of its hypotheses, and what it saves must hold the step.
    """
    import torch

    subject = _Subject("backend", name, options)
    if target := getattr(subject.component, "trainable", None):
        trainable = registry.load(subject.component, target)
        model = trainable(Path(path), "cpu", subject.options, tuning or Tuning())
    else:
        model = subject.target(Path(path), "cpu", subject.options)
    is_whole = isinstance(model, torch.nn.Module) and isinstance(model, Trainable)
    subject.must(is_whole, "give a torch.nn.Module that is Trainable")
    clips = [fake_audio(1.0, model.sample_rate, 440), fake_audio(2.5, model.sample_rate, 2000)]
    waves, end = [torch.from_numpy(clip.samples) for clip in clips], model.vocabulary.end_token
    first, *others = (
        [*(token for token in model.vocabulary.encode(text) if token != end), end]
        for text in ("a dog barks", "rain", "a bell rings twice")
    )
    targets = torch.tensor([*first, *others[0], *others[1]])
    model.eval()

    def log_probs() -> Tensor:
        logits = model.logits(model.encode(waves), [[first], others])
        return _checked(subject, logits.log_softmax(dim=-1), len(targets), end)

    def agree(one: Tensor, other: Tensor) -> bool:
        return bool((one.exp() - other.exp()).abs().max() <= _TOLERANCE)

    weights = [one.requires_grad_() for one in model.trained_parameters(True)]
    before = log_probs()
    torch.nn.functional.nll_loss(before, targets).backward()
    reached = weights and all(one.grad is not None for one in weights)
    subject.must(reached, "list as trained only parameters that its logits depend on")
    with torch.no_grad(), TemporaryDirectory() as start, TemporaryDirectory() as trained:
        alone = model.hypotheses(model.encode(waves[:1]))
        for expected, token in zip(before, first, strict=False):
            duty = "give a caption the same probabilities in `logits` as alone in `hypotheses`"
            subject.must(agree(alone.next_log_probs()[0], expected), duty)
            alone.extend(torch.tensor([0]), torch.tensor([token]))
        model.save(Path(start))
        torch.optim.Adam(weights, 1e-3).step()
        after = log_probs()
        model.save(Path(trained))
        write_card(Path(trained), subject.component.name)
        defaults = _Subject("backend", name).options
        loaded = subject.target(Path(trained), "cpu", defaults).start(clips).next_log_probs()
        subject.must(agree(loaded[0].sort().values, after[0].sort().values), "load what it saves")
        model.restore(Path(start))
        subject.must(torch.allclose(log_probs(), before, atol=1e-4), "restore what it saved")
    return [float(torch.nn.functional.nll_loss(one.detach(), targets)) for one in (before, after)]


def _check_steps(subject: _Subject, model: StepModel, clips: Sequence[Audio]) -> None:
    import torch

    vocabulary = model.vocabulary
    named = isinstance(vocabulary.fingerprint, str) and vocabulary.fingerprint
    subject.must(named, "have text as its vocabulary's fingerprint")
    hypotheses = model.start(clips)
    log_probs = _checked(subject, hypotheses.next_log_probs(), len(clips), vocabulary.end_token)
    paths: list[tuple[int, list[int]]] = [(clip, []) for clip in range(len(clips))]

    # As in a beam search: each row forks, then the rows swap and one drops out.
    forks = [(row, rank) for row in range(len(clips)) for rank in (0, 1)]
    swaps = [(row, 0) for row in reversed(range(len(forks)))]
    drop = [(row, 0) for row in range(1, len(forks))]
    for moves in (forks, swaps, drop):
        going_on = log_probs.clone()
        going_on[:, vocabulary.end_token] = -math.inf
        likeliest = going_on.topk(2).indices.tolist()
        paths = [(paths[row][0], [*paths[row][1], likeliest[row][rank]]) for row, rank in moves]
        rows = torch.tensor([row for row, _ in moves], device=log_probs.device)
        hypotheses.extend(rows, rows.new_tensor([tokens[-1] for _, tokens in paths]))
        log_probs = _checked(subject, hypotheses.next_log_probs(), len(moves), vocabulary.end_token)

    for row in sorted({0, len(paths) - 1}):
        clip, tokens = paths[row]
        alone = model.start([clips[clip]])
        for token in tokens:
            alone.next_log_probs()
            alone.extend(rows.new_tensor([0]), rows.new_tensor([token]))
        gap = (alone.next_log_probs()[0].exp() - log_probs[row].exp()).abs().max()
        subject.must(
            gap <= _TOLERANCE,
            "give a row of a batch the same probabilities as it has alone: mask any padding, "
            "and in `extend`, index the whole cache by `rows`",
        )


def _checked(subject: _Subject, log_probs: Tensor, rows: int, end_token: int) -> Tensor:
    shape = tuple(getattr(log_probs, "shape", ()))
    subject.must(len(shape) == 2 and shape[0] == rows, f"give [{rows}, vocabulary], not {shape}")
    subject.must(0 <= end_token < shape[1], "have its end token in its vocabulary")
    normalised = (log_probs.float().logsumexp(dim=1).abs() <= _TOLERANCE).all()
    subject.must(normalised, "give normalised log-probabilities: apply log_softmax")
    return log_probs
