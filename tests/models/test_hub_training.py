"""Hugging Face captioners as `Trainable`s, and their adapters, against transformers and peft."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from aacsel.api import AacselError, Clip, Tuning
from aacsel.builtin.backends import HubOptions
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, joined
from aacsel.decoding.options import DecodingOptions
from aacsel.models.hub.captioners import HubTrainable, load_trainable
from aacsel.models.hub.families import Qwen2Audio
from aacsel.models.hub.names import CHAT_PROMPT
from aacsel.models.loading import StoredModel
from aacsel.testing import check_trainable
from hub_models import CHAT_KINDS, IDS, chat_inputs
from hub_models import saved as saved
from samples import chirp
from support import REPOSITORY

KINDS = (*CHAT_KINDS, "whisper", "moonshine", "speech_to_text")
SOUNDS = [chirp(1.3, 1), chirp(3.1, 2), chirp(0.6, 3)]
WAVES = [torch.from_numpy(audio.samples) for audio in SOUNDS]
SPLIT = Split("test", [Clip(str(n), lambda audio=audio: audio) for n, audio in enumerate(SOUNDS)])


def trainable(folder, prompt=None, **tuning):
    torch.manual_seed(0)
    return load_trainable(folder, "cpu", HubOptions(prompt=prompt), Tuning(**tuning)).eval()


def loss_of(model, texts, features=None):
    words = model.vocabulary
    captions = [[[*words.encode(text), words.end_token] for text in own] for own in texts]
    targets = torch.tensor([token for own in captions for one in own for token in one])
    logits = model.logits(features or model.encode(WAVES), captions)
    return functional.cross_entropy(logits, targets, reduction="sum")


def their_loss(kind, parts, audio, text):
    """By the network's own `forward`, with labels on the caption and its end."""
    network, processor, *tokenizer = parts
    if kind in CHAT_KINDS:
        inputs = chat_inputs(processor, audio, CHAT_PROMPT, text + "<|im_end|>")
        labels, count = inputs["input_ids"].clone(), len(text) + 1
        labels[:, :-count] = -100
    else:
        inputs = processor(audio.samples, sampling_rate=16_000, return_tensors="pt")
        text = f" {text}" if kind == "whisper" else text
        labels, count = torch.tensor([tokenizer[0].encode(text + "<|endoftext|>")]), len(text) + 1
        if kind == "moonshine":  # Its loss shifts labels that its decoder has already shifted.
            return functional.cross_entropy(
                network(**inputs, labels=labels).logits[0], labels[0], reduction="sum"
            )
    return network(**inputs, labels=labels).loss * count


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_the_loss_is_transformers_own_on_the_caption_alone(saved, kind):
    folder, *parts = saved(kind)
    model = trainable(folder)
    for texts in (
        [["a dog"], ["rain falls"], ["x"]],
        [["a dog", "wind"], ["rain"], ["a", "b", ""]],
    ):
        pairs = [(audio, text) for audio, own in zip(SOUNDS, texts, strict=True) for text in own]
        theirs = sum(their_loss(kind, parts, *pair) for pair in pairs if pair[1])
        ours = loss_of(model, [[text for text in own if text] for own in texts])
        assert float(ours) == pytest.approx(float(theirs), rel=1e-4)
    assert loss_of(model, texts) > ours


@pytest.mark.filterwarnings("ignore:.*in divide")  # Speech2Text's extractor, on a pure tone.
@pytest.mark.parametrize("rank", [4, None])
@pytest.mark.parametrize("kind", KINDS)
def test_each_family_conforms(saved, kind, rank):
    before, after = check_trainable("huggingface", saved(kind)[0], {"prompt": "Hm"}, Tuning(rank))
    assert after < before


