import csv
import json
import os
import random

import pytest

from aacsel.api import AacselError
from aacsel.data.captions import read_predictions, read_references, write_predictions
from aacsel.support import files
from support import shared

CAPTIONS = {"café 1.wav": "a dog barks, twice", "b.wav": "it’s raining"}
CLEAN = 'file_name,caption_predicted\ncafé 1.wav,"a dog barks, twice"\nb.wav,it’s raining\n'
RECORDS = [{"file_name": name, "caption": text} for name, text in CAPTIONS.items()]


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN + CLEAN,
        "Results of run 3\nAuthor,me\n\n" + CLEAN + "# the end\n",
        CLEAN.partition("\n")[2],
        "sep=;\nFile Name;Predicted Caption\ncafé 1.wav;a dog barks, twice\nb.wav;it’s raining",
        "\tCAPTION\tfname\n0\ta dog barks, twice\tcafé 1.wav\n1\tit’s raining\tb.wav\n",
        'file_name, prediction\ncafé 1.wav, "a dog barks, twice"\nb.wav, it’s raining\n',
        CAPTIONS,
        {name: [text] for name, text in CAPTIONS.items()},
        {name: {"prediction": text} for name, text in CAPTIONS.items()},
        RECORDS,
        [{"image_id": name, "caption": text, "id": 0} for name, text in CAPTIONS.items()],
        {
            "name": "mine",
            "predictions": [{"filename": n, "tokens": t} for n, t in CAPTIONS.items()],
        },
        {"name": "mine", "predictions": CAPTIONS},
        {"captions": dict.fromkeys(CAPTIONS, "a reference"), "predictions": CAPTIONS},
        [{"audio": n, "caption": "a reference", "output": t} for n, t in CAPTIONS.items()],
        {"format": 1, "model": "m", "captions": CAPTIONS},
        {"fname": list(CAPTIONS), "candidates": list(CAPTIONS.values())},
        "\n\n".join(map(json.dumps, RECORDS)),
    ],
)
def test_every_layout_gives_the_same_predictions(saved, content):
    assert read_predictions(saved(content)).captions == CAPTIONS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "cp1252"])
def test_every_encoding_gives_the_same_predictions(saved, encoding):
    mark = "\ufeff" if encoding.startswith("utf") else ""
    assert read_predictions(saved(mark + CLEAN, encoding)).captions == CAPTIONS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_file_with_one_accented_letter_keeps_it(saved, encoding):
    for letter in "éñüÉßøÿ’€":
        for text in (letter, f"caf{letter}", f"a.wav,{letter}x\n", f"# coding: cp1252\n{letter}"):
            assert files.read_text(saved(text, encoding)) == text


def test_valid_utf8_is_never_taken_for_another_encoding(saved):
    draw = random.Random(0)
    for _ in range(200):
        text = "".join(draw.choices("ab ,\n\x1b\ufffdéÃ©¤雨😀", k=draw.randint(1, 60)))
        assert files.read_text(saved(text)) == text


