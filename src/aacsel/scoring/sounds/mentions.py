"""What a text says of the scene, word by word: stated, hedged or denied."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from aacsel.scoring.estimates.fluency.words import AUXILIARIES, FUNCTION_WORDS, word_set
from aacsel.scoring.sounds.vocabulary import DETAIL, FRAMING, vocabulary
from aacsel.scoring.tokenizer.paragraphs import sentence_spans

STATED, HEDGED, DENIED = 1.0, 0.5, -1.0

_TOKEN = re.compile(
    r"[Nn]on?-\w+|n['’]t\b|['’](?:s|re|m|ve|d|ll)\b|[^\W_]+?(?=n['’]t\b)|[^\W_]+|[,;:()–—]| - "
)
_LISTING = word_set(", and or nor ( )")
_JOINS = _LISTING | word_set(
    """; : - – — but while whilst as when then followed before after until with amid over though
    although yet whereas because so which where except besides apart aside than only just instead
    however without"""
)
_FINITE = (AUXILIARIES - {"be", "been", "being"}) | word_set(
    "can ca cannot could do does did has have had may might will would 's 're 'm"
)
_DENIES_NOUN = word_set(
    "no without neither none nobody nothing zero absence lack lacks lacking devoid"
)
_DENIES_VERB = word_set("not n't never cannot unable nowhere")
_DENIES_SUBJECT = word_set("absent missing inaudible lacking nonexistent undetectable unlikely")
_DENYING_PAIRS = {("free", "of"), ("free", "from"), ("instead", "of"), ("rather", "than")}
_NO_DENIAL = word_set(
    """only just stop stops stopping stopped pause pausing cease ceases ceasing end interruption
    break doubt mistaking sooner"""
)
"""As in "not only rain" and "it never stops barking"."""
_PERCEIVING = word_set("hear detect notice contain include feature have any a an")
_PEOPLE = word_set("man woman child crowd")
_PRONOUNS = word_set("i you we it he she they")
_PRESENT = word_set("heard audible present detected detectable found occur occurs appear appears")
_HEARD = _PRESENT | word_set(
    "sound sounds noise noises hear detect notice there include includes contains features"
)
_OTHERS = word_set("other more further longer additional else")
_HEDGES = word_set(
    """may might could possibly possible perhaps maybe probably likely presumably apparently
    seemingly potentially seem seems appear appears suggest suggests suggesting indicate indicates
    indicating implying like resembling resembles reminiscent similar if whether either think guess
    unsure unclear"""
)
_ASIDE = re.compile(
    r"""\b(?:(?:talk|speak|spoke|sing|sang|ask|complain|argu|speech|conversation|song)\w*
        (?:\ \w+){0,3}?\ about|say|says|said|saying|ask(?:s|ed|ing)|explain(?:s|ed|ing)
        |(?:repl|respond|tell|mention)\w*(?:\ \w+){0,2}?\ that|be\ used(?:\ as)?
        |(?:suitable|perfect)\ for)\b
        (?P<aside>.*?)(?=\b(?:while|followed|then|as|and\ an?|before|after)\b|;|$
        |(?:\band|,)\ (?:\w+s\ (?!while|and|or|in|of|as)\w|\w+\ \w+(?:s|ing)\b))
    |(?<=[\w,:]\ )(?P<quote>["“][^"“”]*["”]?)""",
    re.VERBOSE | re.IGNORECASE,
)
"""What a speaker says and what a recording is good for are not heard in it."""
_QUALIFIERS = (
    _DENIES_NOUN | _DENIES_VERB | _DENIES_SUBJECT | _HEDGES | {"free", "instead", "rather"}
)
_EMPTY = FUNCTION_WORDS | _JOINS | _FINITE | _QUALIFIERS | _OTHERS
_EMPTY |= word_set(
    """i me you we us it they them he him she this that these those there what who how any all both
    also too very quite rather somewhat well such even still own itself themselves free should must
    've 'd 'll wo s additionally furthermore moreover finally meanwhile clearly distinctly actually
    definitely certainly mainly mostly primarily alongside amidst within despite doubt"""
)


class Mention(NamedTuple):
    lemma: str
    sound: str
    """Its sound in the vocabulary, `DETAIL`, or "" for a word that is not listed."""
    start: int = 0
    end: int = 0
    stance: float = STATED

    @property
    def is_sound(self) -> bool:
        return self.sound not in ("", DETAIL)


class Clause(NamedTuple):
    mentions: tuple[Mention, ...]
    span: tuple[int, int]
    sentence: tuple[int, int]
    is_heard: bool
    """Whether words such as "the sound of" or "there is" present it as a sound."""


class _Part(NamedTuple):
    """A clause, or an item of a list, before its stance is known."""

    joins: list[str]
    words: list[str]
    mentions: dict[int, Mention]
    """By their place in `words`."""
    spans: list[tuple[int, int]]


@lru_cache(maxsize=1 << 15)
def read(text: str) -> tuple[Clause, ...]:
    """The clauses that say something of the scene. Framing and function words are left out."""
    clauses = []
    for start, end in sentence_spans(text):
        parts = _parts(text, start, end)
        if not _QUALIFIERS.isdisjoint(chain(*(part.words + part.joins for part in parts))):
            _hedge(parts)
            _deny(parts)
        for part in parts:
            if mentions := tuple(part.mentions.values()):
                span, is_heard = (part.spans[0][0], part.spans[-1][1]), _HEARD & set(part.words)
                clauses.append(Clause(mentions, span, (start, end), bool(is_heard)))
    return tuple(clauses)


def asserted(text: str) -> list[Mention]:
    """The distinct words that it does not deny, without their places."""
    found = (m for clause in read(text) for m in clause.mentions if m.stance != DENIED)
    return list(dict.fromkeys(Mention(m.lemma, m.sound, stance=m.stance) for m in found))


def _parts(text: str, start: int, end: int) -> list[_Part]:
    asides = [m.span(m.lastgroup or 0) for m in _ASIDE.finditer(text, start, end)]
    tokens = [
        token
        for first, last in zip([(0, start), *asides], [*asides, (end, 0)], strict=True)
        for token in _TOKEN.finditer(text, first[1], last[0])
    ]
    words = [token[0].lower().replace("’", "'").strip() for token in tokens]
    known, parts, place = vocabulary(), [_Part([], [], {}, [])], 0
    animal = ""  # The latest subject, if it is one: what "a bird sings" names is not singing.
    while place < len(words):
        word, part = words[place], parts[-1]
        sound, lemma, length = known.longest_at(words, place)
        span = tokens[place].start(), tokens[place + length - 1].end()
        if word in _JOINS and length == 1:
            if part.words:
                parts.append(part := _Part([], [], {}, []))
            part.joins.append(word)
        else:
            is_call = lemma in known.calls
            if sound in _PEOPLE or not (part.words or (is_call and part.joins == ["and"])):
                animal = ""
            sound = animal if animal and is_call else sound
            animal = sound if "animal" in known.with_wider(sound) else animal
            if sound != FRAMING and (length > 1 or word not in _EMPTY) and not word.isdigit():
                part.mentions[len(part.words)] = Mention(lemma, sound, *span)
            part.words.extend(words[place : place + length])
        if part.words or word.isalpha():
            part.spans.append(span)
        place += length
    return parts


def _is_clause(part: _Part) -> bool:
    """Whether it has a finite verb, as "a dog barks" has, and "dogs barking" has not."""
    if not _FINITE.isdisjoint(part.words) or not _PRONOUNS.isdisjoint(part.words[:1]):
        return True
    words = [part.words[place] for place in part.mentions]
    return len(words) > 1 and any(
        first.endswith("s") != second.endswith("s") and not second.endswith(("ing", "ed"))
        for first, second in pairwise(words)
    )


def _scope(parts: Sequence[_Part], index: int, place: int) -> Iterator[tuple[_Part, int]]:
    """The mentions after a word, to the end of its clause or of the list that it opens."""
    yield from ((parts[index], later) for later in parts[index].mentions if later > place)
    for part in parts[index + 1 : index + 12]:
        is_item = {"or", "nor"}.intersection(part.joins) or not _is_clause(part)
        is_object = part.joins == ["with"] and not parts[index].mentions  # "possibly with rain"
        if not (is_object or (is_item and _LISTING.issuperset(part.joins))):
            return
        yield from ((part, later) for later in part.mentions)


def _subject(parts: Sequence[_Part], index: int, place: int) -> Iterator[tuple[_Part, int]]:
    """The mentions before a verb, back to the start of a list such as "rain and wind are"."""
    yield from ((parts[index], earlier) for earlier in parts[index].mentions if earlier < place)
    for back in range(index, max(index - 12, 0), -1):
        if not _LISTING.issuperset(parts[back].joins) or _is_clause(parts[back - 1]):
            return
        yield from ((parts[back - 1], earlier) for earlier in parts[back - 1].mentions)


def _set(scope: Sequence[tuple[_Part, int]], stance: float | None) -> None:
    """None drops them: they are neither claimed nor denied."""
    for part, place in scope:
        if stance is None:
            del part.mentions[place]
        else:
            part.mentions[place] = part.mentions[place]._replace(stance=stance)


def _hedge(parts: Sequence[_Part]) -> None:
    for index, part in enumerate(parts):
        for place, word in enumerate(part.words):
            if word in _HEDGES and part.words[place : place + 3] != ["could", "be", "heard"]:
                scope = list(_scope(parts, index, place))
                # "A dog may be barking" doubts the dog too, unless it is "the dog".
                if word in _FINITE or not scope:
                    scope += _subject(parts, index, place) if part.words[0] != "the" else ()
                _set(scope, HEDGED)
                break


def _deny(parts: Sequence[_Part]) -> None:
    for index, part in enumerate(parts):
        # The word before may belong to the last part: "rather than".
        words = ["", *(parts[index - 1].words[-1:] if index else ()), *part.joins, *part.words, ""]
        offset = len(words) - len(part.words) - 1
        for at in range(offset - len(part.joins), len(words) - 1):
            word, place = words[at], at - offset
            denies_noun = word in _DENIES_NOUN or (words[at - 1], word) in _DENYING_PAIRS
            # "Rain is inaudible" denies it, and "inaudible speech" does not.
            denies_subject = word in _DENIES_SUBJECT and place + 1 not in part.mentions
            if (
                not (denies_noun or denies_subject or word in _DENIES_VERB)
                or words[at + 1] in _NO_DENIAL
            ):
                continue
            scope, subject = list(_scope(parts, index, place)), list(_subject(parts, index, place))
            own = [part.mentions[later] for one, later in scope if one is part]
            is_of_verb = word in _DENIES_VERB and words[at + 1] not in _PERCEIVING
            has_subject = any(one.mentions[earlier].sound != DETAIL for one, earlier in subject)
            is_of_presence = denies_subject or (
                is_of_verb and not (own and _PRESENT.isdisjoint(words[at + 1 : at + 3]))
            )
            if not _OTHERS.isdisjoint(words[at + 1 : at + 4]):
                _set(scope, None)  # "No other birds" leaves some.
            elif is_of_presence:
                _set(subject if has_subject else scope, DENIED)  # "Rain cannot be heard."
            elif own and own[0].sound == DETAIL and is_of_verb:
                _set(scope[:1], None)  # "The bell is not loud."
            elif own or (denies_noun and word != "nothing"):
                _set(scope, DENIED)
                if is_of_verb and own and own[0].is_sound:
                    _set(subject, None)  # "The dog does not bark" claims no sound.
            break
