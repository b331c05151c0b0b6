import shutil
import tracemalloc
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch

from aacsel.api import Clip
from aacsel.data.audio import write_audio
from aacsel.training.batches import Batches, Row
from aacsel.training.corpus import Corpus, training_text
from aacsel.training.inputs import Reader, Waves
from plugin_support import install as install
from runs import card, stage, write_data
from samples import chirp


@pytest.mark.parametrize("seed", range(20))
def test_an_epoch_has_every_example_in_full_batches(seed):
    random = Random(seed)
    count, size = random.randint(1, 400), random.randint(1, 20)
    batches = Batches([random.uniform(1, 30) for _ in range(count)], size, "seed")
    for epoch in range(2):
        steps = [batches.at(epoch * batches.per_epoch + step) for step in range(batches.per_epoch)]
        seen = Counter(index for batch in steps for index in batch)
        assert {len(batch) for batch in steps} == {min(size, count)}
        assert sorted(seen) == list(range(count))
        assert seen.total() - count < size


def test_batches_by_length_need_little_padding():
    random = Random(0)
    seconds = [random.expovariate(1 / 68) for _ in range(8000)]
    batches = Batches(seconds, 16, "seed")
    padded = sum(16 * max(seconds[i] for i in batches.at(s)) for s in range(batches.per_epoch))
    assert padded < 1.15 * sum(seconds)
    assert batches.at(0) != batches.at(batches.per_epoch)


def reader(corpus, threads):
    return Reader(Waves(corpus, 16_000, 30), threads, "cpu")


def test_memory_does_not_grow_with_the_hours_of_audio(tmp_path):
    write_audio(tmp_path / "long.wav", chirp(120))

    def peak(count):
        corpus = Corpus([Clip("a", tmp_path / "long.wav")] * count, [120] * count, "")
        batches = ([Row((index,))] for index in range(count))
        tracemalloc.start()
        try:
            lengths = {len(rows[0][1]) for rows in reader(corpus, 0).stream(batches)}
            return lengths, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (lengths, few), (_, many) = peak(4), peak(100)
    assert lengths == {30 * 16_000}
    assert many < 1.2 * few


