import numpy as np
import pytest

from aacsel import read_clips
from aacsel.api import AacselError, Clip
from aacsel.data.features import features_of


@pytest.mark.parametrize("value", [1e30, -1e12, 1e300, np.nan])
def test_a_file_with_a_huge_value_is_refused_by_name(tmp_path, value):
    np.save(path := tmp_path / "dog.npy", np.array([[1.0, value], [3e4, 0]]))
    with pytest.raises(AacselError, match=r"dog\.npy: holds values"):
        features_of(Clip("dog", features=path))


@pytest.mark.parametrize(("option", "suffix"), [("features", "npy"), ("audio", "wav")])
@pytest.mark.parametrize("folder", ["", "train/"])
@pytest.mark.parametrize(
    "others", [["cat"], ["cat", "owl", "fox"], ["dog", "cat", "cow", "hen"]], ids=len
)
def test_a_clip_never_takes_another_splits_file(tmp_path, option, suffix, folder, others):
    own = ["dog", "cow", "hen"]
    for split, names in (("train", own), ("test", others)):
        (tmp_path / "all" / split).mkdir(parents=True)
        for name in names:
            (tmp_path / "all" / split / f"{name}.{suffix}").touch()
    rows = "".join(f"{folder}{name}.wav,a {name} calls\n" for name in (*own, "cat"))
    (tmp_path / "train.csv").write_text(f"file_name,caption\n{rows}")
    clips = read_clips({"path": "train.csv", option: "all"}, tmp_path)
    assert getattr(clips[-1], option) is None
    assert all(getattr(clip, option).parent.name == "train" for clip in clips[:-1])
