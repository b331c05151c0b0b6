"""Kinds of model."""

from dataclasses import dataclass

from aacsel.api import BackendComponent, Component, hookimpl, option


@dataclass(frozen=True)
class HubOptions:
    model: str | None = option(None, help="A hub name or a short name. Default: the folder.")
    prompt: str | None = option(None, help="A chat model's message, or what captions follow.")
    language: str | None = option(None, help="For a multilingual Whisper. Default: en.")


@hookimpl
def aacsel_backends() -> list[Component]:
    return [
        Component(
            "cnn14-bart",
            "The CNN14-BART that `aacsel train` makes, and WavCaps'.",
            "aacsel.models.checkpoint:load_to_caption",
        ),
        BackendComponent(
            "huggingface",
            "Whisper and its kin, Qwen2-Audio, Qwen's Omni models, Audio Flamingo 3, and adapters.",
            "aacsel.models.hub.captioners:load",
            HubOptions,
            trainable="aacsel.models.hub.captioners:load_trainable",
        ),
    ]
