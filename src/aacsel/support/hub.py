"""Load what transformers saved, from a folder or the Hugging Face hub, and run none of its code.

Importing this loads neither torch nor transformers.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aacsel.api import AacselError

CONFIG_FILE, ADAPTER_FILE = "config.json", "adapter_config.json"
TOKENIZER, EXTRACTOR = "tokenizer*.json", "*processor_config.json"
"""Patterns for what `model_folder` needs."""
_WEIGHTS = (
    "model.safetensors",
    "pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
)
_MODULE = r"\d+_\w+/"  # The folder of a sentence model's pooling or projection.
_SMALL_FILE = re.compile(rf"({_MODULE})?[^/]+\.(json|txt|model|jinja|tiktoken)")
_BUSY, _TRIES = (429, 500, 502, 503, 504), 5
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def is_hub_name(name: str, base: Path = Path()) -> bool:
    """Whether it has the form OWNER/NAME, and is not a path into one of the folders in `base`."""
    return bool(_HUB_NAME.fullmatch(name)) and not os.path.lexists(base / name.partition("/")[0])


@contextmanager
def loading(source: str, advice: str) -> Iterator[None]:
    """Whatever fails inside gets a message that names `source` and ends with `advice`."""
    try:
        yield
    except AacselError:
        raise
    except Exception as error:  # The classes vary with the versions of transformers and its hub.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise AacselError(f"{source}: cannot be loaded: {cause}. {advice}") from error


def model_folder(source: str | Path, *needs: str, weights: bool = True) -> Path:
    """The folder to load from: `source` itself, or the model's copy in Hugging Face's cache.

    The hub is asked only if that copy lacks the weights or a file for one of the patterns `needs`.
    Then the settings, the vocabulary and one copy of the weights are downloaded.
    """
    if Path(source).is_dir():
        return Path(source)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name = str(source)
    configs = (try_to_load_from_cache(name, file) for file in (CONFIG_FILE, ADAPTER_FILE))
    cached = next((Path(path).parent for path in configs if isinstance(path, str)), None)
    if cached and weights and not _has_weights(cached):
        cached = None
    if cached and all(any(cached.glob(pattern)) for pattern in needs):
        return cached
    try:
        listed = _listed_files(name, tries=1 if cached else _TRIES)
    except Exception:
        if cached:  # The repository may have no such file, and the loader names what it misses.
            return cached
        raise
    if (
        config := next((one for one in (CONFIG_FILE, ADAPTER_FILE) if one in listed), None)
    ) is None:
        raise ValueError(f"it has no {CONFIG_FILE}")
    # The weights come last, so that a copy that has them has everything.
    for file in filter(_SMALL_FILE.fullmatch, listed):
        hf_hub_download(name, file)
    folder = Path(hf_hub_download(name, config)).parent
    if weights and not _has_weights(folder):
        for file in _weight_files(folder, listed):
            hf_hub_download(name, file)
    return folder


def _listed_files(name: str, tries: int) -> list[str]:
    from huggingface_hub import constants, model_info
    from huggingface_hub.errors import HfHubHTTPError

    for attempt in range(tries):
        try:
            info = model_info(name, timeout=constants.HF_HUB_ETAG_TIMEOUT)
            break
        except HfHubHTTPError as error:
            if attempt == tries - 1 or error.response.status_code not in _BUSY:
                raise
            time.sleep(2**attempt)
    return [file.rfilename for file in info.siblings or ()]


def _weight_files(folder: Path, listed: Collection[str]) -> list[str]:
    """The files that transformers reads the weights from, if a repository has those `listed`."""
    for name in _WEIGHTS:
        if name in listed:
            modules = [file for file in listed if re.fullmatch(_MODULE + re.escape(name), file)]
            return [*modules, name]
        if (index := f"{name}.index.json") in listed:
            return sorted(set(json.loads((folder / index).read_bytes())["weight_map"].values()))
    return []


def _has_weights(folder: Path) -> bool:
    files = _weight_files(folder, [file.name for file in folder.iterdir()])
    return bool(files) and all((folder / file).is_file() for file in files)


@contextmanager
def quietly() -> Iterator[None]:
    """transformers would list each weight that goes unused, such as Qwen2.5-Omni's voice."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def pretrained(kind: Any, source: str | Path, **options: object) -> Any:
    """A configuration, tokenizer or processor of the transformers class `kind`."""
    with quietly():
        return kind.from_pretrained(str(source), trust_remote_code=False, **options)


def pretrained_network(kind: Any, source: str | Path, **options: object) -> Any:
    """transformers fills in absent weights at random, and this refuses them."""
    network, report = pretrained(kind, source, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}")
    return network.eval()


def check_tokenizer(tokenizer: Any, size: int) -> None:
    """Without its files, transformers 5 makes a tokenizer of only the special tokens."""
    if len(tokenizer) < min(256, size // 2):
        raise ValueError("its tokenizer is missing")
