"""Warnings for captions that can be scored, but are probably not what the user meant to score."""

from __future__ import annotations

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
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
# Most captions are one plain sentence, which is quick to see and needs no other test.
_ORDINARY = re.compile(r"[A-Za-z][a-z]*(?: [a-z]+,?)+ [a-z]+\.?")
_TELLING = " i |audio|sorry|please|out of mem|timed out|sos | eos|seq | me "
_PRINTED_VALUE = re.compile(r"""b['"]|(?:\w+=)?[\[{(]+['"]|-?\d+\.\d+\s|```""")
_CHAT_TURN = re.compile(
    r"(?:^|\n)(?:system|user|assistant)\n|\b(?:user|human|assistant|question|instruction|q)\s?:|\[/?INST\]|###",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[|;\n]\s*")
_WORD = re.compile(r"[^\W\d_]+")
_NOT_LATIN = re.compile(r"[^\W\d\0-\u024f\u1e00-\u1eff]")
# The commonest short words, of English and of other languages in its alphabet.
_ENGLISH = "the|and|is|are|of|with|while|as|then|by|an|from|at|into|someone|something"
_OTHER = (
    "le|la|les|un|une|de|des|du|et|sur|dans|el|los|las|una|y|en|que|del|con|il|di|e|o|um|uma|der|die"
    "|das|ein|eine|und|im|auf|mit|het|een|op|och|ett|og|på|ja|w|z|się|na|bir|ve|dan|yang|và|một"
)
_ANY_LANGUAGE = re.compile(r"\s*(bleu|rouge|cider)", re.IGNORECASE)
_SAMPLED_CLIPS, _FEWEST_CLIPS = 120, 5
_WORDS_PAST_CIDER_D = 12
"""Twice the width of CIDEr-D's length penalty, which then leaves a seventh of the score."""
_WORDS_OF_SEVERAL_CAPTIONS = 35
_OWN_CAPTIONS_OF_A_MODEL = 20

Test = Callable[[str], object]
_STOCK = "hold a chat model's stock phrases, which lower their scores. Cut those off"
_OF_PREDICTIONS: dict[str, Test] = {
    "are empty or look like failures. Caption those clips again": lambda text: (
        not text or PLACEHOLDER.match(text) or FAILURE.search(text) or chat_fault(text) == REFUSAL
    ),
    "are numbers, such as token ids. Decode them into words": are_numbers,
    "hold scores or code. Keep only the sentence": _PRINTED_VALUE.match,
    "hold a chat's turns, from a prompt or invented. Cut those off": _CHAT_TURN.search,
    _STOCK: lambda text: chat_fault(text) == BOILERPLATE and not _SPECIAL_TOKEN.search(text),
}
_OF_ANY_TEXT: dict[str, Test] = {
    "hold tokens such as <sos> or <eos>, which score as words": _SPECIAL_TOKEN.search,
    "hold a sub-word mark, so their pieces are no words. Join them first": SUBWORD_MARK.search,
    "have underscores between their words. Put spaces there": re.compile(r"([^_ ]+_){2}\S+$").match,
}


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
    """One warning for each fault, however many systems have it."""
    asked = metrics.split(",") if isinstance(metrics, str) else metrics
    needs_english = not asked or not all(map(_ANY_LANGUAGE.match, asked))
    clips = sorted(clip for clip, texts in references.items() if texts)
    clips = clips[:: max(1, len(clips) // _SAMPLED_CLIPS)]
    sample = [text for clip in clips for text in references[clip]]
    shared = list(_language(sample, needs_english))
    if any(_odd_captions(sample, _OF_ANY_TEXT)):
        shared += _odd_captions([t for texts in references.values() for t in texts], _OF_ANY_TEXT)
    faults = defaultdict(list, {fault: ["the references"] for fault in shared})
    words = [set(_WORD.findall(" ".join(references[clip]).lower())) for clip in clips]
    for name, captions in systems.items():
        texts = [captions.get(clip, "") for clip in clips or sorted(captions)[:_SAMPLED_CLIPS]]
        found = [*_odd_captions(list(captions.values()), _OF_PREDICTIONS | _OF_ANY_TEXT)]
        found += [*_language(texts, needs_english), *_against(references, captions, texts, sample)]
        if not found and not shared and _fit_by_chance(texts, words):
            found.append(
                "the captions fit their clips no better than they fit other clips. Look for "
                "names out of step with the captions, or for a wrong vocabulary in decoding."
            )
        for fault in found:
            faults[fault].append(name)
    for fault, names in faults.items():
        log.warning("%s: %s", ", ".join(names) if len(names) <= 3 else examples(names), fault)


def _odd_captions(texts: Sequence[str], tests: Mapping[str, Test]) -> Iterator[str]:
    """Each fault with its count and an example. A caption counts for its first fault."""
    joined = f" {' '.join(texts)} ".lower()
    words = [word for word in _TELLING.split("|") if word in joined]
    telling = {text for word in words for text in texts if word in f" {text.lower()} "}
    odd = [text for text in texts if not _ORDINARY.fullmatch(text) or text in telling]
    endings = {text: "".join(_SENTENCE_END.split(text)[1:][-1:]) for text in odd}
    uses = Counter(endings[text] for text in odd if endings[text])
    found = defaultdict(list)
    for text in odd:
        is_stock = _STOCK in tests and uses[endings[text]] > max(2, len(texts) / 3)
        ends = text if len(text) < 2000 else f"{text[:1000]} {text[-1000:]}"
        found[next((f for f in tests if tests[f](ends)), _STOCK if is_stock else "")].append(text)
    for fault in filter(found.get, tests):
        text = min(found[fault])
        shown = text if len(text) <= 160 else f"{text[:80]}...{text[-80:]}"
        yield f"{len(found[fault])} of {len(texts)} captions {fault}. One is {shown!r}."


def _against(
    references: References, captions: Mapping[str, str], texts: Sequence[str], truth: Sequence[str]
) -> Iterator[str]:
    """What shows only beside the references. `texts` and `truth` are samples of both."""
    if (copied := sum(text in references[c] for c, text in captions.items())) > len(captions) / 2:
        yield (
            f"{copied} of {len(captions)} predictions are references, letter for letter. If the "
            f"wrong field was read, name the right one with {setting('caption_field')}."
        )
    if not truth:
        return
    usual = median(len(text.split()) for text in truth)
    lengths = [len(text.split()) for text in texts]
    opening = commonprefix(list(texts)) if len(set(texts)) >= _FEWEST_CLIPS else ""  # noqa: RUF071
    if ":" in opening or opening.count(" ") > max(4, usual / 3) or _most(texts, PROMPT.search):
        yield "the captions seem to repeat a prompt, whose words lower every score. Cut it off."
    elif sum(n > usual + max(usual, _WORDS_PAST_CIDER_D) for n in lengths) > len(texts) / 4:
        yield (
            f"many captions are paragraphs beside references of {usual:.0f} words, so CIDEr-D's "
            "length penalty takes them near 0. Rank them by fidelity, or ask the model for one "
            "short sentence."
        )
    if set(map(len, references.values())) != {1}:
        return
    if usual > 2 * median(lengths) > 0 and _are_joined(truth, usual):
        yield "each clip has one reference, which seems to be several joined. Give each a column."
    uses = Counter(captions.values()).values()
    is_unnamed = all(clip.removeprefix("row ").isdecimal() for clip in captions)
    is_repeated = math.gcd(*uses) > 1 or (is_unnamed and list(uses).count(1) <= len(uses) / 10)
    if is_repeated and len(uses) > 1:
        yield (
            "each caption stands in several rows, and each row was scored as a clip with one "
            "reference. Give the rows of one clip the same name."
        )


def _are_joined(references: Sequence[str], words: float) -> bool:
    """Joined references are as many for each clip. One long description goes on with It or This."""
    [(sentences, clips)] = Counter(len(_SENTENCE_END.split(t)) for t in references).most_common(1)
    is_prose = _most(references, re.compile(r"\. (It|This|There|They)\b").search)
    is_long = sentences > 2 or words > _WORDS_OF_SEVERAL_CAPTIONS
    return is_long and clips > 0.8 * len(references) and not is_prose


def _most(texts: Sequence[str], test: Test) -> bool:
    return sum(bool(test(text[:2000])) for text in texts) > sum(map(bool, texts)) / 2


def _language(texts: Sequence[str], needs_english: bool) -> Iterator[str]:
    joined = " ".join(texts)
    words = Counter(_WORD.findall(joined.lower()))
    english, other = (sum(map(words.__getitem__, own.split("|"))) for own in (_ENGLISH, _OTHER))
    is_foreign = other > max(2 * english, words.total() / 12) or _most(texts, _NOT_LATIN.search)
    if _most(texts, lambda text: text.count(" ") < 2 and UNSPACED.search(text)):
        yield (
            "the text is Chinese, Japanese or Thai without spaces, so no word can match and scores "
            "are near 0. Put spaces between the words of captions and references alike."
        )
    elif needs_english and is_foreign:
        yield (
            "the text seems not to be English, and METEOR, SPICE and the fluency flag know only "
            "English. Use BLEU, ROUGE-L or CIDEr-D."
        )


def _fit_by_chance(captions: Sequence[str], clips: Sequence[set[str]]) -> bool:
    """Whether they share no more telling words with their own clips' words than with others'."""
    if (count := len(clips)) < _FEWEST_CLIPS:
        return False
    uses, gains, others = Counter(chain(*clips)), [], []
    for caption, clip in zip(captions, clips, strict=True):
        weights = {w: math.log(count / uses[w]) for w in _WORD.findall(caption.lower()) if uses[w]}
        fit = math.fsum(weight for word, weight in weights.items() if word in clip)
        everywhere = math.fsum(weight * uses[word] for word, weight in weights.items())
        others.append((everywhere - fit) / (count - 1))
        gains.append(fit - others[-1])
    gain = fmean(gains)
    error = math.sqrt(fmean((one - gain) ** 2 for one in gains) / (count - 1))
    # Among few clips a real gain is uncertain too, so a large one must be unlikely.
    return gain <= 3 * error and gain + error <= 0.75 * fmean(others)
