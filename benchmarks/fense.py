"""Time FENSE's similarity beside aac-metrics, on the same sentence model, and compare the scores.

    python benchmarks/fense.py REFERENCES.csv FIRST.csv ANOTHER.csv [--sentence-model NAME]

The references are in Clotho's format and the systems in DCASE's. Needs the `test` extra. Each row
is one whole process on the CPU, and aacsel starts with an empty cache. aacsel computes all of
FENSE, with its estimate of the flag. aac-metrics computes only `sbert_sim`, so it is spared its
detector.
"""

import argparse
import compileall
import csv
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import aacsel
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.scoring.metrics.sentence_files import find

PEER = """
import csv, json, sys
from aac_metrics.functional.sbert_sim import sbert_sim

def read(path):
    rows = list(csv.reader(open(path, encoding="utf-8", newline="")))[1:]
    return {name.strip(): texts for name, *texts in rows}

references, captions = map(read, sys.argv[2:])
texts = [captions[name][0] for name in references], list(references.values())
_, clips = sbert_sim(*texts, sbert_model=sys.argv[1], device="cpu")
print(json.dumps(dict(zip(references, clips["sbert_sim"].tolist()))))
"""


def measure(arguments, home):
    """CPU seconds, the output, and whether torch was imported."""
    command = [sys.executable, "-X", "importtime", *arguments]
    before = os.times()
    done = subprocess.run(
        command, env={**os.environ, "AACSEL_HOME": home}, capture_output=True, encoding="utf-8"
    )
    after = os.times()
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    seconds = sum(after[2:4]) - sum(before[2:4])
    return seconds, done.stdout, any(line.endswith(" torch") for line in done.stderr.splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("references", "first", "another"):
        parser.add_argument(name)
    parser.add_argument("--sentence-model", default=OFFICIAL_SENTENCE_MODEL)
    given = parser.parse_args()
    compileall.compile_dir(Path(aacsel.__file__).parent, quiet=1)  # As an installer would.
    model = str(find(given.sentence_model))
    score = ["-m", "aacsel", "score", "--refs", given.references, "--sentence-model", model]
    score += ["--metrics", "fense,sbert_sim", "--per-clip", "-"]
    turns = {"first": given.first, "another": given.another, "repeated": given.another}
    peer = {}
    print("system    aac-metrics CPU s  aacsel CPU s  ratio  largest difference  torch")
    with tempfile.TemporaryDirectory() as home:
        for turn, system in turns.items():
            if system not in peer:  # It keeps no cache, so a repeat costs it the same.
                peer[system] = measure(["-c", PEER, model, given.references, system], home)
            theirs, printed, _ = peer[system]
            expected = json.loads(printed.splitlines()[-1])
            ours, table, torch = measure([*score, system], home)
            gap = max(
                abs(float(row["sbert_sim"]) - expected[row["file_name"].strip()])
                for row in csv.DictReader(io.StringIO(table))
            )
            row = f"{turn:<10}{theirs:17.1f}{ours:14.1f}{theirs / ours:7.1f}{gap:20.1e}"
            print(f"{row}  {'yes' if torch else 'no'}", flush=True)


if __name__ == "__main__":
    main()
