"""The fast paths of inference, against the paths that training takes."""

from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from aacsel.api import AacselError, Clip
from aacsel.data.resampling import waveform
from aacsel.decoding.captioning import caption_clips, joined
from aacsel.decoding.decoder import Decoder
from aacsel.decoding.options import DecodingOptions
from aacsel.models.bart_steps import BartHypotheses
from aacsel.models.caption_model import CaptionModel
from aacsel.models.checkpoint import load_model, save_model
from aacsel.models.encoders.base import Encoder, weights_digest
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.loading import StoredModel
from aacsel.models.runtime import Runtime
from aacsel.models.sizes import EncoderSize
from aacsel.training.bart_model import TrainableBart
from aacsel.training.batches import Row
from aacsel.training.objectives import PretrainObjective, TaggingObjective
from aacsel.training.stages import Pretrain, Tagging
from fake_cuda import Waits
from samples import caption_batch, chirp, listed, random_model, with_trained_norms
from support import damage_cache

AUDIO = [chirp(0.6 + 0.7 * seed, seed) for seed in range(6)]
CLIPS = [Clip(str(index), lambda audio=audio: audio) for index, audio in enumerate(AUDIO)]
OPTIONS = DecodingOptions(max_tokens=8, cache_features=True)
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
DEVICES = ["cpu", pytest.param("cuda", marks=ON_GPU)]


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def encoded(monkeypatch):
    """How many clips each run of an encoder took."""
    counts, infer = [], Cnn14.infer
    monkeypatch.setattr(
        Cnn14, "infer", lambda self, waves: counts.append(len(waves)) or infer(self, waves)
    )
    return counts


@pytest.fixture
def folders(tmp_path):
    """Three models, of which the first two have the same encoder."""
    models = [random_model(seed, 4) for seed in range(3)]
    models[1].encoder.load_state_dict(models[0].encoder.state_dict())
    for index, model in enumerate(models):
        save_model(model, tmp_path / str(index))
    return [tmp_path / str(index) for index in range(3)]


