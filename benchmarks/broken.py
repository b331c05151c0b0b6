"""Measure `broken` beside the estimate of `fer`: agreement with labels, false alarms and speed.

python benchmarks/broken.py [../shared/data]
"""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np
import tomlkit

from aacsel.scoring.broken import Broken
from aacsel.scoring.estimates.fluency import FluencyEstimate
from aacsel.scoring.tokenizer import prepare

METRICS = (Broken(), FluencyEstimate())
REFERENCES = (
    "clotho/clotho_captions_development.csv",
    "clotho/clotho_captions_evaluation.csv",
    "audiocaps/train.csv",
    "audiocaps/val.csv",
)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_captions(path):
    rows = read_rows(path)
    return [prepare(text) for row in rows for key, text in row.items() if key.startswith("caption")]


def flags(metric, captions):
    return metric.statistics(captions, {}).values[:, 0] > 0


def agreement(title, pairs):
    captions = [prepare(text) for text, _ in pairs]
    truth = np.array([label for _, label in pairs])
    draws = np.random.default_rng(0).integers(len(truth), size=(2000, len(truth)))
    print(f"{title}: {truth.sum()} of {len(truth)} are broken")
    for metric in METRICS:
        found = flags(metric, captions)
        hits, total = found & truth, found.astype(int) + truth
        low, high = np.quantile(2 * hits[draws].sum(1) / total[draws].sum(1), [0.025, 0.975])
        print(
            f"  {metric.name:6}  precision {hits.sum() / found.sum():.2f}  "
            f"recall {hits.sum() / truth.sum():.2f}  "
            f"F1 {2 * hits.sum() / total.sum():.2f} ({low:.2f} to {high:.2f})"
        )


def labelled(name, texts):
    labels = tomlkit.loads(Path(__file__).with_name(name).read_text("utf-8"))
    return [(texts[index], kind == "broken") for kind in labels for index in labels[kind]]


def shares(title, captions):
    """`broken` goes first, so it pays for any cache that the two have in common."""
    cells = []
    for metric in METRICS:
        start = time.process_time()
        share = flags(metric, captions).mean()
        cells.append(f"{metric.name} {share:.2%} in {time.process_time() - start:.2f} CPU s")
    print(f"{title}, {len(captions):,} captions: {', '.join(cells)}")


def main(data):
    people = read_rows(data / "human/fluency.csv")
    agreement("People's labels", [(row["caption"], row["fluency_issue"] == "1") for row in people])
    rows = read_rows(data / "official-scores/fluency-detector.csv")
    texts = [row["caption"] for row in rows]
    agreement("Model-labelled", labelled("broken_labels.toml", texts))
    lines = (data / "long-captions/salmonn.jsonl").read_text("utf-8").splitlines()
    texts = [text for line in lines for text in json.loads(line)["paragraphs"]]
    agreement("Model-labelled paragraphs", labelled("broken_paragraphs.toml", texts))
    shares("SALMONN", list(map(prepare, texts)))
    texts = json.loads((data / "long-captions/gama.json").read_text("utf-8")).values()
    shares("GAMA", list(map(prepare, texts)))
    systems = sorted(data.glob("systems/*.csv"))
    shares("systems/", [caption for path in systems for caption in read_captions(path)])
    for name in REFERENCES:
        shares(name, read_captions(data / name))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
