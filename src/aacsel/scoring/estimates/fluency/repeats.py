"""Rules that find repeated events and repeated words, whatever the vocabulary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from aacsel.scoring.estimates.fluency.words import (
    ARTICLES,
    AUXILIARIES,
    CONNECTORS,
    FUNCTION_WORDS,
    SEQUENTIAL,
    stem,
    word_set,
)

# These two keep the time linear. Longer repeats are caught as loops.
_LONGEST_STUTTER = 8
_CLAUSE_WINDOW = 8
_SHORTEST_LOOP = 16

_UNCOUNTED = ARTICLES | AUXILIARIES | {"they"}
_PHRASE_BORDERS = FUNCTION_WORDS - AUXILIARIES
_SYNONYMS = {"someone": "person", "somebody": "person"}
_ADVERBS = word_set("nearby again twice outside overhead")
_DOUBLED_AROUND_AND = word_set(
    """again around round over on more less up down through by louder softer quieter faster slower
    quicker higher lower harder heavier lighter deeper closer nearer further farther stronger
    weaker fainter longer shorter bigger smaller"""
)
_DOUBLED = word_set(
    """very really so many long far had that her bye ha ho no choo tick tock ding dong beep drip
    knock tap click clip clop bang boom quack woof cluck chirp tweet honk baa moo coo meow tom yo
    tuk blah la"""
)


class _Clause(NamedTuple):
    stems: tuple[str, ...]
    connectors: frozenset[str]
    """The words that join it to the clause before."""


def repeats_event(tokens: Sequence[str], thorough: bool) -> bool:
    stems = [_key(t) for t in tokens if t not in _UNCOUNTED and t not in CONNECTORS]
    if len(set(stems)) == len(stems):
        return False
    if is_loop(tokens) or _doubles_noun_around_and(tokens):
        return True
    clauses = list(_clauses(tokens))
    if any(_echoes(first, second, thorough) for first, second in pairwise(clauses)):
        return True
    ends = range(1, len(clauses) + 1)
    return any(_adds_nothing(clauses, end) for end in (ends if thorough else ends[-1:]))


def repeats_word(tokens: Sequence[str], thorough: bool) -> bool:
    if len(set(tokens)) == len(tokens):
        return False
    return _stutters(tokens, thorough) or _repeats_adverb(tokens)


def _key(word: str) -> str:
    return _SYNONYMS.get(word) or stem(word)


def is_loop(tokens: Sequence[str]) -> bool:
    return len(tokens) >= _SHORTEST_LOOP and len(set(pairwise(tokens))) < len(tokens) / 2


def _doubles_noun_around_and(tokens: Sequence[str]) -> bool:
    """As in "with static and static", but not "louder and louder" or "rain falls and falls"."""
    for i in range(1, len(tokens) - 1):
        word = tokens[i + 1]
        if tokens[i] == "and" and tokens[i - 1] == word and word not in _DOUBLED_AROUND_AND:
            is_noun = i == 1 or tokens[i - 2] in _PHRASE_BORDERS
            # In "a man shuts a door and door hinges creak", the second one starts a new subject.
            if is_noun and (i + 2 == len(tokens) or tokens[i + 2] in _PHRASE_BORDERS):
                return True
    return False


def _clauses(tokens: Sequence[str]) -> Iterator[_Clause]:
    stems: list[str] = []
    connectors: set[str] = set()
    for previous, token in pairwise(("", *tokens, "and")):
        if token in CONNECTORS:
            if stems:
                yield _Clause(tuple(stems), frozenset(connectors))
                stems, connectors = [], set()
            connectors.add(token)
        elif token not in _UNCOUNTED and (previous, token) != ("followed", "by"):
            stems.append(_key(token))


def _echoes(first: _Clause, second: _Clause, thorough: bool) -> bool:
    """Whether neighbouring clauses say the same."""
    if first.stems != second.stems:
        return False
    if "then" in second.connectors:  # Once, "then" can mean that it happened twice.
        return "then" in first.connectors or (thorough and len(second.stems) > 1)
    return len(second.stems) > 1


def _adds_nothing(clauses: Sequence[_Clause], end: int) -> bool:
    """Whether the clauses before `end` repeat earlier words, with no "then" or such in between."""
    first = end - 1
    while first > max(end - _CLAUSE_WINDOW, 0) and not clauses[first].connectors & SEQUENTIAL:
        first -= 1
    for split in range(first + 1, end):
        earlier = [word for clause in clauses[first:split] for word in clause.stems]
        added = [word for clause in clauses[split:end] for word in clause.stems]
        if len(added) > 1 and f" {' '.join(added)} " in f" {' '.join(earlier)} ":
            return True
    return False


def _stutters(tokens: Sequence[str], thorough: bool) -> bool:
    """Whether a word or phrase comes twice in a row. A phrase must be last, unless `thorough`."""
    for size in range(1, min(len(tokens) // 2, _LONGEST_STUTTER) + 1):
        run = 0
        for i in range(size, len(tokens)):
            run = run + 1 if tokens[i] == tokens[i - size] else 0
            if run >= size:
                times = 1 + run // size
                counts = thorough or size == 1 or times > 2 or i + 1 == len(tokens)
                if counts and not _may_repeat(set(tokens[i - size : i]), times):
                    return True
    return False


def _may_repeat(phrase: set[str], times: int) -> bool:
    """As in "very very", "tick tock tick tock" and "over and over and over"."""
    is_idiom = "and" in phrase and len(phrase) == 2 and phrase - {"and"} <= _DOUBLED_AROUND_AND
    return times <= 3 and (is_idiom or phrase <= _DOUBLED)


def _repeats_adverb(tokens: Sequence[str]) -> bool:
    """As in "a goat bleats nearby twice nearby"."""
    seen: set[str] = set()
    for previous, token in pairwise(("", *tokens)):
        if token in CONNECTORS:
            seen.clear()
        elif token != previous and _is_adverb(token):
            if token in seen:
                return True
            seen.add(token)
    return False


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or (word.endswith("ly") and not word.endswith("fly"))
