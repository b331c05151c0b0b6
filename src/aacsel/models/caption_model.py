"""A caption model: an encoder's features go through a BART as if they were word embeddings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from transformers import BartConfig, BartForConditionalGeneration

from aacsel.api import Audio, SearchRules, current_run
from aacsel.models.bart import BpeVocabulary
from aacsel.models.bart_steps import CACHED_POSITIONS, BartHypotheses, encode
from aacsel.models.devices import free_bytes
from aacsel.models.encoders.base import Encoder
from aacsel.models.sizes import BartSize, EncoderSize, FeatureSize

Layout = Literal["aacsel", "wavcaps"]
"""WavCaps pools after the last block too, and projects through a hidden layer."""
_WAVCAPS_HIDDEN = 1024
# Its code leaves these to `generate`, which takes them from facebook/bart-base's configuration.
_WAVCAPS_RULES = SearchRules(no_repeat=3, stop_early=True, counted_prefix=1)
_AUDIO_STEPS_A_ROW = 32  # Three beams share the 94 steps of 30 s.
_VARIANCE_FLOOR = 1e-3
"""As a share of the mean variance, so that a channel that hardly varies is not blown up."""


class Standardiser(nn.Module):
    """Gives each channel the mean 0 and the variance 1.

    Another model's features have offsets, and a few channels that would drown all the others.
    """

    mean: Tensor
    scale: Tensor
    fitted: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("fitted", torch.zeros(()))

    def fit(self, features: Tensor) -> None:
        """To [steps, width] features."""
        variance, mean = torch.var_mean(features.float(), dim=0, correction=0)
        variance = variance + _VARIANCE_FLOOR * variance.mean()
        if variance.any():
            self.mean.copy_(mean)
            self.scale.copy_(variance.rsqrt())
        self.fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


class CaptionModel(nn.Module):
    def __init__(
        self, encoder: Encoder, bart: BartSize, vocabulary: BpeVocabulary, layout: Layout = "aacsel"
    ) -> None:
        super().__init__()
        self.encoder, self.bart_size, self.vocabulary = encoder, bart, vocabulary
        self.layout, channels = layout, encoder.width
        if layout == "wavcaps":
            self.search_rules = _WAVCAPS_RULES
            self.projection = nn.Sequential(
                nn.Linear(channels, _WAVCAPS_HIDDEN),
                nn.ReLU(),
                nn.Dropout(encoder.dropout),
                nn.Linear(_WAVCAPS_HIDDEN, bart.width),
            )
        elif isinstance(encoder.size, EncoderSize):
            self.projection = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, bart.width))
        else:
            self.projection = nn.Sequential(
                Standardiser(channels),
                nn.LayerNorm(channels),
                nn.Dropout(encoder.dropout),
                nn.Linear(channels, bart.width),
            )
        self.bart = BartForConditionalGeneration(
            BartConfig(
                vocab_size=len(vocabulary),
                d_model=bart.width,
                encoder_layers=bart.encoder_layers,
                decoder_layers=bart.decoder_layers,
                encoder_attention_heads=bart.heads,
                decoder_attention_heads=bart.heads,
                encoder_ffn_dim=bart.feed_forward,
                decoder_ffn_dim=bart.feed_forward,
                max_position_embeddings=bart.positions,
                dropout=bart.dropout,
                attention_dropout=bart.attention_dropout or 0.0,
                activation_dropout=bart.activation_dropout or 0.0,
                # BART's 0.02 suits a width of 1024. Narrow models learn slowly from so little.
                init_std=0.02 * (1024 / bart.width) ** 0.5,
                bos_token_id=vocabulary.start_token,
                pad_token_id=vocabulary.pad_token,
                eos_token_id=vocabulary.end_token,
                decoder_start_token_id=vocabulary.end_token,
                forced_eos_token_id=None,
            )
        )

    @classmethod
    @torch.inference_mode(False)
    def from_tensors(
        cls,
        new_encoder: Callable[[], Encoder],
        bart: BartSize,
        vocabulary: BpeVocabulary,
        layout: Layout,
        tensors: Mapping[str, Tensor],
        device: str,
    ) -> CaptionModel:
        """A model with a copy of these weights, for which no random ones are drawn first.

        A tensor that layers share goes by its first name. ValueError says what does not fit.
        """
        with torch.device("meta"):
            model = cls(new_encoder(), bart, vocabulary, layout)
        state = model.state_dict(keep_vars=True)
        if unknown := tensors.keys() - state.keys():
            raise ValueError(f"there is no place for {min(unknown)}")
        made: dict[int, Tensor] = {}
        for name, blank in state.items():
            if id(blank) not in made:
                if name not in tensors or tensors[name].shape != blank.shape:
                    raise ValueError(f"there is no {name} of shape {list(blank.shape)}")
                tensor = torch.empty_like(blank, device=device).copy_(tensors[name].detach())
                made[id(blank)] = nn.Parameter(tensor) if blank.requires_grad else tensor
        model.load_state_dict({name: made[id(blank)] for name, blank in state.items()}, assign=True)
        return model.to(device).eval()

    @property
    def max_seconds(self) -> float:
        """The longest clip that BART has positions for."""
        return self.encoder.seconds(self.bart_size.positions)

    @property
    def needs_samples(self) -> bool:
        return not isinstance(self.encoder.size, FeatureSize)

    @property
    def feature_shape(self) -> tuple[int, int] | None:
        size, positions = self.encoder.size, self.bart_size.positions
        return None if self.needs_samples else (positions * size.pool, size.width)

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def max_tokens(self) -> int:
        return self.bart_size.positions - len(self.vocabulary.prefix)

    @property
    def precision(self) -> str:
        return str(self.bart.dtype).removeprefix("torch.")

    @property
    def max_hypotheses(self) -> float:
        """Half of a GPU's free memory holds their keys, values and tables of the vocabulary."""
        size, positions = self.bart_size, CACHED_POSITIONS + _AUDIO_STEPS_A_ROW
        cache: int = 2 * size.decoder_layers * positions * size.width * self.bart.dtype.itemsize
        return free_bytes(self.bart.device) / 2 / (cache + 5 * 4 * len(self.vocabulary))

    def hypotheses(self, memory: Tensor, mask: Tensor) -> BartHypotheses:
        return BartHypotheses(self.bart, memory, mask, self.vocabulary.prefix)

    @torch.no_grad()
    def start(self, clips: Sequence[Audio]) -> BartHypotheses:
        run, features = current_run(), self.encoder.features(clips)
        embedded = self.projection(torch.cat(features).to(self.bart.device))
        memory, mask = encode(self.bart, embedded, [len(clip) for clip in features], run.linear)
        return BartHypotheses(self.bart, memory, mask, self.vocabulary.prefix, run.linear)