def test_workers_read_the_same_mixtures_as_the_main_thread(tmp_path):
    sounds = [chirp(1 + index, index) for index in range(3)]
    for index, sound in enumerate(sounds[:2]):
        write_audio(tmp_path / f"{index}.wav", sound)
    audio = [tmp_path / "0.wav", tmp_path / "1.wav", lambda: sounds[2], tmp_path / "gone.wav"]
    corpus = Corpus([Clip("clip", source) for source in audio], [1, 2, 3, 4], "")
    batches = [[Row((0, 2), gain=0.5), Row((1, 3))], [Row((3,))], [Row((1,))]]
    expected = torch.tensor(sounds[2].samples) / 2
    expected[:16_000] += torch.tensor(sounds[0].samples) / 2
    for workers in (0, 2):
        first, second, third = reader(corpus, workers).stream(batches)
        assert [[row for row, _ in rows] for rows in (first, second)] == [batches[0][:1], []]
        torch.testing.assert_close(first[0][1], expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(third[0][1], torch.tensor(sounds[1].samples), atol=1e-4, rtol=0)


def test_bad_clips_are_named_and_skipped_before_and_during_training(cli):
    import soundfile

    write_data()
    Path("train-1.wav").unlink()
    Path("train-2.wav").write_bytes(b"")
    soundfile.write("train-3.wav", [float("nan")] * 9000, 16_000, subtype="FLOAT")
    Path("m.toml").write_text(stage("pretrain") + stage("finetune"))
    result = cli("train", "m.toml")
    assert result.code == 0, result.err
    before, during = result.err.split("skipped 2 of 10 clips")
    assert ("train-1.wav" in before, "train-2.wav" in before) == (True, True)
    assert during.count("train-3.wav: holds samples that are not finite") == 1


def test_held_out_clips_are_left_out_unless_the_recipe_keeps_them(cli):
    write_data()
    write_data("val", 3, seed=1)
    write_data("test", 2, seed=2)
    shutil.copy("train-4.wav", "val-0.wav")
    shutil.copy("train-5.wav", "test-1.wav")
    Path("ensembles.toml").write_text('[data]\ntest = "test.csv"\n')
    Path("m.toml").write_text(stage("finetune", 'validation = "val.csv"'))
    dropped = cli("train", "m.toml", "--dry-run", "--json")
    assert "2 training clips are also held out" in dropped.err
    assert sorted(dropped.json["data"][0]["overlap"]) == ["train-4.wav", "train-5.wav"]
    assert dropped.json["stages"][0]["clips"] == 8
    kept = cli("train", "m.toml", "--dry-run", "--json", "--set", "overlap=warn")
    assert kept.json["stages"][0]["clips"] == 10


def test_a_data_set_is_checked_once_by_whichever_path_and_a_linked_table_is_its_own(cli):
    write_data()
    write_data("test", 2, seed=2)
    shutil.copy("train-5.wav", "test-1.wav")
    Path("ensembles.toml").write_text('[data]\ntest = "test.csv"\n')
    Path("deep").mkdir()
    Path("m.toml").write_text(stage("finetune"))
    Path("deep/n.toml").write_text(stage("finetune").replace('"train.csv', '"../train.csv'))
    result = cli("train", "m.toml", "deep/n.toml", "--dry-run", "--json")
    assert (result.err.count("also held out"), len(result.json["data"])) == (1, 1)

    Path("deep/train.csv").symlink_to("../train.csv")
    Path("deep/n.toml").write_text(stage("finetune"))
    for number in range(4):
        shutil.copy(f"train-{number}.wav", "deep")
    found = cli("train", "m.toml", "deep/n.toml", "--dry-run", "--json").json
    assert [one["clips"] for one in found["stages"]] == [9, 4]


@pytest.mark.slow
def test_a_dry_run_counts_the_steps_that_training_takes_and_writes_nothing(cli, monkeypatch):
    monkeypatch.setattr("aacsel.training.dry_run._MAX_TIMED_STEPS", 1)
    write_data()
    stages = "".join(map(stage, ("tagging", "pretrain", "finetune")))
    Path("a.toml").write_text(stages)
    Path("b.toml").write_text(stages + stage("scst", "max_tokens = 4"))
    Path("c.toml").write_text('init = "a"\n' + stage("finetune"))
    command = ("train", "a.toml", "b.toml", "c.toml", "--epochs", 0.75, "--batch-size", 3)
    before = sorted(Path().iterdir())
    plan = cli(*command, "--dry-run", "--json").json
    assert [path for path in sorted(Path().iterdir()) if path.name != "home"] == before
    assert [step["steps_left"] for step in plan["stages"]] == [3, 6, 6, 0, 0, 0, 3, 6]
    assert all((step["seconds"] > 0) == (step["steps_left"] > 0) for step in plan["stages"])
    assert cli(*command).code == 0
    for step in plan["stages"]:
        assert card(step["model"])["training"][step["stage"]]["steps"] == step["steps"]
    assert "Nothing was trained" in cli("train", "a.toml", "--force", "--dry-run").out


READER = """
from dataclasses import dataclass
from pathlib import Path
import numpy as np
from aacsel.api import Audio, Clip, Component, hookimpl

@dataclass
class Options:
    unused: int = 0

def read(path, options):
    audio = Audio(np.full(8000, float(Path(path).read_text()), np.float32), 16_000)
    return [Clip(name, lambda: audio, ("A dog barks.",)) for name in "ab"]

@hookimpl
def aacsel_readers():
    return [Component("packed", "Audio from one file.", "packed_reader:read", Options)]
"""


def test_a_stage_is_not_shared_between_other_audio_that_a_plugin_decodes(cli, install):
    install("packed_reader", READER)
    for name, level in (("loud", "0.5"), ("quiet", "0.1")):
        Path(f"{name}.txt").write_text(level)
        data = f'{{ reader = "packed", path = "{name}.txt" }}'
        Path(f"{name}.toml").write_text(f"[pretrain]\ndata = {data}\nsteps = 1")
    result = cli("train", "loud.toml", "quiet.toml")
    assert result.code == 0, result.err
    assert card("loud")["weights_sha256"] != card("quiet")["weights_sha256"]


def test_a_decomposed_accent_stays_in_its_word():
    assert training_text("A busy Cafe\u0301’s door.") == "a busy caf\u00e9's door"
