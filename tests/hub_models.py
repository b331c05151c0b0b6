"""Tiny Hugging Face models of the real architectures, with random weights, saved as published."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers

_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|AUDIO|>", "<sound>"]
_SPECIAL += ["<|audio_bos|>", "<|audio_eos|>"]
_BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
IDS = {token: index for index, token in enumerate([*_BYTES, *_SPECIAL])}
ENDS = [IDS["<|endoftext|>"], IDS["<|im_end|>"]]
CHAT_KINDS = ("qwen2_audio", "qwen2_5_omni", "qwen3_omni_moe", "audioflamingo3")
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% for part in message.content %}{{ part.text or 'AUDIO' }}{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT = {
    "vocab_size": len(IDS) + 5,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "tie_word_embeddings": False,
}
_AUDIO = {"num_mel_bins": 16, "d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2}
_AUDIO |= {"encoder_ffn_dim": 16, "max_source_positions": 200}
SECONDS = 4


def _without_merges(kind, vocabulary):
    with TemporaryDirectory() as folder:
        Path(folder, "vocab.json").write_text(json.dumps(vocabulary))
        Path(folder, "merges.txt").write_text("#version: 0.2\n")
        return kind.from_pretrained(folder)


def byte_tokenizer():
    tokenizer = _without_merges(transformers.Qwen2TokenizerFast, IDS)
    tokenizer.add_special_tokens({"additional_special_tokens": _SPECIAL})
    return tokenizer


def with_large_weights(network):
    """So that what it says depends on the clip and on each earlier token."""
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.5 if "embed" in name else 0.25)
    return network.eval()


def chat_model(kind, folder):
    """The network and a processor for it. Qwen2.5-Omni's own would need torchvision."""
    torch.manual_seed(0)
    extractor = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=SECONDS)
    if kind == "audioflamingo3":
        config = transformers.AudioFlamingo3Config(
            audio_config=_AUDIO, text_config=_TEXT, audio_token_id=IDS["<sound>"]
        )
        network = transformers.AudioFlamingo3ForConditionalGeneration(config)
        template = _TEMPLATE.replace("AUDIO", "<sound>")
        processor = transformers.AudioFlamingo3Processor(extractor, byte_tokenizer(), template)
    else:
        network = _qwen2_audio() if kind == "qwen2_audio" else _omni_thinker(kind)
        template = _TEMPLATE.replace("AUDIO", "<|audio_bos|><|AUDIO|><|audio_eos|>")
        processor = transformers.Qwen2AudioProcessor(extractor, byte_tokenizer(), template)
    with torch.no_grad():
        with_large_weights(network).get_output_embeddings().weight[ENDS] *= 2.5
    network.generation_config.update(eos_token_id=ENDS, pad_token_id=ENDS[0])
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    if "omni" in kind:  # As published: the thinker is one part of a larger model.
        whole = transformers.CONFIG_MAPPING[kind](thinker_config=network.config.to_dict())
        whole.save_pretrained(folder)
        weights = load_file(folder / "model.safetensors")
        weights = {f"thinker.{key.removeprefix('thinker.')}": one for key, one in weights.items()}
        save_file(weights | {"talker.voice": torch.zeros(1)}, folder / "model.safetensors")
        for file in folder.glob("*processor_config.json"):
            file.write_text(file.read_text().replace("Qwen2AudioProc", "Qwen2_5OmniProc"))
    if kind == "qwen3_omni_moe":
        processor = _as_qwen3(processor)
    return network, processor


