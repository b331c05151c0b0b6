"""Time FENSE's similarity beside aac-metrics, on the same sentence model, and compare the scores.

    python benchmarks/fense.py REFERENCES.csv FIRST.csv ANOTHER.csv [--sentence-model NAME]
    python benchmarks/fense.py --device cuda

The references are in Clotho's format and the systems in DCASE's. Without them, captions of Clotho's
number and lengths are made up. Without a model, one of TinyBERT's shape gets random weights, so the
second command needs no network and no data. Where aac-metrics is absent, the peer makes its calls
to sentence-transformers itself.

Each row is one whole process, and aacsel starts with an empty cache. aacsel computes all of FENSE,
with its estimate of the flag. The peer computes only `sbert_sim`, from tokens that it is given.
"""

import argparse
import compileall
import csv
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aacsel
from aacsel.scoring.metrics.sentence_files import find
from aacsel.scoring.tokenizer import prepare

PEER = """
import importlib.util, json, sys

model, device, references, captions = *sys.argv[1:3], *(json.load(open(p)) for p in sys.argv[3:])
texts, lists = [captions[name][0] for name in references], list(references.values())
if importlib.util.find_spec("aac_metrics"):
    from aac_metrics.functional.sbert_sim import sbert_sim

    scores = sbert_sim(texts, lists, sbert_model=model, device=device)[1]["sbert_sim"].tolist()
else:
    from sentence_transformers import SentenceTransformer

    encode = SentenceTransformer(model, device=device).encode
    own, truth = (encode(some, normalize_embeddings=True) for some in (texts, sum(lists, [])))
    rows = iter(truth)
    scores = [sum(float(one @ next(rows)) for _ in c) / len(c) for one, c in zip(own, lists)]
print(json.dumps(dict(zip(references, scores))))
"""
WORDS = "a the dog rain man bird engine barks falls speaks sings runs loudly softly while in near"


def made_up(path, per_clip, seed):
    generator, words = random.Random(seed), WORDS.split()
    headers = (
        [f"caption_{n + 1}" for n in range(per_clip)] if per_clip > 1 else ["caption_predicted"]
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file_name", *headers])
        for clip in range(1045):
            sizes = [8 + int(13 * generator.random() ** 2.5) for _ in headers]
            writer.writerow(
                [f"{clip}.wav", *(" ".join(generator.choices(words, k=n)) for n in sizes)]
            )
    return path


def tokens_in(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return {name.strip(): [" ".join(prepare(t).tokens) for t in texts] for name, *texts in rows}


def random_model(folder, texts):
    """Each word of the `texts` is one token."""
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertModel

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split()))]
    words += [f"[unused{n}]" for n in range(30_522 - len(words))]
    BertModel(BertConfig(vocab_size=len(words), num_hidden_layers=6)).save_pretrained(folder)
    BertWordPieceTokenizer({w: n for n, w in enumerate(words)}).save(str(folder / "tokenizer.json"))
    return folder


def measure(arguments, home):
    """Seconds on the clock, CPU seconds, the output, and whether torch was imported."""
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    before, start = os.times(), time.perf_counter()
    environment = {**os.environ, "AACSEL_HOME": str(home)}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    clock, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return clock, cpu, done.stdout, any(x.endswith(" torch") for x in done.stderr.splitlines())


def sentences_a_second(model, device, texts):
    """In a warm process: aacsel with its cache's writes, and the library's own batches."""
    from aacsel.scoring.metrics.sentences import SentenceModel
    from aacsel.support.devices import metrics_on

    ours, rates = SentenceModel(model), []
    with metrics_on(device):
        ours.embed([f"warm {text}" for text in texts[:200]])
        for embed in (ours.embed, lambda texts: ours.network.encode(texts, device=device)):
            start = time.perf_counter()
            embed(texts)
            rates.append(len(texts) / (time.perf_counter() - start))
    return rates


def main(given, home):
    compileall.compile_dir(Path(aacsel.__file__).parent, quiet=1)  # As an installer would.
    sizes = {"references": 5, "first": 1, "another": 1}
    files = given.files or [made_up(home / f"{n}.csv", size, n) for n, size in sizes.items()]
    (references, first, another), tokens = files, {}
    for number, path in enumerate(files):
        tokens[path] = home / f"{number}.json"
        tokens[path].write_text(json.dumps(tokens_in(path)))
    texts = sorted({text for path in files for clip in tokens_in(path).values() for text in clip})
    named = given.sentence_model
    model = find(named) if named else random_model(home / "random-tinybert", texts)
    score = ["-m", "aacsel", "score", "--refs", references, "--sentence-model", model]
    score += ["--metrics", "fense,sbert_sim", "--per-clip", "-", "--device", given.device]
    # The peer keeps no cache, so every system costs it the same.
    peer = measure(["-c", PEER, model, given.device, tokens[references], tokens[another]], home)
    print(f"peer      {peer[0]:6.1f} s{peer[1]:7.1f} CPU s", flush=True)
    for turn, system in {"first": first, "another": another, "repeated": another}.items():
        clock, cpu, table, torch = measure([*score, system], home)
        ratios = f"{peer[0] / clock:.1f} and {peer[1] / cpu:.1f} times as fast"
        print(f"{turn:<10}{clock:6.1f} s{cpu:7.1f} CPU s  {ratios}{'' if torch else ', no torch'}")
    expected, rows = json.loads(peer[2].splitlines()[-1]), csv.DictReader(io.StringIO(table))
    gap = max(abs(float(row["sbert_sim"]) - expected[row["file_name"].strip()]) for row in rows)
    print(f"largest difference: {gap:.1e}")
    if given.device != "cpu":  # There, a whole process is mostly imports.
        os.environ["AACSEL_HOME"] = str(home / "empty")
        ours, plain = sentences_a_second(model, given.device, texts)
        print(f"sentences a second: {ours:,.0f}, and {plain:,.0f} in the library's own batches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="the references and two systems")
    parser.add_argument("--sentence-model")
    parser.add_argument("--device", default="cpu")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
