"""The faults that people see in a caption's clauses, and that FENSE's detector lets pass."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, pairwise

from aacsel.scoring.broken.clauses import (
    EVENTS,
    INTRANSITIVE,
    PAUSE,
    SOURCES,
    STOCK_DETAILS,
    Clause,
    Joined,
    is_subject,
    root,
)
from aacsel.scoring.estimates.fluency.words import (
    ARTICLES,
    AUXILIARIES,
    FUNCTION_WORDS,
    PREPOSITIONS,
    SEQUENTIAL,
    word_set,
)

_WINDOW = 8  # Clauses or words. It keeps the time linear.
_COPULAS = word_set("is are")
_OCCURS = word_set("occurs occur")
_NEVER_LAST = word_set("is are being into onto during")
_OPEN_PHRASES = {("a", word) for word in ("series", "group", "couple", "variety", "number")}
_SAID_ONCE = ("background", "distance", "times")
_LISTING = {("and",), ("or",), (PAUSE,)}
_SUBORDINATORS = word_set("while whilst as when after before until")
_ENDS_SUBJECT = (PREPOSITIONS - {"of"}) | {"that", "which"}
_ENDS_NOUN_PHRASE = _ENDS_SUBJECT | AUXILIARIES
_PERSONS = word_set("person someone somebody man woman")
_ADJECTIVES = word_set("loud soft large small quiet faint brief short long sharp metallic")
_GRAMMAR = FUNCTION_WORDS | word_set("it they he she there that which can")
_BACKDROPS = {("in", "the", place) for place in ("background", "distance", "foreground")}


def clause_fault(parsed: Sequence[Joined]) -> str | None:
    said: set[str] = set()
    for index, (joins, clause) in enumerate(parsed):
        following = parsed[index + 1].joins if index + 1 < len(parsed) else ()
        if _is_filler(clause):
            return "filler"
        if _lacks_verb(parsed, index, following):
            return "missing verb"
        is_familiar = not (said.isdisjoint(clause.meaning) and said.isdisjoint(clause.core))
        if is_familiar and _repeats_event(parsed, index, following):
            return "repeated event"
        if index and _restates(parsed[index - 1].clause, joins, clause):
            return "restated event"
        if clause.echoes and (_repeats_phrase(clause) or _repeats_noun(clause)):
            return "repeated word"
        if following[:1] == ("followed",) and _lacks_noun(clause.words):
            return "unfinished ending"
        if _runs_on(parsed, index) and not _is_fronted(joins, index):
            return "missing conjunction"
        said.update(clause.meaning, clause.details)
    return "unfinished ending" if parsed and _trails_off(parsed) else None


def is_keyword_list(words: Sequence[str]) -> bool:
    """As in "dog, bark, man, wind" and "dog barking man speaking wind background"."""
    items = [list(run) for joins, run in groupby(words, {PAUSE, "and"}.__contains__) if not joins]
    if 8 * sum(word in _GRAMMAR for item in items for word in item) > len(words):
        return False
    alone = sum(len(item) == 1 for item in items)
    return (alone >= 4 and 4 * alone >= 3 * len(items)) or any(
        len(item) >= 6 * (1 + sum(word in _GRAMMAR for word in item)) for item in items
    )


def _restates(first: Clause, joins: tuple[str, ...], second: Clause) -> bool:
    """As in "it is raining and the rain is pouring down", whichever comes first."""
    if not SEQUENTIAL.isdisjoint(joins) or first.recurs or second.recurs:
        return False
    for weather, other in ((first, second), (second, first)):
        if weather.words[0] == "it" and {len(weather.core), len(other.core)} <= {1, 2}:
            is_same = other.core[0] in (weather.core[0], weather.core[0].removesuffix("i"))
            if is_same and not set(other.words) & (PREPOSITIONS - {"down"}):
                return True
    return False


def _trails_off(parsed: Sequence[Joined]) -> bool:
    joins, last = parsed[-1]
    if last.words[-1] in _NEVER_LAST or last.words in _OPEN_PHRASES:
        return True
    # "children yell and in the background", but not "nearby and in the background"
    is_alone = len(parsed) > 1 and joins != (PAUSE,) and last.words in _BACKDROPS
    return is_alone and not (parsed[-2].clause.place or parsed[-2].clause.details)


def _lacks_noun(words: Sequence[str]) -> bool:
    """As in "a loud is followed by a bang"."""
    phrase = [word for word in words if word not in _COPULAS]
    return len(phrase) == 2 and phrase[0] in ARTICLES and phrase[1] in _ADJECTIVES


def _is_filler(clause: Clause) -> bool:
    """As in "a bird is in the background", which names no sound."""
    words = clause.words
    if len(words) < 5 or words[-4] not in _COPULAS or words[-3:] not in _BACKDROPS:
        return False
    return _is_bare_source(words[:-4]) and not clause.recurs


def _is_bare_source(words: Sequence[str]) -> bool:
    """Whether the words only name something that can make a sound."""
    if not words or root(words[-1]) not in SOURCES or not is_subject(words[-1]):
        return False
    if len(words) > 1 and is_subject(words[-2]) and words[-1].endswith("s"):
        return False  # "a rooster crows"
    return not any(word in _ENDS_NOUN_PHRASE or root(word) in EVENTS for word in words)


def _lacks_verb(parsed: Sequence[Joined], index: int, following: tuple[str, ...]) -> bool:
    joins, clause = parsed[index]
    words = clause.words
    if following[:1] == ("followed",):  # "a door is followed by a man speaking"
        return words[-1] in _COPULAS and _is_bare_source(words[:-1])
    if len(clause.core) > 1 and _equates_sources(words):
        return True
    subject = words[:-3] if words[-3:] in _BACKDROPS else words
    if not (index and subject and is_subject(subject[-1])) or following in _LISTING:
        return False
    if joins == ("while",):  # "rain falls while thunder in the background"
        return len(clause.core) == 1 and not clause.details
    # "a man speaks and a dog", but not "a man speaks to a child and a dog"
    before = parsed[index - 1].clause
    if joins not in {("and",), ("as",)} or following or not _has_finite_verb(before):
        return False
    return subject[0] in ARTICLES and _is_bare_source(subject)


def _equates_sources(words: Sequence[str]) -> bool:
    """As in "a horse is a woman speaks" and "someone is a keyboard"."""
    if "is" not in words[1:-2]:
        return False
    index = words.index("is", 1)
    subject, _, article, noun = words[index - 1 : index + 3]
    if subject in _PERSONS and index <= 2:
        return article in {"a", "an"} and noun not in {"bit", "little"}
    return article in ARTICLES and is_subject(subject) and is_subject(noun)


def _has_finite_verb(clause: Clause) -> bool:
    """Whether it ends on one. After "a dog barking", a list of sounds may go on with a noun."""
    *rest, verb = clause.words
    if not rest or root(verb) not in EVENTS:
        return False
    return rest[-1] in _COPULAS or (is_subject(rest[-1]) and not verb.endswith("ing"))


def _repeats_event(parsed: Sequence[Joined], index: int, following: tuple[str, ...]) -> bool:
    """Whether the clause tells again what is still going on, or has only just ended.

    An event may come back once another has had its own turn: "A, then B, then A".
    """
    joins, clause = parsed[index]
    before = parsed[index - 1].clause
    if clause.recurs or (joins == ("and",) and _is_bare_source(before.words)):
        return False  # In "a man and a woman talk", the subject is wider than the clause.
    is_lone = len(clause.core) == 1
    if is_lone and following == ("and",) and parsed[index + 1].clause.recurs:
        return False  # "then opens and closes again"
    is_event = not EVENTS.isdisjoint(clause.core)
    if not is_event and (following in _LISTING or following == ("then",)):
        # Its verb may be still to come: "a man and a woman laugh", "the train then leaves".
        return clause.core == before.core and not SEQUENTIAL.isdisjoint(joins)
    turns = 0
    subject: set[str] = set()
    for earlier in range(index - 1, max(index - _WINDOW, 0) - 1, -1):
        turns += not SEQUENTIAL.isdisjoint(parsed[earlier + 1].joins)
        if turns > 1:
            break
        other = parsed[earlier].clause
        if is_lone:
            fits = len(other.core) == 1 or subject <= _subjects(other)
            repeats = fits and _repeats_word(clause, other, joins)
        else:
            repeats = _covers(parsed, earlier, clause)
        if repeats and _adds_nothing(clause, other):
            return True
        if is_lone and is_event and not subject and clause.words[0] not in ARTICLES:
            subject = _subjects(other)  # A lone verb has the nearest subject before it.
    return False


def _subjects(clause: Clause) -> set[str]:
    return {root(word) for word in clause.words if is_subject(word)}.intersection(clause.core)


def _repeats_word(lone: Clause, earlier: Clause, joins: tuple[str, ...]) -> bool:
    """Near-synonyms are welcome here, as in "birds chirp and sing"."""
    (key,) = lone.core
    word = next(word for word in lone.words if root(word) == key)
    if word.endswith("er") and lone.words[0] == word == earlier.words[-1]:
        return False  # "louder and louder"
    if key in earlier.core:
        # A noun is not repeated by a verb of the same root: "a power tool drills and powers down".
        return word in earlier.words or key in EVENTS or key == earlier.core[-1]
    # "rain on a roof and a roof"
    return joins in {("and",), ("or",)} and word == earlier.words[-1] and not lone.details


def _covers(parsed: Sequence[Joined], index: int, clause: Clause) -> bool:
    """Whether the clause at `index` has the other's subject and verb, or near-synonyms of them."""
    joins, earlier = parsed[index]
    meaning = earlier.meaning
    if meaning.isdisjoint(clause.meaning):
        return False
    if index and joins == ("and",) and len(earlier.core) == 1 and earlier.core[0] in EVENTS:
        meaning |= parsed[index - 1].clause.meaning  # "a man talks and laughs" has a man laugh.
    return clause.meaning <= meaning


