"""Warnings for captions that can be scored, but are probably not what the user meant to score."""

from __future__ import annotations

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from os.path import commonprefix
from statistics import fmean, median

from aacsel.data.captions import References
from aacsel.data.matching import examples, match_names
from aacsel.data.texts import FAILURE, PLACEHOLDER, PROMPT, SUBWORD_MARK, UNSPACED, are_numbers
from aacsel.scoring.broken.chat import BOILERPLATE, REFUSAL, chat_fault
from aacsel.scoring.tokenizer import prepare
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

_SPECIAL_TOKEN = re.compile(
    r"</?[A-Za-z_]{1,20}>|<\|\w+\|>|\[(?:[A-Z]{3}|[sbe]os|start|end)\]|(?:start|end)seq"
    r"|^(?:[sb]os|START)\b|\b(?:eos|END)\b"
)
_ORDINARY = re.compile(r"[A-Za-z][a-z]* [a-z ,]+ [a-z]+\.?")
_TELLING_WORDS = {
    "i",
    "you",
    "me",
    "audio",
    "sorry",
    "please",
    "here",
    "out",
    "sos",
    "eos",
    "endseq",
}
_PRINTED_VALUE = re.compile(r"""b['"]|(?:\w+=)?[\[{(]+['"]|-?\d+\.\d+\s|```""")
_CHAT_TURN = re.compile(
    r"(?:^|\n)(?:system|user|assistant)\n|\b(?:user|human|assistant|question|instruction|q)\s?:|\[/?INST\]|###",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*[|;\n]+\s*")
_WORD = re.compile(r"[^\W\d_]+")
_KANA = re.compile("[\u3040-\u30ff]")
_THAI = re.compile("[\u0e00-\u0e7f]")
_NOT_LATIN = re.compile(r"[^\W\d\0-\u024f\u1e00-\u1eff]")
# The commonest short words, of English and of other languages in its alphabet.
_ENGLISH = re.compile("the|and|is|are|of|with|while|as|then|by|an|from|at|into|someone|something")
_OTHER = re.compile(
    "le|la|les|une?|des?|du|et|sur|dans|el|los|las|una|y|en|que|del|con|il|di|e|o|um|uma|der|die"
    "|das|eine?|und|im|auf|mit|het|een|op|och|ett|og|på|ja|w|z|się|na|bir|ve|dan|yang|và|một"
)
_ANY_LANGUAGE = re.compile(r"\s*(bleu|rouge|cider)", re.IGNORECASE)
_SAMPLED_CLIPS, _FEWEST_CLIPS = 120, 5
_WORDS_PAST_CIDER_D = 12
"""Twice the width of CIDEr-D's length penalty, which then leaves a seventh of the score."""
_WORDS_OF_SEVERAL_CAPTIONS = 35
_OWN_CAPTIONS_OF_A_MODEL = 20


def agreeing_references(ours: References, theirs: References) -> dict[str, bool]:
    """For each of our clips that they have too, whether its references have the same words."""

    def words(texts: Sequence[str]) -> list[tuple[str, ...]]:
        return sorted(prepare(text).tokens for text in texts)

    return {
        clip: ours[clip] == theirs[other] or words(ours[clip]) == words(theirs[other])
        for clip, other in match_names(theirs, ours).items()
    }


def warn_of_ensembles(systems: Mapping[str, Mapping[str, str]]) -> None:
    """An earlier selection's captions in a pool have seen every fold's references.

    A CSV does not say who wrote it, but a consensus has no caption of its own, and copies several.
    """
    words = {n: [(c, prepare(t).tokens) for c, t in own.items()] for n, own in systems.items()}
    said = Counter(pair for pairs in words.values() for pair in pairs)
    own = {name: sum(said[pair] == 1 for pair in pairs) for name, pairs in words.items()}
    if len(systems) < 3 or median(own.values()) < _OWN_CAPTIONS_OF_A_MODEL:
        return
    for name, captions in systems.items():
        if not own[name] and sum(captions == other for other in systems.values()) == 1:
            log.warning(
                "%s: each of its captions is another system's. If it is an ensemble that was "
                "chosen on these clips, leave it out, or no figure is held out.",
                name,
            )


def warn_of_likely_mistakes(
    systems: Mapping[str, Mapping[str, str]],
    references: References,
    metrics: str | Sequence[str] | None = None,
) -> None:
    """`metrics` are those that were asked for, which decide whether the language matters."""
    truth = [text for texts in references.values() for text in texts]
    _warn_of("the references", truth, _SPECIAL_TOKEN.search, "hold markers, which score as words")
    is_single = set(map(len, references.values())) == {1}
    if is_single and _are_joined(
        truth, [text for own in systems.values() for text in own.values()]
    ):
        log.warning(
            "Each clip has one reference, such as %r. If that is several joined, give each its "
            "own column.",
            min(truth)[:200],
        )
    for name, captions in systems.items():
        uses = Counter(captions.values()).values()
        is_unnamed = all(clip.removeprefix("row ").isdecimal() for clip in captions)
        is_repeated = math.gcd(*uses) > 1 or (
            is_unnamed and sum(n == 1 for n in uses) <= len(uses) / 10
        )
        if is_single and len(uses) > 1 and is_repeated:
            log.warning(
                "%s: each caption stands in several rows, and each row was scored as a clip "
                "with one reference. Give the rows of one clip the same name.",
                name,
            )
        if (copied := sum(text in references[c] for c, text in captions.items())) > len(
            captions
        ) / 2:
            log.warning(
                "%s: %d of %d predictions are references, letter for letter. If the wrong field "
                "was read, name the right one with %s.",
                *(name, copied, len(captions), setting("caption_field")),
            )
        _warn_of_odd_captions(name, list(captions.values()))
    _warn_of_unscorable_text(systems, references, metrics)


def _warn_of(name: str, texts: Sequence[str], test: Callable[[str], object], fault: str) -> None:
    if found := list(filter(test, texts)):
        log.warning(
            "%s: %d of %d captions %s. One is %r.",
            name,
            len(found),
            len(texts),
            fault,
            _shown(min(found)),
        )


def _shown(text: str) -> str:
    return text if len(text) <= 160 else f"{text[:80]}...{text[-80:]}"


def _warn_of_odd_captions(name: str, texts: Sequence[str]) -> None:
    """Each caption counts for its first fault."""
    endings = {
        text: _SENTENCE_END.split(text)[1:][-1:]
        for text in set(texts)
        # Most captions are one plain sentence, which is quick to see.
        if not (
            _ORDINARY.fullmatch(text) and _TELLING_WORDS.isdisjoint(text.lower().strip(".").split())
        )
    }
    uses = Counter(ending for own in endings.values() for ending in own if ending)
    tests: dict[str, Callable[[str], object]] = {
        "are empty or look like failures. Caption those clips again": lambda text: (
            not text
            or PLACEHOLDER.match(text)
            or FAILURE.search(text)
            or chat_fault(text) == REFUSAL
        ),
        "hold a chat's turns, from a prompt or invented. Cut those off": _CHAT_TURN.search,
        "hold tokens such as <sos> or <eos>, which score as words": _SPECIAL_TOKEN.search,
        "hold a chat model's stock phrases, which lower their scores. Cut those off": lambda text: (
            chat_fault(text) == BOILERPLATE
            or any(uses[end] > max(2, len(texts) / 3) for end in endings[text])
        ),
    }
    faults = {text: next((f for f in tests if tests[f](text)), None) for text in endings}
    for fault in tests:
        _warn_of(
            name, texts, {text for text in faults if faults[text] == fault}.__contains__, fault
        )


def _are_joined(references: Sequence[str], predictions: Sequence[str]) -> bool:
    """Joined references are as many for each clip. One long description goes on with It or This."""
    words = median(len(text.split()) for text in references)
    [(sentences, clips)] = Counter(
        len(_SENTENCE_END.split(t.strip())) for t in references
    ).most_common(1)
    is_prose = (
        sum(bool(re.search(r"\. (It|This|There|They)\b", t)) for t in references)
        > len(references) / 3
    )
    is_long = words > 2 * median(len(text.split()) for text in predictions)
    return (
        is_long
        and not is_prose
        and clips > 0.8 * len(references)
        and (sentences > 2 or words > _WORDS_OF_SEVERAL_CAPTIONS)
    )


def _warn_of_unscorable_text(
    systems: Mapping[str, Mapping[str, str]],
    references: References,
    metrics: str | Sequence[str] | None,
) -> None:
    """One warning for each fault, however many systems have it. A sample of the clips shows it."""
    clips = sorted(clip for clip, texts in references.items() if texts)
    clips = clips[:: max(1, len(clips) // _SAMPLED_CLIPS)]
    if not clips:
        return
    asked = metrics.split(",") if isinstance(metrics, str) else metrics
    needs_english = not asked or not all(map(_ANY_LANGUAGE.match, asked))
    truth = [references[clip] for clip in clips]
    length = median(len(text.split()) for texts in truth for text in texts)
    shared = dict.fromkeys(_faults([min(texts) for texts in truth], math.inf, needs_english))
    faults = defaultdict(list, {fault: ["the references"] for fault in shared})
    chance = _ChanceTest(truth)
    for name, captions in systems.items():
        texts = [captions.get(clip, "") for clip in clips]
        found = list(_faults(texts, length, needs_english))
        if not found and not shared and chance.is_no_better(texts):
            found.append(
                "the captions fit their clips no better than they fit other clips. Look for "
                "names out of step with the captions, or for a wrong vocabulary in decoding."
            )
        for fault in found:
            faults[fault].append(name)
    for fault, names in faults.items():
        log.warning("%s: %s", ", ".join(names) if len(names) <= 3 else examples(names), fault)


def _faults(texts: Sequence[str], usual_words: float, needs_english: bool) -> Iterator[str]:
    texts = [text[:2000] for text in texts if text]

    def most(test: Callable[[str], object]) -> bool:
        return sum(map(bool, map(test, texts))) > len(texts) / 2

    if not texts:
        return
    joined = " ".join(texts)
    if most(are_numbers):
        yield "the captions are numbers, such as token ids. Decode them into words."
    elif most(_PRINTED_VALUE.match):
        yield f"the captions hold scores or code, as in {texts[0][:40]!r}. Keep only the sentence."
        return
    if mark := SUBWORD_MARK.search(joined):
        yield f"holds the sub-word mark {mark[0]}, so its pieces are no words. Join them first."
    elif most(lambda text: " " not in text and text.count("_") > 1):
        yield "the captions have underscores between their words. Put spaces there."
    opening = commonprefix(texts) if len(set(texts)) >= _FEWEST_CLIPS else ""  # noqa: RUF071
    if most(PROMPT.search) or ":" in opening or (opening.count(" ") > 4 and usual_words < 20):
        yield "the captions seem to repeat a prompt, whose words lower every score. Cut it off."
    elif (
        sum(
            len(text.split()) > usual_words + max(usual_words, _WORDS_PAST_CIDER_D)
            for text in texts
        )
        > len(texts) / 4
    ):
        yield (
            f"many captions are paragraphs beside references of {usual_words:.0f} words, so "
            "CIDEr-D's length penalty takes them near 0. Ask the model for one short sentence."
        )
    english_only = "METEOR, SPICE and the fluency flag know only English"
    if not joined.isascii() and most(UNSPACED.search):
        language = "Thai" if most(_THAI.search) else "Japanese" if most(_KANA.search) else "Chinese"
        if not most(lambda text: text.count(" ") > 1):
            yield (
                f"the text is {language}, without spaces, so no word can match and scores are near "
                "0. Put spaces between the words of captions and references alike."
            )
        elif needs_english:
            yield f"the text is {language}, and {english_only}. Use BLEU, ROUGE-L or CIDEr-D."
    elif needs_english and (most(_NOT_LATIN.search) or _is_other_language(joined)):
        yield f"the text seems not to be English, and {english_only}. Use BLEU, ROUGE-L or CIDEr-D."


def _is_other_language(text: str) -> bool:
    words = Counter(_WORD.findall(text.lower()))
    english, other = (
        sum(n for w, n in words.items() if p.fullmatch(w)) for p in (_ENGLISH, _OTHER)
    )
    return other > max(2 * english, words.total() / 12)


class _ChanceTest:
    """Whether captions share more telling words with their own references than with others'."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._clips = [set(_WORD.findall(" ".join(texts).lower())) for texts in references]
        self._counts = Counter(word for words in self._clips for word in words)
        self._weights = {word: math.log(len(self._clips) / n) for word, n in self._counts.items()}

    def is_no_better(self, captions: Sequence[str]) -> bool:
        count = len(self._clips)
        if count < _FEWEST_CLIPS:
            return False
        own, others = [], []
        for caption, clip in zip(captions, self._clips, strict=True):
            words = self._counts.keys() & _WORD.findall(caption.lower())
            own.append(fit := math.fsum(self._weights[word] for word in words & clip))
            everywhere = math.fsum(self._weights[word] * self._counts[word] for word in words)
            others.append((everywhere - fit) / (count - 1))
        gains = [ours - theirs for ours, theirs in zip(own, others, strict=True)]
        gain = fmean(gains)
        error = math.sqrt(fmean((one - gain) ** 2 for one in gains) / (count - 1))
        # Among few clips a real gain is uncertain too, so a large one must be unlikely.
        return gain <= 3 * error and gain + error <= 0.75 * fmean(others)
