"""Pools of models with weights, where each evaluation is a beam search."""

from pathlib import Path

import pytest

import aacsel
from aacsel.data.audio import write_audio
from aacsel.decoding import decoder
from aacsel.models.checkpoint import save_model
from samples import REFERENCES, chirp, random_model, write_systems


@pytest.fixture
def searches(cli, monkeypatch):
    """A project of three models, and a list that grows with each batch that is searched."""
    write_systems()
    for seed, name in enumerate(REFERENCES):
        write_audio(Path(name), chirp(0.5, seed))
    for seed, name in enumerate("abc"):
        save_model(random_model(seed, 5), Path(name))
    models = "".join(f'models.{name}.path = "{name}"\n' for name in "abc")
    text = f'data.validation = "refs.csv"\ndecoding.max_tokens = 6\n{models}'
    Path("ensembles.toml").write_text(text)
    made, search = [], decoder.beam_search

    def counted(*arguments):
        made.append(arguments)
        return search(*arguments)

    monkeypatch.setattr(decoder, "beam_search", counted)
    return made


@pytest.mark.slow
def test_an_interrupted_search_goes_on_and_a_change_is_searched_anew(searches, monkeypatch):
    counted = decoder.beam_search

    def interrupted(*arguments):
        if len(searches) == 6:
            raise KeyboardInterrupt
        return counted(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(decoder, "beam_search", interrupted)
        aacsel.select(strategy="exhaustive")
    resumed = aacsel.select(strategy="exhaustive")
    assert (len(searches), resumed.method) == (3 + 7, "token-level")
    assert aacsel.select(strategy="exhaustive", cache=False).to_json() == resumed.to_json()

    def searched(**how):
        searches.clear()
        aacsel.select(strategy="all", **{"guard": True} | how)
        return len(searches)

    assert [searched(), searched(guard=False), searched(average="log-probabilities")] == [0, 1, 1]
    save_model(random_model(9, 5), Path("c"))
    assert searched() == 2
    write_audio(Path("dog.wav"), chirp(0.5, 9))
    assert searched() == 4


def test_greedy_stays_within_its_budget_and_caption_repeats_what_it_saved(searches):
    chosen = aacsel.select(strategy="greedy", options={"budget": 4, "margin": 0}, save="e")
    assert len(searches) <= 3 + 4
    assert (chosen.method, chosen.ensemble.guard) == ("token-level", True)
    assert {origin.kind for origin in chosen.captions.provenance.values()} == {"token-level"}
    assert aacsel.caption("e", list(REFERENCES)) == chosen.captions


def test_a_consensus_takes_models_beams_and_samples(searches):
    how = {"strategy": "all", "method": "consensus", "guard": True, "cache": False}
    listed = aacsel.select(n_best=3, save="e", **how)
    files = {name: aacsel.caption(name, list(REFERENCES), n_best=3, guard=False) for name in "abc"}
    assert listed.captions == aacsel.combine(files) == aacsel.caption("e", list(REFERENCES))
    sampled = [aacsel.select(samples=8, **how) for _ in range(2)]
    assert sampled[0].captions == sampled[1].captions
    assert max(origin.rank for origin in sampled[0].captions.provenance.values()) > 1