def _adds_nothing(clause: Clause, earlier: Clause) -> bool:
    if {clause.place, earlier.place} == {"near", "far"}:
        return False
    if "away" in clause.details and "away" not in earlier.details:
        return False  # "a car drives by and drives away"
    if clause.many and not earlier.many and earlier.words[0] in {"a", "an"}:
        return False
    if clause.details <= earlier.details:
        return True
    # A first detail does not excuse saying a whole clause twice. A contrast of two does.
    is_whole = len(clause.core) > 1 and clause.meaning == earlier.meaning
    return not earlier.details and (is_whole or clause.details <= STOCK_DETAILS)


def _repeats_phrase(clause: Clause) -> bool:
    """As in "a piece of paper is writing on a piece of paper"."""
    words = clause.words
    if len(words) < 6 or clause.recurs:
        return False
    content = [root(word) for word in words if word not in FUNCTION_WORDS]
    repeats_pair = len(set(pairwise(content))) < len(content) - 1
    return repeats_pair or any(words.count(word) > 1 for word in _SAID_ONCE)


def _repeats_noun(clause: Clause) -> bool:
    """As in "the motor of a motor" and "plays a radio on a radio"."""
    words = clause.words
    for index in range(2, len(words) - 2):
        noun, link, article = words[index - 1 : index + 2]
        if link in PREPOSITIONS and article in ARTICLES and noun not in FUNCTION_WORDS:
            # Only after "of" is another modifier no excuse: "a small ball on a large ball".
            reach = 2 if link == "of" else 1
            for end in range(index + 2, min(index + 2 + reach, len(words))):
                if words[end] == noun and _ends_noun_phrase(words[end + 1 : end + 2]):
                    return True
    return False


