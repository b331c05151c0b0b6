"""CNN14-BART: CNN14's features go through BART's encoder as if they were word embeddings."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BartConfig, BartForConditionalGeneration

from aacsel.api import Audio
from aacsel.models.bart_steps import BartHypotheses
from aacsel.models.cnn14 import FRAMES_PER_FEATURE, Cnn14, valid_steps, waveform
from aacsel.models.sizes import BartSize, EncoderSize
from aacsel.models.vocabulary import BpeVocabulary

IGNORED = -100
"""The target at padded positions."""


class Cnn14Bart(nn.Module):
    def __init__(self, encoder: EncoderSize, bart: BartSize, vocabulary: BpeVocabulary) -> None:
        super().__init__()
        self.bart_size = bart
        self.vocabulary = vocabulary
        self.encoder = Cnn14(encoder)
        channels = encoder.channels[-1]
        self.projection = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, bart.width))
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
                # BART's 0.02 suits a width of 1024. Narrow models learn slowly from so little.
                init_std=0.02 * (1024 / bart.width) ** 0.5,
                bos_token_id=vocabulary.start_token,
                pad_token_id=vocabulary.pad_token,
                eos_token_id=vocabulary.end_token,
                decoder_start_token_id=vocabulary.end_token,
                forced_eos_token_id=None,
            )
        )

    @property
    def max_seconds(self) -> float:
        """The longest clip that BART has positions for."""
        size = self.encoder.size
        return float(self.bart_size.positions * FRAMES_PER_FEATURE * size.hop / size.sample_rate)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def max_tokens(self) -> int:
        return self.bart_size.positions - len(self.vocabulary.prefix)

    def memory(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """What the decoder attends to, [clips, steps, width], and the mask of its real steps."""
        padded = pad_sequence(list(features), batch_first=True)
        lengths = torch.tensor([len(clip) for clip in features], device=padded.device)
        mask = valid_steps(lengths, padded.shape[1])
        encoded = self.bart.model.encoder(
            inputs_embeds=self.projection(padded), attention_mask=mask
        )
        return encoded.last_hidden_state, mask

    def teacher_forced(
        self, memory: Tensor, mask: Tensor, captions: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor]:
        """[captions, tokens, vocabulary] logits, and the [captions, tokens] ids they predict."""
        prefix = self.vocabulary.prefix
        captions = [caption[: self.max_tokens] for caption in captions]

        def padded(rows: Sequence[Sequence[int]], filler: int) -> Tensor:
            longest = max(map(len, rows))
            table = [[*row, *[filler] * (longest - len(row))] for row in rows]
            return torch.tensor(table, device=memory.device)

        inputs = padded(
            [[*prefix, *caption[:-1]] for caption in captions], self.vocabulary.pad_token
        )
        output = self.bart(
            encoder_outputs=(memory,),
            attention_mask=mask,
            decoder_input_ids=inputs,
            use_cache=False,
        )
        return output.logits[:, len(prefix) - 1 :], padded(captions, IGNORED)

    def hypotheses(self, memory: Tensor, mask: Tensor) -> BartHypotheses:
        return BartHypotheses(self.bart, memory, mask, self.vocabulary.prefix)

    def start(self, clips: Sequence[Audio]) -> BartHypotheses:
        waves = [waveform(clip, self.encoder.size.sample_rate) for clip in clips]
        return self.hypotheses(*self.memory(self.encoder(waves)))
