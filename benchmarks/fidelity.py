"""How often `fidelity`, `hallucination` and FENSE prefer the better of two captions.

    python benchmarks/fidelity.py [../shared/data] [--sentence-model NAME] [--every N] [--time]

The added sentences have other wordings than those that the metrics were developed on.
agreement.py measures the two Eval sets.
"""

import argparse
import csv
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from aacsel.scoring.estimates.fluency.words import FUNCTION_WORDS
from aacsel.scoring.scorer import Scorer

METRICS = {"fidelity": 1, "hallucination": -1, "fense": 1}
"""With the sign that makes higher better."""
CLAIMS = (
    "Toward the end, {} becomes audible.",
    "Listeners will also notice {}.",
    "I also pick up {} in this clip.",
    "In addition, there is {} throughout.",
    "This is accompanied by the noise of {}.",
    "Meanwhile {} comes through clearly.",
)
DENIALS = (
    "I don't detect {} anywhere.",
    "At no time is there {}.",
    "{} is absent from this clip.",
    "The audio lacks {}.",
    "There isn't any sign of {}.",
    "{} never occurs.",
)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_clotho(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [[row[f"caption_{n}"] for n in range(1, 6)] for row in csv.DictReader(file)]


def extended(paragraph, sentence):
    return f"{paragraph} {sentence[0].upper()}{sentence[1:].removesuffix('.')}."


def added_sentences(clips, rng):
    """One finished paragraph of 20 words or more for each clip, with a sentence added."""
    for clip in clips:
        long = [text for text in clip["paragraphs"] if len(text.split()) >= 20 and text[-1] == "."]
        if not long:
            continue
        plain, claim, denial = rng.choice(long), rng.choice(CLAIMS), rng.choice(DENIALS)
        labels = rng.choice(clip["absent"]), rng.choice(clip["present"])
        false, true = (extended(plain, claim.format(label)) for label in labels)
        denied, wrongly = (extended(plain, denial.format(label)) for label in labels)
        both = [clip["references"]] * 2
        yield "A paragraph, over it with a false label", plain, false, *both
        yield "With a true label, over a false one", true, false, *both
        yield "With a denial, over the false label", denied, false, *both
        yield "With a right denial, over a wrong one", denied, wrongly, *both
        own, foreign = (extended(plain, one["references"][0]) for one in (clip, rng.choice(clips)))
        both = [clip["references"][1:]] * 2
        yield "A paragraph, over it with another clip's caption", plain, foreign, *both
        yield "With its own clip's caption, over another's", own, foreign, *both


def keywords(references, rng):
    words = (dict.fromkeys(re.findall("[a-z]+", text.lower())) for text in references)
    counts = Counter(word for own in words for word in own if word not in FUNCTION_WORDS)
    commonest = [word for word, _ in counts.most_common(rng.randint(3, 20))]
    return rng.choice([" ", ", ", " and "]).join(commonest)


def trials(data, step):
    """Each is a title, the better and the worse caption, and the references of each."""
    rng = random.Random(0)
    for row in read_lines(data / "human/brace_audiocaps.jsonl")[::step]:
        references = row["preferred_references"], row["other_references"]
        yield "BRACE's AudioCaps pairs (fitted on)", row["preferred"], row["other"], *references
    for row in read_lines(data / "long-captions/invented_pairs.jsonl")[::step]:
        references = row["references"], row["references"]
        yield "A true caption, over a swapped noun", row["true"], row["invented"], *references
    yield from added_sentences(read_lines(data / "long-captions/salmonn.jsonl")[::step], rng)
    for own, *others in read_clotho(data / "clotho/clotho_captions_validation.csv")[::step]:
        yield "A person's caption, over keywords", own, keywords(others, rng), others, others


def per_clip(captions, references, model):
    rows = {clip: row for row, clip in enumerate(dict.fromkeys(map(tuple, references)))}
    scorer = Scorer([list(clip) for clip in rows], list(METRICS), sentence_model=model)
    return scorer.per_clip([rows[tuple(clip)] for clip in references], captions)


def accuracy(data, model, step):
    titles, better, worse, *references = zip(*trials(data, step), strict=True)
    scores = per_clip(better + worse, references[0] + references[1], model)
    print(f"{'A tie is wrong':<50}{'Pairs':>6}" + "".join(f"{name:>15}" for name in METRICS))
    for title in dict.fromkeys(titles):
        rows = np.flatnonzero(np.array(titles) == title)
        margins = (
            sign * (scores[m][rows] - scores[m][rows + len(titles)]) for m, sign in METRICS.items()
        )
        shares = "".join(f"{100 * (margin > 1e-6).mean():15.1f}" for margin in margins)
        print(f"{title:<50}{len(rows):6}{shares}")


def false_alarms(data, model, step):
    clips = read_clotho(data / "clotho/clotho_captions_validation.csv")[::step]
    scorer = Scorer([clip[1:] for clip in clips], "hallucination", sentence_model=model)
    for title, shift in (("its own clip", 0), ("another clip", 1)):
        found = scorer.score({name: clips[row - shift][0] for row, name in enumerate(scorer.clips)})
        inventing = np.mean([bool(words) for words in found.details["invented"].values])
        print(
            f"A person's caption of {title}: hallucination {found.scores['hallucination']:.3f}, "
            f"and {inventing:.0%} invent something"
        )


def seconds(data, model):
    """CPU time of `aacsel score` on one system, with an empty cache and again with a full one."""
    files = [data / "systems/conette.csv", "--refs", data / "clotho/clotho_captions_evaluation.csv"]
    for metrics in ("fense", "coverage,hallucination,fidelity"):
        with tempfile.TemporaryDirectory() as home:
            for cache in ("empty", "full"):
                before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                command = [sys.executable, "-m", "aacsel", "score", *files, "--metrics", metrics]
                subprocess.run(
                    [*command, "--sentence-model", model],
                    env=os.environ | {"AACSEL_HOME": home},
                    capture_output=True,
                    check=True,
                )
                spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
                print(f"{metrics}, {cache} cache: {spent:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--sentence-model", default="all-MiniLM-L6-v2")
    parser.add_argument("--time", action="store_true", help="measure only the time")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth row")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.time:
        seconds(given.data, given.sentence_model)
    else:
        accuracy(given.data, given.sentence_model, given.every)
        false_alarms(given.data, given.sentence_model, given.every)


if __name__ == "__main__":
    main()
