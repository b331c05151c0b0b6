import pytest

from aacsel.api import AacselError
from aacsel.data.matching import align, match_names


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("rain.wav", " rain.wav"),
        ("data/eval/rain.wav", "rain.wav"),
        ("C:\\data\\rain.flac", "rain.wav"),
        ("2007.09.rain", "2007.09.rain.wav"),
        ("Hang Man's Rope.WAV", "Hang Man&#39;s Rope.wav"),
        ("dog\xa01.wav", "dog 1.wav"),
        ("cafe\u0301.wav", "café.wav"),
        ("Y-abcDEF_123.wav", "-abcDEF_123"),
        ("YabcDEF_123_30000.wav", "YabcDEF_123"),
    ],
)
def test_a_unique_near_match_is_accepted(given, wanted):
    assert match_names([given], [wanted]) == {wanted: given}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (["a/rain.wav", "b/rain.wav"], ["rain.wav"]),
        (["rain"], ["rain.wav", "rain.flac"]),
        (["take.1"], ["take.2"]),
        (["recording01_1.wav"], ["recording01_2.wav"]),
        (["recording01_1.wav"], ["recording01.wav", "other.wav"]),
    ],
)
def test_an_ambiguous_or_different_name_is_not(given, wanted):
    assert match_names(given, wanted) == {}


def test_exact_names_win_over_near_ones():
    names = [" a.wav", "a.wav", "A.wav"]
    assert match_names(names[::-1], names) == {name: name for name in names}


def test_different_clips_are_refused_with_counts_and_examples():
    with pytest.raises(AacselError) as error:
        align({"a": 1, "x": 2}, ["a", "b", "c"], source="f.csv")
    for part in ("has 2 clips, against 3", "2 are missing from it: 'b', 'c'", "'x'", "--overlap"):
        assert part in str(error.value)