def chat_inputs(processor, audio, prompt, answer=""):
    content = [{"type": "audio"}, {"type": "text", "text": prompt}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    return processor(
        text=[text + answer], audio=[audio.samples], sampling_rate=16_000, return_tensors="pt"
    )


def _as_qwen3(processor):
    """Qwen3-Omni's processor pads no audio, and has its own number of tokens for a second."""
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as qwen3

    def process(text, audio, **options):
        options |= {"padding": True, "truncation": False, "return_attention_mask": True}
        heard = processor.feature_extractor(audio, **options)
        count = qwen3._get_feat_extract_output_lengths(int(heard.attention_mask.sum()))
        expanded = text[0].replace("<|AUDIO|>", "<|AUDIO|>" * count)
        inputs = processor.tokenizer([expanded], return_tensors="pt")
        inputs["input_features"] = heard.input_features
        inputs["feature_attention_mask"] = heard.attention_mask
        return inputs

    process.tokenizer = processor.tokenizer
    process.apply_chat_template = processor.apply_chat_template
    return process


def _qwen2_audio():
    config = transformers.Qwen2AudioConfig(
        audio_config=_AUDIO, text_config=_TEXT, audio_token_index=IDS["<|AUDIO|>"]
    )
    return transformers.Qwen2AudioForConditionalGeneration(config)


def _omni_thinker(kind):
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 1e4}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    if kind == "qwen3_omni_moe":
        experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
        config = transformers.Qwen3OmniMoeThinkerConfig(
            audio_config=_AUDIO | {"output_dim": 32, "downsample_hidden_size": 4, "n_window": 50},
            vision_config=vision | {"out_hidden_size": 32, "deepstack_visual_indexes": [0]},
            text_config=_TEXT | experts | {"rope_scaling": rope},
            audio_token_id=IDS["<|AUDIO|>"],
            audio_start_token_id=IDS["<|audio_bos|>"],
            vision_start_token_id=len(IDS),
        )
        return transformers.Qwen3OmniMoeThinkerForConditionalGeneration(config)
    config = transformers.Qwen2_5OmniThinkerConfig(
        audio_config=_AUDIO | {"output_dim": 32},
        vision_config=vision | {"out_hidden_size": 32},
        text_config=_TEXT | {"rope_scaling": rope},
        audio_token_index=IDS["<|AUDIO|>"],
        audio_start_token_id=IDS["<|audio_bos|>"],
        audio_end_token_id=IDS["<|audio_eos|>"],
        vision_start_token_id=len(IDS),
    )
    return transformers.Qwen2_5OmniThinkerForConditionalGeneration(config)


def speech_model(kind, folder):
    """A sequence-to-sequence model, with its extractor and tokenizer."""
    torch.manual_seed(0)
    tokens = {"vocab_size": len(IDS), "eos_token_id": ENDS[0], "pad_token_id": ENDS[0]}
    tokens |= {"decoder_start_token_id": IDS["<|im_start|>"], "bos_token_id": IDS["<|im_start|>"]}
    if kind == "moonshine":
        extractor = transformers.Wav2Vec2FeatureExtractor()
        sizes = {"encoder_num_hidden_layers": 1, "decoder_num_hidden_layers": 2}
        sizes |= {"encoder_num_attention_heads": 2, "decoder_num_attention_heads": 2}
        config = transformers.MoonshineConfig(
            hidden_size=32, intermediate_size=32, tie_word_embeddings=False, **sizes, **tokens
        )
    elif kind == "whisper":
        extractor = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=SECONDS)
        sizes = {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 32}
        sizes |= _AUDIO | {"d_model": 32, "begin_suppress_tokens": None}
        config = transformers.WhisperConfig(**sizes, **tokens)
    else:
        extractor = transformers.Speech2TextFeatureExtractor()
        sizes = {"encoder_layers": 1, "decoder_layers": 2, "conv_channels": 16}
        sizes |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "tie_word_embeddings": False}
        config = transformers.Speech2TextConfig(d_model=32, **sizes, **tokens)
    network = with_large_weights(transformers.AutoModelForSpeechSeq2Seq.from_config(config))
    parts = network, extractor, byte_tokenizer()
    for part in parts:
        part.save_pretrained(folder)
    return parts


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a kind's folder, network and processors."""
    made = {}

    def get(kind):
        if kind not in made:
            folder = tmp_path_factory.mktemp(kind)
            made[kind] = folder, *(chat_model if kind in CHAT_KINDS else speech_model)(kind, folder)
        return made[kind]

    return get


def clap_model(folder, fused=False):
    """It hears one second at a time."""
    torch.manual_seed(0)
    text = {"vocab_size": len(IDS), "hidden_size": 16, "intermediate_size": 16}
    text |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 66}
    audio = {"hidden_size": 16, "patch_embeds_hidden_size": 8, "enable_fusion": fused}
    audio |= {"depths": [1, 1], "num_attention_heads": [1, 2], "spec_size": 128, "window_size": 4}
    config = transformers.ClapConfig(
        text_config=text | {"pad_token_id": 1}, audio_config=audio, projection_dim=16
    )
    network = with_large_weights(transformers.ClapModel(config))
    extractor = transformers.ClapFeatureExtractor(
        max_length_s=1, truncation="fusion" if fused else "rand_trunc"
    )
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *_BYTES]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    processor = transformers.ClapProcessor(
        extractor, _without_merges(transformers.RobertaTokenizerFast, vocabulary)
    )
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


@torch.no_grad()
def clap_vectors(clap, samples, text):
    """By the model's own `forward`. `clap` is a folder, a network and a processor."""
    _, network, processor = clap
    inputs = processor(text=[text], audio=[samples], sampling_rate=48_000, return_tensors="pt")
    output = network(**inputs.to(torch.float32))
    return output.audio_embeds[0].numpy(), output.text_embeds[0].numpy()


def clap_cosine(clap, audio, text):
    sound, words = clap_vectors(clap, audio.samples, text)
    return float(sound @ words)
