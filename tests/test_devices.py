"""Training and decoding on a GPU give what the CPU gives, on CUDA and on its stand-in.

They need no file, network or model, so `.ci/gpu` can run them anywhere.
"""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import aacsel.workflows.train
import aacsel.workflows.training_jobs  # noqa: F401 (the stand-in patches what is imported)
from aacsel.api import AacselError, Clip, Pcm16
from aacsel.data.resampling import waveform
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, caption_clips, caption_likelihoods, joined
from aacsel.decoding.options import DecodingOptions
from aacsel.models import loading
from aacsel.models.checkpoint import save_model
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.encoders.hub import hub_size, read_hub_encoder
from aacsel.models.runtime import Runtime
from aacsel.models.sizes import EncoderSize, HubChoice
from aacsel.training.runs import RunOptions
from aacsel.training.steps import training_processes
from fake_cuda import FakeCuda, WrongDevice
from hub_encoders import save_encoder
from runs import card, stage, stopping_at_a_checkpoint
from samples import chirp, random_model, with_trained_norms

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
NO_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA itself is here")
AUDIO = [chirp(0.6 + 0.7 * seed, seed) for seed in range(3)]
SPLIT = Split("test", [Clip(str(i), lambda audio=audio: audio) for i, audio in enumerate(AUDIO)])
GENERATED = '{ reader = "soundscapes", split = "train", clips = 3 }'
VALIDATION = 'validation = { reader = "soundscapes", split = "validation", clips = 2 }\n'


@pytest.fixture(params=[pytest.param("stand-in", marks=NO_GPU), pytest.param("cuda", marks=ON_GPU)])
def gpu(request, monkeypatch, tmp_path):
    """Within `with gpu():` there is a device "cuda", and it must be used."""
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    @contextmanager
    def real():
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        yield
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > before

    @contextmanager
    def stand_in(pick=loading.pick_device):
        with monkeypatch.context() as patch, FakeCuda() as mode:
            for name, module in [*sys.modules.items()]:
                if name.startswith("aacsel.") and vars(module).get("pick_device") is pick:
                    patch.setattr(module, "pick_device", lambda device: device)
            patch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
            yield
        assert {"linear", "conv2d"} & mode.operations

    return real if request.param == "cuda" else stand_in


@NO_GPU
def test_the_stand_in_refuses_what_cuda_refuses():
    with FakeCuda():
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        layer, index = torch.nn.Linear(3, 1).to("cuda"), torch.tensor([0, 1])
        for mixed in (
            lambda: there + here,
            lambda: torch.cat([there[1:] * 2, here]),
            lambda: layer(here),
            lambda: here[index.to(there.device)],
            lambda: there.gather(0, index),
            lambda: there.new_zeros(2).numpy(),
        ):
            with pytest.raises(WrongDevice):
                mixed()
        layer(there[index].mean() * here.cuda() * here.sum()).sum().backward()
        assert layer.weight.grad.is_cuda and here.copy_(there).is_cpu
        assert there.cpu().numpy().tolist() == [1, 1, 1]


@pytest.mark.slow
def test_every_stage_trains_validates_and_resumes(cli, gpu, monkeypatch):
    recipe = stage("tagging", "spec_augment = true", 2) + stage("pretrain", steps=1)
    recipe += stage("finetune", VALIDATION, 1) + stage("scst", "max_tokens = 4\nanchor = true", 1)
    Path("m.toml").write_text(recipe.replace('"train.csv"', GENERATED))
    assert cli("train", "m.toml", "-o", "cpu", "--device", "cpu").code == 0

    with gpu():
        with stopping_at_a_checkpoint(monkeypatch):
            cli("train", "m.toml", "--device", "cuda", "--checkpoint-steps", 1)
        outcome = cli("train", "m.toml", "--device", "cuda")
    assert outcome.code == 0 and "goes on after step 1 of 2" in outcome.err, outcome.err
    for kind in ("tagging", "pretrain", "finetune"):
        found, expected = (card(name)["training"][kind]["loss"] for name in ("m", "cpu"))
        assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "ast", "clap"])
def test_a_hub_encoder_gives_the_cpus_features(gpu, kind, tmp_path):
    save_encoder(kind, tmp_path)
    encoder = read_hub_encoder(str(tmp_path), hub_size(str(tmp_path), HubChoice(layers=(1, -1))))
    expected = encoder.features(AUDIO[:2])
    with gpu():
        found = [one.cpu() for one in encoder.to("cuda").features(AUDIO[:2])]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("frozen", ["true", "false"])