@pytest.mark.parametrize(
    "content",
    [
        "file_name,caption_1,caption_2,caption_3\na,x,y,\nb,z,z\n",
        "file_name,caption_predicted,caption_reference_01,caption_reference_02\na,p,x,y\nb,p,z,z\n",
        "audiocap_id,youtube_id,start_time,caption\n1,a,30,x\n2,b,0,z\n3,a,30,y\n4,b,0,z\n",
        "file_name,references\na,\"['x', 'y']\"\nb,\"['z', 'z']\"\n",
        "file_name,references\na,['x' 'y']\nb,\"('z', 'z')\"\n",
        "file_name,caption,caption.1\na,x,y\nb,z,z\n",
        {"a": ["x", "y"], "b": ["z", "z"]},
        {
            "annotations": [
                {"image_id": i, "caption": c} for i, c in zip("abab", "xzyz", strict=True)
            ]
        },
        {
            "audios": [
                {"audio_id": "a", "captions": [{"caption": "x"}, {"caption": "y"}]},
                {"audio_id": "b", "captions": [{"caption": "z"}, {"caption": "z"}]},
            ]
        },
    ],
)
def test_every_layout_gives_the_same_references(saved, content):
    assert read_references(saved(content)) == {"a": ("x", "y"), "b": ("z", "z")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("file_name,caption\n", "holds no captions"),
        ("ytid,start_time,caption\na,30,x\na,,x\n", "line 3: the 'start_time' of 'a' is no number"),
        ("x,y\n1,2\n", "no captions found under 'x', 'y'"),
        ("file_name,caption\na.wav,one, two\n", "line 2: has 3 cells"),
        ("file_name,caption\na.wav\n", "line 2: has 1 cell where"),
        ('file_name,caption\na.wav,"one\nb.wav,two\n', "line 2: broken quoting"),
        ("file_name,caption\na.wav,one\n,two\n", "line 3: has no clip name"),
        ("file_name,caption\na.wav,one\na.wav,two\n", "'a.wav' has different captions at line 2"),
        ("file_name,caption_1,caption_2\na.wav,one,two\n", "references but no prediction"),
        ("file_name,caption\na.wav," + "x" * 10_001, "past the limit"),
        ('{"a.wav": "one", "a.wav": "two"}', "'a.wav' appears twice"),
        ('{"a.wav": "one",}', "not valid JSON"),
        ('{"a.wav": "\\ud800"}', "half of a Unicode pair"),
        pytest.param("[" * 200_000, "recursion", id="deep"),
        ({"a.wav": 3}, "must be text"),
        ({"a.wav": ["one", "two"]}, "has 2 predictions"),
        (["one", "two"], "expected a record"),
        ({"format": 2, "captions": CAPTIONS}, "Upgrade aacsel"),
        ("PK\3\4\0\0\0\1\0\0\0", "binary"),
    ],
)
def test_an_ambiguous_or_broken_file_names_its_cause(saved, content, message):
    with pytest.raises(AacselError, match=message):
        read_predictions(saved(content))


@pytest.mark.parametrize("name", [{"file_name": "a.wav"}, {"source": "a.wav"}, {"id": "a"}])
def test_one_line_of_json_is_one_clip(saved, name):
    [clip] = name.values()
    assert read_references(saved(name | {"captions": ["x y", "z"]})) == {clip: ("x y", "z")}
    assert read_predictions(saved(name | {"pred": "a dog"})).captions == {clip: "a dog"}


def test_two_parts_of_one_video_stay_two_clips(saved):
    path = saved("youtube_id,start_time,caption\na,0,x\na,30,y\nb,0,z\n")
    assert read_references(path) == {"a_0": ("x",), "a_30": ("y",), "b": ("z",)}


def test_a_file_past_the_size_limit_is_refused(saved):
    with pytest.raises(AacselError, match="limit of 1 MiB"):
        files.read_text(saved("x" * (2**20 + 1)), 2**20)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_awkward_names_survive_writing_and_reading(tmp_path, suffix):
    draw = random.Random(0)
    pieces = [*" ,#;%[]()\"'.|é=-", "&#39;", "a", "b"]
    captions = {"".join(draw.choices(pieces, k=6)) + ".wav": f'it said "{i}"' for i in range(300)}
    write_predictions(tmp_path / f"out{suffix}", captions)
    assert read_predictions(tmp_path / f"out{suffix}").captions == captions


def test_a_submission_keeps_a_caption_from_being_a_formula(tmp_path):
    write_predictions(tmp_path / "out.csv", {"-a.wav": "=1+1\nrain"})
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["file_name", "caption_predicted"], ["-a.wav", " =1+1 rain"]]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and pipes")
def test_writing_keeps_a_files_mode_and_a_pipe_a_pipe(tmp_path):
    (tmp_path / "private").touch(0o600)
    files.write_text(tmp_path / "private", "new")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    files.write_text(tmp_path / "pipe", "through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("old")
    with pytest.raises(AacselError, match="No space"), files.replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("name", "clips", "references"),
    [
        ("400-of-1045-clips.csv", 400, 0),
        ("[Eval]enclap-Clotho-baseline.json", 1045, 1045),
        ("aac-metrics-example.csv", 464, 464),
        ("tab-separated-repeated-rows.csv", 1045, 0),
    ],
)
def test_published_files(name, clips, references):
    found = read_predictions(shared(f"data/as-published/{name}"))
    assert (len(found.captions), len(found.references)) == (clips, references)
    assert all(len(texts) == 5 for texts in found.references.values())
    if found.named:
        clotho = read_references(shared("data/clotho/clotho_captions_evaluation.csv"))
        assert found.captions.keys() <= clotho.keys()


def test_audiocaps_has_five_references_a_clip():
    references = read_references(shared("data/audiocaps/val.csv"))
    assert (len(references), {len(texts) for texts in references.values()}) == (495, {5})
