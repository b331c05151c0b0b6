"""Where a sentence model's files are. Nothing here imports torch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.support import hub
from aacsel.support.spelling import setting

NOT_SET_UP = "FENSE's sentence model is not set up: run `aacsel setup sbert`."

# Their order is part of a model's identity, which signatures and `aacsel setup` record.
_SETTINGS = (
    *("modules.json", "config.json", "config_sentence_transformers.json", "sentence_*_config.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
"""In order of preference."""
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def files_in(folder: Path) -> list[Path]:
    """All that the embeddings depend on, with those of modules such as `1_Pooling`."""

    def matching(pattern: str) -> list[Path]:
        return [*sorted(folder.glob(pattern)), *sorted(folder.glob(f"[0-9]*_*/{pattern}"))]

    weights = {file.parent: one for one in reversed(_WEIGHTS) for file in matching(one)}
    if not weights:
        raise AacselError(
            f"The sentence model {folder} has no model.safetensors. "
            "Name a whole folder, as sentence-transformers saves it."
        )
    found = [file for pattern in _SETTINGS for file in matching(pattern)]
    found += [file for place in sorted(weights) for file in sorted(place.glob(weights[place]))]
    return [file for file in found if file.is_file()]


def _folder(name_or_folder: str) -> Path | None:
    path = Path(name_or_folder).expanduser()
    return path if name_or_folder and path.is_dir() else None


def canonical_name(name_or_folder: str) -> str:
    """A hub name with its owner, or a folder's own name, which is no path of this machine."""
    if folder := _folder(name_or_folder):
        return folder.resolve().name
    name = name_or_folder if "/" in name_or_folder else f"sentence-transformers/{name_or_folder}"
    return OFFICIAL_SENTENCE_MODEL if name.lower() == OFFICIAL_SENTENCE_MODEL.lower() else name


def last_name(name_or_folder: str) -> str:
    """What a model and a folder with a copy of it have in common."""
    return Path(canonical_name(name_or_folder)).name.lower()


def chosen(options: Mapping[str, Mapping[str, Any]]) -> str:
    """The name or folder in the metrics' settings."""
    return str(options.get("sbert_sim", {}).get("model", OFFICIAL_SENTENCE_MODEL))


def set_up_folder() -> Path:
    """Where `aacsel setup` keeps the official model."""
    from aacsel.scoring.official.parts import parts_folder  # BLEU need not wait for the cache.

    return parts_folder() / "sbert" / OFFICIAL_SENTENCE_MODEL.partition("/")[2]


def find(name_or_folder: str) -> Path:
    """The folder itself, `aacsel setup`'s copy, or Hugging Face's, downloaded if need be."""
    name = canonical_name(name_or_folder)
    if folder := _folder(name_or_folder):
        return folder
    if not _HUB_NAME.fullmatch(name_or_folder):
        raise AacselError(
            f"The sentence model {name_or_folder!r} is neither a folder nor a name on Hugging "
            "Face. Check the path."
        )
    if name == OFFICIAL_SENTENCE_MODEL and set_up_folder().is_dir():
        return set_up_folder()
    return download(name)


def problem(options: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Why FENSE is not among the default scores. Nothing is downloaded to add it to them."""
    model = chosen(options)
    name = canonical_name(model)
    if _folder(model) or (name == OFFICIAL_SENTENCE_MODEL and set_up_folder().is_dir()):
        return None
    if "model" not in options.get("sbert_sim", {}):
        return NOT_SET_UP
    if _HUB_NAME.fullmatch(model) and cached_snapshot(name):
        return None
    fix = setting("metrics", "fense")
    return f"The sentence model {model} is not on this machine. {fix} gets it."


def with_model(
    options: Mapping[str, Mapping[str, Any]],
    model: str | Path | None,
    clap_model: str | Path | None = None,
) -> dict[str, Mapping[str, Any]]:
    """The metrics' settings with a sentence model, which is fetched if need be, and a CLAP."""
    if model is not None:
        find(str(model))
    named = {"sbert_sim": model, "clap_sim": clap_model}
    own = {k: {**options.get(k, {}), "model": str(v)} for k, v in named.items() if v is not None}
    return {**options, **own}


def cached_snapshot(name: str) -> Path | None:
    """The model's folder in Hugging Face's cache, if its weights are there."""
    from huggingface_hub import try_to_load_from_cache

    # transformers fetches no modules.json, and without it the pooling would be a guess.
    modules = try_to_load_from_cache(name, "modules.json")
    folder = Path(modules).parent if isinstance(modules, str) else None
    return folder if folder and any(any(folder.glob(one)) for one in _WEIGHTS) else None


def download(name: str) -> Path:
    """A copy that is in Hugging Face's cache costs no request."""
    flag = setting("sentence_model")
    advice = (
        "Run `aacsel setup sbert` with a network, or `aacsel setup sbert --from FOLDER` on a "
        f"copy of it. Or name another model with {flag}."
        if name == OFFICIAL_SENTENCE_MODEL
        else f"Check its name and the network, or give its folder with {flag}."
    )
    with hub.loading(f"The sentence model {name}", advice):
        return hub.model_folder(name, "modules.json", hub.TOKENIZER)
