"""How often each metric prefers the caption that people prefer, by FENSE's protocol.

    python benchmarks/agreement.py audiocaps_pairs.json clotho_pairs.json [--sentence-model NAME]

The files are AudioCaps-Eval and Clotho-Eval (Zhou et al., 2022). It takes every installed metric
that can run, and both the official part and the estimate where there are two. Nothing is fitted.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aacsel.api import AacselError
from aacsel.plugins import registry
from aacsel.scoring import catalog
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.scoring.scorer import Scorer

KINDS = ("HC", "HI", "HM", "MM")
"""Two correct human captions; one of them for another clip; human and machine; two machines."""
REFERENCES_USED = 4


class Pair(NamedTuple):
    kind: str
    captions: tuple[str, str]
    votes: int
    """Their sum: above 0 if people prefer the first caption."""
    references: list[str]

    def reference_sets(self, side):
        """A caption's score is its mean over these. It is never among them."""
        if self.kind == "MM":
            return [self.references[:i] + self.references[i + 1 :] for i in range(5)]
        left_out = self.captions[side if self.kind == "HC" else 0]
        others = [text for text in self.references if text != left_out]
        return [(others * REFERENCES_USED)[:REFERENCES_USED]]


def read_pairs(path):
    return [
        Pair(key[:2], tuple(entry[:2]), sum(entry[-1]), clip["references"])
        for clip in json.loads(path.read_text(encoding="utf-8"))
        for key, entry in clip.items()
        if key[:2] in KINDS and entry
    ]


def side_scores(pairs, side, metrics, mode, options):
    """By the metric's label, a score for each pair's first or second caption. Higher is better."""
    found = defaultdict(lambda: np.zeros(len(pairs)))
    # The protocol scores these two groups apart, which decides CIDEr-D's document frequencies.
    for machines in (False, True):
        trials = [
            (index, references)
            for index, pair in enumerate(pairs)
            if (pair.kind == "MM") == machines
            for references in pair.reference_sets(side)
        ]
        scorer = Scorer({str(n): t[1] for n, t in enumerate(trials)}, metrics, mode, options)
        captions = {str(n): pairs[index].captions[side] for n, (index, _) in enumerate(trials)}
        scores = scorer.score(captions).per_clip
        columns = {
            ("≈" if name in scorer.estimated else "") + catalog.label(name): (
                -values if catalog.lower_is_better(name) else values
            )
            for name, values in scores.items()
        }
        owners = [index for index, _ in trials]
        for label, values in columns.items():
            found[label] += np.bincount(owners, values / (5 if machines else 1), len(pairs))
    return found


def runnable(names, mode, options):
    for name in names:
        try:
            Scorer({"a": ["a dog barks"], "b": ["rain falls"]}, name, mode, options).score(
                {"a": "a dog", "b": "rain"}
            )
            yield name
        except AacselError as error:
            print(f"Left out with --scorer {mode}: {name}. {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--sentence-model")
    parser.add_argument("--metrics", help="only these, such as meteor,fense")
    given = parser.parse_args()
    every = [name for one in registry.components("metric") for name in one.score_names]
    wanted = catalog.score_names(given.metrics or every)
    options = with_model({}, given.sentence_model)
    metrics = {mode: list(runnable(wanted, mode, options)) for mode in ("builtin", "auto")}
    metrics = {mode: names for mode, names in metrics.items() if names}
    for path in given.files:
        pairs = read_pairs(path)
        votes, kinds = np.array([p.votes for p in pairs]), np.array([p.kind for p in pairs])
        # Pairs on which people are evenly split are left out, and a metric's tie is wrong.
        groups = {kind: (kinds == kind) & (votes != 0) for kind in KINDS} | {"All": votes != 0}
        print(f"\n{path.name:<34}" + "".join(f"{kind:>7}" for kind in groups) + "  95%")
        print(f"{'Pairs':<34}" + "".join(f"{rows.sum():7}" for rows in groups.values()))
        right = {}
        for mode, names in metrics.items():
            first, second = (side_scores(pairs, side, names, mode, options) for side in (0, 1))
            right |= {label: (first[label] - second[label]) * votes > 0 for label in first}
        for label, hits in right.items():
            shares = [100 * hits[rows].mean() for rows in groups.values()]
            error = 1.96 * 100 * hits[groups["All"]].std() / np.sqrt(groups["All"].sum())
            print(f"{label:<34}" + "".join(f"{s:7.1f}" for s in shares) + f"  ±{error:.1f}")


if __name__ == "__main__":
    main()
