"""The stages on Hugging Face captioners and on a plugin's model."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

from hub_models import CHAT_KINDS, chat_model, speech_model
from plugin_support import install as install
from runs import card, stage, stopping_at_a_checkpoint, write_data

ON_CPU = ("--device", "cpu")
ADAPTER = "adapter_model.safetensors"
EVERY_STAGE = (
    stage("pretrain", "pairmix = true", steps=1)
    + stage("finetune", 'synonyms = { keep = 0 }\nvalidation = "val.csv"', steps=2)
    + stage("scst", "samples = 2\nmax_tokens = 6", steps=2, rate=1e-2)
)


def train(cli, *arguments):
    outcome = cli("train", *arguments, *ON_CPU)
    assert outcome.code == 0, outcome.err
    return outcome


def adapter(folder):
    return safetensors.torch.load_file(Path(folder, ADAPTER))


@pytest.mark.parametrize("kind", ["whisper", pytest.param("qwen2_audio", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_every_stage_runs_on_an_adapter_and_a_stopped_run_ends_alike(cli, monkeypatch, kind):
    (speech_model if kind == "whisper" else chat_model)(kind, "base")
    write_data(clips=3)
    write_data("val", 2, seed=1)
    Path("m.toml").write_text(f'init = "base"\n[lora]\nrank = 2\n{EVERY_STAGE}')
    train(cli, "m.toml")
    assert json.loads(Path("m/adapter_config.json").read_text())["r"] == 2
    assert (card("m")["backend"], card("m")["rl"]) == ("huggingface", True)
    assert card("m")["training"]["scst"]["kl"] > 0
    assert list(cli("caption", "m", "val-0.wav", "--json").json["captions"]) == ["val-0.wav"]

    again = ("m.toml", "-o", "stopped", "--checkpoint-steps", 1, "--gradient-checkpointing")
    for _ in range(4):  # The fourth stops within SCST, whose anchor must be the same afterwards.
        with stopping_at_a_checkpoint(monkeypatch):
            cli("train", *again, *ON_CPU)
    assert "scst (stopped) goes on after step 1 of 2" in train(cli, *again).err
    torch.testing.assert_close(adapter("stopped"), adapter("m"), atol=1e-6, rtol=0)


def test_all_weights_train_without_lora_and_replace_an_adapter_whole(cli):
    speech_model("whisper", "base")
    write_data(clips=2)
    command = ("train.csv", "--init", "base", "-o", "m", "--steps", 1)
    train(cli, *command)
    train(cli, *command, "--set", "lora=false", "--force")
    assert not list(Path("m").glob("adapter_*"))
    before, after = (safetensors.torch.load_file(f"{n}/model.safetensors") for n in ("base", "m"))
    name = "model.decoder.layers.0.fc1.weight"
    assert not torch.equal(before[name], after[name])
    onto_base = cli("train", "train.csv", "--init", "base", "-o", "base", "--force").refusal
    assert "Train into another folder" in onto_base


@pytest.mark.slow
@pytest.mark.parametrize("kind", CHAT_KINDS)
def test_a_chat_model_learns_a_few_clips_by_heart(cli, kind):
    from aacsel.data.audio import write_audio
    from aacsel.data.captions import write_references
    from samples import chirp

    chat_model(kind, Path("base"))
    said = {"a.wav": "a dog", "b.wav": "rain"}
    for index, name in enumerate(said):
        write_audio(Path(name), chirp(0.5 + index, index))
    write_references(Path("two.csv"), {name: [text] for name, text in said.items()})
    train(cli, "two.csv", "--init", "base", "-o", "m", "--steps", 80, "--learning-rate", 1e-2)
    assert cli("caption", "m", *said, "--no-guard", "--json").json["captions"] == said


def test_a_dry_run_estimates_a_7b_models_memory_without_its_weights(cli):
    chat_model("qwen2_audio", "base")
    write_data(clips=2)
    Path("base/model.safetensors").unlink()
    config = json.loads(Path("base/config.json").read_text())
    sizes = {"hidden_size": 4096, "intermediate_size": 11_008, "num_hidden_layers": 32}
    config["text_config"] |= sizes | {"num_attention_heads": 32, "num_key_value_heads": 32}
    for stale in ("layer_types", "head_dim"):
        config["text_config"].pop(stale, None)
    Path("base/config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))

    def gigabytes(*flags):
        command = ("train.csv", "--init", "base", "-o", "m", "--dry-run", "--json", *flags)
        (planned,) = train(cli, *command).json["stages"]
        assert planned["seconds"] is None
        return planned["memory_bytes"] / 1e9

    # 6.5 billion weights of two bytes, or of four with a gradient and two moments.
    assert 13 < gigabytes("--gradient-checkpointing") < gigabytes() < 40
    assert gigabytes("--set", "lora=false") > 6.4 * 16


PLUGIN = """
import safetensors.torch, torch
from torch import nn
from aacsel.api import Component, hookimpl

class Letters:
    fingerprint, end_token = "letters", 0
    def encode(self, text): return [ord(letter) for letter in text]
    def decode(self, tokens): return "".join(chr(token) for token in tokens if token >= 32)

class Steps:
    def __init__(self, model, sound):
        self.model, self.sound, self.last = model, sound, torch.zeros(len(sound), dtype=torch.long)
    def next_log_probs(self): return (self.model.table(self.last) + self.sound).log_softmax(1)
    def extend(self, rows, tokens): self.sound, self.last = self.sound[rows], tokens

class Bigrams(nn.Module):
    vocabulary, sample_rate = Letters(), 8000
    def __init__(self):
        super().__init__()
        self.table, self.ear = nn.Embedding(128, 128), nn.Linear(1, 128)
    def encode(self, waves, augment=None): return [wave.std().view(1, 1) for wave in waves]
    def logits(self, features, captions):
        return torch.cat([
            self.table(torch.tensor([0, *tokens[:-1]])) + self.ear(sound)
            for sound, own in zip(features, captions) for tokens in own
        ])
    def hypotheses(self, features): return Steps(self, self.ear(torch.cat(list(features))))
    def start(self, clips):
        return self.hypotheses(self.encode([torch.tensor(clip.samples) for clip in clips]))
    def trained_parameters(self, encoder): return self.parameters()
    def save(self, folder): safetensors.torch.save_file(self.state_dict(), folder / "w.safetensors")
    def restore(self, folder):
        self.load_state_dict(safetensors.torch.load_file(folder / "w.safetensors"))

def load(path, device, options):
    model = Bigrams()
    if (path / "w.safetensors").exists():
        model.restore(path)
    return model

@hookimpl
def aacsel_backends():
    return [Component("bigrams", "A letter from the last one.", "bigrams:load")]
"""


def test_a_plugins_trainable_gets_the_same_stages(cli, install):
    from aacsel.data.captions import write_references

    install("bigrams", PLUGIN)
    write_data(clips=3)
    write_references(Path("train.csv"), {f"train-{n}.wav": ["dogs"] for n in range(3)})
    stages = stage("finetune", steps=20, rate=0.3) + stage("scst", "max_tokens = 6", steps=1)
    Path("m.toml").write_text(f'backend = "bigrams"\ninit = "new"\n{stages}')
    train(cli, "m.toml")
    assert (card("m")["backend"], card("m")["rl"]) == ("bigrams", True)
    assert cli("caption", "m", "train-0.wav", "--json").json["captions"] == {"train-0.wav": "dogs"}
