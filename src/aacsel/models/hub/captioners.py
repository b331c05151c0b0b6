"""The backend `huggingface`: each kind of model, with its inputs, its prompt and its limits."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from aacsel.api import AacselError, Audio, Hypotheses, SearchRules, current_run
from aacsel.data.resampling import waveform
from aacsel.models.hub.names import CHAT_PROMPT, WHAT_TO_NAME, PublicModel, public_model
from aacsel.models.hub.steps import ChatHypotheses, HubVocabulary, Seq2SeqHypotheses
from aacsel.support.cache import GIB
from aacsel.support.hub import check_tokenizer, loading, pretrained, pretrained_network

if TYPE_CHECKING:
    from aacsel.builtin.backends import HubOptions

log = logging.getLogger(__name__)

# Qwen2.5-Omni's own processor needs torchvision, for video. Qwen2-Audio's treats audio alike.
_OMNI = "Qwen2_5OmniThinkerForConditionalGeneration", "Qwen2AudioProcessor"
_CHAT_CLASSES = {
    "qwen2_audio": ("Qwen2AudioForConditionalGeneration", "Qwen2AudioProcessor"),
    "qwen2_5_omni": _OMNI,
    "qwen2_5_omni_thinker": _OMNI,
    "audioflamingo3": ("AudioFlamingo3ForConditionalGeneration", "AudioFlamingo3Processor"),
}
_SHORTEST_SECONDS = 0.25
_SECONDS_OVER = 0.1  # A clip that was cut to 30 s may run over by a few samples.
_MULTILINGUAL_TOKENS = 51865
_TYPICAL_CHAT_TOKENS = 800  # 30 s of audio, with a prompt and a caption.
# For the keys and values of a batch. A GPU's is halved if need be, but a CPU would swap.
_CPU_CACHE_BYTES, _GPU_CACHE_BYTES = GIB, 16 * GIB


def load(path: Path, device: str, options: HubOptions) -> HubCaptioner:
    model = public_model(options.model) if options.model else PublicModel(str(path))
    model = model if options.prompt is None else replace(model, prompt=options.prompt)
    with loading(model.name, WHAT_TO_NAME):
        table, _ = transformers.PretrainedConfig.get_config_dict(model.name)
        if (kind := table.get("model_type")) not in transformers.CONFIG_MAPPING:
            raise AacselError(
                f"{model.name}: transformers {transformers.__version__} has no model of the type "
                f"{kind!r}, and aacsel never runs a repository's own code. Upgrade transformers, "
                "or wrap the model in a plugin."
            )
        config = pretrained(transformers.AutoConfig, model.name)
        if kind in _CHAT_CLASSES:
            return ChatModel(model, config, device)
        if kind == "whisper":
            return Whisper(model, config, device, options.language)
        speech_models = transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        if config.is_encoder_decoder and type(config) in speech_models:
            return Seq2SeqModel(model, config, device)
    raise AacselError(
        f"{model.name}: is a {kind} model, which aacsel cannot caption with. It takes speech "
        "sequence-to-sequence models such as Whisper, and Qwen2-Audio, Qwen2.5-Omni and Audio "
        f"Flamingo 3. {WHAT_TO_NAME}"
    )


class HubCaptioner:
    """A step model that bars the tokens that `generate` would bar."""

    max_hypotheses: float
    _has_warned = False

    def __init__(self, network: Any, extractor: Any, tokenizer: Any, before: str = "") -> None:
        self._network, self._extractor = network, extractor
        head, generation = network.get_output_embeddings(), network.generation_config
        check_tokenizer(tokenizer, outputs := len(head.weight))
        # Qwen's models give logits for every token of the audio: half a gigabyte a clip.
        head.register_forward_pre_hook(lambda _, states: (states[0][:, -1:],))
        stated = generation.eos_token_id
        ends = np.unique(tokenizer.eos_token_id if stated is None else stated).tolist()
        self.vocabulary = HubVocabulary(tokenizer, outputs, ends, before)

        def existing(tokens: Sequence[int] | None) -> frozenset[int]:
            return frozenset(token for token in tokens or () if 0 <= token < outputs)

        self.search_rules = SearchRules(
            no_repeat=generation.no_repeat_ngram_size or 0,
            stop_early=generation.early_stopping is True,
            barred=existing(generation.suppress_tokens) | frozenset(ends[1:]),
            barred_first=existing(generation.begin_suppress_tokens),
        )
        self.size = network.num_parameters()
        self.max_seconds = getattr(extractor, "chunk_length", math.inf) + _SECONDS_OVER

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        if current_run().precision == "int8" and not self._has_warned:
            self._has_warned = True
            log.warning("int8 is only for aacsel's own models, so a Hugging Face model ignores it.")
        rate = self._extractor.sampling_rate
        waves = [waveform(clip, rate).numpy() for clip in clips]
        shortest = round(_SHORTEST_SECONDS * rate)
        return self._start([np.pad(one, (0, max(0, shortest - len(one)))) for one in waves], rate)

    def _start(self, waves: list[NDArray[np.float32]], rate: int) -> Hypotheses:
        raise NotImplementedError

    def _rows_that_fit(self, layers: int, width: int, steps: int) -> int:
        room = _GPU_CACHE_BYTES if self._network.device.type == "cuda" else _CPU_CACHE_BYTES
        return max(1, int(room / (2 * layers * width * steps * self._network.dtype.itemsize)))


class Seq2SeqModel(HubCaptioner):
    """The prompt is text that each caption is forced to follow."""

    _PADDING = "longest"

    def __init__(self, model: PublicModel, config: Any, device: str) -> None:
        name, prompt = model.name, model.prompt or ""
        extractor = pretrained(transformers.AutoFeatureExtractor, name)
        tokenizer = pretrained(transformers.AutoTokenizer, name)
        controls = self._controls(config, tokenizer)
        kind = transformers.AutoModelForSpeechSeq2Seq
        network = pretrained_network(kind, name, dtype=torch.float32, device_map=device)
        super().__init__(network, extractor, tokenizer, self._before_caption(prompt))
        start = network.generation_config.decoder_start_token_id
        self._prompt = [start, *controls, *tokenizer.encode(prompt, add_special_tokens=False)]
        self.max_tokens = getattr(config, "max_target_positions", math.inf) - len(self._prompt)
        if self.max_tokens < 1:
            raise AacselError(f"{name}: the prompt leaves no room for a caption. Shorten it.")
        self.max_hypotheses = 1  # So that no clip is padded to another's length.

    def _controls(self, config: Any, tokenizer: Any) -> list[int]:
        """The tokens between the start token and the prompt."""
        return []

    def _before_caption(self, prompt: str) -> str:
        return ""

    def _start(self, waves: list[NDArray[np.float32]], rate: int) -> Hypotheses:
        inputs = self._extractor(
            waves, sampling_rate=rate, return_tensors="pt", padding=self._PADDING
        )
        features = inputs[self._extractor.model_input_names[0]].to(self._network.device)
        return Seq2SeqHypotheses(self._network, self.vocabulary.ends, features, self._prompt)


class Whisper(Seq2SeqModel):
    _PADDING = "max_length"

    def __init__(self, model: PublicModel, config: Any, device: str, language: str) -> None:
        self._language = language
        super().__init__(model, config, device)
        sizes = config.decoder_layers, config.d_model, config.max_source_positions
        self.max_hypotheses = self._rows_that_fit(*sizes)

    def _controls(self, config: Any, tokenizer: Any) -> list[int]:
        tokens, language = tokenizer.get_vocab(), f"<|{self._language.strip().lower()}|>"
        is_multilingual = config.vocab_size >= _MULTILINGUAL_TOKENS
        if is_multilingual and "<|en|>" in tokens and language not in tokens:
            raise AacselError(
                f"Whisper has no language {self._language!r}. Give a code, such as en."
            )
        task = [language, "<|transcribe|>"] if is_multilingual else []
        return [tokens[token] for token in (*task, "<|notimestamps|>") if token in tokens]

    def _before_caption(self, prompt: str) -> str:
        return "" if prompt[-1:].isspace() else " "


class ChatModel(HubCaptioner):
    """The prompt is the user's message, after the audio. The weights keep their stored type."""

    def __init__(self, model: PublicModel, config: Any, device: str) -> None:
        network_class, processor_class = (
            getattr(transformers, name) for name in _CHAT_CLASSES[config.model_type]
        )
        self._processor = processor = pretrained(processor_class, model.name)
        self._text = _chat_text(model, processor)
        network = pretrained_network(network_class, model.name, dtype="auto", device_map=device)
        super().__init__(network, processor.feature_extractor, processor.tokenizer)
        if hasattr(processor, "max_audio_len"):  # Audio Flamingo hears window after window.
            self.max_seconds = processor.max_audio_len + _SECONDS_OVER
        text = network.config.text_config
        width = text.hidden_size // text.num_attention_heads * text.num_key_value_heads
        sizes = text.num_hidden_layers, width, _TYPICAL_CHAT_TOKENS
        self.max_hypotheses = self._rows_that_fit(*sizes)

    def _start(self, waves: list[NDArray[np.float32]], rate: int) -> Hypotheses:
        inputs = self._processor(
            text=[self._text] * len(waves),
            audio=waves,
            text_kwargs={"padding": True, "padding_side": "left"},
            audio_kwargs={"sampling_rate": rate},
            return_tensors="pt",
        )
        inputs = inputs.to(device=self._network.device, dtype=self._network.dtype)
        return ChatHypotheses(self._network, self.vocabulary.ends, dict(inputs))


def _chat_text(model: PublicModel, processor: Any) -> str:
    """A prompt that places the audio itself is the whole input, with no chat template."""
    text = CHAT_PROMPT if model.prompt is None else model.prompt
    if processor.audio_token not in text:
        content = [{"type": "audio", "audio": "clip"}, {"type": "text", "text": text}]
        chat = [{"role": "user", "content": content}]
        text = (
            model.before_prompt + text
            if model.before_prompt
            else processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        )
    if text.count(processor.audio_token) != 1:
        raise AacselError(f"{model.name}: the prompt must hold {processor.audio_token} just once.")
    return text
