import re
from urllib.parse import quote

import pytest

from aacsel.api import AacselError
from aacsel.data.captions import read_references
from aacsel.data.matching import align, match_names
from support import shared


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("rain.wav", " rain.wav"),
        ("data/eval/rain.wav", "rain.wav"),
        ("C:\\data\\rain.flac", "rain.wav"),
        ("2007.09.rain", "2007.09.rain.wav"),
        ("Hang Man's Rope.WAV", "Hang Man&#39;s Rope.wav"),
        ("731", "000731.wav"),
        ("97151.0", "97151.wav"),
        ("731.0", "000731.wav"),
        ("dog\xa01.wav", "dog 1.wav"),
        ("cafe\u0301.wav", "café.wav"),
        ("Y-abcDEF_123.wav", "-abcDEF_123"),
        ("YabcDEF_123_30000.wav", "YabcDEF_123"),
        ("[-abcDEF_123]-[30-40].wav", "-abcDEF_123"),
        ("Y-abcDEF_123_30.npy", "-abcDEF_123"),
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
        (["7.5"], ["7.wav"]),
        (["take_1_0"], ["take 10"]),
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
    for part in ("has 2 clips, against 3", "2 are missing from it: 'b', 'c'", "'x'", "overlap="):
        assert part in str(error.value)


CLIPS = ["take.wav", "take_0.wav", "take_1.wav", "take_10.wav", "old tin roof.wav"]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (lambda name: f"clotho_file_{name}_0.npy", "prefix 'clotho_file_' and the suffix '.wav_0'"),
        (lambda name: f"{name[:-4]}_0", "suffix '_0'"),
        (lambda name: f"feats/{name[:-4]}.pt", "extensions"),
        (lambda name: f"{name}.json", "suffix '.wav.json'"),
        (lambda name: f"data/{name[:-4]}/audio.wav", "each clip's folder"),
        (lambda name: f"X{name}", "prefix 'X'"),
        (lambda name: name.replace(" ", "_"), "underscores"),
        (lambda name: f"eval-{name.replace(' ', '_')[:-4]}-16k.flac", "prefix 'eval-'"),
    ],
)
def test_a_consistent_rule_is_found_and_said(rule, said, caplog):
    caplog.set_level("INFO")
    renamed = {rule(name): name for name in CLIPS}
    assert align(renamed, CLIPS, source="f") == {name: name for name in CLIPS}
    assert said in caplog.text
    assert match_names(CLIPS, renamed) == renamed


RULES = [
    lambda name: f"clotho_file_{name}_0.npy",
    lambda name: f"feats/{name[:-4]}.h5",
    lambda name: f"{name[:-4]}_16k.wav",
    lambda name: f"evaluation_{name[:-4].replace(' ', '_')}",
    lambda name: name.replace(" ", "_"),
    lambda name: re.sub(r"[^\w.]", "_", name),
    lambda name: f"audio/{quote(name)}",
]


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_holds_for_names_with_odd_spaces_and_near_twins(rule):
    odd = ["fountain.wav", "Fountain .wav", " lead.wav", "two  gaps.wav", "owl&#39;s call.wav"]
    names = [*CLIPS, *odd, *(f"plain{i}.wav" for i in range(5))]
    assert match_names(list(map(rule, names)), names) == {name: rule(name) for name in names}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_pairs_all_of_clothos_evaluation_clips(rule):
    names = read_references(shared("data/clotho/clotho_captions_evaluation.csv"))
    assert match_names(list(map(rule, names)), names) == {name: rule(name) for name in names}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (["val_1.wav", "val_2.wav"], ["test_1.wav", "test_2.wav"]),
        (["take_10", "take_20"], ["take_1", "take_2"]),
        (["11", "12"], ["1", "2"]),
        (["a_1", "b_2"], ["a", "b"]),
        (["Yabcdefghijk_0.000_10.000.wav"], ["abcdefghijk_30.flac"]),
    ],
)
def test_no_rule_pairs_other_clips(given, wanted):
    assert match_names(given, wanted) == {}


def test_parts_of_a_video_are_paired_by_their_start():
    given = ["Yabcdefghijk_30.000_40.000.wav", "abcdefghijk_70000.wav", "Ybcdefghijkl_10.wav"]
    wanted = ["abcdefghijk_30", "abcdefghijk_70", "bcdefghijkl", "cdefghijklm"]
    assert match_names(given, wanted) == dict(zip(wanted, given, strict=False))


def test_the_overlap_is_not_advised_for_two_splits_that_share_a_name():
    with pytest.raises(AacselError, match="They share only 1 clip") as error:
        align(dict.fromkeys("axyz"), "abcd", source="f.csv")
    assert "overlap" not in str(error.value)
