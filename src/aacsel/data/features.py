"""Features that another program stored in place of audio: one array file for each clip."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aacsel.api import AacselError, Audio, Clip, ModelTraits
from aacsel.data.folders import Listing
from aacsel.data.matching import clip_stem, match_files

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

log = logging.getLogger(__name__)

FEATURE_SUFFIXES = (".npy", ".safetensors")
MAX_BYTES = 2**30
MAX_VALUE = 1e9
"""Far above any encoder's features, and far below where their squares overflow a model."""
NOMINAL_STEPS_A_SECOND = 50
"""A file states no rate. This one only decides how many clips go into a batch."""
_ARRAY_NAME = "features"
_WEIGHTS = "model.safetensors"


def is_feature_file(path: object) -> bool:
    return isinstance(path, Path) and path.suffix.lower() in FEATURE_SUFFIXES


def _arrays(listing: Listing) -> dict[str, Path]:
    return {n: p for n, p in listing.files.items() if is_feature_file(p) and p.name != _WEIGHTS}


def clips_at(path: Path) -> list[Clip]:
    """The clips of a file or folder of audio, of stored features, or of both side by side.

    Whatever else a folder holds is counted and named.
    """
    if not path.is_dir():
        return [Clip(path.name, features=path) if is_feature_file(path) else Clip(path.name, path)]
    files = _arrays(listing := Listing(path))
    if files and not listing.audio:
        clips = [Clip(name, features=file) for name, file in files.items()]
    else:
        clips = listing.clips()
        try:
            clips = with_features(clips, path) if files else clips
        except AacselError as error:  # A model that takes audio has no use for them.
            log.warning("%s No stored features are used.", error)
    listing.say_what_is_unused(clips)
    return clips


def with_features(clips: Sequence[Clip], folder: Path, table: Path | None = None) -> list[Clip]:
    """Each clip with its file, if it has one: dog.wav's is dog.npy or dog.wav.npy."""
    files: dict[str, Path] = {}
    for name, path in _arrays(Listing(folder)).items():
        if (other := files.setdefault(clip_stem(name), path)) != path:
            raise AacselError(f"{path} and {other.name} are features of one clip. Keep one.")
    matched = match_files(files, dict.fromkeys(clip_stem(clip.name) for clip in clips), table)
    return [
        replace(
            clip,
            audio=None if is_feature_file(clip.audio) else clip.audio,
            features=matched.get(clip_stem(clip.name), clip.features),
        )
        for clip in clips
    ]


def features_of(clip: Clip, width: int | None = None) -> NDArray[np.float32]:
    """The clip's [steps, width] array. A single vector counts as one step."""
    import numpy as np

    if clip.features is None:
        raise AacselError(
            f"{clip.name}: no stored features (.npy or .safetensors) were found for it."
        )
    path, stored = clip.features, _read(clip.features)
    if stored.dtype.kind != "f":
        raise AacselError(
            f"{path}: holds {stored.dtype.name} values, and features are floating-point numbers. "
            "For a codec's codes, store their embeddings."
        )
    shape = list(stored.shape)
    # Models often give a batch of one.
    array = stored[0] if stored.ndim == 3 and len(stored) == 1 else stored
    if array.ndim not in (1, 2) or not array.size:
        raise AacselError(f"{path}: has the shape {shape}, and features are [steps, width].")
    with np.errstate(over="ignore"):
        features = np.array(array, np.float32, order="C", ndmin=2)
    if width not in (None, features.shape[1]):
        advice = " Transpose it." if len(features) == width else ""
        raise AacselError(f"{path}: has the shape {shape}, where [steps, {width}] is due.{advice}")
    if not np.isfinite(peak := max(features.max(), -features.min())):
        raise AacselError(f"{path}: holds values that are not finite numbers.")
    if peak > MAX_VALUE:
        raise AacselError(
            f"{path}: holds values as large as {peak:.0e}. It is damaged, or has to be normalised."
        )
    return features


def model_input(clip: Clip, traits: ModelTraits, read: Callable[[Clip], Audio]) -> Audio:
    """What a model takes of a clip: the audio that `read` gives, its stored features, or both."""
    import numpy as np

    if traits.needs_samples and clip.audio is None and clip.features:
        raise AacselError(f"{clip.name}: has only stored features, and the model takes audio.")
    audio = read(clip) if traits.needs_samples else Audio(np.empty(0, np.float32), 1)
    if traits.feature_shape is None:
        return audio
    most, width = traits.feature_shape
    features = features_of(clip, width)
    if len(features) > most:
        raise AacselError(
            f"{clip.features}: has {len(features)} steps, and the model takes at most {most}."
        )
    return replace(audio, features=features)


def nominal_seconds(audio: Audio) -> float:
    """A model input's length, for batching."""
    steps = 0 if audio.features is None else len(audio.features)
    return audio.seconds or steps / NOMINAL_STEPS_A_SECOND


def _read(path: Path) -> NDArray[Any]:
    import numpy as np
    from safetensors import SafetensorError

    try:
        if path.stat().st_size > MAX_BYTES:
            raise AacselError(f"{path}: is over the limit of 1 GiB for one clip's features.")
        if path.suffix.lower() == ".npy":
            # This reads plain arrays alone, so nothing is ever unpickled.
            return np.lib.format.open_memmap(path, mode="r")
        return _only_tensor(path)
    except OSError as error:
        raise AacselError(f"{path}: cannot be read ({error.strerror or error}).") from error
    except (ValueError, TypeError, OverflowError, SafetensorError) as error:
        raise AacselError(
            f"{path}: not a whole array of numbers ({str(error).rstrip('.')}). Save it again."
        ) from error


def _only_tensor(path: Path) -> NDArray[Any]:
    import safetensors.torch  # NumPy has no bfloat16.

    tensors = safetensors.torch.load_file(path)
    if len(tensors) != 1 and _ARRAY_NAME not in tensors:
        raise AacselError(f"{path}: holds {len(tensors)} arrays. Name one of them {_ARRAY_NAME!r}.")
    tensor = tensors.get(_ARRAY_NAME, next(iter(tensors.values())))
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
