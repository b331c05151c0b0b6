"""The backend `huggingface`: load a model of any family, to caption with or to train."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from aacsel.api import AacselError, Audio, Hypotheses, ModelTraits, Tuning, current_run
from aacsel.data.resampling import waveforms
from aacsel.models.hub import families, names
from aacsel.models.hub.families import Family
from aacsel.models.hub.names import PublicModel
from aacsel.models.hub.weights import Adapter, read_network, shared_network
from aacsel.support import hub
from aacsel.support.cache import digest
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.builtin.backends import HubOptions

log = logging.getLogger(__name__)

# The Omni models' own processors need torchvision, for video. Qwen2-Audio's reads their files.
_QWEN = "Qwen2AudioProcessor"
_CHAT_MODELS: dict[str, tuple[type[families.Chat], str, str]] = {
    "qwen2_audio": (families.Qwen2Audio, "Qwen2Audio", _QWEN),
    "qwen2_5_omni": (families.Qwen25Omni, "Qwen2_5OmniThinker", _QWEN),
    "qwen3_omni_moe": (families.Qwen3Omni, "Qwen3OmniMoeThinker", _QWEN),
    "audioflamingo3": (families.AudioFlamingo, "AudioFlamingo3", "AudioFlamingo3Processor"),
}
_TRANSCRIBER = re.compile(r"whisper-(tiny|base|small|medium|large)(\.en|-v\d)?(-turbo)?")
# Settings that change what `generate` writes, with the values that do not.
_UNUSED_SETTINGS = {
    "do_sample": False,
    "num_beams": 1,
    "length_penalty": 1,
    "min_length": 0,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
} | dict.fromkeys(
    "min_new_tokens max_new_tokens bad_words_ids sequence_bias forced_bos_token_id "  # noqa: SIM905
    "forced_eos_token_id exponential_decay_length_penalty guidance_scale stop_strings".split()
)
_FEATURES_VERSION = 1
# The audio's table of positions is not learned, and an Omni model's other two parts go unused.
_FIXED = re.compile(r"\b((encoder|audio_tower)\.embed_positions|visual|audio_bos_eos_token)\.")


class _Files:
    """All that is known of a model before its weights are read."""

    def __init__(self, model: PublicModel) -> None:
        self.folder = hub.model_folder(model.name, hub.TOKENIZER, hub.EXTRACTOR, weights=False)
        table, _ = transformers.PretrainedConfig.get_config_dict(self.folder)
        if (kind := table.get("model_type")) not in transformers.CONFIG_MAPPING:
            raise AacselError(
                f"{model.name}: transformers {transformers.__version__} has no model of the type "
                f"{kind!r}, and aacsel never runs a repository's own code. Upgrade transformers, "
                "or wrap the model in a plugin."
            )
        self.config = config = hub.pretrained(transformers.AutoConfig, self.folder)
        self.chat = _CHAT_MODELS.get(kind.removesuffix("_thinker"))
        speech_models = transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        if self.chat:
            self.kind = getattr(transformers, f"{self.chat[1]}ForConditionalGeneration")
            parts = [getattr(transformers, self.chat[2])]
        elif config.is_encoder_decoder and type(config) in speech_models:
            self.kind = transformers.AutoModelForSpeechSeq2Seq
            parts = [transformers.AutoFeatureExtractor, transformers.AutoTokenizer]
        else:
            raise AacselError(
                f"{model.name}: is a {kind} model, which aacsel cannot caption with. It takes "
                "speech sequence-to-sequence models such as Whisper, and Qwen2-Audio, Qwen's Omni "
                f"models and Audio Flamingo 3. {names.WHAT_TO_NAME}"
            )
        self.processors = [hub.pretrained(part, self.folder) for part in parts]
        self.model = model if model.gigabytes else self._with_known_prompt(model, table)
        self.adapter = Adapter(model.adapter) if model.adapter else None

    def _with_known_prompt(self, model: PublicModel, table: dict[str, Any]) -> PublicModel:
        """A copy of a public captioner under another name must not lose its prompt in silence."""
        prompt, advice = model.prompt, ""
        if prompt is None and table.get("architectures") == ["WhisperForAudioCaptioning"]:
            prompt = names.CLOTHO_PROMPT
        if prompt is None and table.get("enable_audio_output") is False:
            advice = "Qwen3-Omni's captioner takes an empty one."
        is_whole_input = model.before_prompt or "<|AUDIO|>" in (prompt or "")
        if table["model_type"] == "qwen2_audio" and not (is_whole_input or self._has_template()):
            base = names.SHORT_NAMES["qwen2-audio"]
            advice = (
                f"It has no chat template. Qwen2-Audio-7B's is {base.before_prompt}{base.prompt}"
            )
        if advice:
            raise AacselError(
                f"{model.name}: its prompt is not known. Give its folder the name of its "
                f"repository, or give {setting('prompt')}. {advice}"
            )
        return replace(model, prompt=prompt)

    def _has_template(self) -> bool:
        """transformers gives Qwen2-Audio one for audio even where its files have none."""
        templates = [file.read_text("utf-8") for file in self.folder.glob("chat_template.*")]
        return "<|AUDIO|>" in f"{templates} {self.processors[0].tokenizer.chat_template}"

    def dtype(self, precision: str) -> torch.dtype:
        """By default, a chat model keeps the type that it is stored in."""
        stored = self.config.dtype or self.config.get_text_config().dtype
        if self.chat and precision in ("auto", "int8") and isinstance(stored, torch.dtype):
            return stored
        return torch.bfloat16 if precision == "bfloat16" else torch.float32

    def family(self, network: Any) -> Family:
        if self.chat:
            return self.chat[0](self.model, network, *self.processors)
        kind = families.Whisper if self.config.model_type == "whisper" else families.Seq2Seq
        return kind(self.model, network, *self.processors)


def _files(path: Path, options: HubOptions) -> _Files:
    model = names.located(options.model or path)
    given = {key: getattr(options, key) for key in ("prompt", "language")}
    return _Files(replace(model, **{key: one for key, one in given.items() if one is not None}))


def load(path: Path, device: str, options: HubOptions) -> HubCaptioner:
    precision = current_run().precision
    with hub.loading(options.model or str(path), names.WHAT_TO_NAME):
        files = _files(path, options)
        model, adapter, dtype = files.model, files.adapter, files.dtype(precision)
        read = read_network if adapter and adapter.changes_base else shared_network
        network = read(files.kind, model.name, files.config, device, dtype)
        family = files.family(network)
        if adapter:
            adapter.put_on(network)
        encoder = model if adapter and adapter.changes_encoder else PublicModel(model.name)
        name = digest([_FEATURES_VERSION, transformers.__version__, encoder.identity(), str(dtype)])
    if precision == "int8":
        log.warning("int8 is only for aacsel's own models, so a Hugging Face model ignores it.")
    is_tuned = adapter or (files.folder / names.PROMPT_FILE).exists()
    if not is_tuned and _TRANSCRIBER.fullmatch(names.repository_name(model.name)):
        log.warning(
            "%s transcribes speech, and does not describe sounds. For captions, use "
            "whisper-small-captioning, or train it on captions.",
            model.name,
        )
    stated = {key: getattr(network.generation_config, key, None) for key in _UNUSED_SETTINGS}
    if unused := [key for key, one in stated.items() if one not in (None, _UNUSED_SETTINGS[key])]:
        log.warning(
            "%s: aacsel's own settings take the place of its generation settings %s.",
            model.name,
            ", ".join(unused),
        )
    return HubCaptioner(family.eval(), name)


def _take_traits(model: Any, family: Family) -> None:
    for name in ("vocabulary", *(field.name for field in fields(ModelTraits))):
        setattr(model, name, getattr(family, name, None))


class HubCaptioner:
    """A step model. Those with the same `encoder` run it once between them."""

    vocabulary: Any

    def __init__(self, family: Family, encoder: str) -> None:
        self.family, self._encoder = family, encoder
        _take_traits(self, family)

    @torch.no_grad()
    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        family, device = self.family, str(self.family.prompt.device)

        def encode(some: Sequence[Audio]) -> list[Tensor]:
            return family.encode(waveforms(some, family.sample_rate, device))

        features = current_run().features(self._encoder, clips, encode, device)
        return family.hypotheses(features, family.vocabulary.ends)


def load_trainable(path: Path, device: str, options: HubOptions, tuning: Tuning) -> HubTrainable:
    """On the device "meta" it has only its shapes, and no weights are fetched."""
    with hub.loading(options.model or str(path), names.WHAT_TO_NAME):
        return HubTrainable(_files(path, options), device, tuning)


class HubTrainable(nn.Module):
    """An adapter goes on training as it is. A new one covers the decoder's linear layers."""

    def __init__(self, files: _Files, device: str, tuning: Tuning) -> None:
        import peft

        super().__init__()
        self._files, rank = files, tuning.lora_rank
        # Small steps would be rounded away in bfloat16. An adapter's weights are float32 anyway.
        dtype = files.dtype("auto" if rank and files.chat else "float32")
        network = read_network(files.kind, files.model.name, files.config, device, dtype)
        self.family = family = files.family(network)
        adapted = files.adapter.put_on(network) if files.adapter else None
        if adapted and not rank:
            adapted.merge_and_unload()
            adapted = None
            network.requires_grad_(True)
        elif rank and not adapted:
            decoder = {*network.get_decoder().modules()} - {network.get_output_embeddings()}
            linear = [
                n for n, one in network.named_modules() if one in decoder and _is_dense(n, one)
            ]
            config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=linear)
            adapted = peft.get_peft_model(network, config)
        self._adapted = (adapted,)  # In a tuple it is no submodule, so no weight has two names.
        named = network.named_parameters()
        self._trained = [
            one for name, one in named if one.requires_grad and not _FIXED.search(name)
        ]
        for layer in network.modules() if tuning.gradient_checkpointing else ():
            if isinstance(layer, GradientCheckpointingLayer):
                # transformers' own switch has no effect in eval mode, where SCST trains.
                layer.forward = partial(_checkpointed, layer.forward)
        _take_traits(self, family)
        self.sample_rate = family.sample_rate
        self.encode, self.logits, self.hypotheses = family.encode, family.logits, family.hypotheses

    def trained_parameters(self, encoder: bool) -> Iterable[nn.Parameter]:
        parts = () if encoder else self.family.encoder_parts().values()
        frozen = {one for part in parts for one in part.parameters()}
        return [one for one in self._trained if one not in frozen]

    def save(self, folder: Path) -> None:
        files, (adapted,) = self._files, self._adapted
        if adapted:
            base = Path(name := files.model.name)
            config = adapted.active_peft_config
            config.base_model_name_or_path = str(base.resolve()) if base.is_dir() else name
            embeddings = bool(files.adapter and files.adapter.changes_base)
            adapted.save_pretrained(folder, save_embedding_layers=embeddings)
            (folder / "README.md").unlink(missing_ok=True)  # A model card with nothing filled in.
        else:
            for part in (self.family.network, *files.processors):
                part.save_pretrained(folder)
        default = names.CHAT_PROMPT if files.chat else ""
        prompt = default if files.model.prompt is None else files.model.prompt
        replace(files.model, prompt=prompt).record_prompt(folder)

    def restore(self, folder: Path) -> None:
        with hub.loading(str(folder), "Delete it, to go on from an earlier checkpoint."):
            if adapted := self._adapted[0]:
                Adapter(folder).fill(adapted)
            else:
                saved = hub.pretrained_network(self._files.kind, folder, dtype=torch.float32)
                self.family.network.load_state_dict(saved.state_dict())


def _is_dense(name: str, module: nn.Module) -> bool:
    """A linear layer that every token goes through, unlike an expert or their router."""
    return isinstance(module, nn.Linear) and not re.search(r"\.experts\.|\.gate$", name)


def _checkpointed(forward: Any, *arguments: Any, **named: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*arguments, **named)
    return checkpoint(partial(forward, **named), *arguments, use_reentrant=False)
