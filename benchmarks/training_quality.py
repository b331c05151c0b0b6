"""Measure what training gives with no settings, on ESC-50.

    python benchmarks/training_quality.py classes ESC-50 FOLDER [--init MODEL] [--classes a,b,...]
    python benchmarks/training_quality.py scenes ESC-50 FOLDER --init MODEL

`classes` trains on folds 1 to 4 of eight classes, and counts the right captions of fold 5.
`scenes` fine-tunes on mixtures of ESC-10's recordings, then adds SCST and mixes the models.
FOLDER keeps the models, so a stopped run goes on.
"""

import argparse
import csv
import time
from pathlib import Path

import aacsel
from aacsel.builtin.readers import Esc50SceneOptions
from aacsel.data.audio import audio_of, write_audio
from aacsel.data.captions import write_references
from aacsel.data.esc50 import recordings
from aacsel.examples.soundscapes.esc50 import scenes
from aacsel.examples.study.claims import measure, pair
from aacsel.examples.study.naming import naming

CLASSES = "frog,crackling_fire,engine,coughing,pig,crow,thunderstorm,clock_alarm"
ESC10 = (
    "chainsaw,clock_tick,crackling_fire,crying_baby,dog,helicopter,rain,rooster,sea_waves,sneezing"
)
TRAINING_SCENES, TEST_SCENES = 160, 60
METRICS = ("cider_d", "rouge_l", "broken")
FINETUNE = '[finetune]\ndata = "training.csv"\nsteps = 100\nbatch_size = 8\n'
SCST = '[scst]\ndata = "training.csv"\nsteps = 40\nbatch_size = 4\n'
SYSTEMS = {"xe": [1, 0], "rl": [0, 1], "4:1": [4, 1], "1:1": [1, 1]}
"""The weights of the cross-entropy model and of the SCST model that starts from it."""


def train_once(target, folder, **options):
    if not (folder / "model.json").exists():
        aacsel.train(target, output=folder, **options)


def classes(esc50, folder, init, names):
    chosen = [one for one in recordings(esc50) if one.category in names]
    said = {one: f"the sound of {one.category.replace('_', ' ')}" for one in chosen}
    training = {str(one.path.resolve()): [said[one]] for one in chosen if one.fold < 5}
    write_references(folder / "captions.csv", training)
    start = time.process_time()
    train_once(folder / "captions.csv", folder / "model", init=init)
    seconds = time.process_time() - start
    test = [one for one in chosen if one.fold == 5]
    captions = aacsel.caption(folder / "model", [one.path for one in test])
    by_name = {Path(name).name: text for name, text in captions.items()}
    right = sum(by_name[one.path.name] == said[one] for one in test)
    print(f"{right} of {len(test)} right, after {seconds:.0f} CPU s on {len(training)} clips")


def write_scenes(esc10, folder, split, folds, count):
    found = scenes(esc10, Esc50SceneOptions(split, count, folds=folds))
    for scene in found:
        if not (path := folder / split / scene.clip.name).exists():
            write_audio(path, audio_of(scene.clip))
    references = {f"{split}/{scene.clip.name}": scene.clip.captions for scene in found}
    write_references(folder / f"{split}.csv", references)
    return found


def mixtures(esc50, folder, init):
    esc10 = folder / "esc10"
    (esc10 / "meta").mkdir(parents=True, exist_ok=True)
    kept = [one for one in recordings(esc50) if one.category in ESC10.split(",")]
    with (esc10 / "meta/esc50.csv").open("w", newline="") as file:
        rows = [(one.name, one.fold, one.category, one.source) for one in kept]
        csv.writer(file).writerows([("filename", "fold", "category", "src_file"), *rows])
    if not (esc10 / "audio").exists():
        (esc10 / "audio").symlink_to(kept[0].path.parent.resolve())
    write_scenes(esc10, folder, "training", (1, 2, 3, 4), TRAINING_SCENES)
    test = write_scenes(esc10, folder, "test", (5,), TEST_SCENES)

    start = f'init = "{init}"\n{FINETUNE}'
    (folder / "xe.toml").write_text(start)
    (folder / "rl.toml").write_text(start + SCST)
    if not (folder / "rl/model.json").exists():
        aacsel.train([folder / "xe.toml", folder / "rl.toml"])

    systems = {}
    for name, weights in SYSTEMS.items():
        used = {folder / model: w for model, w in zip(("xe", "rl"), weights, strict=True) if w}
        captions = aacsel.caption([*used], folder / "test", weights=[*used.values()], guard=False)
        systems[name] = {Path(clip).name: text for clip, text in captions.items()}
    references = {scene.clip.name: scene.clip.captions for scene in test}
    report = aacsel.score(systems, references, metrics=METRICS, scorer="builtin")
    per_clip = {system.name: system.per_clip for system in report.systems}
    for system in report.systems:
        named = naming(systems[system.name], test)
        scores = "  ".join(f"{metric} {system.scores[metric]:.3f}" for metric in METRICS)
        print(
            f"{system.name:<16}{scores}  events named {named.recall:.1%}  "
            f"precision {named.precision:.1%}  vocabulary {system.wording.vocabulary}"
        )
    for name in [*SYSTEMS][1:]:
        for metric in METRICS:
            found = measure(pair(metric, name, "xe"), per_clip)
            low, high = found.interval
            print(f"{name} - xe: {metric} {found.difference:+.3f} ({low:+.3f}, {high:+.3f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["classes", "scenes"])
    parser.add_argument("esc50", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--init")
    parser.add_argument("--classes", default=CLASSES)
    given = parser.parse_args()
    if given.part == "classes":
        classes(given.esc50, given.folder, given.init, given.classes.split(","))
    else:
        mixtures(given.esc50, given.folder, given.init or "openai/whisper-tiny")


if __name__ == "__main__":
    main()