@pytest.mark.parametrize(("mels", "pooled_blocks"), [(64, 5), (64, 6), (128, 5)])
@torch.no_grad()
def test_winograd_gives_each_clip_what_direct_convolution_gives_it_alone(mels, pooled_blocks):
    torch.manual_seed(mels + pooled_blocks)
    size = EncoderSize(mels=mels, channels=(32, 8, 8, 8, 8, 16))
    encoder = with_trained_norms(Cnn14(size, pooled_blocks))
    # Around the multiples of a feature's stride, and long enough for several strips.
    frames = [1, 63, 64, 65, 95, 127, 128, 700, *torch.randint(32, 200, [3]).tolist()]
    waves = [torch.randn(320 * (count - 1) + 5) * torch.rand(1) for count in frames]
    for _ in range(2):
        for wave, features in zip(waves, encoder.infer(waves), strict=True):
            torch.testing.assert_close(features, encoder([wave])[0], atol=2e-5, rtol=1e-4)
        encoder.conv_block3.bn1.running_mean.data += 0.3


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_rows_in_any_order_get_what_teacher_forcing_gives(device):
    model = random_model().to(device)
    features = model.encoder([waveform(clip, 16_000) for clip in AUDIO])
    hypotheses, rows = model.start(AUDIO), [(clip, []) for clip in range(len(AUDIO))]
    for count in (12, 12, 7, 9, *[5] * 30, 3, 1, 4):
        parents, tokens = torch.randint(len(rows), [count]), torch.randint(3, 200, [count])
        rows = [(rows[p][0], [*rows[p][1], int(t)]) for p, t in zip(parents, tokens, strict=True)]
        hypotheses.extend(parents.to(device), tokens.to(device))
        captions = [[[*tokens, 0]] for _, tokens in rows]
        logits = TrainableBart(model).logits([features[clip] for clip, _ in rows], captions)
        expected = logits.view(count, -1, logits.shape[1])[:, -1].log_softmax(dim=1)
        torch.testing.assert_close(hypotheses.next_log_probs(), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_lower_precision_stays_close_and_leaves_the_model_alone(device, precision):
    model, options = random_model(1, 4).to(device), replace(OPTIONS, precision=precision)
    if (device, precision) == ("cuda", "int8"):
        with pytest.raises(AacselError, match="int8 is for a CPU"):
            caption_batch(model, AUDIO, options)
        return
    exact = model.start(AUDIO).next_log_probs()
    with Runtime(precision).batch():
        rough = model.start(AUDIO).next_log_probs()
    divergence = (exact.exp() * (exact - rough)).sum(dim=1).mean()
    assert 0 < divergence < 0.05
    assert len(caption_batch(model, AUDIO, options)) == len(AUDIO)
    assert torch.equal(model.start(AUDIO).next_log_probs(), exact)


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_loaded_as_bfloat16_holds_its_weights_once_and_stays_close(folders, device):
    exact, rough = (StoredModel(folders[0]).load(device, one) for one in ("float32", "bfloat16"))
    assert {weight.dtype for weight in rough.bart.parameters()} == {torch.bfloat16}
    decoder = Decoder(rough, OPTIONS, samples=2)
    assert decoder.runtime.precision == "bfloat16"
    assert len(decoder.captions(AUDIO)) == len(AUDIO) and not decoder.runtime._linears
    expected, found = (model.start(AUDIO).next_log_probs() for model in (exact, rough))
    assert 0 < (expected.exp() * (expected - found)).sum(dim=1).mean() < 0.05


@pytest.mark.parametrize("device", DEVICES)
def test_identical_encoders_are_held_once_and_run_once(folders, encoded, device):
    members = [StoredModel(folder).load(device) for folder in folders]
    assert members[0].encoder is members[1].encoder is not members[2].encoder
    own = [load_model(folder, device) for folder in folders]
    assert len({id(model.encoder) for model in [*own, *members]}) == 5
    assert all(parameter.requires_grad for parameter in own[0].parameters())

    options = replace(OPTIONS, cache_features=False, guard=True)
    found = [caption_clips(joined(m, [1, 2, 3], options), CLIPS, options) for m in (members, own)]
    assert found[0] == found[1]
    assert encoded == [6] * (2 + 3), "models that may be trained share nothing"


@pytest.mark.parametrize("device", DEVICES)
def test_features_are_cached_by_weights_and_content(folders, encoded, tmp_path, device):
    def run(folder, clips=CLIPS):
        encoded.clear()
        return listed(StoredModel(folder).load(device), clips, OPTIONS), sum(encoded)

    first, count = run(folders[0])
    assert (count, run(folders[0])) == (6, (first, 0))
    assert (run(folders[1])[1], run(folders[2])[1]) == (0, 6)
    renamed, replaced = Clip("new", CLIPS[0].audio), Clip("0", lambda: chirp(0.6, 99))
    assert (run(folders[0], [renamed])[1], run(folders[0], [replaced])[1]) == (0, 1)

    damage_cache(tmp_path / "home/cache/features")
    assert (run(folders[0]), run(folders[0])) == ((first, 6), (first, 0))


def test_no_features_go_stale_or_to_disk_unasked(folders, encoded, tmp_path, monkeypatch):
    loaded, training = StoredModel(folders[0]).load("cpu"), load_model(folders[0])
    caption_clips(training, CLIPS, OPTIONS)
    caption_clips(loaded, CLIPS, replace(OPTIONS, cache_features=False))
    with monkeypatch.context() as patch:
        patch.setenv("AACSEL_FEATURE_CACHE_GIB", "0")
        caption_clips(loaded, CLIPS, OPTIONS)
    assert not (tmp_path / "home").exists()

    before = listed(loaded, CLIPS, OPTIONS)
    for model in (loaded, training):
        model.encoder.load_state_dict(load_model(folders[2]).encoder.state_dict())
    after = listed(training, CLIPS, OPTIONS)
    assert listed(loaded, CLIPS, OPTIONS) == after != before
    assert listed(StoredModel(folders[0]).load("cpu"), CLIPS, OPTIONS) == before


class Loudness(Encoder):
    """No CNN14: a feature for each tenth of a second."""

    size, sample_rate, width = "loudness", 8000, 5

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, self.width)

    def seconds(self, steps):
        return steps / 10

    def forward(self, waves, augment=None):
        return [self.layer(wave.unfold(0, 800, 800).std(dim=1, keepdim=True)) for wave in waves]