@pytest.mark.parametrize(
    ("owner", "method", "mistake", "duty"),
    [
        (HubTrainable, "restore", lambda *_: None, "restore what it saved"),
        (HubTrainable, "trained_parameters", lambda *_: [], "list as trained"),
        (Qwen2Audio, "logits", lambda *a, f=Qwen2Audio.logits: 2 * f(*a), "same probabilities"),
    ],
)
def test_the_check_catches_a_mistake(saved, monkeypatch, owner, method, mistake, duty):
    monkeypatch.setattr(owner, method, mistake)
    with pytest.raises(AssertionError, match=duty):
        check_trainable("huggingface", saved("qwen2_audio")[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*CHAT_KINDS, "whisper"])
def test_an_adapter_learns_three_clips_and_peft_reads_it(saved, kind, tmp_path):
    folder, network, *parts = saved(kind)
    model, texts = trainable(folder, lora_rank=16), [["dog"], ["rain"], ["bell"]]
    with torch.no_grad():
        features = model.encode(WAVES)
    optimiser = torch.optim.Adam(model.trained_parameters(False), 5e-3)
    for _ in range(80):
        optimiser.zero_grad()
        (loss := loss_of(model, texts, features)).backward()
        optimiser.step()
    model.save(tmp_path)
    options = DecodingOptions(beam_size=1, max_tokens=8, cache_features=False)
    found = candidate_lists(lambda: StoredModel(tmp_path).load("cpu"), SPLIT, options)
    assert [[listed[0][0]] for listed in found.values()] == texts

    theirs = peft.PeftModel.from_pretrained(type(network).from_pretrained(folder), tmp_path)
    pairs = zip(SOUNDS, texts, strict=True)
    with torch.no_grad():
        loss = sum(their_loss(kind, [theirs, *parts], audio, text) for audio, (text,) in pairs)
        assert float(loss_of(model, texts)) == pytest.approx(float(loss), abs=1e-3)


@pytest.mark.parametrize("kind", ["qwen2_audio", "whisper"])
def test_checkpointing_keeps_less_and_gives_the_same_gradients(saved, kind):
    gradients, kept = [], []
    for checkpointing in (False, True):
        model, sizes = trainable(saved(kind)[0], gradient_checkpointing=checkpointing), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda one, sizes=sizes: sizes.append(one.numel()) or one, lambda one: one
        ):
            loss = loss_of(model, [["a dog", "wind"], ["rain"], ["bell"]])
        loss.backward()
        gradients.append([one.grad for one in model.trained_parameters(True)])
        kept.append(sum(sizes))
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0] / 2


@pytest.mark.parametrize("kind", KINDS)
def test_augmentation_gets_each_clips_spectrogram_once(saved, kind):
    model, lengths = trainable(saved(kind)[0]), []
    with torch.no_grad():
        plain, same = model.encode(WAVES), model.encode(WAVES, lambda one: one)
        blank = model.encode(WAVES, lambda one: lengths.append(len(one)) or one * 0)
    torch.testing.assert_close(plain, same, atol=1e-3, rtol=1e-3)
    assert lengths == ([] if kind == "moonshine" else pytest.approx([130, 310, 60], abs=2))
    assert torch.allclose(plain[0], blank[0]) == (kind == "moonshine")


def test_the_meta_device_gives_the_sizes_without_the_weights(saved, tmp_path):
    folder, network, _ = saved("qwen2_5_omni")
    shutil.copytree(folder, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors"))
    blank = load_trainable(tmp_path / "m", "meta", HubOptions(), Tuning())
    assert blank.size == network.num_parameters()
    shapes = [[p.shape for p in one.trained_parameters(True)] for one in (blank, trainable(folder))]
    assert shapes[0] == shapes[1]


def foreign_adapter(saved, folder, seed=0, **settings):
    """As another program makes it. It gives the network with the adapter on."""
    base, network, _ = saved("qwen2_audio")
    torch.manual_seed(seed)
    settings = {"target_modules": ["q_proj", "v_proj"], "task_type": "CAUSAL_LM"} | settings
    model = peft.get_peft_model(type(network).from_pretrained(base), peft.LoraConfig(**settings))
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.eval()


@torch.no_grad()
def assert_same_first_step(ours, theirs, processor):
    expected = theirs(**chat_inputs(processor, SOUNDS[0], CHAT_PROMPT)).logits[0, -1]
    words = slice(IDS["<|endoftext|>"])
    found = ours.start(SOUNDS[:1]).next_log_probs()[0, words]
    torch.testing.assert_close(found, expected.log_softmax(0)[words], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"bias": "all"}, {"modules_to_save": ["lm_head"]}, {"init_lora_weights": "pissa"}],
)
def test_anothers_adapter_captions_as_under_peft_and_spares_the_base(saved, tmp_path, settings):
    base, network, processor = saved("qwen2_audio")
    theirs, plain = foreign_adapter(saved, tmp_path, **settings), StoredModel(base).load("cpu")
    assert_same_first_step(StoredModel(tmp_path).load("cpu"), theirs, processor)
    assert_same_first_step(plain, network, processor)


