"""Against transformers' own `generate` and forward pass."""

import json
import shutil
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode

import aacsel
from aacsel.api import AacselError, Clip
from aacsel.data.audio import write_audio
from aacsel.data.captions import read_predictions
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, caption_likelihoods
from aacsel.decoding.options import DecodingOptions
from aacsel.models.hub import names, steps, weights
from aacsel.models.loading import StoredModel
from aacsel.project import read_project
from aacsel.testing import check_backend
from hub_models import CHAT_KINDS, ENDS, chat_inputs, speech_model
from hub_models import saved as saved
from samples import chirp

TINY = "openai/whisper-tiny"
SOUNDS = {"a.wav": chirp(1.3, 1), "b.wav": chirp(3.1, 2), "c.wav": chirp(0.6, 3)}
SPLIT = Split("test", [Clip(name, lambda audio=audio: audio) for name, audio in SOUNDS.items()])


@pytest.fixture
def caption(cli, saved):
    shutil.copytree(saved("qwen2_audio")[0], "qwen")
    for name, audio in SOUNDS.items():
        write_audio(Path("clips", name), audio, "FLOAT")
    return lambda *words: cli("caption", *words, "--max-tokens", 6, "--no-guard")


def generated(network, tokenizer, inputs, skip, beams, tokens=8):
    """Each different text, best first, with its mean log-probability per token."""
    output = transformers.GenerationMixin.generate(
        network,
        **inputs,
        num_beams=beams,
        num_return_sequences=beams,
        max_new_tokens=tokens,
        min_new_tokens=1,
        return_dict_in_generate=True,
        output_scores=True,
    )
    scores = output.sequences_scores.tolist() if beams > 1 else [None]
    found = {}
    for row, score in zip(output.sequences[:, skip:].tolist(), scores, strict=True):
        text = tokenizer.decode([t for t in row if t < len(tokenizer)], skip_special_tokens=True)
        found.setdefault(" ".join(text.split()), score)
    return list(found.items())


def lists_of(stored, split=SPLIT, beams=3, tokens=8, **more):
    options = DecodingOptions(beam_size=beams, max_tokens=tokens)
    return candidate_lists(lambda: stored.load("cpu"), split, options, **more)


