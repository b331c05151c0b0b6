"""Count and match the 1- to 4-grams of many sentences at once.

An n-gram is a 64-bit hash, so everything is array work. Among a million distinct n-grams, the
chance that any two collide is below one in ten million.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from aacsel.api import Caption

ORDERS = 4
_ODD = np.uint64(0x9E3779B97F4A7C15)
Tokens = Sequence[str]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Indices = NDArray[np.intp]


class _WordHashes(dict[str, bytes]):
    def __missing__(self, token: str) -> bytes:
        # A PTB token such as "1 1/2" holds a no-break space, where the official n-gram tools split.
        words = (word.encode(errors="surrogatepass") for word in token.split("\xa0"))
        self[token] = b"".join(hashlib.blake2b(word, digest_size=8).digest() for word in words)
        return self[token]


_word_hashes = _WordHashes()


def _scrambled(values: Hashes) -> Hashes:
    """A one-to-one mix, so that adding to the result depends on order."""
    mixed = values * _ODD
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return mixed


def within(groups: Indices, grams: Hashes, count: int) -> Hashes:
    """A key for each n-gram in its group, such as a clip. `count` is the highest group, or more.

    The keys sort by group, so the work on one clip touches one stretch of memory.
    """
    bits = max(1, count.bit_length())
    keys = groups.astype(np.uint64)
    keys <<= np.uint64(64 - bits)
    keys |= grams >> np.uint64(bits)
    return keys


@dataclass(frozen=True, eq=False)
class NGrams:
    """One entry for each distinct n-gram of each sentence, by sentence."""

    sentence: Indices
    order: NDArray[np.int8]
    """n - 1."""
    gram: Hashes
    count: Indices
    lengths: Indices
    """Words per sentence."""

    @cached_property
    def slot(self) -> Indices:
        """Each entry's place in a flat [sentences, ORDERS] array."""
        return self.sentence * ORDERS + self.order

    def sum_by_order(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """[sentences, ORDERS] sums of one value per entry."""
        sums = np.bincount(self.slot, values, len(self.lengths) * ORDERS)
        return sums.astype(np.float64).reshape(-1, ORDERS)


def runs(ordered: Hashes) -> tuple[Indices, Indices]:
    """Where each run of equal values starts, and its length."""
    is_edge = np.ones(len(ordered) + 1, np.bool_)
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:] - edges[:-1]


def spans(starts: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    """For each place in these ranges, end to end: which range it is in, and the place."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners]


def sliding(sentences: Sequence[Tokens]) -> tuple[Indices, list[tuple[Indices, Indices, Hashes]]]:
    """Words per sentence, and per order each n-gram's sentence, place among all words, and hash."""
    hashed = list(map(_word_hashes.__getitem__, chain.from_iterable(sentences)))
    words = np.frombuffer(b"".join(hashed), "<u8")
    lengths = np.fromiter(map(len, sentences), np.intp, len(sentences))
    if len(words) > len(hashed):  # Some token is several words.
        words_before = np.cumsum([0, *map(len, hashed)]) // 8
        lengths = np.diff(words_before[np.cumsum(lengths)], prepend=0)
    owners = np.repeat(np.arange(len(sentences)), lengths)
    words_left = np.cumsum(lengths)[owners] - np.arange(len(words))
    grams, by_order = words, []
    for order in range(ORDERS):
        if order:
            grams = _scrambled(grams[:-1]) + words[order:]
        fits = np.flatnonzero(words_left[: len(grams)] > order)
        by_order.append((owners[fits], fits, grams[fits]))
    return lengths, by_order


def count_ngrams(sentences: Sequence[Tokens]) -> NGrams:
    lengths, by_order = sliding(sentences)
    owners, _, grams = zip(*by_order, strict=True)
    sentence, gram = np.concatenate(owners), np.concatenate(grams)
    orders = np.repeat(np.arange(ORDERS, dtype=np.int8), list(map(len, grams)))
    keys = within(sentence, gram, len(lengths))
    ranking = np.argsort(keys)
    starts, counts = runs(keys[ranking])
    first = ranking[starts]
    return NGrams(sentence[first], orders[first], gram[first], counts, lengths)


class HashTable:
    """Finds keys among sorted, distinct hashes.

    Hashes are spread evenly, so a key's first bits tell where it is to within a place or two.
    """

    def __init__(self, ordered: Hashes) -> None:
        bits = len(ordered).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        # The last value is below no key, so every search ends there at the latest.
        self._hashes = np.append(ordered, ~np.uint64(0))
        edges = np.concatenate([[-1], self._buckets(ordered), [2**bits - 1]])
        self._firsts = np.repeat(np.arange(len(self._hashes), dtype=np.int32), np.diff(edges))

    def _buckets(self, keys: Hashes) -> NDArray[np.int64]:
        return (keys >> self._shift).view(np.int64)

    def places(self, keys: Hashes) -> Indices:
        """Each key's position, or the number of hashes where it is absent."""
        places = self._firsts.take(self._buckets(keys)).astype(np.intp)
        places += self._hashes.take(places) < keys
        further = np.flatnonzero(self._hashes.take(places) < keys)
        places[further] = np.searchsorted(self._hashes, keys[further])
        return np.where(self._hashes.take(places) == keys, places, len(self._hashes) - 1)


class ClipNGrams:
    """The n-grams of each clip's sentences, grouped by clip and n-gram."""

    def __init__(self, clips: Sequence[Sequence[Tokens]]) -> None:
        self.sizes = np.fromiter(map(len, clips), np.intp, len(clips))
        self.clip_of_sentence = np.repeat(np.arange(len(clips)), self.sizes)
        found = count_ngrams(list(chain.from_iterable(clips)))
        keys = within(self.clip_of_sentence[found.sentence], found.gram, len(clips))
        by_key = np.argsort(keys, kind="stable")  # It only has to merge each clip's sentences.
        sentence, order, gram = found.sentence[by_key], found.order[by_key], found.gram[by_key]
        self.entries = NGrams(sentence, order, gram, found.count[by_key], found.lengths)
        keys = keys[by_key]
        self.group_starts, self.group_sizes = runs(keys)
        self._keys = HashTable(keys[self.group_starts])

    @staticmethod
    def of(references: Sequence[Sequence[Caption]], ending: tuple[str, ...] = ()) -> ClipNGrams:
        """BLEU and CIDEr-D ask for the same references, one after the other, and share these."""
        return _latest(tuple(tuple(one.tokens + ending for one in clip) for clip in references))

    def groups_of(self, candidates: NGrams, clips: Indices) -> Indices:
        """For each entry, its group in its sentence's clip, or the number of groups if none."""
        return self.groups_at(clips[candidates.sentence], candidates.gram)

    def groups_at(self, clips: Indices, grams: Hashes) -> Indices:
        return self._keys.places(within(clips, grams, len(self.sizes)))


_latest = lru_cache(maxsize=1)(ClipNGrams)
