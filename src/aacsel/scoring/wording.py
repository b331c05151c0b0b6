"""How varied a system's captions are, and what their wording gives away about a pool."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from aacsel.data.split import Split
from aacsel.scoring.tokenizer import prepare

log = logging.getLogger(__name__)

_Tokens = tuple[str, ...]
_Systems = Mapping[str, Mapping[str, _Tokens]]

_PHRASE_WORDS, _PARAGRAPH_WORDS = 3, 25
# docs/wording.md says how these limits were set.
_BLAND_LOSS, _FEWEST_LOST = 0.15, 10
_TELLING_WORDS, _COPY_FACTOR, _FEWEST_COPIES = 6, 5, 5
_LENGTH_RATIO, _CLIPS_FOR_LENGTH = 1.5, 20
_SHARED_WORDS, _CLIPS_FOR_WORDS = 0.5, 100


@lru_cache(maxsize=1 << 16)
def _tokens(text: str) -> _Tokens:
    return prepare(text).tokens


@dataclass(frozen=True)
class Phrase:
    text: str
    share: float
    """Of all captions."""


@dataclass(frozen=True)
class Wording:
    """Counted on the scorer's tokens, so neither case nor punctuation makes a difference."""

    vocabulary: int
    distinct_captions: int
    words_per_caption: float
    opening: Phrase
    """The commonest first three words."""
    ending: Phrase

    @classmethod
    def of(cls, texts: Iterable[str]) -> Wording:
        captions = list(map(_tokens, texts))
        # aac-metrics also splits a token such as "1 1/2" at its non-breaking space.
        words = " ".join(chain.from_iterable(captions)).split()
        return cls(
            len(set(words)),
            len(set(captions)),
            len(words) / max(len(captions), 1),
            _commonest([tokens[:_PHRASE_WORDS] for tokens in captions]),
            _commonest([tokens[-_PHRASE_WORDS:] for tokens in captions]),
        )

    def is_blander_than(self, other: Wording) -> bool:
        """Whether it has far fewer different words or captions, on the same clips."""
        counts = [
            (self.vocabulary, other.vocabulary),
            (self.distinct_captions, other.distinct_captions),
        ]
        return any(full - own >= max(_BLAND_LOSS * full, _FEWEST_LOST) for own, full in counts)


def _commonest(phrases: Sequence[_Tokens]) -> Phrase:
    """A tie goes by the alphabet, so that the order of a file's rows changes nothing."""
    counts = Counter(filter(None, phrases))
    first = min(counts, key=lambda phrase: (-counts[phrase], phrase), default=())
    return Phrase(" ".join(first), counts[first] / max(len(phrases), 1))


def are_paragraphs(texts: Collection[str]) -> bool:
    """Whether over a quarter of a system's captions are far longer than a usual reference."""
    return 4 * sum(len(text.split()) >= _PARAGRAPH_WORDS for text in texts) > len(texts)


def warn_of_wording(splits: Sequence[tuple[Split, Mapping[str, Mapping[str, str]]]]) -> list[str]:
    """Warn of systems that copy the references or write unlike the others, and return the text.

    Each split comes with its captions by system.
    """
    warnings: list[str] = []
    largest: _Systems = {}
    for split, systems in splits:
        if len(systems) < 2:
            continue
        said = {
            name: {clip: words for clip, text in captions.items() if (words := _tokens(text))}
            for name, captions in systems.items()
        }
        truth = {clip: [*map(_tokens, texts)] for clip, texts in split.references.items() if texts}
        warnings += _copying(said, truth, f"{split.name} captions" if splits[1:] else "captions")
        largest = max(largest, said, key=len)
    warnings += _odd_styles(largest)
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def _copying(
    systems: _Systems, references: Mapping[str, Sequence[_Tokens]], noun: str
) -> Iterator[str]:
    # Any good model can hit on "a man speaks", or on a sentence that fits many clips.
    clips_with = Counter(tokens for captions in references.values() for tokens in set(captions))

    def is_copy(tokens: _Tokens, among: Sequence[_Tokens]) -> bool:
        return len(tokens) >= _TELLING_WORDS and tokens in among and clips_with[tokens] == 1

    copies = {
        name: sum(is_copy(tokens, references.get(clip, ())) for clip, tokens in captions.items())
        for name, captions in systems.items()
    }
    # Where references follow a formula they repeat each other, and so will an honest model.
    by_chance = sum(is_copy(first, rest) for first, *rest in references.values())
    # The lower quartile, not the median: most of a pool can come from one leaking recipe.
    usual, plain = sorted(zip(copies.values(), copies, strict=True))[(len(copies) - 1) // 4]
    for name, count in copies.items():
        if count >= _COPY_FACTOR * usual + 2 * by_chance + _FEWEST_COPIES:
            yield (
                f"{name}: {count:,} of its {len(systems[name]):,} {noun} repeat one of the clip's "
                f"references word for word, against {usual:,} for {plain}. If it was "
                "trained on these clips, its scores are too high: leave it out, or use other clips."
            )


def _odd_styles(systems: _Systems) -> Iterator[str]:
    """Each system is held against the one whose words are most like everyone's."""
    lengths: dict[str, float] = {}
    shares: dict[str, dict[str, float]] = {}
    everyone: defaultdict[str, float] = defaultdict(float)
    for name, captions in sorted(systems.items()):
        if len(captions) >= _CLIPS_FOR_LENGTH:
            counts = Counter(chain.from_iterable(captions.values()))
            total = counts.total()
            lengths[name] = total / len(captions)
            shares[name] = {word: count / total for word, count in counts.items()}
    for own in shares.values():
        for word, share in own.items():
            everyone[word] += share / len(shares)
    typical = max(shares, key=lambda name: round(_overlap(shares[name], everyone), 9), default="")
    odd = []
    for name, length in lengths.items():
        usual, overlap = lengths[typical], _overlap(shares[name], shares[typical])
        clips = min(len(systems[name]), len(systems[typical]))
        if max(length / usual, usual / length) >= _LENGTH_RATIO:
            odd.append(f"{name} has {length:.1f} words a caption against {usual:.1f}")
        elif overlap < _SHARED_WORDS and clips >= _CLIPS_FOR_WORDS:
            odd.append(f"{name} shares only {overlap:.0%} of its words")
    if odd:
        yield (
            f"The systems' styles differ widely. Beside {typical}, {'; '.join(odd)}. Word overlap, "
            "in a score or a vote, then measures style as well as content. Compare them by fense "
            "too."
        )


def _overlap(ours: Mapping[str, float], theirs: Mapping[str, float]) -> float:
    """Of two word distributions: 1 where each word has the same share in both."""
    return sum(min(share, theirs.get(word, 0)) for word, share in ours.items())
