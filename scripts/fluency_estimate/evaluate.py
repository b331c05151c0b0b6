"""Print the figures of docs/fluency-estimate.md."""

import argparse
import random
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from corpora import (
    DETECTOR_THRESHOLD,
    SCORED_SYSTEMS,
    detector_rows,
    is_held_out,
    read_captions,
    read_rows,
)

from aacsel.scoring.estimates.fluency import FluencyEstimate, faults
from aacsel.scoring.tokenizer import prepare

REFERENCES = ("clotho/clotho_captions_evaluation.csv", "audiocaps/val.csv")
RESAMPLES = 2000
TIMER = """
import sys, time, numpy
from aacsel.scoring.tokenizer import prepare
captions = [prepare(line).tokens for line in sys.stdin]
start = time.process_time()
from aacsel.scoring.estimates.fluency import faults
faults(captions[:1045])
first = time.process_time()
faults(captions[1045:2045])
print(first - start, time.process_time() - first)
"""


def flags(texts: Iterable[str], thorough: bool = False) -> list[bool]:
    captions = [prepare(text) for text in texts]
    if thorough:
        reasons = faults([caption.tokens for caption in captions], thorough=True)
    else:
        reasons = FluencyEstimate().statistics(captions, {}).reasons
    return [reason is not None for reason in reasons]


def f1(pairs: Iterable[tuple[bool, bool]]) -> float:
    counts = Counter(pairs)
    both = counts[True, True]
    return 2 * both / max(2 * both + counts[True, False] + counts[False, True], 1)


def print_agreement(name: str, rows: list[dict[str, str]], thorough: bool = False) -> None:
    official = [float(row["error"]) > DETECTOR_THRESHOLD for row in rows]
    pairs = list(zip(flags((row["caption"] for row in rows), thorough), official, strict=True))
    counts, rng = Counter(pairs), random.Random(0)
    resampled = [f1(rng.choices(pairs, k=len(pairs))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(resampled, n=40)
    print(
        f"{name}: {len(rows)} captions, flagged by both {counts[True, True]}, estimate only"
        f" {counts[True, False]}, official only {counts[False, True]},"
        f" F1 {f1(pairs):.3f} ({low:.2f} to {high:.2f})"
    )


def print_systems(data: Path) -> None:
    for system in SCORED_SYSTEMS:
        rows = read_rows(data / f"official-scores/{system}.csv")
        ours = flags(row["caption_predicted"] for row in rows)
        official = [float(row["error_prob"]) > DETECTOR_THRESHOLD for row in rows]
        both = sum(a and b for a, b in zip(ours, official, strict=True))
        print(
            f"{system}: of {len(rows)}, estimate {sum(ours)}, official {sum(official)}, both {both}"
        )


def print_references(data: Path) -> None:
    for name in REFERENCES:
        texts = list(filter(is_held_out, read_captions(data / name)))
        default, thorough = (statistics.mean(flags(texts, mode)) for mode in (False, True))
        print(f"{name}: {len(texts)} held out, flagged {default:.2%}, thorough {thorough:.2%}")


def print_speed(data: Path) -> None:
    """CPU seconds in fresh processes, on human captions, which are varied and seldom repeat."""
    lines = "\n".join(read_captions(data / REFERENCES[0])).encode()
    command = [sys.executable, "-c", TIMER]
    runs = [subprocess.check_output(command, input=lines).split() for _ in range(5)]
    first, further = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"import, load and 1,045 captions: {first:.3f} s; 1,000 more: {further:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--held-out", action="store_true", help="also measure the held-out part")
    arguments = parser.parse_args()
    rows = detector_rows(arguments.data)
    print_agreement("development", [row for row in rows if not is_held_out(row["caption"])])
    print_speed(arguments.data)
    if arguments.held_out:
        held_out = [row for row in rows if is_held_out(row["caption"])]
        print_agreement("held out", held_out)
        for style in ("clotho", "audiocaps"):
            print_agreement(f"held out, {style}", [r for r in held_out if r["dataset"] == style])
        print_agreement("held out, thorough", held_out, thorough=True)
        print_systems(arguments.data)
        print_references(arguments.data)


if __name__ == "__main__":
    main()
