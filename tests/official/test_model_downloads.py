"""The metrics' models, from a hub of the test's own on loopback."""

import json
from pathlib import Path

import pytest

import aacsel
from aacsel.api import Clip
from aacsel.scoring.official import sbert
from hub_models import clap_model
from samples import GOOD, REFERENCES, chirp
from sentence_models import write_sentence_model
from test_hub_files import server as server


def publish(server, folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    server.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("answered", [0, 1, 2], ids=["the listing", "a file's headers", "a file"])
def test_setup_asks_again_after_too_many_requests(cli, server, monkeypatch, answered):
    publish(server, write_sentence_model("tiny"))
    config = json.loads(server.files["config.json"])
    for name in config.keys() & sbert._SHAPE:
        monkeypatch.setitem(sbert._SHAPE, name, config[name])
    server.refusals = [429] + [200] * answered
    outcome = cli("setup", "sbert")
    assert "installed" in outcome.out, outcome.err
    assert not server.refusals


def test_a_cached_sentence_model_starts_without_a_request(cli, server):
    publish(server, write_sentence_model("tiny"))
    aacsel.Scorer(REFERENCES, "sbert_sim", sentence_model="lab/tiny")
    server.asked.clear()
    scorer = aacsel.Scorer(REFERENCES, "sbert_sim", sentence_model="lab/tiny")
    assert scorer.score(GOOD).scores["sbert_sim"] > 0 and not server.asked


@pytest.mark.slow
def test_a_cached_clap_starts_without_a_request_on_the_device_asked_for(cli, server, monkeypatch):
    from aacsel.scoring.metrics import clap

    def scores(caption, device):
        clap._clap_model.cache_clear()  # As in a new process.
        options = {"clap_sim": {"model": "lab/clap"}}
        audio = [Clip("dog.wav", lambda: chirp(0.5))]
        scorer = aacsel.Scorer({"dog.wav": []}, "clap_sim", "auto", options, audio, device=device)
        return scorer.score({"dog.wav": caption}).scores

    clap_model(Path("clap"))
    publish(server, "clap")
    first = scores("a dog", "cpu")
    server.asked.clear()
    monkeypatch.setattr("aacsel.support.devices.pick_device", {"cpu": "cpu"}.__getitem__)
    assert scores("a car", "cpu") != first and not server.asked