def assert_same(ours, theirs):
    assert [text for text, _ in ours] == [text for text, _ in theirs]
    if theirs[0][1] is not None:
        assert [p for _, p in ours] == pytest.approx([p for _, p in theirs], abs=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", CHAT_KINDS)
def test_a_chat_models_batch_has_the_beams_that_generate_gives_each_clip(saved, kind, beams):
    folder, network, processor = saved(kind)
    found = lists_of(StoredModel(folder, options={"prompt": "What is it?"}), beams=beams)
    for name, audio in SOUNDS.items():
        inputs = chat_inputs(processor, audio, "What is it?")
        skip = inputs.input_ids.shape[1]
        assert_same(found[name], generated(network, processor.tokenizer, inputs, skip, beams))
    assert len({listed[0][0] for listed in found.values()}) > 1


@pytest.mark.parametrize("kind", CHAT_KINDS)
def test_a_chat_models_likelihoods_are_those_of_one_forward_pass(saved, kind):
    folder, network, processor = saved(kind)
    texts = {"a.wav": ["a dog", "a door shuts"], "b.wav": ["rain", "a dog"]}
    load = lambda: StoredModel(folder).load("cpu")  # noqa: E731
    found = caption_likelihoods(load, SPLIT, texts, DecodingOptions())
    for name, own in texts.items():
        for text, ours in zip(own, found[name], strict=True):
            inputs = chat_inputs(processor, SOUNDS[name], names.CHAT_PROMPT, text)
            with torch.no_grad():
                log_probs = network(**inputs).logits[0, -len(text) - 1 :].log_softmax(dim=1)
            words = log_probs[:-1].gather(1, inputs.input_ids[0, -len(text) :, None]).sum()
            theirs = (words + log_probs[-1, ENDS].max()) / (len(text) + 1)
            assert ours == pytest.approx(float(theirs), abs=1e-4)
    check_backend("huggingface", folder, decoding={"max_tokens": 3})


@pytest.mark.parametrize("kind", ["moonshine", "speech_to_text", "whisper"])
def test_other_speech_models_decode_as_generate_does(tmp_path, kind):
    network, extractor, tokenizer = speech_model(kind, tmp_path)
    found = lists_of(StoredModel(tmp_path))
    for name, audio in SOUNDS.items():
        inputs = extractor(audio.samples, sampling_rate=16_000, return_tensors="pt")
        assert_same(found[name], generated(network, tokenizer, inputs, 1, 3))


@pytest.mark.slow
def test_the_real_whisper_decodes_and_judges_as_transformers_does(caplog):
    network = transformers.WhisperForConditionalGeneration.from_pretrained(TINY)
    processor = transformers.WhisperProcessor.from_pretrained(TINY)
    tokenizer, split = processor.tokenizer, Split("test", SPLIT.clips[1:2])
    features = processor(SOUNDS["b.wav"].samples, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        heard = network.model.encoder(features.input_features)
    start = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>The sound of"
    prompt, whole = (
        torch.tensor([tokenizer.encode(text, add_special_tokens=False)])
        for text in (start, start + " a bell<|endoftext|>")
    )
    with torch.no_grad():
        logits = network(encoder_outputs=heard, decoder_input_ids=whole[:, :-1]).logits[0, -3:]
    loss = torch.nn.functional.cross_entropy(logits, whole[0, -3:])

    model = StoredModel.on_hub(TINY).with_prompt("The sound of").load("cpu")
    assert "transcribes speech, and does not describe sounds" in caplog.text
    judged = caption_likelihoods(lambda: model, split, {"b.wav": ["a bell"]}, DecodingOptions())
    assert judged["b.wav"] == pytest.approx([-float(loss)], abs=1e-4)
    ours = candidate_lists(lambda: model, split, DecodingOptions(max_tokens=6))
    inputs = {"encoder_outputs": heard, "decoder_input_ids": prompt}
    assert_same(ours["b.wav"], generated(network, tokenizer, inputs, prompt.shape[1], 3, 6))


def test_very_short_and_long_clips_are_padded_or_heard_whole(saved):
    split = Split("test", [Clip("x", lambda: chirp(0.001)), Clip("y", lambda: chirp(9))])
    assert list(lists_of(StoredModel(saved("qwen2_5_omni")[0]), split, tokens=2)) == ["x"]
    folder, network, processor = saved("audioflamingo3")
    # One beam, since `generate` mixes up a clip's windows when it copies them for more.
    found = lists_of(StoredModel(folder), split, beams=1)
    inputs = chat_inputs(processor, chirp(9), names.CHAT_PROMPT)
    skip = inputs.input_ids.shape[1]
    assert list(found) == ["x", "y"]
    assert_same(found["y"], generated(network, processor.tokenizer, inputs, skip, 1))


def test_a_model_that_is_stored_in_bfloat16_stays_so(saved, tmp_path):
    folder, network, _ = saved("qwen2_audio")
    shutil.copytree(folder, tmp_path / "half")
    type(network).from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(tmp_path / "half")
    assert StoredModel(tmp_path / "half").load("cpu").family.network.dtype == torch.bfloat16
    half, whole = (lists_of(StoredModel(one), tokens=1) for one in (tmp_path / "half", folder))
    assert half["a.wav"][0][1] == pytest.approx(whole["a.wav"][0][1], abs=0.2)


@pytest.mark.parametrize("kind", ["qwen2_audio", "whisper"])
def test_a_precision_is_the_type_that_the_weights_are_loaded_in(saved, kind):
    folder = saved(kind)[0]
    half, whole = (StoredModel(folder).load("cpu", one) for one in ("bfloat16", "float32"))
    assert {weight.dtype for weight in half.family.parameters()} == {torch.bfloat16}
    ours, theirs = (one.start([*SOUNDS.values()]).next_log_probs().exp() for one in (half, whole))
    torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0)


def test_a_large_model_is_spread_over_the_gpus_or_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (20e9, 24e9))
    network = SimpleNamespace(num_parameters=lambda: 8e9)
    assert weights.device_map("m", network, "cuda", torch.bfloat16) == "cuda"
    assert weights.device_map("m", network, "cuda", torch.float32) == "auto"
    with pytest.raises(AacselError, match=r"32\.0 GB, .* 20\.0 GB .* on cuda:1\. Use .*bfloat16"):
        weights.device_map("m", network, "cuda:1", torch.float32)


