"""`aacsel caption` when it is interrupted, on two processes, and with lists and ensembles."""

import os
import signal
from pathlib import Path

import pytest

from aacsel.data.audio import write_audio
from aacsel.data.captions import read_predictions
from aacsel.decoding.decoder import Decoder
from aacsel.models.checkpoint import save_model
from runs import python
from samples import chirp, random_model
from support import damage_cache

SHORT = ("--max-tokens", 8, "--batch-size", 2)
COUNTED = """
import os, signal, sys
from aacsel.cli.app import main
from aacsel.decoding.decoder import Decoder

captions, batches = Decoder.captions, []

def counted(self, clips):
    batches.append(clips)
    if len(batches) == int(sys.argv[1]):
        self.runtime.background.__exit__()
        os.kill(os.getpid(), signal.SIGKILL)
    with open(f"heard-{os.environ.get('RANK')}", "a") as file:
        print(*(len(clip.samples) for clip in clips), file=file)
    return captions(self, clips)

Decoder.captions = counted
main(sys.argv[2:])
"""


@pytest.fixture
def caption(cli, monkeypatch):
    """Each outcome also says how many clips were `decoded`. `stop` interrupts after so many."""
    save_model(random_model(0, 4), Path("model"))
    Path("counted.py").write_text(COUNTED)
    for seed in range(7):
        write_audio(Path(f"clips/{seed}.wav"), chirp(0.5 + seed / 2, seed))
    captions = Decoder.captions

    def run(model, *flags, stop=None):
        heard = []

        def counted(self, clips):
            if len(heard) == stop:
                raise KeyboardInterrupt
            heard.extend(clips)
            return captions(self, clips)

        monkeypatch.setattr(Decoder, "captions", counted)
        outcome = cli("caption", model, "clips", *SHORT, "--json", *flags)
        outcome.decoded = len(heard)
        return outcome

    return run


@pytest.mark.slow
def test_a_killed_run_goes_on_with_the_clips_that_are_left(caption):
    whole = caption("model").json
    killed = python("counted.py", 3, "caption", "model", "clips", *SHORT, "-o", "out.csv")
    assert (killed.returncode, Path("out.csv").exists()) == (-signal.SIGKILL, False)
    damage_cache("home/cache/unfinished-captions", 1)
    resumed = caption("model", "--batch-size", 5)
    assert (resumed.json, resumed.decoded) == (whole, 4)
    assert "3 of the clips were already captioned" in resumed.err
    assert caption("model").decoded == 7


def test_captions_survive_an_output_that_cannot_be_written(caption):
    assert "cannot be written" in caption("model", "-o", "counted.py/out.csv").refusal
    assert caption("model", "-o", "out.csv").decoded == 0
    assert len(read_predictions("out.csv").captions) == 7


@pytest.mark.slow
def test_nothing_is_reused_for_other_settings_audio_or_weights(caption):
    save_model(random_model(1, 4), Path("second"))
    for before, after in (
        (["model"], ["model", "--no-guard"]),
        (["model"], ["model", "--n-best", 2]),
        (["model"], ["model", "--precision", "int8"]),
        (["model,second"], ["model,second", "--weights", "1,2"]),
        (["model,second"], ["model,second", "--method", "consensus"]),
    ):
        caption(*before, stop=4)
        assert caption(*after).decoded == (14 if "consensus" in after else 7)
        assert caption(*before).decoded == 3

    caption("model", stop=4)
    times = Path("clips/6.wav").stat()
    write_audio(Path("clips/6.wav"), chirp(3.5, 99))
    os.utime("clips/6.wav", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert caption("model").decoded == 4

    caption("model", stop=4)
    save_model(random_model(1, 4), Path("model"))
    assert caption("model").json == caption("second").json


@pytest.mark.slow
def test_two_processes_caption_every_clip_once_and_one_writes(caption):
    Path("clips/3.wav").write_text("not audio")
    alone = caption("model")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["caption", "model", "clips", *SHORT, "--device", "cpu", "--json", "-o", "out.csv"]
    result = python(*launcher, "--nproc-per-node", 2, "counted.py", 0, *command)
    assert (result.returncode, result.stdout) == (0, alone.out), result.stderr
    assert read_predictions("out.csv").captions == alone.json["captions"]
    assert (result.stderr.count("Wrote 6"), result.stderr.count("3.wav")) == (1, 1)
    first, second = (Path(f"heard-{rank}").read_text().split() for rank in (0, 1))
    assert (len(first), len(second), len({*first, *second})) == (4, 2, 6)


def test_n_best_lists_start_with_the_caption_and_can_be_read_back(caption):
    captions = caption("model").json["captions"]
    for name in ("lists.csv", "lists.json"):
        caption("model", "--n-best", 3, "-o", name)
        found = read_predictions(name)
        assert {clip: texts[0] for clip, texts in found.lists.items()} == captions == found.captions
        assert max(map(len, found.lists.values())) == 3


def test_a_consensus_equals_combining_the_members_lists_and_says_whose_each_is(caption, cli):
    save_model(random_model(1, 4, words=("cat", "wind")), Path("second"))
    for name in ("model", "second"):
        caption(name, "--no-guard", "--n-best", 2, "-o", f"{name}.json")
    expected = cli("combine", "model.json", "second.json", "--json").json
    found = caption("model,second", "--n-best", 2, "--provenance", "from.csv")
    assert (found.json, len(found.json["provenance"])) == (expected, 7)
    assert len(Path("from.csv").read_text().splitlines()) == 8


@pytest.mark.slow
def test_a_named_ensemble_brings_its_guard_and_its_samples(caption):
    save_model(random_model(1, 4), Path("second"))
    Path("ensembles.toml").write_text(
        '[models.a]\npath = "model"\n[models.b]\npath = "second"\n'
        '[ensembles.plain]\nmembers = ["a", "b"]\nguard = false\n'
        '[ensembles.guarded]\nmembers = ["a", "b"]\n'
        '[ensembles.sampled]\nmembers = ["a", "b"]\nmethod = "consensus"\nsamples = 6\n'
    )
    on, off = caption("a,b").json, caption("a,b", "--no-guard").json
    assert on != off
    assert [caption("guarded").json, caption("plain", "--guard").json] == [on, on]
    assert [caption("plain").json, caption("guarded", "--no-guard").json] == [off, off]
    sampled = caption("sampled").json
    assert sampled == caption("sampled", "--batch-size", 7).json
    assert any(origin["rank"] > 1 for origin in sampled["provenance"].values())
