"""`clap_sim`: the cosine of a caption and its clip's audio, under transformers' `ClapModel`."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from aacsel.api import AacselError, Audio, Clip
from aacsel.builtin.metrics import ClapOptions
from aacsel.data.audio import audio_of
from aacsel.data.split import Split
from aacsel.scoring.metrics.base import Captions, RowMetric, Vectors, cached_vectors
from aacsel.scoring.ngrams import Indices
from aacsel.support import hub, progress
from aacsel.support.cache import Cache, digest, files_digest
from aacsel.support.devices import metric_device
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

_TEXTS_AT_ONCE = 128
_FAULTS_NAMED = 20
_ADVICE = (
    "Give the Hugging Face name or the folder of a transformers ClapModel, as the CLAP model or as "
    "`model` under [metrics.clap_sim]."
)


class ClapSimilarity(RowMetric):
    name = "clap_sim"

    def __init__(
        self, references: Sequence[Captions], options: ClapOptions, clips: Sequence[Clip]
    ) -> None:
        self._model, self._clips = clap_model(options.model), clips
        self.version = f"{self._model.name}@{self._model.identity[:8]}"

    @cached_property
    def _sounds(self) -> Vectors:
        return self._model.embed_clips(self._clips)

    def values(self, captions: Captions, rows: Indices) -> Vectors:
        texts = self._model.embed_texts([caption.text for caption in captions])
        cosines = np.einsum("ij,ij->i", texts, self._sounds[rows])
        return np.where([bool(caption.tokens) for caption in captions], cosines, 0)


def audio_similarities(model: str, clips: Sequence[Clip], texts: Sequence[str]) -> Vectors:
    """The cosine of each text and the clip in its place. A clip that repeats is heard once."""
    if not texts:
        return np.empty(0, np.float32)
    clap = clap_model(model)
    return np.asarray(np.einsum("ij,ij->i", clap.embed_texts(texts), clap.embed_clips(clips)))


def clap_model(source: str | Path) -> Clap:
    """The same object while its files stay the same, since a vote makes the metric many times."""
    source = str(source)
    if Path(source).is_dir():
        files = sorted(file for file in Path(source).glob("[!.]*") if file.is_file())
        return _clap_model(source, Path(source).resolve().name, files_digest(files))
    if not hub.is_hub_name(source):
        raise AacselError(f"{source}: no such folder. {_ADVICE}")
    with hub.loading(source, _ADVICE):
        return _clap_model(source, source, hub.model_folder(source, weights=False).name)


class Clap:
    """Unit vectors of texts and clips. They are kept on disk, so a repeat loads no model."""

    def __init__(self, source: str, name: str, identity: str) -> None:
        self._source, self.name, self.identity = source, name, identity
        self._texts = Cache("clap-texts", identity)
        self._sounds: dict[str, bytes] = {}

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        import torch
        import transformers

        with hub.loading(self._source, _ADVICE):
            folder = hub.model_folder(self._source, hub.TOKENIZER, hub.EXTRACTOR)
            kind = hub.pretrained(transformers.AutoConfig, folder).model_type
            if kind != "clap":
                raise ValueError(f"it is a {kind} model")
            processor = hub.pretrained(transformers.ClapProcessor, folder)
            network = hub.pretrained_network(transformers.ClapModel, folder, dtype=torch.float32)
            hub.check_tokenizer(processor.tokenizer, network.config.text_config.vocab_size)
        return network, processor

    def _embedded(self, tower: str, inputs: Any) -> Vectors:
        import torch

        network = self._parts[0].to(metric_device())
        model, projection = (getattr(network, f"{tower}_{p}") for p in ("model", "projection"))
        with torch.inference_mode():
            return _unit(projection(model(**inputs.to(network.device)).pooler_output).cpu().numpy())

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return cached_vectors(self._texts, texts, self._read, _TEXTS_AT_ONCE, "CLAP's embeddings")

    def _read(self, texts: list[str]) -> Vectors:
        network, processor = self._parts
        longest = network.config.text_config.max_position_embeddings - 2
        options = {"padding": True, "truncation": True, "max_length": longest}
        return self._embedded("text", processor.tokenizer(texts, return_tensors="pt", **options))

    def embed_clips(self, clips: Sequence[Clip]) -> Vectors:
        """A clip without usable audio is named once and gets zeros, so no caption is like it."""
        by_name = {clip.name: clip for clip in clips}
        sounds = Split("audio", list(by_name.values())).fingerprints
        keys = {name: digest(sound or name) for name, sound in sounds.items()}
        if new := {key: by_name[name] for name, key in keys.items() if key not in self._sounds}:
            self._listen(new)
        found = [self._sounds[keys[clip.name]] for clip in clips]
        silent = bytes(len(next(filter(None, self._sounds.values()))))
        return np.array([np.frombuffer(data or silent, "<f4") for data in found])

    def _listen(self, clips: Mapping[str, Clip]) -> None:
        cache, faults = Cache("clap", self.identity), []
        heard = cache.read(clips)
        with progress.task("Listening", len(clips), len(heard)) as advance:
            for key in [key for key in clips if key not in heard]:
                try:
                    audio = audio_of(clips[key])
                except AacselError as error:
                    faults.append(str(error))
                else:
                    heard[key] = self._embed_audio(audio).astype("<f4").tobytes()
                    cache.write({key: heard[key]})
                advance(1)
        if not (heard or any(self._sounds.values())):
            raise AacselError(f"clap_sim found no usable audio. {faults[0]}")
        for number, fault in enumerate(faults):
            log.log(logging.WARNING if number < _FAULTS_NAMED else logging.DEBUG, "%s", fault)
        if faults:
            log.warning("clap_sim is 0 for %s without usable audio.", counted(len(faults), "clip"))
        self._sounds |= dict.fromkeys(clips, b"") | heard

    def _embed_audio(self, audio: Audio) -> Vectors:
        """CLAP hears ten seconds, which transformers picks at random from a longer clip.

        This takes the mean over as few evenly spaced windows as cover the clip.
        """
        from aacsel.data.resampling import waveform

        network, extractor = self._parts[0], self._parts[1].feature_extractor
        rate, most = extractor.sampling_rate, extractor.nb_max_samples
        samples, size = audio.samples, math.ceil(most * audio.sample_rate / rate)
        starts = np.linspace(0, max(0, len(samples) - size), math.ceil(len(samples) / size))
        vectors = []
        # One by one: resampling a long recording whole would take gigabytes, and the extractor
        # marks one random window of each call as long.
        for at in starts.astype(int):
            wave = waveform(Audio(samples[at : at + size], audio.sample_rate), rate).numpy()[:most]
            inputs = extractor(wave, sampling_rate=rate, return_tensors="pt")
            vectors.append(self._embedded("audio", inputs.to(network.dtype))[0])
        return _unit(np.mean(vectors, axis=0))


_clap_model = lru_cache(maxsize=1)(Clap)


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))