def _ends_noun_phrase(rest: Sequence[str]) -> bool:
    return not rest or rest[0] in _ENDS_NOUN_PHRASE or root(rest[0]) in EVENTS


def _is_fronted(joins: tuple[str, ...], index: int) -> bool:
    """Whether the conjunction of two clauses stands before both: "as a man speaks a dog barks"."""
    return bool(joins) and joins[-1] in _SUBORDINATORS and (index == 0 or len(joins) > 1)


def _runs_on(parsed: Sequence[Joined], index: int) -> bool:
    """Whether a second subject and verb follow the first, with nothing to join them."""
    joins, clause = parsed[index]
    size = len(clause.core) + len(clause.details)
    if size < 3:
        return False
    # In "an engine is running and vibrating a man speaks", the first subject is a clause earlier.
    goes_on = joins == ("and",) and index > 0 and _has_finite_verb(parsed[index - 1].clause)
    if size == 3 and not goes_on:
        return False
    words = clause.words
    for place in range(0 if goes_on else 1, len(words) - 2):
        word, verb = words[place], root(words[place])
        if verb not in EVENTS:
            continue
        before = words[place - 1] if place else ""
        is_verb = (before in AUXILIARIES or is_subject(before)) if before else verb in INTRANSITIVE
        if is_verb or word in _OCCURS:
            rest = words[place + 1 : place + _WINDOW]
            rest = rest[3:] if rest[:3] in _BACKDROPS else rest
            is_passive = before in AUXILIARIES and word.endswith("ed")
            if _starts_clause(rest, may_be_object=verb not in INTRANSITIVE and not is_passive):
                return True
    return False


def _starts_clause(words: Sequence[str], *, may_be_object: bool) -> bool:
    """An object can have a participle, as in "rings a bell hanging there", but no finite verb."""
    if not words or words[0] in _ENDS_NOUN_PHRASE:
        return False
    has_subject = words[0] in ARTICLES or is_subject(words[0])
    start = 2 if words[0] in ARTICLES else 1
    for before, word in zip(words[start - 1 :], words[start:], strict=False):
        if word in _ENDS_SUBJECT:
            break
        if word in _OCCURS or (word in _COPULAS and has_subject):
            return True
        if has_subject and root(word) in EVENTS:
            is_finite = words[0] in ARTICLES and is_subject(before) and word.endswith("s")
            return is_finite or not may_be_object
    return False
