"""Measure `greedy`: held-out quality, harm, and time as a ratio to pycocoevalcap.

    python benchmarks/selection.py REFERENCES.csv SYSTEM.csv... [--only quality,harm,time,scale]

The references are in Clotho's format and the systems in DCASE's. `time` needs Java, the `test`
extra and a Unix system. Times are CPU seconds of whole processes, without the cache.

Four more parts run only when they are named. `goals` selects by each goal with --sentence-model,
and checks the gain with --judge and with the official SPICE, if that is set up. `meaning` tries
small pools.
`lists` is for files with n-best lists. `samples` times very long lists.
"""

import argparse
import csv
import random
import sys
import tempfile
from pathlib import Path

import aacsel
from aacsel.data.captions import read_predictions, read_references, write_references
from aacsel.data.matching import align
from scoring import PEER, run

FOLD_SEEDS = (0, 1, 2, 3, 4)
GOALS = (
    *((by, "") for by in ("spider_fl", "fense,cider_d", "fense", "fidelity", "fidelity,cider_d")),
    ("fense,cider_d", "coverage"),
)
COPIES = ("", "now", "then", "here")


def greedy(systems, references, fold_seed=0, **options):
    how = {"by": "spider_fl", "options": options, "fold_seed": fold_seed, "cache": False}
    return aacsel.select(systems, references, **how)


def show(title, selection):
    scores, gain = selection.held_out.scores, selection.gain.differences["cider_d"]
    print(
        f"{title:<30} CIDEr-D {scores['cider_d']:.4f}  flagged ~{scores['fer']:.4f}  "
        f"SPIDEr-FL ~{scores['spider_fl']:.4f}  {interval(gain)} over {selection.gain.baseline}  "
        f"in-sample {selection.scores['cider_d']:.4f}  members {len(selection.members)}",
        flush=True,
    )


def quality(systems, references, given):
    for seed in FOLD_SEEDS:
        show(f"all systems, fold seed {seed}", greedy(systems, references, seed))
    show("without the reranker", greedy(systems, references, rerank=False))
    draw = random.Random(0)
    for size in (10, 10, 5, 5):
        names = draw.sample(sorted(systems), min(size, len(systems)))
        show(f"{len(names)} random systems", greedy({n: systems[n] for n in names}, references))
    for size in (500, 200):
        clips = draw.sample(sorted(references), min(size, len(references)))
        some = {name: {clip: said[clip] for clip in clips} for name, said in systems.items()}
        show(f"{len(clips)} random clips", greedy(some, {clip: references[clip] for clip in clips}))


def variant(captions, seed, share):
    """A system like this one: for `share` of the clips, one word of its caption is another's."""
    draw, words = random.Random(seed), " ".join(captions.values()).split()

    def changed(text):
        parts = text.split() or [""]
        parts[draw.randrange(len(parts))] = draw.choice(words)
        return " ".join(parts)

    return {clip: changed(t) if draw.random() < share else t for clip, t in captions.items()}


def harm(systems, references, given):
    scored = aacsel.score(systems, references, metrics="cider_d", resamples=0).ranked()
    best, *others = (system.name for system in scored)
    for weak in others[-3:]:
        similar = {f"{weak}-{seed}": variant(systems[weak], seed, 0.5) for seed in range(12)}
        show(f"12 like {weak}", greedy({best: systems[best], **similar}, references))
    show("the 5 weakest", greedy({n: systems[n] for n in (best, *others[-5:])}, references))


def timed(references, files):
    words = ["select", *files, "--refs", references, "--by", "spider_fl", "--no-cache"]
    return run([sys.executable, "-m", "aacsel", *words])[1:]


def time(systems, references, given):
    ours, memory = timed(given.references, given.systems)
    theirs = sum(run([sys.executable, "-c", PEER, given.references, f])[1] for f in given.systems)
    print(f"greedy with cross-fitting {ours:.1f} s, {memory:.0f} MiB; pycocoevalcap {theirs:.1f} s")
    print(f"greedy / pycocoevalcap: {ours / theirs:.2f}")


def scale(systems, references, given):
    def written(folder, systems):
        for name, captions in systems.items():
            aacsel.write_predictions(folder / f"{name}.csv", captions)
        return [folder / f"{name}.csv" for name in systems]

    once, _ = timed(given.references, given.systems)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A word is added to each copy's captions, so none is seen twice.
        more = {w + c: [f"{w} {t}" for t in ts] for w in COPIES for c, ts in references.items()}
        write_references(folder / "references", more)
        longer = {
            name: {w + clip: f"{w} {text}" for w in COPIES for clip, text in said.items()}
            for name, said in systems.items()
        }
        seconds, memory = timed(folder / "references", written(folder, longer))
        print(
            f"{len(COPIES)} times the clips: {seconds / once:.2f} times as long, {memory:.0f} MiB"
        )
        originals = list(systems.values())
        many = {f"s{i}": variant(originals[i % len(originals)], i, 0.8) for i in range(100)}
        seconds, memory = timed(given.references, written(folder, many))
        print(f"100 systems: {seconds / once:.2f} times as long, {memory:.0f} MiB")