def test_a_model_trains_on_a_hub_encoder(cli, gpu, frozen):
    save_encoder("whisper", "whisper")
    options = f"freeze_encoder = {frozen}\n"
    options += "pairmix = false\nspec_augment = false" if frozen == "true" else ""
    recipe = stage("pretrain", options, 1).replace('"train.csv"', GENERATED)
    Path("m.toml").write_text('pretrained_encoder = "whisper"\n' + recipe)
    with gpu():
        outcome = cli("train", "m.toml", "--device", "cuda")
    assert outcome.code == 0, outcome.err


def test_beams_samples_and_likelihoods_of_an_ensemble_are_the_cpus(gpu, tmp_path):
    options = DecodingOptions(max_tokens=5, guard=True, cache_features=True)
    for seed in range(2):
        save_model(random_model(seed, 4), tmp_path / str(seed))

    def decoded(device):
        members = [loading.StoredModel(tmp_path / str(seed)).load(device) for seed in range(2)]
        model = joined(members, [1, 2], options)
        lists = candidate_lists(lambda: model, SPLIT, options, samples=2)
        texts = {clip: ["dog rain", "dog bell bell"] for clip in lists}
        likelihoods = caption_likelihoods(lambda: model, SPLIT, texts, options)
        scores = [[*(score for _, score in lists[c]), *likelihoods[c]] for c in lists]
        return [[text for text, _ in one] for one in lists.values()], scores

    texts, scores = decoded("cpu")
    with gpu():
        for _ in ("computed", "cached"):
            found = decoded("cuda")
            assert found[0] == texts
            torch.testing.assert_close(found[1], scores, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("pooled_blocks", [5, 6])
def test_clips_end_to_end_get_the_features_that_each_gets_alone(gpu, pooled_blocks):
    size = EncoderSize(channels=(8, 8, 8, 8, 8, 16))
    encoder, random = with_trained_norms(Cnn14(size, pooled_blocks)), np.random.default_rng(0)
    shapes = (1, 44_100), (14_111, 44_100), (56_448, 44_100), (20_479, 32_000), (9_000, 8_000)
    clips = [Pcm16(random.integers(-9999, 9999, n, np.int16), rate) for n, rate in shapes]
    clips.append(chirp(1.3, rate=44_100))
    with torch.no_grad():
        expected = [encoder([waveform(clip, 32_000)])[0] for clip in clips]
    with gpu():
        found = [one.cpu() for one in encoder.to("cuda").features(clips)]
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3)


@NO_GPU
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(("precision", "gigabytes"), [("float32", 0.002), ("bfloat16", 80)])
def test_a_gpus_memory_sizes_the_batches_of_pinned_clips(precision, gigabytes, monkeypatch):
    model, options = random_model(1, 4), DecodingOptions(max_tokens=5, guard=True)
    sounds = [Pcm16((chirp(0.5, n).samples * 2**15).astype(np.int16), 16_000) for n in range(40)]
    clips = [Clip(str(index), lambda one=one: one) for index, one in enumerate(sounds)]
    expected, sizes, start = caption_clips(model, clips, options), [], model.start
    monkeypatch.setattr(model, "start", lambda some: sizes.append(len(some)) or start(some))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gigabytes * 1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_stats", lambda device=None: {})
    monkeypatch.setattr(torch.cuda.memory, "memory_stats", lambda device=None: {})
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    with FakeCuda() as mode:
        model.to("cuda").bart.to(getattr(torch, precision))
        found = caption_clips(model, clips, options)
    assert "pinned" in mode.operations and sum(sizes) == 40
    if precision == "float32":
        assert found == expected and max(sizes) < 10
    else:
        assert len(found.items() & expected.items()) > 20 and sizes == [40]


@NO_GPU
def test_a_gpu_that_only_emulates_bfloat16_is_refused(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation
    )
    with FakeCuda(), pytest.raises(AacselError, match="no bfloat16"):
        Runtime("bfloat16").linear(torch.nn.Linear(2, 2).to("cuda"), torch.ones(1, 2).cuda())
    training = training_processes("cuda", RunOptions(precision="bfloat16"))
    with pytest.raises(AacselError, match="no bfloat16"), training:
        pass