def with_generation_settings(source, folder, **settings):
    shutil.copytree(source, folder)
    file = folder / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return StoredModel(folder)


@pytest.mark.parametrize("beams", [1, 3])
def test_a_repetition_penalty_is_that_of_generate(saved, tmp_path, beams):
    folder, network, processor = saved("qwen2_audio")
    stored = with_generation_settings(folder, tmp_path / "m", repetition_penalty=1.8)
    network, found = type(network).from_pretrained(stored.path), lists_of(stored, beams=beams)
    for name, audio in SOUNDS.items():
        inputs = chat_inputs(processor, audio, names.CHAT_PROMPT)
        skip = inputs.input_ids.shape[1]
        assert_same(found[name], generated(network, processor.tokenizer, inputs, skip, beams))
    assert found != lists_of(StoredModel(folder), beams=beams)


def test_generation_settings_that_are_not_used_are_named(saved, tmp_path, caplog):
    settings = {"do_sample": True, "bad_words_ids": [[5]], "num_beams": 1, "repetition_penalty": 2}
    with_generation_settings(saved("qwen2_audio")[0], tmp_path / "m", **settings).load("cpu")
    assert "generation settings do_sample, bad_words_ids." in caplog.text


def test_a_downloaded_folder_has_its_models_prompt_or_asks_for_it(caption):
    whole = "<|audio_bos|><|AUDIO|><|audio_eos|>Generate the caption in English:"
    Path("qwen/chat_template.jinja").unlink()
    assert whole in " ".join(caption("qwen", "clips").refusal.split())
    expected = caption("qwen", "clips", "--prompt", whole, "--json").json["captions"]
    for copy in ("Qwen2-Audio-7B", "models--Qwen--Qwen2-Audio-7B/snapshots/abc"):
        shutil.copytree("qwen", copy)
        assert caption(f"./{copy}", "clips", "--json").json["captions"] == expected


def test_a_whisper_captioner_is_known_by_its_architecture(tmp_path):
    _, _, tokenizer = speech_model("whisper", tmp_path)
    file = tmp_path / "config.json"
    file.write_text(file.read_text().replace("ForConditionalGeneration", "ForAudioCaptioning"))
    model = StoredModel(tmp_path).load("cpu")
    assert tokenizer.decode(model.family.prompt[1:]) == "clotho > caption: "
    assert model.caption_tokens == 224


def test_a_detailed_answer_is_not_cut_at_thirty_tokens(saved):
    stored = StoredModel(saved("qwen2_audio")[0]).with_prompt("Describe it in detail.")
    options, split = DecodingOptions(beam_size=1, min_tokens=200), Split("one", SPLIT.clips[:1])
    assert len(candidate_lists(lambda: stored.load("cpu"), split, options)["a.wav"][0][0]) > 100


class Watcher(TorchFunctionMode):
    """Notes the calls that wait for a device, and the largest tensor that is made."""

    def __init__(self):
        super().__init__()
        self.waits, self.largest = [], 0

    def __torch_function__(self, function, types, arguments=(), named=None):
        if function.__name__ in {"item", "tolist", "equal", "nonzero", "__bool__", "unique"}:
            self.waits.append(function.__name__)
        result = function(*arguments, **named or {})
        if (
            function.__name__ in {"cat", "index_select", "reshape", "new_empty"}
            and result.ndim == 4
        ):
            self.largest = max(self.largest, result.shape[2])
        return result


