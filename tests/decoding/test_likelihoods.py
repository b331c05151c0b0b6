"""The log-probabilities of beams, samples and given texts, against teacher forcing."""

import math
from dataclasses import replace

import pytest
import torch

from aacsel.api import AacselError, Clip, Component, SearchRules
from aacsel.data.resampling import waveform
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, caption_likelihoods
from aacsel.decoding.options import DecodingOptions
from aacsel.decoding.search import beam_search, mean_log_prob, roll_out
from aacsel.models.checked import checked
from aacsel.support.cache import Cache
from samples import chirp, random_model

SOUNDS = {f"{seed}.wav": chirp(0.5 + 0.4 * seed, seed) for seed in range(4)}
SPLIT = Split("sample", [Clip(name, lambda name=name: SOUNDS[name]) for name in SOUNDS])
OPTIONS = DecodingOptions(max_tokens=8, cache_features=False)
TEXTS = {
    "0.wav": ["dog", "dog rain", "dog rain bell", "", "dog"],
    "1.wav": [],
    "2.wav": ["bell rain", "a café </s>"],
    "3.wav": ["rain"],
}


@torch.no_grad()
def forced(model, audio, tokens):
    """By transformers' own loss, which is the mean over the tokens that have a label."""
    prefix = model.vocabulary.prefix
    (features,) = model.encoder([waveform(audio, 16_000)])
    output = model.bart(
        inputs_embeds=model.projection(features)[None],
        decoder_input_ids=torch.tensor([[*prefix, *tokens[:-1]]]),
        labels=torch.tensor([[-100] * (len(prefix) - 1) + tokens]),
    )
    return pytest.approx(-output.loss.item(), abs=2e-3)


@pytest.mark.parametrize("max_hypotheses", [None, 3])
def test_given_texts_get_their_teacher_forced_likelihood(max_hypotheses, monkeypatch):
    model = random_model(1)
    monkeypatch.setattr(type(model), "max_hypotheses", max_hypotheses)
    assert caption_likelihoods(lambda: model, SPLIT, TEXTS, OPTIONS) == {
        name: [forced(model, SOUNDS[name], model.vocabulary.encode(text)) for text in texts]
        for name, texts in TEXTS.items()
        if texts
    }


@torch.no_grad()
def test_beams_and_samples_carry_their_mean_log_probability():
    model, sounds = random_model(2, end_bias=4), list(SOUNDS.values())
    end, options = model.vocabulary.end_token, replace(OPTIONS, length_penalty=0.5)
    rules = SearchRules(counted_prefix=1)
    beams = beam_search(model.start(sounds), end, options, rules=rules)
    samples = roll_out(model.start(sounds), end, 8, samples=3)
    for audio, found, drawn in zip(sounds, beams, samples, strict=True):
        for beam in found:
            assert mean_log_prob(beam, options, rules) == forced(model, audio, [*beam[0], end][:8])
        for tokens, log_prob in drawn:
            assert log_prob == forced(model, audio, tokens)


class Plain:
    def caption(self, clips):
        return ["a dog"] * len(clips)


class Lister(Plain):
    def caption_lists(self, clips, n_best, samples):
        return [[("a dog", -1), ("rain", None), ("a bell", -3)] for _ in clips]

    def caption_likelihoods(self, clips, texts):
        return [[-len(text) for text in own] for own in texts]


def as_plugin(model):
    return lambda: checked(model, Component("mine", "", ""))


def test_a_captioner_may_offer_lists_and_likelihoods():
    (own, second) = candidate_lists(as_plugin(Lister()), SPLIT, OPTIONS, n_best=2)["0.wav"]
    assert (own, second[0], math.isnan(second[1])) == (("a dog", -1), "rain", True)
    assert caption_likelihoods(as_plugin(Lister()), SPLIT, TEXTS, OPTIONS)["2.wav"] == [-9, -11]
    assert caption_likelihoods(as_plugin(Plain()), SPLIT, TEXTS, OPTIONS) is None


@pytest.mark.parametrize("given", [[], [[]] * 4, [[(1, -1)]] * 4, [[("a", 5)]] * 4, [["dog"]] * 4])
def test_faulty_lists_are_refused(given, monkeypatch):
    monkeypatch.setattr("aacsel.plugins.registry.is_third_party", lambda _: True)
    model = Lister()
    model.caption_lists = lambda *_: given
    with pytest.raises(AacselError, match="mine"):
        candidate_lists(as_plugin(model), SPLIT, OPTIONS)


@pytest.mark.parametrize("kind", [Plain, Lister])
def test_likelihoods_are_cached_by_model_and_texts(kind, cli):
    split, loads = replace(SPLIT, cache=Cache("captions")), []

    def judged(texts, identity):
        def load():
            loads.append(identity)
            return kind()

        return caption_likelihoods(load, split, texts, OPTIONS, identity=identity)

    assert judged(TEXTS, "a") == judged(TEXTS, "a") == judged(TEXTS, "b")
    other = judged(TEXTS | {"3.wav": ["thunder"]}, "a")
    assert (loads, other and other["3.wav"]) == (["a", "b", "a"], [-7] if kind is Lister else None)
