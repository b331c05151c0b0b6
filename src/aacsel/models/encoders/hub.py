"""Hugging Face audio encoders: Whisper's, wav2vec2 and its kin, AST, and CLAP's audio tower.

A clip is cut into windows of the longest input that the network knows. Only windows of one length
go through it together, so no clip is padded for the sake of another.
"""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from aacsel.api import AacselError
from aacsel.models.encoders.base import Augment, Encoder, pooled
from aacsel.models.sizes import HubChoice, HubSize
from aacsel.support import hub

_STEP_SECONDS = 0.32
"""What a step lasts by default, as CNN14's does."""
_SHORTEST_SECONDS = 0.1
_ADVICE = (
    "For the encoder, give a Hugging Face name such as openai/whisper-tiny, a folder saved with "
    "its feature extractor, or a file that exists."
)
# What an encoder has no use for, and what could make transformers fetch code or other files.
_IRRELEVANT = re.compile(
    r"_.*|id2label|label2id|.*suppress_tokens|forced_decoder_ids|mel_filters|(torch_)?dtype"
    r"|auto_map|.*_implementation|quantization_config|transformers_.*"
)


class HubEncoder(Encoder):
    """The chosen layers' outputs side by side, averaged over `pool` steps."""

    size: HubSize
    extractor_class: ClassVar[str]
    depth_key: ClassVar[str] = "num_hidden_layers"
    has_spectrogram: ClassVar[bool] = True
    """Which SpecAugment needs."""
    window: int
    """The most samples that the network takes at once."""
    hop: int
    """Samples per step of the network."""

    def __init__(self, size: HubSize, network: nn.Module | None = None) -> None:
        """Without `network`, its weights are random."""
        super().__init__()
        self.size, self.dropout = size, size.dropout
        self.config = self.configuration(size.kind, size.config)
        with torch.device("cpu"):  # Also in a model that is made blank, as no file holds it.
            extractor = getattr(transformers, self.extractor_class)
            self.extractor = extractor(**{**size.preprocessor, "dither": 0.0})
        self.sample_rate = self.extractor.sampling_rate
        self.network: Any = network or self.network_class(size.kind)(deepcopy(self.config))
        self.deepest = max(size.layers)
        self.is_whole = self.deepest == self.depth(self.config)
        self._set_up()
        self.pool = size.pool or max(1, round(_STEP_SECONDS * self.sample_rate / self.hop))

    @classmethod
    def configuration(cls, kind: str, table: Mapping[str, Any]) -> Any:
        return transformers.CONFIG_MAPPING[kind].from_dict(_relevant(table))

    @classmethod
    def depth(cls, config: Any) -> int:
        return int(getattr(config, cls.depth_key))

    @classmethod
    def network_class(cls, kind: str) -> Any:
        return transformers.MODEL_MAPPING[transformers.CONFIG_MAPPING[kind]]

    @classmethod
    def published(cls, source: str, size: HubSize) -> tuple[nn.Module, list[str]]:
        """The network with its weights, and the names of those that the files lack."""
        config = cls.configuration(size.kind, size.config)
        return _from_pretrained(cls.network_class(size.kind), source, config)

    @abstractmethod
    def _set_up(self) -> None:
        """Set `window`, `hop` and `width`, and drop the layers after the deepest chosen one."""

    @abstractmethod
    def _input(self, samples: Tensor) -> Tensor:
        """What the network takes of one window: [frames, mels], or samples."""

    @abstractmethod
    def _layers(self, inputs: Tensor) -> list[Tensor]:
        """[windows, steps, width] for each chosen layer."""

    @property
    def architecture(self) -> object:
        return replace(self.size, dropout=0.0)

    def seconds(self, steps: int) -> float:
        return steps * self.pool * self.hop / self.sample_rate

    def forward(self, waves: Sequence[Tensor], augment: Augment | None = None) -> list[Tensor]:
        clips = [wave.cpu().split(self.window) for wave in waves]
        inputs = [one for windows in clips for one in self._inputs(windows, augment)]
        outputs = iter(self._outputs(inputs))
        # A network with a window of fixed length also gives steps for the padding.
        steps = [[next(outputs)[: math.ceil(len(w) / self.hop)] for w in one] for one in clips]
        features = [pooled(torch.cat(one), self.pool) for one in steps]
        if self.training:
            # Processes that train together wait for a gradient of every weight, used or not.
            nothing = 0 * sum(weight.flatten()[0] for weight in self.parameters())
            features[0] = features[0] + nothing
        return features

    def _inputs(self, windows: Sequence[Tensor], augment: Augment | None) -> Sequence[Tensor]:
        shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        padded = (functional.pad(one, (0, max(0, shortest - len(one)))) for one in windows)
        with torch.autocast("cpu", enabled=False):
            inputs = [self._input(one).float() for one in padded]
        if augment is None:
            return inputs
        whole = torch.cat(inputs)
        # Not every network's input is centred, and a stripe should be neither loud nor quiet.
        return list((augment(whole - whole.mean()) + whole.mean()).split([*map(len, inputs)]))

    def _outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        by_length = defaultdict(list)
        for index, one in enumerate(inputs):
            by_length[len(one)].append(index)
        outputs: dict[int, Tensor] = {}
        for indices in by_length.values():
            batch = torch.stack([inputs[index] for index in indices]).to(self.device)
            outputs.update(zip(indices, torch.cat(self._layers(batch), dim=2), strict=True))
        return [outputs[index] for index in range(len(inputs))]

    def _extracted(self, samples: Tensor, key: str, **options: object) -> Tensor:
        found = self.extractor(samples.numpy(), sampling_rate=self.sample_rate, **options)
        return torch.as_tensor(found[key][0])

    def _chosen(self, output: Any) -> list[Tensor]:
        states = [*output.hidden_states[: self.deepest], output.last_hidden_state]
        return [states[layer] for layer in self.size.layers]


