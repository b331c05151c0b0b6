"""The captions to fit on: Clotho development and validation, AudioCaps train, and imitations."""

import csv
import random
import re
from collections import Counter, defaultdict

from aacsel.scoring.tokenizer import prepare

HELD_OUT_CLIPS = 300
HELD_OUT_CAPTIONS = 1500
DANGLING_ENDS = ("and", "a", "and a", "in the", "with a", "and then", "of", "while a", "on a", "is")
JOINERS = ("and", "and", "and a", "", "", "with", "while", "followed by", "or", "and then")
CLAUSE_BREAK = re.compile(r" (?:and then|and|then|followed by|while|as|with) ")


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def references_of(row):
    return [row[f"caption_{number}"] for number in range(1, 6)]


def fitting_captions(data):
    """Short ones first, since they parse fastest. Some are held out, for choices of design."""
    chance = random.Random(0)
    clips = [
        [_tokenised(caption) for caption in references_of(row)]
        for split in ("development", "validation")
        for row in read_rows(data / f"clotho/clotho_captions_{split}.csv")
    ]
    clotho = [caption for clip in clips[:-HELD_OUT_CLIPS] for caption in clip]
    audiocaps = [_tokenised(row["caption"]) for row in read_rows(data / "audiocaps/train.csv")]
    audiocaps, held_out = audiocaps[:-HELD_OUT_CAPTIONS], audiocaps[-HELD_OUT_CAPTIONS:]

    typical = _typical(clotho, 9000, chance) + _typical(audiocaps, 4000, chance)
    chance.shuffle(typical)
    held_out += typical[:1000]
    sources = [caption.split() for caption in typical[1000:] + clotho]
    damaged = [" ".join(_damaged(sources, chance)) for _ in range(6000)]
    clauses = _clauses(audiocaps + clotho, 24000, chance)

    excluded = {"", *held_out, *(caption for clip in clips[-HELD_OUT_CLIPS:] for caption in clip)}
    fitting = sorted({*clotho, *audiocaps, *typical, *damaged, *clauses} - excluded)
    return sorted(fitting, key=lambda caption: len(caption.split()) * chance.uniform(0.6, 1.4))


def _tokenised(text):
    return " ".join(prepare(text).tokens)


def _typical(captions, count, chance):
    """Samples of a trigram model that favours common phrases, as a trained system does."""
    following = defaultdict(Counter)
    for caption in captions:
        words = ["", "", *caption.split(), ""]
        for first, second, third in zip(words, words[1:], words[2:], strict=False):
            following[first, second][third] += 1
    choices = {
        context: (list(counts), [times**1.5 for times in counts.values()])
        for context, counts in following.items()
    }
    samples = {}
    while len(samples) < count:
        words = ["", ""]
        while word := chance.choices(*choices[words[-2], words[-1]])[0]:
            words.append(word)
        if 4 <= len(words[2:]) <= 16:
            samples[" ".join(words[2:])] = None
    return list(samples)


def _clauses(captions, count, chance):
    """Short clauses, alone and in pairs. They parse fast, and show how each word is read."""
    parts = (part for caption in captions for part in CLAUSE_BREAK.split(caption))
    clauses = [part for part in parts if 2 <= len(part.split()) <= 6]
    samples = {}
    while len(samples) < count:
        sample = " and ".join(chance.choices(clauses, k=chance.choice((1, 1, 1, 2))))
        if len(sample.split()) <= 8:
            samples[sample] = None
    return list(samples)


def _damaged(sources, chance):
    """A caption that is cut off, loops, or is only a phrase or a list of them."""

    def phrase():
        words = chance.choice(sources)
        start = chance.choice((0, chance.randrange(len(words))))
        return words[start : start + chance.randint(1, 5)]

    words = chance.choice(sources)
    joiner = chance.choice(JOINERS).split()
    match chance.choice(("dangling", "loop", "phrase", "list")):
        case "dangling":
            return words[: chance.randint(5, 14)] + chance.choice(DANGLING_ENDS).split()
        case "loop":
            clause = words[: chance.randint(3, 7)]
            return clause + (joiner + clause[-chance.randint(2, 7) :]) * chance.randint(1, 2)
        case "phrase":
            return phrase()
    return phrase() + joiner + phrase()
