"""How often `score` finds a difference among systems that are equally good.

    python benchmarks/significance.py REFERENCES.csv SYSTEM.csv... [--trials 1000] [--clips N]

Each trial deals every clip's captions at random to as many made-up systems as there are files, so
that none is better than another. It counts if any is called different from the best on CIDEr-D.
"""

import argparse

import numpy as np

import aacsel
from aacsel.scoring import bootstrap
from aacsel.scoring.score_report import DEFAULT_RESAMPLES, SIGNIFICANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references")
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--clips", type=int, help="use a new sample of this size in each trial")
    given = parser.parse_args()
    report = aacsel.score(given.systems, given.references, metrics="cider_d", resamples=0)
    real = np.column_stack([system.per_clip["cider_d"] for system in report.systems])
    random, found = np.random.default_rng(0), np.zeros(2)
    for trial in range(given.trials):
        values = random.permuted(random.permutation(real)[: given.clips], axis=1)
        values = values[:, np.argsort(-values.sum(axis=0))]
        (drawn,) = bootstrap.resampled_totals([values], DEFAULT_RESAMPLES, trial)
        totals = values.sum(axis=0)
        gaps, spreads = totals[1:] - totals[0], drawn.T[1:] - drawn.T[0]
        as_if_named = bootstrap.holm(list(map(bootstrap.paired_p_value, gaps, spreads)))
        picked = bootstrap.all_pairs_p_values(totals, drawn.T, len(values))
        found += np.array([min(as_if_named), min(picked)]) < SIGNIFICANCE
    ignoring, allowing = found / given.trials
    print(f"{len(totals)} equal systems, {len(values)} clips, {given.trials} trials")
    print(f"ignoring that the best was picked: {ignoring:.1%}; allowing for it: {allowing:.1%}")


if __name__ == "__main__":
    main()