def test_any_encoder_trains_decodes_and_is_shared(tmp_path):
    like = random_model()
    model = CaptionModel(Loudness(), like.bart_size, like.vocabulary)
    rows, waves = [Row((0,), "dog")], [waveform(AUDIO[0], 8000)]
    clips, before = [Clip("a", captions=("dog",), tags=("dog",))], weights_digest(model.encoder)
    for objective, stage in ((TaggingObjective, Tagging), (PretrainObjective, Pretrain)):
        model.zero_grad()
        objective(TrainableBart(model), clips, stage(("data",)))(rows, waves)[0].backward()
        assert model.encoder.layer.weight.grad.any()
    assert model.max_seconds == like.bart_size.positions / 10

    twin = deepcopy(model.eval().encoder)
    expected = caption_clips(model, CLIPS, OPTIONS)
    assert twin.shared() is model.encoder.shared() is twin
    model.encoder = twin
    assert caption_clips(model, CLIPS, OPTIONS) == expected
    twin.forward = None  # The features now come from the disk.
    assert (caption_clips(model, CLIPS, OPTIONS), weights_digest(twin)) == (expected, before)


@pytest.mark.parametrize(("members", "samples"), [(1, 0), (2, 0), (1, 5)])
def test_a_search_waits_for_the_device_at_most_once_in_four_steps(members, samples, monkeypatch):
    options = DecodingOptions(max_tokens=24, guard=True, cache_features=False)
    model = joined([random_model(seed + 1, 4) for seed in range(members)], [1] * members, options)
    rows, step = [], BartHypotheses.next_log_probs

    def counted(self):
        rows.append(len(log_probs := step(self)))
        return log_probs

    monkeypatch.setattr(BartHypotheses, "next_log_probs", counted)
    with Waits() as waits:
        Decoder(model, options, samples=samples).captions(AUDIO)
    assert 0 < waits.count <= len(rows) / members / 4
    assert len(set(rows)) > 2, "finished rows must be dropped on the way"


class Plain:
    """Has only what a plugin's hypotheses must have, so its finished rows are dropped at once."""

    def __init__(self, model):
        self.vocabulary, self._start = model.vocabulary, model.start

    def start(self, clips):
        inner = self._start(clips)
        return SimpleNamespace(next_log_probs=inner.next_log_probs, extend=inner.extend)


@pytest.mark.parametrize("seed", range(4))
def test_finished_rows_that_stay_a_while_change_no_beam_or_sample(seed):
    model, options = random_model(seed, 2 + seed / 2), DecodingOptions(max_tokens=40, guard=True)
    found = [Decoder(one, options, samples=4).captions(AUDIO) for one in (model, Plain(model))]
    for (ours, _), (plain, _) in zip(*found, strict=True):
        assert ours == [(text, pytest.approx(value, abs=1e-4)) for text, value in plain]


class Cramped:
    """Runs out of memory above `room` clips."""

    def __init__(self, model, room, error):
        self.vocabulary, self._start, self._room = model.vocabulary, model.start, room
        self._error, self.tried = error, []

    def start(self, clips):
        self.tried.append(len(clips))
        if len(clips) > self._room:
            raise self._error
        return self._start(clips)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")]
)
def test_running_out_of_memory_halves_the_batch_for_good(error):
    model, options = random_model(1, 4), replace(OPTIONS, batch_size=4)
    cramped = Cramped(model, 1, error)
    assert caption_clips(cramped, CLIPS, options) == caption_clips(model, CLIPS, options)
    assert cramped.tried == [4, 2, 1, 1, 1, 1, 1, 1]
    with pytest.raises(AacselError, match="even one clip"):
        caption_clips(Cramped(model, 0, error), CLIPS, options)
    with pytest.raises(RuntimeError, match="a bug"):
        caption_clips(Cramped(model, 0, RuntimeError("a bug")), CLIPS, options)