@pytest.mark.parametrize("kind", ["qwen2_audio", "qwen2_5_omni", "audioflamingo3", "whisper"])
def test_a_step_neither_waits_for_the_device_nor_copies_the_audios_keys(saved, kind):
    folder = saved(kind)[0]
    clips, tokens = [0, 0, 1, 1], torch.tensor([40, 41, 42, 43])
    with torch.inference_mode():
        hypotheses = StoredModel(folder).load("cpu").start([*SOUNDS.values()][:2])
        hypotheses.extend_clips(torch.tensor(clips), tokens, clips)
        with Watcher() as watcher:
            for rows in (torch.tensor([1, 1, 3, 2]), None):
                hypotheses.next_scores(2)
                hypotheses.extend_clips(rows, tokens, clips)
    assert watcher.waits == []
    assert watcher.largest <= 4  # The rows of a clip, for two heads that share their keys.


def test_grouped_attention_is_torchs():
    query, key, value = torch.randn(2, 6, 3, 8), torch.randn(2, 2, 9, 8), torch.randn(2, 2, 9, 8)
    mask = torch.randn(2, 1, 3, 9)
    ours, _ = steps.grouped_attention(None, query, key, value, mask, scaling=0.3)
    theirs = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=0.3, enable_gqa=True
    )
    torch.testing.assert_close(ours, theirs.transpose(1, 2))


@pytest.mark.parametrize("kind", ["qwen2_audio", "whisper", "moonshine"])
@torch.no_grad()
def test_after_any_moves_a_row_has_the_probabilities_of_its_own_tokens(saved, kind):
    folder = saved(kind)[0]
    family, random = StoredModel(folder).load("cpu").family, Random(0)
    features = family.encode([torch.from_numpy(audio.samples) for audio in SOUNDS.values()])
    hypotheses, paths = family.hypotheses(features), [(clip, []) for clip in range(3)]
    for step in range(40):
        rows = [*range(len(paths)), *random.choices(range(len(paths)), k=2)]
        rows = random.sample(rows, len(rows) if len(rows) < 12 else 12 - step // 10)
        paths = [(paths[row][0], [*paths[row][1], random.randrange(256)]) for row in rows]
        hypotheses.extend(torch.tensor(rows), torch.tensor([tokens[-1] for _, tokens in paths]))
        if step % 13 == 0:
            alone = [family.logits([features[clip]], [[[*own, 0]]])[-1] for clip, own in paths]
            expected = torch.stack(alone).log_softmax(dim=1)
            torch.testing.assert_close(hypotheses.next_log_probs(), expected, atol=2e-3, rtol=0)


def test_int8_is_said_once_to_be_ignored(caption):
    outcome = caption("qwen", "clips", "--precision", "int8", "--batch-size", 1)
    assert (outcome.code, outcome.err.count("int8 is only for aacsel's own")) == (0, 1)


def test_the_command_lists_beams_and_samples_with_their_log_probabilities(caption):
    stored = StoredModel(Path("qwen"), options={"prompt": "Hm?"})
    expected = lists_of(stored, tokens=6, n_best=2, samples=3)
    for file in ("out.csv", "out.json"):
        flags = "--prompt", "Hm?", "--n-best", 2, "--samples", 3, "-o", file
        assert caption("qwen", "clips", *flags).code == 0
        read = read_predictions(file)
        for name, listed in expected.items():
            known = dict(zip(read.lists[name], read.log_probs[name], strict=True))
            assert known.keys() == {text for text, _ in listed if text} | {listed[0][0]}
            assert read.log_probs[name][0] == pytest.approx(listed[0][1], abs=1e-4)
    assert "log_probs" not in caption("qwen", "clips", "--n-best", 2, "--json").json
    assert "Log-probability" in caption("qwen", "clips", "--log-probs").out


def test_a_project_names_models_as_the_command_does(caption, monkeypatch):
    monkeypatch.setitem(names._KNOWN, "base", names.PublicModel("qwen", "Say:", "<|AUDIO|>"))
    Path("ensembles.toml").write_text("""
        models.asked = { path = "qwen", prompt = "Hm?" }
        models.short = { path = "base" }
        ensembles.both = { members = ["asked", "short"], weights = [1, 1e-9] }
    """)

    def said(*words):
        return caption(*words, "clips", "--json").json["captions"]

    assert said("asked") == said("qwen", "--prompt", "Hm?") == said("both") != said("qwen")
    assert said("short") == said("base") == said("qwen", "--prompt", "<|AUDIO|>Say:")
    assert said("both", "--prompt", names.CHAT_PROMPT) == said("qwen") != said("short")


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ('path = "openai/whisper-tiny"', "openai/whisper-tiny"),
        ("", "qwen2-audio"),
        ('path = "a/b", predictions = "p.csv", backend = "huggingface"', "a/b"),
        ('path = "a/b", predictions = "p.csv"', None),
        ('path = "a/b", recipe = "b.toml"', None),
        ('path = "runs/b"', None),
        ('predictions = "p.csv"', None),
    ],
)
def test_a_folder_that_is_not_there_yet_is_no_hub_name(tmp_path, entry, name):
    (tmp_path / "runs").mkdir()
    (tmp_path / "ensembles.toml").write_text(f"models.qwen2-audio = {{ {entry} }}")
    stored = read_project(tmp_path / "ensembles.toml").weights("qwen2-audio")
    assert (stored and stored.options["model"]) == name