class Whisper(HubEncoder):
    """It reads its layers directly, since transformers insists on 30 s of input."""

    extractor_class, depth_key = "WhisperFeatureExtractor", "encoder_layers"

    @classmethod
    def network_class(cls, kind: str) -> Any:
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        return WhisperEncoder

    @classmethod
    def published(cls, source: str, size: HubSize) -> tuple[nn.Module, list[str]]:
        config = cls.configuration(size.kind, size.config)
        whole, missing = _from_pretrained(transformers.WhisperModel, source, config)
        return whole.encoder, [name for name in missing if "decoder." not in name]

    def _set_up(self) -> None:
        self.hop = 2 * self.extractor.hop_length
        self.window = self.config.max_source_positions * self.hop
        self.width = self.config.d_model * len(self.size.layers)
        del self.network.layers[self.deepest :]
        if not self.is_whole:
            self.network.layer_norm = nn.Identity()

    def _input(self, samples: Tensor) -> Tensor:
        return self._extracted(samples, "input_features", padding="longest", truncation=False).T

    def _layers(self, inputs: Tensor) -> list[Tensor]:
        network = self.network
        x = functional.gelu(network.conv2(functional.gelu(network.conv1(inputs.mT)))).mT
        x = x + network.embed_positions.weight[: x.shape[1]]
        states = [functional.dropout(x, self.config.dropout, self.training)]
        for layer in network.layers:
            x = layer(states[-1], None)
            states.append(x[0] if isinstance(x, tuple) else x)  # In early releases of version 5.
        states[-1] = network.layer_norm(states[-1])
        return [states[layer] for layer in self.size.layers]


