"""The files here have the keys, shapes and settings that WavCaps' code saves."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
import torchaudio
from torch import nn
from transformers import AutoTokenizer, BartForConditionalGeneration

from aacsel.data.audio import read_audio, write_audio
from aacsel.decoding.options import DecodingOptions
from aacsel.decoding.search import beam_search
from aacsel.models.checkpoint import load_model
from runs import card, stage, write_data
from samples import chirp, save_bart, with_trained_norms

AUDIO = {"sr": 32000, "n_fft": 1024, "hop_length": 320, "f_min": 50, "f_max": 14000, "n_mels": 64}
NARROW = (4, 4, 8, 8, 16, 32)


class Plain(nn.Module):
    """The published model, written from its description with nothing of aacsel's."""

    def __init__(self, bart, channels):
        super().__init__()
        layers = {"bn0": nn.BatchNorm2d(64), "fc1": nn.Linear(channels[-1], 1024)}
        for number, (inputs, outputs) in enumerate(zip((1, *channels), channels, strict=False), 1):
            block = layers[f"conv_block{number}"] = nn.ModuleDict()
            for half, width in ((1, inputs), (2, outputs)):
                block[f"conv{half}"] = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
                block[f"bn{half}"] = nn.BatchNorm2d(outputs)
                block[f"conv{half}"].weight.data *= 2
        self.encoder = nn.ModuleDict({"audio_enc": nn.ModuleDict(layers)})
        self.enc_to_dec_proj = nn.Linear(1024, bart.config.d_model)
        self.decoder = bart
        with_trained_norms(self)

    @torch.no_grad()
    def generate(self, samples, max_tokens):
        """With the settings that `generate` finds in facebook/bart-base's configuration."""
        cnn = self.encoder.audio_enc
        mel = torchaudio.transforms.MelSpectrogram(
            32_000, 1024, 1024, 320, 50, 14_000, n_mels=64, norm="slaney", mel_scale="slaney"
        )
        x = 10 * mel(torch.tensor(samples)).clamp_min(1e-10).log10()
        x = cnn.bn0(x[None, :, :, None]).transpose(1, 3)
        for block in (cnn[f"conv_block{number}"] for number in range(1, 7)):
            x = block.bn2(block.conv2(block.bn1(block.conv1(x)).relu())).relu()
            x = nn.functional.avg_pool2d(x, 2)
        embedded = self.enc_to_dec_proj(cnn.fc1(x.mean(dim=3).mT).relu())
        config = self.decoder.config
        found = self.decoder.generate(
            encoder_outputs=self.decoder.model.encoder(inputs_embeds=embedded),
            decoder_input_ids=torch.tensor([[config.decoder_start_token_id]]),
            num_beams=3,
            max_length=2 + max_tokens,
            min_length=3,
            no_repeat_ngram_size=3,
            early_stopping=True,
            forced_bos_token_id=config.bos_token_id,
            forced_eos_token_id=None,
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens = [
            token for token in found.sequences[0, 2:].tolist() if token != config.eos_token_id
        ]
        return tokens, found.sequences_scores.item()

    def checkpoint(self, bart_name):
        front = "encoder.audio_enc.audio_feats_extractor."
        shapes = {f"mel_trans.stft.conv_{part}.weight": (513, 1, 1024) for part in ("real", "imag")}
        shapes["log_trans.melW"] = 513, 64
        return {
            "model": self.state_dict() | {front + key: torch.zeros(shapes[key]) for key in shapes},
            "optimizer": {"state": {}, "param_groups": [{"lr": np.float64(1e-5)}]},
            "beam_size": 3,
            "epoch": 9,
            "config": {"audio_args": AUDIO, "text_decoder_args": {"name": bart_name}},
        }


@pytest.fixture
def plain(cli):
    plain = Plain(save_bart("bart", seed=3), NARROW)
    torch.save(plain.checkpoint("bart"), "best_model.pt")
    return plain


def assert_searches_as(plain, model, clips, max_tokens):
    options = DecodingOptions(max_tokens=max_tokens)
    with torch.no_grad():
        hypotheses, end = model.start(clips), model.vocabulary.end_token
        found = beam_search(hypotheses, end, options, rules=model.search_rules)
    expected = [plain.generate(clip.samples, max_tokens) for clip in clips]
    assert [beams[0] for beams in found] == [
        (tokens, pytest.approx(score, abs=2e-3)) for tokens, score in expected
    ]
    return [tokens for tokens, _ in expected]


def test_a_checkpoint_captions_as_its_own_code_would_imported_or_not(cli, plain):
    for seed in range(8):
        write_audio(Path(f"clips/{seed}.wav"), chirp(0.7 + 0.6 * seed, seed, 32_000))
    assert cli("import", "best_model.pt", "-o", "model", "--json").json["model"] == "model"
    assert card("model")["layout"] == "wavcaps"
    clips = [read_audio(Path(f"clips/{seed}.wav")) for seed in range(8)]
    tokens = assert_searches_as(plain, load_model(Path("model")), clips, 30)
    assert len(set(map(len, tokens))) > 1

    texts = AutoTokenizer.from_pretrained("bart").backend_tokenizer.decode_batch(tokens)
    expected = {f"{seed}.wav": " ".join(text.split()) for seed, text in enumerate(texts)}
    for model in ("model", "best_model.pt"):
        assert cli("caption", model, "clips", "--no-guard", "--json").json["captions"] == expected
    assert (
        "also an input" in cli("caption", "best_model.pt", "clips", "-o", "best_model.pt").refusal
    )
    assert "--force" in cli("import", "best_model.pt", "-o", "model").refusal
    assert cli("import", "best_model.pt", "-o", "model", "--force").code == 0


@pytest.mark.slow
def test_a_file_of_the_published_size_with_the_real_bart(tmp_path):
    torch.manual_seed(0)
    bart = BartForConditionalGeneration.from_pretrained("facebook/bart-base")
    plain = Plain(bart, (64, 128, 256, 512, 1024, 2048))
    torch.save(plain.checkpoint("facebook/bart-base"), tmp_path / "best_model.pt")
    model = load_model(tmp_path / "best_model.pt")
    (tmp_path / "best_model.pt").unlink()
    assert model.size == sum(parameter.numel() for parameter in plain.parameters())
    # Untuned, BART would rather repeat its start token, which no captioner does.
    for network in (bart, model.bart):
        network.final_logits_bias[0, :4] = -50
    assert_searches_as(plain, model, [chirp(2, 1, 32_000), chirp(0.8, 2, 32_000)], 5)


def changed(**tensors):
    def change(checkpoint):
        state = checkpoint["model"] | tensors
        checkpoint["model"] = {key: value for key, value in state.items() if value is not None}

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.update(extra=argparse.Namespace()), "argparse.Namespace"),
        (lambda file: file.pop("model"), "no weights under `model`"),
        (lambda file: file["config"].update(audio_args={"n_fft": 512}), "window of 1024"),
        (lambda file: file["config"].update(text_decoder_args={"name": "./gone"}), "--bart"),
        (changed(**{"encoder.audio_enc.patch_embed.proj.bias": torch.ones(1)}), "HTSAT"),
        (changed(**{"conv_block1.conv1.weight": torch.ones(1)}), "pretrained_encoder"),
        (changed(**{"enc_to_dec_proj.bias": None}), "no projection.3.bias of shape [64]"),
        (changed(**{"enc_to_dec_proj.bias": torch.full([64], torch.nan)}), "not finite"),
        (changed(**{"decoder.lm_head.weight": torch.ones(1)}), "not tied"),
        (changed(**{"decoder.adapter.weight": torch.ones(1)}), "no place for bart.adapter"),
    ],
)
def test_another_kind_of_file_is_refused_with_the_cause(cli, plain, spoil, message):
    checkpoint = plain.checkpoint("bart")
    spoil(checkpoint)
    torch.save(checkpoint, "other.pt")
    assert message in cli("import", "other.pt", "-o", "model").refusal
    assert not Path("model").exists()


@pytest.mark.parametrize("kept", [0, 3, 5000, -10])
def test_a_cut_file_is_refused(cli, plain, kept):
    Path("cut.pt").write_bytes(Path("best_model.pt").read_bytes()[:kept])
    assert "Download it again" in cli("import", "cut.pt", "-o", "model").refusal


@pytest.mark.slow
def test_an_imported_model_trains_on_and_keeps_its_layout(cli, plain):
    write_data()
    assert cli("import", "best_model.pt", "-o", "model").code == 0
    Path("more.toml").write_text('init = "model"\n' + stage("pretrain") + stage("scst"))
    assert cli("train", "more.toml", "--device", "cpu").code == 0
    before, after = (load_model(Path(name)) for name in ("model", "more"))
    assert after.layout == card("more")["layout"] == "wavcaps"
    assert not torch.equal(before.projection[0].weight, after.projection[0].weight)
