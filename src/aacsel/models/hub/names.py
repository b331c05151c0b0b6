"""What a name or folder stands for: a Hugging Face captioner, its prompt and any adapter on it.

Nothing here imports torch.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aacsel.support import hub
from aacsel.support.files import read_text, stamp, write_text
from aacsel.support.formats import check_format

HUB_BACKEND = "huggingface"
CHAT_PROMPT = "Describe the sounds in this audio in one short sentence."
"""Chat models write paragraphs unless they are asked for less."""
CLOTHO_PROMPT = "clotho > caption: "
PROMPT_FILE, _PROMPT_FORMAT = "prompt.json", 1
_RECORDED = "prompt", "before_prompt", "language"


@dataclass(frozen=True)
class PublicModel:
    name: str
    """A name on the hub, or a folder."""
    prompt: str | None = None
    """None takes the default of its kind."""
    before_prompt: str = ""
    """For a model that was not trained to chat: what stands in place of a chat template."""
    gigabytes: float = 0
    """Of the download, where it is known."""
    language: str = "en"
    adapter: str | None = None
    """The name or folder of a peft adapter on it."""

    def identity(self) -> object:
        """What changes with its files: a repository's commit, or a folder's sizes and times."""
        return [
            [stamp(file) for file in sorted(Path(one).iterdir()) if file.is_file()]
            if Path(one).is_dir()
            else [one, hub.model_folder(one, weights=False).name]
            for one in filter(None, (self.name, self.adapter))
        ]

    def record_prompt(self, folder: Path) -> None:
        table = {"format": _PROMPT_FORMAT} | {key: getattr(self, key) for key in _RECORDED}
        write_text(folder / PROMPT_FILE, json.dumps(table, indent=2, ensure_ascii=False) + "\n")


def _whisper(size: str, gigabytes: float) -> PublicModel:
    return PublicModel(f"MU-NLPC/whisper-{size}-audio-captioning", CLOTHO_PROMPT, "", gigabytes)


SHORT_NAMES = {
    "whisper-small-captioning": _whisper("small", 1),
    "whisper-tiny-captioning": _whisper("tiny", 0.2),
    "whisper-large-captioning": _whisper("large-v2", 6),
    "qwen2-audio": PublicModel(
        "Qwen/Qwen2-Audio-7B",
        "Generate the caption in English:",
        "<|audio_bos|><|AUDIO|><|audio_eos|>",
        17,
    ),
    "qwen2-audio-instruct": PublicModel("Qwen/Qwen2-Audio-7B-Instruct", gigabytes=17),
    "qwen2.5-omni-3b": PublicModel("Qwen/Qwen2.5-Omni-3B", gigabytes=12),
    "qwen2.5-omni-7b": PublicModel("Qwen/Qwen2.5-Omni-7B", gigabytes=22),
    # It was trained on audio alone, with no message.
    "qwen3-omni-captioner": PublicModel("Qwen/Qwen3-Omni-30B-A3B-Captioner", "", gigabytes=63),
    "audio-flamingo-3": PublicModel("nvidia/audio-flamingo-3-hf", gigabytes=17),
}
_KNOWN = SHORT_NAMES | {model.name.lower(): model for model in SHORT_NAMES.values()}
_RECOMMENDED, *_OTHERS = (f"{name} ({one.gigabytes:g} GB)" for name, one in SHORT_NAMES.items())
WHAT_TO_NAME = (
    f"Start with {_RECOMMENDED}, which runs on a CPU. Or give a model's folder, a Hugging Face "
    f"name as OWNER/NAME, or another public captioner: {', '.join(_OTHERS)}."
)


def is_known(name: str) -> bool:
    return name.strip().lower() in _KNOWN


def is_public_name(name: str, base: Path = Path()) -> bool:
    return is_known(name) or hub.is_hub_name(name, base)


def is_hub_folder(path: Path) -> bool:
    return (path / hub.CONFIG_FILE).is_file() or (path / hub.ADAPTER_FILE).is_file()


def repository_name(source: str) -> str:
    """Without the owner and in lower case, also for a folder that it was downloaded to."""
    path = Path(source).resolve()
    name = path.parts[-3] if path.parent.name == "snapshots" else path.name
    return name.lower().rpartition("--")[2]


def located(source: str | Path) -> PublicModel:
    """Text may be a short name. No weights are fetched."""
    model = _KNOWN.get(source.strip().lower()) if isinstance(source, str) else None
    name = model.name if model else str(source)
    folder = hub.model_folder(name, weights=False)
    if (folder / hub.ADAPTER_FILE).is_file():
        base = str(_table(folder / hub.ADAPTER_FILE).get("base_model_name_or_path"))
        if not ((Path(base) / hub.CONFIG_FILE).is_file() or hub.is_hub_name(base)):
            raise ValueError(
                f"its base model {base} is not there. Correct base_model_name_or_path in "
                f"{hub.ADAPTER_FILE}"
            )
        model = replace(_whole_model(base, hub.model_folder(base, weights=False)), adapter=name)
        return _with_recorded_prompt(model, folder)
    return model or _whole_model(name, folder)


def _whole_model(name: str, folder: Path) -> PublicModel:
    """A copy of a public captioner, under its repository's name, has that one's prompt."""
    own = repository_name(name)
    known = (one for one in SHORT_NAMES.values() if one.name.lower().endswith(f"/{own}"))
    return _with_recorded_prompt(replace(next(known, PublicModel(name)), name=name), folder)


def _with_recorded_prompt(model: PublicModel, folder: Path) -> PublicModel:
    if not (path := folder / PROMPT_FILE).is_file():
        return model
    table = _table(path)
    check_format(table.get("format"), _PROMPT_FORMAT, path)
    return replace(model, **{key: table[key] for key in _RECORDED if key in table})


def _table(path: Path) -> dict[str, Any]:
    return dict(json.loads(read_text(path)))