def goals(systems, references, given):
    chosen = {}
    for by, features in GOALS:
        how = {"by": by, "options": {"features": features}, "sentence_model": given.sentence_model}
        found = aacsel.select(systems, references, metrics="cider_d", **how)
        chosen[f"{by} {features}".strip()] = found.held_out.captions
    best = aacsel.score(systems, references, metrics="cider_d", resamples=0).ranked()[0].name
    for metrics, model in (
        ("spider,cider_d", None),
        ("fense,fidelity", given.sentence_model),
        ("fense", given.judge),
    ):
        how = {"metrics": metrics, "sentence_model": model, "baseline": best}
        report = aacsel.score({best: systems[best], **chosen}, references, **how)
        print(aacsel.format_scores(report, "markdown"), flush=True)
    print("Vocabulary:", {one.name: one.wording.vocabulary for one in report.systems})


def by_meaning(title, systems, references, model):
    found = aacsel.select(systems, references, by="fense", sentence_model=model)
    scores, gain = found.held_out.scores, found.gain
    print(
        f"{title:<30} FENSE ~{scores['fense']:.4f}  CIDEr-D {scores['cider_d']:.4f}  vocabulary "
        f"{found.held_out.wording.vocabulary}  {interval(gain.differences['fense'], '~')} over "
        f"{gain.baseline} (~{gain.baseline_scores['fense']:.4f})  members {len(found.members)}",
        flush=True,
    )


def interval(gain, mark=""):
    return f"gain {mark}{gain.difference:+.4f} [{gain.interval[0]:+.3f}, {gain.interval[1]:+.3f}]"


def meaning(systems, references, given):
    model = given.sentence_model
    scored = aacsel.score(systems, references, metrics="fense", sentence_model=model, resamples=0)
    ranked = [one.name for one in sorted(scored.systems, key=lambda one: -one.scores["fense"])]
    draw = random.Random(0)
    pools = [(f"{size} random systems", draw.sample(ranked, size)) for size in (2, 2, 3, 3, 5)]
    pools += [(f"best and {n} weakest", [ranked[0], *ranked[-n:]]) for n in (1, 2, 5)]
    for title, names in pools:
        by_meaning(title, {name: systems[name] for name in names}, references, model)
    for size in (200, 60):
        clips = draw.sample(sorted(references), min(size, len(references)))
        some = {name: {clip: said[clip] for clip in clips} for name, said in systems.items()}
        by_meaning(f"{size} random clips", some, {c: references[c] for c in clips}, model)


def write_lists(path, lists):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ((clip, rank, text) for clip in lists for rank, text in enumerate(lists[clip], 1))
        csv.writer(file).writerows([("file_name", "rank", "caption_predicted"), *rows])
    return path


def lists(systems, references, given):
    with tempfile.TemporaryDirectory() as folder:
        plain = [
            write_lists(Path(folder, path.name), read_predictions(path).lists)
            for path in given.systems
        ]
        pools = {"first captions": systems, "lists": plain, "lists and log_prob": given.systems}
        for title, pool in pools.items():
            show(title, greedy(pool, references))
            by_meaning("  by fense", pool, references, given.sentence_model)


def samples(systems, references, given):
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for name in sorted(systems)[:5]:
            drawn = [systems[name], *(variant(systems[name], seed, 1) for seed in range(49))]
            offered = {clip: [one[clip] for one in drawn] for clip in references}
            files.append(write_lists(Path(folder, f"{name}.csv"), offered))
        seconds, memory = timed(given.references, files)
    print(f"{len(files)} systems with 50 captions a clip: {seconds:.1f} s, {memory:.0f} MiB")


def main():
    usual = (quality, harm, time, scale)
    parts = {part.__name__: part for part in (*usual, goals, meaning, lists, samples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references", type=Path)
    parser.add_argument("systems", type=Path, nargs="+")
    parser.add_argument("--only", default=",".join(part.__name__ for part in usual))
    parser.add_argument("--sentence-model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--judge", default="sentence-transformers/all-mpnet-base-v2")
    given = parser.parse_args()
    references = read_references(given.references)
    systems = {
        path.stem: align(read_predictions(path).captions, references, source=str(path))
        for path in given.systems
    }
    for name in given.only.split(","):
        parts[name](systems, references, given)


if __name__ == "__main__":
    main()