def test_new_weights_or_another_prompt_give_another_identity(caption):
    stored = StoredModel(Path("qwen"))
    before = stored.identity()
    assert before == stored.identity() != stored.with_prompt("Hm?").identity()
    Path("qwen/config.json").write_text(Path("qwen/config.json").read_text() + "\n")
    assert stored.identity() != before


@pytest.mark.parametrize("kind", ["their_own", "qwen2_audio"])
def test_a_repositorys_code_is_never_run(caption, kind):
    Path("qwen/own.py").write_text("open('ran', 'w')\nclass Own: pass\n")
    automatic = ("AutoConfig", "AutoModel", "AutoProcessor", "AutoFeatureExtractor")
    for file in Path("qwen").glob("*config.json"):
        table = json.loads(file.read_text()) | {"auto_map": dict.fromkeys(automatic, "own.Own")}
        file.write_text(json.dumps(table | ({"model_type": kind} if "model_type" in table else {})))
    outcome = caption("qwen", "clips")
    assert outcome.code == 0 if kind == "qwen2_audio" else "own code" in outcome.refusal
    assert not Path("ran").exists()


@pytest.mark.parametrize("words", ["", "clips", "clips/a.wav", "clips clips", "qwen3 clips"])
def test_without_a_model_the_short_names_are_listed(caption, words):
    assert names.WHAT_TO_NAME in caption(*words.split()).refusal


def test_what_cannot_caption_is_refused_with_the_cause(caption):
    transformers.BertConfig().save_pretrained("bert")
    assert "is a bert model" in caption("bert", "clips").refusal
    assert "No audio" in caption("qwen").refusal
    assert "just once" in caption("qwen", "clips", "--prompt", "<|AUDIO|>" * 2).refusal
    config = json.loads(Path("qwen/config.json").read_text())
    config["audio_config"]["encoder_layers"] = 2
    Path("qwen/config.json").write_text(json.dumps(config))
    with pytest.raises(AacselError, match=r"qwen: cannot be loaded: its weights lack .*layers\.1"):
        aacsel.caption("qwen", "clips")