def test_an_adapter_with_the_names_of_transformers_4_loads_and_a_partial_one_does_not(
    saved, tmp_path
):
    theirs, file = foreign_adapter(saved, tmp_path), tmp_path / "adapter_model.safetensors"
    weights = {
        name.replace("model.model.language_model", "model.language_model.model"): one.clone()
        for name, one in load_file(file).items()
    }
    save_file(weights, file)
    assert_same_first_step(StoredModel(tmp_path).load("cpu"), theirs, saved("qwen2_audio")[2])
    save_file(dict([*weights.items()][1:]), file)
    with pytest.raises(AacselError, match="its weights lack"):
        StoredModel(tmp_path).load("cpu")


def test_adapters_share_their_base_and_its_encoder_in_one_search(saved, tmp_path, monkeypatch):
    base, network, processor = saved("qwen2_audio")
    decoder = {"target_modules": r".*language_model.*q_proj"}
    theirs = [foreign_adapter(saved, tmp_path / str(n), n, **decoder) for n in range(2)]
    models = [StoredModel(path).load("cpu") for path in (tmp_path / "0", tmp_path / "1", base)]
    for ours, other in zip(models, [*theirs, network], strict=True):
        assert_same_first_step(ours, other, processor)
    held = {one.data_ptr(): one.numel() for model in models for one in model.family.parameters()}
    assert sum(held.values()) < 1.1 * network.num_parameters()

    family, encoded = type(models[0].family), []
    encode = family.encode
    monkeypatch.setattr(family, "encode", lambda *a: encoded.extend(a[1]) or encode(*a))
    options = DecodingOptions(max_tokens=3, cache_features=False)
    assert len(candidate_lists(lambda: joined(models, [1, 1, 1], options), SPLIT, options)) == 3
    assert len(encoded) == 3


def test_an_adapter_records_its_base_and_prompt_and_can_go_on_or_be_merged(saved, tmp_path):
    base, texts = saved("qwen2_audio")[0], [["a"], ["b"], ["c"]]
    model = trainable(base, "Hm?", lora_rank=2)
    for weight in model.trained_parameters(False):
        weight.data += 0.1
    model.save(tmp_path)
    config = json.loads((tmp_path / "adapter_config.json").read_text())
    assert (Path(config["base_model_name_or_path"]), config["r"]) == (base, 2)
    with torch.no_grad():
        for again in (trainable(tmp_path), trainable(tmp_path, lora_rank=None)):
            assert float(loss_of(again, texts)) == pytest.approx(float(loss_of(model, texts)), 1e-4)
    assert sum(one.numel() for one in again.trained_parameters(True)) > 0.8 * again.size

    config["base_model_name_or_path"] = str(tmp_path / "moved")
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    with pytest.raises(AacselError, match=r"its base model .*moved is not there"):
        StoredModel(tmp_path).load("cpu")


def test_a_stored_adapter_keeps_its_prompt_and_weights(monkeypatch):
    monkeypatch.chdir(REPOSITORY / "tests/stored/adapter-1")
    expected = json.loads(Path("first_tokens.json").read_text())
    (found,) = StoredModel(Path("adapter")).load("cpu").start([chirp(1)]).next_log_probs()
    assert found[[*map(int, expected)]].tolist() == pytest.approx([*expected.values()], abs=1e-3)
