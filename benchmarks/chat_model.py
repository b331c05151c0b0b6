"""Qwen2-Audio-7B with random weights, built on a device with no file and no network."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from aacsel.models.hub.captioners import HubCaptioner
from aacsel.models.hub.families import Qwen2Audio
from aacsel.models.hub.names import PublicModel

PROMPT = "<|audio_bos|><|AUDIO|><|audio_eos|>w1 w2 w3 w4 w5 w6"
_SPECIAL = ["<|endoftext|>", "<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"]
_TOKENS = 156_032


def random_chat_captioner(device, small=False):
    """aacsel's captioner, then the same network and its processor, for `generate` with `PROMPT`.

    It takes 17 GB in bfloat16. With `small`, it has one narrow layer in each part, for a CPU.
    """
    width, layers = (128, 1) if small else (4096, 32)
    words = [*_SPECIAL, *(f"w{index}" for index in range(_TOKENS - len(_SPECIAL)))]
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "w0"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(_SPECIAL)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=words[0], pad_token=words[0], padding_side="left"
    )
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    processor = transformers.Qwen2AudioProcessor(extractor, tokenizer)
    audio = {"num_mel_bins": 128, "encoder_layers": layers, "encoder_attention_heads": 20}
    audio |= {"d_model": 40 if small else 1280, "encoder_ffn_dim": width * 5 // 4}
    text = {"vocab_size": _TOKENS, "hidden_size": width, "intermediate_size": width * 43 // 16}
    text |= {"num_hidden_layers": layers, "num_attention_heads": 32, "num_key_value_heads": 32}
    config = transformers.Qwen2AudioConfig(
        audio_config=audio, text_config=text, audio_token_index=words.index("<|AUDIO|>")
    )
    torch.manual_seed(0)
    with torch.device(device):
        kind = transformers.Qwen2AudioForConditionalGeneration
        network = kind._from_config(config, dtype=torch.float32 if small else torch.bfloat16).eval()
    network.generation_config.update(eos_token_id=0, pad_token_id=0)
    family = Qwen2Audio(PublicModel("random", PROMPT), network, processor)
    return HubCaptioner(family, f"random Qwen2-Audio {width}"), network, processor
