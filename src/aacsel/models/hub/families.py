"""Each kind of Hugging Face captioner: how it hears, what its prompt is, and its limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from aacsel.api import AacselError, Hypotheses, SearchRules
from aacsel.api.training import Augment
from aacsel.models.hub.names import CHAT_PROMPT, PublicModel
from aacsel.models.hub.steps import (
    GROUPED_ATTENTION,
    HubVocabulary,
    Seq2SeqHypotheses,
    TreeHypotheses,
    attention_mask,
    encoder_output,
)
from aacsel.support.cache import GIB
from aacsel.support.hub import check_tokenizer

Captions = Sequence[Sequence[Sequence[int]]]
"""For each clip, the tokens of each of its captions."""
_SHORTEST_SECONDS = 0.25
_SECONDS_OVER = 0.1  # A clip that was cut to 30 s may run over by a few samples.
_MULTILINGUAL_TOKENS = 51865
_TYPICAL_CHAT_TOKENS = 1000  # 30 s of audio, with a prompt and the beams.
_TYPICAL_BEAMS = 3
_CPU_BATCH_BYTES = GIB
_ENCODER_PARTS = "encoder", "audio_tower", "multi_modal_projector"


class Family(nn.Module):
    """A network with its prompt. It bars the tokens that `generate` would bar.

    Its methods are those of a `Trainable`.
    """

    max_hypotheses: float
    prompt: Tensor
    """Its tokens."""

    def __init__(self, network: Any, extractor: Any, tokenizer: Any, before: str = "") -> None:
        super().__init__()
        self.network, self.extractor = network, extractor
        generation = network.generation_config
        check_tokenizer(tokenizer, outputs := len(network.get_output_embeddings().weight))
        stated = generation.eos_token_id
        ends = np.unique(tokenizer.eos_token_id if stated is None else stated).tolist()
        self.vocabulary = HubVocabulary(tokenizer, outputs, ends, before)

        def existing(tokens: Sequence[int] | None) -> frozenset[int]:
            return frozenset(token for token in tokens or () if 0 <= token < outputs)

        self.search_rules = SearchRules(
            no_repeat=generation.no_repeat_ngram_size or 0,
            stop_early=generation.early_stopping is True,
            barred=existing(generation.suppress_tokens) | frozenset(self.vocabulary.ends[1:]),
            barred_first=existing(generation.begin_suppress_tokens),
        )
        self.size, self.sample_rate = network.num_parameters(), extractor.sampling_rate
        self.max_seconds = getattr(extractor, "chunk_length", math.inf) + _SECONDS_OVER
        self.precision = "bfloat16" if network.dtype == torch.bfloat16 else "float32"

    def _set_prompt(self, tokens: Sequence[int]) -> None:
        self.register_buffer("prompt", torch.tensor(tokens, device=self.network.device), False)

    def encoder_parts(self) -> dict[str, Any]:
        """The modules that `encode` runs, by the last part of their names."""
        named = ((name.rpartition(".")[2], one) for name, one in self.network.named_modules())
        return {name: one for name, one in reversed([*named]) if name in _ENCODER_PARTS}

    def encode(self, waves: Sequence[Tensor], augment: Augment | None = None) -> list[Tensor]:
        shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        padded = [functional.pad(one, (0, max(0, shortest - len(one)))) for one in waves]
        return [one.to(self.prompt.device) for one in self._encode(padded, augment)]

    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        raise NotImplementedError

    def hypotheses(self, features: Sequence[Tensor], ends: Sequence[int] = ()) -> Hypotheses:
        """With `ends`, the end token stands for the likeliest of them."""
        return TreeHypotheses(self.network, self.prompt, ends, *self._decoder_inputs(features))

    def _decoder_inputs(self, features: Sequence[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        """Each clip's embedded prompt, and the audio for a decoder with cross-attention."""
        raise NotImplementedError

    def logits(self, features: Sequence[Tensor], captions: Captions) -> Tensor:
        """A clip is one sequence: its prompt and its captions, which are masked from each other."""
        prompts, audio = self._decoder_inputs(features)
        length = max(
            len(prompt) + sum(len(one) - 1 for one in own)
            for prompt, own in zip(prompts, captions, strict=True)
        )
        # For each place: its token, its position, and its caption's number or 0 in the prompt.
        table = np.zeros((3, len(prompts), length), np.int64)
        predicting = []
        for clip, own in enumerate(captions):
            start = place = len(prompts[clip])
            table[1, clip, :start] = range(start)
            table[2, clip, start:] = -1
            for number, caption in enumerate(own, 1):
                span = range(place, place := place + len(caption) - 1)
                positions = range(start, start + len(span))
                table[:, clip, span] = caption[:-1], positions, [number] * len(span)
                predicting += [clip * length + one for one in (start - 1, *span)]
        tokens, positions_of, owners = torch.from_numpy(table).to(self.prompt.device)
        embedded = self.network.get_input_embeddings()(tokens)
        rest = [torch.cat([one, embedded[clip, len(one) :]]) for clip, one in enumerate(prompts)]
        inputs = {} if audio is None else {"encoder_hidden_states": audio}
        if max(map(len, captions)) > 1:
            seen = ((owners[:, None] == 0) | (owners[:, None] == owners[:, :, None])).tril()
            inputs["attention_mask"] = attention_mask(seen, embedded.dtype)
            inputs["position_ids"] = positions_of
        output = self.network.get_decoder()(
            inputs_embeds=torch.stack(rest), use_cache=False, **inputs
        )
        states = output.last_hidden_state.flatten(0, 1)[predicting]
        logits: Tensor = self.network.get_output_embeddings()(states)
        return logits.float().to(self.prompt.device)

    def _log_mels(
        self, clips: Sequence[Sequence[Tensor]], samples: int, augment: Augment | None
    ) -> tuple[Tensor, list[int]]:
        """What Whisper's feature extractor gives, for all clips' windows at once and on the device.

        That is [windows, mels, frames], padded to `samples`, and each window's number of frames.
        """
        hop, device = self.extractor.hop_length, self.prompt.device
        windows = [window[:samples] for clip in clips for window in clip]
        waves = pad_sequence(windows, batch_first=True).to(device, torch.float32)
        waves = functional.pad(waves, (0, samples - waves.shape[1]))
        with torch.autocast(device.type, enabled=False):
            hann = torch.hann_window(self.extractor.n_fft, device=device)
            spectra = torch.stft(waves, len(hann), hop, window=hann, return_complex=True)[..., :-1]
            filters = torch.from_numpy(self.extractor.mel_filters).float().to(device)
            mels = (filters.T @ (spectra.real**2 + spectra.imag**2)).clamp_min(1e-10).log10()
        mels = (torch.maximum(mels, mels.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4
        frames = [min(math.ceil(len(window) / hop), mels.shape[2]) for window in windows]
        heard = (one.T[:count] for one, count in zip(mels, frames, strict=True))
        for clip in clips if augment else ():
            own = list(islice(heard, len(clip)))
            edited = _augmented(torch.cat(own), augment).split([*map(len, own)])
            for window, new in zip(own, edited, strict=True):
                window.copy_(new)
        return mels.to(self.network.dtype), frames

    def _rows_that_fit(self, numbers: int) -> int:
        """Of clips that each hold so many `numbers`."""
        device = self.network.device
        room = torch.cuda.mem_get_info(device)[0] / 2 if device.type == "cuda" else _CPU_BATCH_BYTES
        clips = room / (numbers * self.network.dtype.itemsize)
        return _TYPICAL_BEAMS * max(1, int(clips))


def _augmented(spectrogram: Tensor, augment: Augment | None) -> Tensor:
    mean = spectrogram.mean()
    return augment(spectrogram - mean) + mean if augment else spectrogram


class Seq2Seq(Family):
    """The prompt is text that each caption is forced to follow."""

    caption_tokens = 224  # Whisper's own limit for 30 s of speech.

    def __init__(self, model: PublicModel, network: Any, extractor: Any, tokenizer: Any) -> None:
        config, prompt = network.config, model.prompt or ""
        super().__init__(network, extractor, tokenizer, self._before_caption(prompt))
        start = network.generation_config.decoder_start_token_id
        controls = self._controls(tokenizer, model.language)
        self._set_prompt([start, *controls, *tokenizer.encode(prompt, add_special_tokens=False)])
        self.max_tokens = getattr(config, "max_target_positions", math.inf) - len(self.prompt)
        if self.max_tokens < 1:
            raise AacselError(f"{model.name}: the prompt leaves no room for a caption. Shorten it.")
        self.caption_tokens = int(min(self.caption_tokens, self.max_tokens))
        self.max_hypotheses = 1  # A batch would gain nothing.

    def _controls(self, tokenizer: Any, language: str) -> list[int]:
        """The tokens between the start token and the prompt."""
        return []

    def _before_caption(self, prompt: str) -> str:
        return ""

    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        features = []
        for wave in waves:
            found = self.extractor(wave.cpu().numpy(), sampling_rate=self.sample_rate)
            inputs = torch.as_tensor(found[self.extractor.model_input_names[0]][0])
            # Speech2Text's extractor divides by each band's deviation, which silence lacks.
            inputs = inputs.to(self.prompt.device, torch.float32).nan_to_num(0, 0, 0)
            inputs = _augmented(inputs, augment if inputs.ndim == 2 else None)
            features.append(self.network.get_encoder()(inputs[None].to(self.network.dtype))[0][0])
        return features

    def hypotheses(self, features: Sequence[Tensor], ends: Sequence[int] = ()) -> Hypotheses:
        features = [one.to(self.network.dtype) for one in features]
        return Seq2SeqHypotheses(self.network, self.prompt, ends, features)

    def logits(self, features: Sequence[Tensor], captions: Captions) -> Tensor:
        rows = [
            self.network(
                encoder_outputs=encoder_output(audio.to(self.network.dtype)),
                decoder_input_ids=torch.cat([self.prompt, self.prompt.new_tensor(one[:-1])])[None],
                use_cache=False,
            ).logits[0, -len(one) :]
            for audio, own in zip(features, captions, strict=True)
            for one in own
        ]
        return torch.cat(rows).float().to(self.prompt.device)


class Whisper(Seq2Seq):
    hypotheses, logits = Family.hypotheses, Family.logits

    def __init__(self, model: PublicModel, network: Any, extractor: Any, tokenizer: Any) -> None:
        super().__init__(model, network, extractor, tokenizer)
        config = network.config
        # The audio's features, twice, and each layer's keys and values of them.
        width = (2 + 2 * config.decoder_layers) * config.d_model
        self.max_hypotheses = self._rows_that_fit(width * config.max_source_positions)

    def _controls(self, tokenizer: Any, language: str) -> list[int]:
        tokens, token = tokenizer.get_vocab(), f"<|{language.strip().lower()}|>"
        is_multilingual = self.network.config.vocab_size >= _MULTILINGUAL_TOKENS
        if is_multilingual and "<|en|>" in tokens and token not in tokens:
            raise AacselError(f"Whisper has no language {language!r}. Give a code, such as en.")
        task = [token, "<|transcribe|>"] if is_multilingual else []
        return [tokens[token] for token in (*task, "<|notimestamps|>") if token in tokens]

    def _before_caption(self, prompt: str) -> str:
        return "" if prompt[-1:].isspace() else " "

    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        mels, _ = self._log_mels([[wave] for wave in waves], self.extractor.n_samples, augment)
        return list(self.network.get_encoder()(mels)[0])

    def _decoder_inputs(self, features: Sequence[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        prompt = self.network.get_input_embeddings()(self.prompt)
        return [prompt] * len(features), torch.stack(list(features)).to(prompt.dtype)


class Chat(Family):
    """The prompt is the user's message, after the audio. Features stand in it like words."""

    def __init__(self, model: PublicModel, network: Any, processor: Any) -> None:
        tokenizer, audio = processor.tokenizer, network.config.audio_token_id
        super().__init__(network, processor.feature_extractor, tokenizer)
        tokens = tokenizer.encode(_chat_text(model, processor, tokenizer.decode([audio])))
        self._set_prompt(tokens)
        self._audio_place = tokens.index(audio)
        self.caption_tokens = 128 if model.prompt in (None, CHAT_PROMPT) else 1000
        if hasattr(processor, "max_audio_len"):
            self.max_seconds = processor.max_audio_len + _SECONDS_OVER
        text = network.get_decoder().config
        if text.num_key_value_heads < text.num_attention_heads:
            text._attn_implementation = GROUPED_ATTENTION
        head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        # Each layer's keys and values, and what one layer holds while it reads the prompt.
        width = 2 * text.num_hidden_layers * head * text.num_key_value_heads + 24 * text.hidden_size
        self.max_hypotheses = self._rows_that_fit(width * _TYPICAL_CHAT_TOKENS)

    def _decoder_inputs(self, features: Sequence[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        words, place = self.network.get_input_embeddings()(self.prompt), self._audio_place
        before, after = words[:place], words[place + 1 :]
        return [torch.cat([before, one.to(words.dtype), after]) for one in features], None

    def _audio_features(self, mels: Tensor, frames: list[int]) -> Tensor:
        """[steps, width]: those of all windows, one after another."""
        found = self.network.get_audio_features(mels, _heard(frames, mels.shape[2], mels.device))
        pooled = getattr(found, "pooler_output", None)  # Audio Flamingo's, after its projector.
        features: Tensor = found.last_hidden_state if pooled is None else pooled
        return features


def _heard(frames: Sequence[int], longest: int, device: torch.device) -> Tensor:
    return torch.arange(longest, device=device) < torch.tensor(frames, device=device)[:, None]


def _steps(frames: int) -> int:
    """After a convolution with a stride of 2, and then pooling by 2."""
    return (frames + 1) // 2 // 2


class Qwen2Audio(Chat):
    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        mels, frames = self._log_mels([[one] for one in waves], self.extractor.n_samples, augment)
        heard = _heard([(count + 1) // 2 for count in frames], mels.shape[2] // 2, mels.device)
        parts, mask = self.encoder_parts(), attention_mask(heard[:, None], mels.dtype)
        states = parts["audio_tower"](mels, attention_mask=mask).last_hidden_state
        features = parts["multi_modal_projector"](states)
        return [one[: _steps(count)] for one, count in zip(features, frames, strict=True)]


class AudioFlamingo(Chat):
    """It hears window after window."""

    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        samples, most = self.extractor.n_samples, int(self.max_seconds) * self.sample_rate
        clips = [wave[:most].split(samples) for wave in waves]
        mels, frames = self._log_mels(clips, samples, augment)
        ends = [0, *accumulate(map(_steps, frames))]
        cuts = [ends[window] for window in accumulate(map(len, clips[:-1]))]
        return self._audio_features(mels, frames).tensor_split(cuts)


class Qwen25Omni(Chat):
    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        # Its extractor pads to five minutes, of which only one window's length reaches a frame.
        samples = min(max(map(len, waves)) + 2 * self.extractor.n_fft, self.extractor.n_samples)
        mels, frames = self._log_mels([[wave] for wave in waves], samples, augment)
        return [*self._audio_features(mels, frames).split([*map(_steps, frames)])]


class Qwen3Omni(Chat):
    def _encode(self, waves: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        # One at a time, since padding reaches a clip's last frames in its encoder.
        return [self._audio_features(*self._log_mels([[one]], len(one), augment)) for one in waves]


def _chat_text(model: PublicModel, processor: Any, audio: str) -> str:
    """A prompt that places the token `audio` itself is the whole input, with no chat template."""
    text = CHAT_PROMPT if model.prompt is None else model.prompt
    if audio not in text:
        message = [{"type": "text", "text": text}] if text else []
        chat = [{"role": "user", "content": [{"type": "audio", "audio": "clip"}, *message]}]
        text = (
            model.before_prompt + text
            if model.before_prompt
            else processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        )
    if text.count(audio) != 1:
        raise AacselError(f"{model.name}: the prompt must hold {audio} just once.")
    return text