class Wav2Vec2(HubEncoder):
    extractor_class, has_spectrogram = "Wav2Vec2FeatureExtractor", False
    _WINDOW_SECONDS = 30

    @classmethod
    def configuration(cls, kind: str, table: Mapping[str, Any]) -> Any:
        # Its masks come from NumPy's global generator, which a resumed run does not restore, and a
        # dropped layer gives no output to choose.
        plain = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0}
        return super().configuration(kind, {**table, **plain, "add_adapter": False})

    def _set_up(self) -> None:
        self.hop = math.prod(self.config.conv_stride)
        self.window = self._WINDOW_SECONDS * self.sample_rate
        self.width = self.config.hidden_size * len(self.size.layers)
        del self.network.encoder.layers[self.deepest :]
        if self.config.do_stable_layer_norm and not self.is_whole:
            self.network.encoder.layer_norm = nn.Identity()

    def _input(self, samples: Tensor) -> Tensor:
        return self._extracted(samples, "input_values")

    def _layers(self, inputs: Tensor) -> list[Tensor]:
        return self._chosen(self.network(inputs, output_hidden_states=True))


class Ast(HubEncoder):
    """A step is the mean of the patches at one time. Its windows are padded, as in its training."""

    extractor_class = "ASTFeatureExtractor"
    _FRAMES_A_SECOND, _CLASS_TOKENS = 100, 2
    # Files keep the published names, so that they open with any release of transformers.
    _PUBLISHED_NAMES: ClassVar = {
        "network.layers.": "network.encoder.layer.",
        ".q_proj.": ".attention.query.",
        ".k_proj.": ".attention.key.",
        ".v_proj.": ".attention.value.",
        ".o_proj.": ".output.dense.",
        ".mlp.fc1.": ".intermediate.dense.",
        ".mlp.fc2.": ".output.dense.",
    }

    def _set_up(self) -> None:
        config, frame = self.config, self.sample_rate // self._FRAMES_A_SECOND
        self.hop, self.window = config.time_stride * frame, config.max_length * frame
        self.width = config.hidden_size * len(self.size.layers)
        self.extractor.max_length = config.max_length
        blocks = getattr(self.network, "layers", None) or self.network.encoder.layer
        del blocks[self.deepest :]
        if not self.is_whole:
            self.network.layernorm = nn.Identity()
        self.register_state_dict_post_hook(Ast._to_published_names)
        self.register_load_state_dict_pre_hook(Ast._from_published_names)

    def _renamed(self, prefix: str) -> dict[str, str]:
        names = {}
        for name in self.network.state_dict(prefix="network."):
            published = name
            for new, old in self._PUBLISHED_NAMES.items():
                published = published.replace(new, old)
            names[prefix + name] = prefix + published
        return names

    def _to_published_names(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        for name, published in self._renamed(prefix).items():
            state[published] = state.pop(name)

    def _from_published_names(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        for name, published in self._renamed(prefix).items():
            if published in state:
                state[name] = state.pop(published)

    def _input(self, samples: Tensor) -> Tensor:
        return self._extracted(samples, "input_values")

    def _layers(self, inputs: Tensor) -> list[Tensor]:
        grid = self.network.embeddings.get_shape(self.config)
        states = self._chosen(self.network(inputs, output_hidden_states=True))
        return [state[:, self._CLASS_TOKENS :].unflatten(1, grid).mean(dim=1) for state in states]


class Clap(HubEncoder):
    """Its layers are its stages. A short window is repeated to fill it, as in its training."""

    extractor_class = "ClapFeatureExtractor"
    _FUSED_VIEWS = 4

    @classmethod
    def configuration(cls, kind: str, table: Mapping[str, Any]) -> Any:
        return transformers.ClapAudioConfig.from_dict(_relevant(table))

    @classmethod
    def depth(cls, config: Any) -> int:
        return len(config.depths)

    @classmethod
    def network_class(cls, kind: str) -> Any:
        return transformers.ClapAudioModel

    @classmethod
    def published(cls, source: str, size: HubSize) -> tuple[nn.Module, list[str]]:
        # Published files hold the tower under a prefix, which only this class expects.
        config = cls.configuration(size.kind, size.config)
        whole, missing = _from_pretrained(transformers.ClapAudioModelWithProjection, source, config)
        if any(name.startswith("audio_model.") for name in missing):
            return super().published(source, size)
        return whole.audio_model, []

    def _set_up(self) -> None:
        tower, last = self.network.audio_encoder, self.depth(self.config) - 1
        self._folds = tower.freq_ratio
        self._steps = self._folds * tower.input_resolutions[-1][1]
        self.window = self.extractor.nb_max_samples
        self.hop = self.window // self._steps
        first = self.config.patch_embeds_hidden_size
        self.width = sum(first * 2 ** min(layer, last) for layer in self.size.layers)

    def train(self, mode: bool = True) -> Clap:
        """Its batch norms keep their published statistics, so that the batch cannot matter."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def _input(self, samples: Tensor) -> Tensor:
        return self._extracted(samples, "input_features")[0]

    def _layers(self, inputs: Tensor) -> list[Tensor]:
        views = self._FUSED_VIEWS if self.config.enable_fusion else 1
        output = self.network(
            inputs[:, None].expand(-1, views, -1, -1),
            is_longer=inputs.new_zeros(len(inputs), 1, dtype=torch.bool),
            output_hidden_states=True,
        )
        # It folds time into a square image, whose rows are the bands of one part after another.
        images = [image.unflatten(2, (self._folds, -1)) for image in output.hidden_states[:-1]]
        states = [image.mean(dim=3).flatten(2) for image in images]
        states.append(output.last_hidden_state.mean(dim=2))
        chosen = (states[layer] for layer in self.size.layers)
        return [state.unflatten(2, (self._steps, -1)).mean(dim=3).mT for state in chosen]


FAMILIES: dict[str, type[HubEncoder]] = {
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "hubert": Wav2Vec2,
    "wavlm": Wav2Vec2,
    "audio-spectrogram-transformer": Ast,
    "clap": Clap,
}
"""By transformers' `model_type`."""


def hub_size(source: str, choice: HubChoice) -> HubSize:
    """What a name or folder holds, with the recipe's choices. No weights are fetched or read."""
    with hub.loading(source, _ADVICE):
        folder = hub.model_folder(source, hub.EXTRACTOR, weights=False)
        table, _ = transformers.PretrainedConfig.get_config_dict(folder)
    kind = str(table.get("model_type")).removesuffix("_audio_model")
    if kind not in FAMILIES:
        raise AacselError(
            f"The encoder {source!r} is of the type {kind!r}, and a repository's own code is never "
            f"run. Choose one of the types {', '.join(FAMILIES)}, or store its features."
        )
    family, table = FAMILIES[kind], _relevant(table.get("audio_config", table))
    with hub.loading(source, _ADVICE):
        depth = family.depth(family.configuration(kind, table))
        extractor_class = getattr(transformers, family.extractor_class)
        extractor, _ = extractor_class.get_feature_extractor_dict(folder)
    if wrong := [layer for layer in choice.layers if not 1 <= abs(layer) <= depth]:
        raise AacselError(
            f"The encoder {source!r} has no layer {wrong[0]}. Under [encoder], choose layers from "
            f"1 to {depth}, or from -1 for the last."
        )
    layers = sorted({layer if layer > 0 else depth + 1 + layer for layer in choice.layers})
    chosen = replace(choice, layers=tuple(layers))
    return HubSize(kind, table, _relevant(extractor), **vars(chosen))


def new_hub_encoder(size: HubSize) -> HubEncoder:
    """Its weights are random. ValueError says what is wrong with `size`."""
    try:
        return FAMILIES[size.kind](size)
    except Exception as error:
        raise ValueError(f"its {size.kind} encoder cannot be built: {error!r}") from error


def read_hub_encoder(source: str, size: HubSize) -> HubEncoder:
    family = FAMILIES[size.kind]
    with hub.loading(source, _ADVICE):
        network, missing = family.published(source, size)
        if missing:
            raise ValueError(f"its weights lack {missing[0]}")
    return family(size, network).eval()


def _from_pretrained(network_class: Any, source: str, config: Any) -> tuple[Any, list[str]]:
    options = {"config": config, "dtype": torch.float32, "output_loading_info": True}
    network, report = hub.pretrained(network_class, hub.model_folder(source), **options)
    return network, sorted(report["missing_keys"])


def _relevant(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: deepcopy(table[key]) for key in table if not _IRRELEVANT.fullmatch(key)}
