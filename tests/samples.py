"""Made-up captions, sounds and untrained models for the tests."""

from pathlib import Path

import numpy as np

from aacsel.api import Audio
from aacsel.data.captions import write_predictions, write_references
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists

REFERENCES = {
    "dog.wav": ("A dog barks in a yard.", "A large dog is barking loudly."),
    "rain.wav": ("Rain falls on a tin roof.", "Heavy rain is falling outside."),
    "bell.wav": ("A church bell rings twice.", "Bells are ringing in a town."),
    "car.wav": ("A car drives past on a wet road.", "A vehicle passes by quickly."),
}
GOOD = {
    "dog.wav": "a dog barks in a yard",
    "rain.wav": "rain falls on a roof",
    "bell.wav": "a church bell rings",
    "car.wav": "a car drives past",
}
BROKEN = GOOD | {"dog.wav": "a dog barks in a yard and a", "rain.wav": "rain falls on a"}
VAGUE = dict.fromkeys(GOOD, "a machine is running")


def write_systems(**systems):
    """refs.csv and a NAME.csv per system, in the current folder."""
    write_references(Path("refs.csv"), REFERENCES)
    for name, captions in systems.items():
        write_predictions(f"{name}.csv", captions)
    return [f"{name}.csv" for name in systems]


def chirp(seconds, seed=0, rate=16_000):
    pitch, sweep, beat = np.random.RandomState(seed).uniform([200, -40, 1], [3000, 400, 9])
    time = np.arange(int(seconds * rate)) / rate
    wave = np.sin(2 * np.pi * (pitch + sweep * time) * time) * np.sin(np.pi * beat * time) ** 2
    return Audio((0.3 * wave).astype(np.float32), rate)


def random_model(seed=0, end_bias=6.0, words=("dog", "rain", "bell")):
    """Untrained, but with weights so large that captions vary in words and length by clip."""
    import torch

    from aacsel.models.bart import BpeVocabulary
    from aacsel.models.caption_model import CaptionModel
    from aacsel.models.encoders.cnn14 import Cnn14
    from aacsel.models.sizes import PRESETS

    torch.manual_seed(seed)
    encoder, bart = PRESETS["tiny"]
    model = CaptionModel(Cnn14(encoder), bart, BpeVocabulary.learn(words, 300)).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.startswith("bart") and parameter.ndim == 2:
                parameter.normal_(std=0.25)
            elif ".bn" in name and name.endswith("bias"):
                parameter.normal_(std=0.1)
        model.bart.lm_head.weight[model.vocabulary.end_token] *= 3
        model.bart.final_logits_bias[0, model.vocabulary.end_token] = end_bias
    return model


def with_trained_norms(network):
    """Batch norms that do something, as a trained network's do."""
    import torch

    with torch.no_grad():
        for name, norm in network.named_modules():
            if isinstance(norm, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                mean, variance = (-30, 400) if name.endswith("bn0") else (0, 0.5)
                norm.running_mean.normal_(mean, 0.1)
                norm.running_var.uniform_(0.5 * variance, 1.5 * variance)
                norm.weight.normal_(1, 0.1)
                norm.bias.normal_(0, 0.1)
    return network.eval()


def save_bart(folder, seed=0):
    """A small BART and its tokenizer as transformers saves them, with varied captions."""
    from transformers import PreTrainedTokenizerFast

    model = random_model(seed, end_bias=6.0)
    model.bart.save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=model.vocabulary.tokenizer).save_pretrained(folder)
    return model.bart


def listed(model, clips, options):
    """Each clip's beams with their scores."""
    return candidate_lists(lambda: model, Split("sample", clips), options)


def caption_batch(model, sounds, options):
    from aacsel.decoding.decoder import Decoder

    return [one.listed[0][0] for one in Decoder(model, options).captions(sounds)]
