"""Seconds a step in each stage of training, at the paper's size, on generated audio.

    python benchmarks/training_steps.py [--device cuda] [--preset paper]

The figures are those of `aacsel train --dry-run`: reading is counted, and the warm-up is not.
A batch is 32 clips of 15 to 30 s. The vocabulary is learned from the made-up captions, so it has
8,000 tokens where BART's has 50,265.
"""

import argparse
import csv
import os
import random
import string
import tempfile
from pathlib import Path

from random_models import generated_clips

import aacsel

STAGES, BATCH = ("tagging", "pretrain", "finetune", "scst"), 32


def write_recipe(folder, preset):
    random.seed(0)
    words = ["".join(random.choices(string.ascii_lowercase, k=6)) for _ in range(3000)]
    with (folder / "clips.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["file_name", "tags", *(f"caption_{number}" for number in range(1, 6))])
        for clip in generated_clips(8 * BATCH, folder):
            captions = (" ".join(random.choices(words, k=11)) for _ in range(5))
            rows.writerow([clip.audio.name, random.choice(words[:10]), *captions])
    settings = f'data = "clips.csv"\nsteps = 1000\nbatch_size = {BATCH}\n'
    stages = "".join(f"[{stage}]\n{settings}" for stage in STAGES)
    (folder / "recipe.toml").write_text(f'preset = "{preset}"\n{stages}')
    return folder / "recipe.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="paper")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["AACSEL_HOME"] = home
        recipe = write_recipe(Path(home), arguments.preset)
        print(f"{'s a step':<10}" + "".join(f"{stage:>10}" for stage in STAGES))
        for precision in ("float32", "bfloat16"):
            plan = aacsel.plan_training(recipe, device=arguments.device, precision=precision)
            seconds = (f"{stage.seconds_per_step:>10.3f}" for stage in plan.stages)
            print(f"{precision:<10}{''.join(seconds)}")


if __name__ == "__main__":
    main()
