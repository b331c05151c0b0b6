"""Caption-level consensus: per clip, the caption with the highest expected CIDEr-D (minimum Bayes
risk) when the members' captions stand in for the references."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from aacsel.scoring.cider import CiderIndex, Rarity
from aacsel.scoring.ngrams import ClipNGrams
from aacsel.scoring.tokenizer import prepare


def consensus(
    systems: Mapping[str, Mapping[str, str]], weights: Sequence[float] | None = None
) -> dict[str, str]:
    """One caption per clip, from the systems that have that clip.

    A tie goes to the heavier member, then to the first name. No reference is seen: document
    frequencies come from the members' own captions.
    """
    weight_of = dict(zip(systems, weights or [1.0] * len(systems), strict=True))
    members = sorted(systems, key=lambda name: (-weight_of[name], name))
    clips = list(dict.fromkeys(clip for captions in systems.values() for clip in captions))
    tokens_of = cache(lambda text: prepare(text).tokens)

    texts: list[str] = []
    votes: list[float] = []
    distinct: list[list[tuple[str, ...]]] = []
    for clip in clips:
        places: dict[tuple[str, ...], int] = {}
        for name in members:
            if (text := systems[name].get(clip)) is not None:
                place = places.setdefault(tokens_of(text), len(texts))
                if place == len(texts):
                    texts.append(text)
                    votes.append(0.0)
                votes[place] += weight_of[name] / sum(weight_of.values())
        distinct.append(list(places))

    offered = ClipNGrams(distinct)
    # With one document more, a word that every clip has still counts, even if there is one clip.
    index = CiderIndex(offered, Rarity(offered, extra_documents=1), np.array(votes))
    gains = index.score([tokens for clip in distinct for tokens in clip], offered.clip_of_sentence)
    gains = gains.round(9)  # Rounding noise must not break a tie.
    starts = np.cumsum(offered.sizes) - offered.sizes
    return {
        clip: texts[start + int(gains[start : start + size].argmax())]
        for clip, start, size in zip(clips, starts, offered.sizes, strict=True)
    }
