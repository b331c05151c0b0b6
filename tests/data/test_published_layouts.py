import json
import logging

import pytest

from aacsel.api import AacselError, Clip
from aacsel.data.captions import read_references
from aacsel.data.overlap import find_overlap
from aacsel.data.sources import DataSource
from support import read_rows, shared


def read(path, **options):
    return DataSource.from_setting({"path": path, **options}, "data").read()


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_esc50_by_fold():
    folder = shared("data/esc50")
    clips = read(folder, folds=[1, 5])
    assert (len(clips), len({clip.tags for clip in clips})) == (800, 50)
    name = "1-100032-A-0.flac"
    assert clips[0] == Clip(
        name, folder / "audio" / name, ("The sound of a dog.",), ("dog",), "freesound:100032"
    )
    with pytest.raises(AacselError, match="no fold 6"):
        read(folder, reader="esc50", folds=6)


def test_esc50_converted_to_another_format(tmp_path):
    table = "filename,fold,target,category,esc10,src_file,take\n1-7-A-0.wav,1,0,rain,True,7,A\n"
    file = put(tmp_path / "audio/1-7-A-0.ogg")
    assert read(put(tmp_path / "meta/esc50.csv", table)) == read(tmp_path)
    assert read(tmp_path)[0].audio == file


def test_clotho_origins_are_the_ids_that_wavcaps_bars():
    clips = read(shared("data/clotho"), split=["validation", "evaluation"])
    barred = json.loads(shared("data/wavcaps/blacklist_exclude_test_ac.json").read_text())
    expected = {f"freesound:{number}" for number in barred["FreeSound"] if number != "Not found"}
    assert {clip.origin for clip in clips} == expected | {None}
    assert read(shared("data/clotho/clotho_captions_evaluation.csv")) == clips[1045:]


def test_clotho_as_aac_datasets_keeps_it_and_with_broken_metadata(tmp_path, caplog):
    tables = tmp_path / "clotho_csv_files"
    put(tables / "clotho_captions_validation.csv", "file_name,caption_1\na.wav,Rain.\n")
    put(tables / "clotho_metadata_validation.csv", "<html>")
    file = put(tmp_path / "clotho_audio_files/validation/a.wav")
    assert read(tmp_path, split="validation") == [Clip("a.wav", file, ("Rain.",))]
    assert "overlap with other data sets may go unseen" in caplog.text
    with pytest.raises(AacselError, match=r"'split' is required\. Choose from: validation"):
        read(tmp_path)


AUDIOCAPS = "audiocap_id,youtube_id,start_time,caption\n"


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ("val.csv", "val/Y-bcdefghijk.wav"),
        ("val.csv", "audio/-bcdefghijk.flac"),
        ("dataset/val.csv", "waveforms/val/Y-bcdefghijk_30.000_40.000.wav"),
        ("Validation.csv", "audiocaps_val/-bcdefghijk_30000_40000.wav"),
        ("AUDIOCAPS/csv_files/val.csv", "AUDIOCAPS/audio_32000Hz/val/-bcdefghijk_30.flac"),
        ("AUDIOCAPS/csv_files_v1/val.csv", "AUDIOCAPS/audio_32000Hz/val/-bcdefghijk_30.flac"),
        ("csv_files_v2/val.csv", "audio_32000Hz/val/-bcdefghijk_30.flac"),
        ("dataset2.0/val.csv", "val/-bcdefghijk_30.wav"),
        ("val.csv", "val/72.wav"),
    ],
)
def test_audiocaps_finds_audio_under_its_usual_names(tmp_path, table, file):
    rows = "71,-bcdefghijk,30,Rain\n9,Ybcdefghijk,0,Wind\n72,-bcdefghijk,30,Drops\n"
    table, file = put(tmp_path / table, AUDIOCAPS + rows), put(tmp_path / file)
    put(file.with_name("Ybcdefghijk_50.wav"))
    expected = [
        Clip("-bcdefghijk", file, ("Rain", "Drops"), origin="youtube:-bcdefghijk"),
        Clip("Ybcdefghijk", None, ("Wind",), origin="youtube:Ybcdefghijk"),
    ]
    assert read(tmp_path, split="validation") == expected
    assert read(table) == expected


def test_audiocaps_versions_are_never_mixed(tmp_path, caplog):
    put(tmp_path / "dataset/val.csv", AUDIOCAPS + "1,abcdefghijk,0,Rain\n")
    for split in ("val", "test"):
        put(tmp_path / f"dataset2.0/{split}.csv", AUDIOCAPS + "1,abcdefghijk,0,Wind\rblows\n")
    file = put(tmp_path / "val/abcdefghijk_0.wav")
    assert read(tmp_path, split="val")[0].captions == ("Rain",)
    assert "dataset2.0, name it as the path" in caplog.text
    with pytest.raises(AacselError, match="split 'test'"):
        read(tmp_path, split="test")
    [clip] = read(tmp_path / "dataset2.0", split="val")
    assert (clip.captions, clip.audio) == (("Wind blows",), file)


def test_two_parts_of_a_video_never_share_a_file(tmp_path):
    put(tmp_path / "train.csv", AUDIOCAPS + "1,abcdefghijk,0,Rain\n2,abcdefghijk,30,Wind\n")
    put(tmp_path / "train/Yabcdefghijk.wav")
    file = put(tmp_path / "train/abcdefghijk_30.wav")
    assert {clip.name: clip.audio for clip in read(tmp_path)} == {
        "abcdefghijk_0": None,
        "abcdefghijk_30": file,
    }


def test_a_manifest_with_audiocaps_columns_may_have_any_start(tmp_path):
    [clip] = read(put(tmp_path / "m.csv", AUDIOCAPS + "1,abcdefghijk,0:30,Rain\n"))
    assert (clip.name, clip.captions) == ("abcdefghijk", ("Rain",))


def test_published_audiocaps_reads_as_its_references_do():
    folder = shared("data/audiocaps")
    clips = read(folder, split="val")
    assert {clip.name: clip.captions for clip in clips} == read_references(folder / "val.csv")
    assert sum(len(clip.captions) for clip in clips) == len(read_rows(folder / "val.csv"))
    with pytest.raises(AacselError, match=r"'split' is required\. Choose from: train, val"):
        read(folder)


def test_ids_that_a_spreadsheet_damaged_are_refused(tmp_path):
    put(tmp_path / "test.csv", AUDIOCAPS + "1,#NAME?,0,Rain\n")
    with pytest.raises(AacselError, match=r"line 2: '#NAME\?' is no YouTube id"):
        read(tmp_path)


@pytest.fixture
def wavcaps(tmp_path):
    """Three subsets, where FreeSound and SoundBible share an id, and the three blacklists."""
    root = tmp_path / "WavCaps"
    for file, ids in {
        "AudioSet_SL/as_final": ["YYbcdefghijk.wav", "Ytest-------.wav", "Ytrain------.wav"],
        "FreeSound/fsd_final": ["1", "2", "3", "4"],
        "FreeSound/fsd_final_2s": ["1"],
        "SoundBible/sb_final": ["2"],
    }.items():
        data = [{"id": i, "caption": f"Sound {i}.", "audio": "wav_path"} for i in ids]
        put(root / f"json_files/{file}.json", {"num_captions_per_audio": 1, "data": data})
    for name, videos, sounds in [
        ("test_ac", ["Ytest-------.wav"], ["2", "Not found"]),
        ("all_ac", ["Ytest-------.wav", "Ytrain------.wav"], ["2", "3"]),
        ("ub8k_esc50_vggsound", [], [4]),
    ]:
        barred = {"AudioSet": videos, "FreeSound": sounds}
        put(root / f"json_files/blacklist/blacklist_exclude_{name}.json", barred)
    return root


def kept(root, **options):
    return " ".join(clip.origin.partition(":")[2].strip("-") for clip in read(root, **options))


def test_wavcaps_finds_each_subsets_own_audio(wavcaps, tmp_path, caplog):
    deep = "Zip_files/AudioSet_SL/mnt/fast/nobackup/scratch4weeks/xm00178/WavCaps/data/waveforms"
    video = put(wavcaps / deep / "AudioSet_SL_flac/YYbcdefghijk.flac")
    put(tmp_path / "disk/2.flac")
    (wavcaps / "Audio").mkdir()
    (wavcaps / "Audio/SoundBible").symlink_to(tmp_path / "disk")
    (wavcaps / "Audio/loop").symlink_to(wavcaps)
    clips = read(wavcaps, blacklist=False)
    assert {clip.name: clip.audio for clip in clips if clip.audio} == {
        "AudioSet_SL/YYbcdefghijk.flac": video,
        "SoundBible/2.flac": wavcaps / "Audio/SoundBible/2.flac",
    }
    assert "no audio of FreeSound" in caplog.text
    assert read(wavcaps / "json_files/SoundBible/sb_final.json", reader="wavcaps") == clips[-1:]


def test_wavcaps_honours_its_blacklists(wavcaps, caplog):
    caplog.set_level(logging.INFO)
    assert kept(wavcaps) == "Ybcdefghijk train 1 3 4 2"
    assert "test_ac.json: 1 of AudioSet_SL, 1 of FreeSound, 0 of SoundBible" in caplog.text
    assert kept(wavcaps, blacklist="all_ac") == "Ybcdefghijk 1 4 2"
    assert kept(wavcaps, blacklist=False, subsets="fsd") == "1 2 3 4"
    with pytest.raises(AacselError, match="Did you mean 'all_ac'"):
        read(wavcaps, blacklist="al_ac")

    lists = wavcaps / "json_files/blacklist"
    put(lists / "mine.json", {"SoundBible": ["2"]})
    assert kept(wavcaps) == "Ybcdefghijk train 1 3 4"
    (lists / "blacklist_exclude_test_ac.json").unlink()
    assert kept(wavcaps) == "Ybcdefghijk 1"
    assert "has no blacklist" not in caplog.text
    lists.rename(wavcaps.parent / "elsewhere")
    assert kept(wavcaps) == "Ybcdefghijk test train 1 2 3 4 2"
    assert "has no blacklist" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("index,id\n0,3\n1,Not found\n2,4\n", "Ybcdefghijk test train 1 2 2"),
        ("Sound ID;id\r\n2.0;1\r\n", "Ybcdefghijk test train 1 3 4 2"),
        ("sound_id\n1\n3\n", "Ybcdefghijk test train 2 4 2"),
        ("index,id\n0,YYbcdefghijk.wav\n1,train------\n", "test 1 2 3 4 2"),
    ],
)
def test_a_blacklist_may_be_a_table(wavcaps, content, expected):
    assert kept(wavcaps, blacklist=put(wavcaps.parent / "list.csv", content)) == expected


def test_dcases_list_is_found_in_the_folder(wavcaps):
    put(wavcaps / "dcase2024_task6_excluded_freesound_ids.csv", "sound_id\n1\n4\n")
    assert kept(wavcaps) == "Ybcdefghijk train 3 2"


@pytest.mark.parametrize(
    "content",
    ["version https://git-lfs", "id\n1.2E+5\n", "id\n", "1\n3\n", ["1"], {"Freesond": ["1"]}],
)
def test_a_blacklist_that_cannot_be_understood_is_never_passed_over(wavcaps, content):
    put(wavcaps / "json_files/blacklist/blacklist_exclude_test_ac.json", content)
    with pytest.raises(AacselError, match="blacklist_exclude_test_ac"):
        read(wavcaps)


def test_overlap_between_wavcaps_and_audiocaps(wavcaps, tmp_path):
    table = put(tmp_path / "test.csv", AUDIOCAPS + "1,Ybcdefghijk,0,Rain\n")
    [overlap] = find_overlap(read(wavcaps), read(table))
    assert overlap.clip.name == "AudioSet_SL/YYbcdefghijk.flac"


def test_published_soundbible():
    clips = read(shared("data/wavcaps"))
    assert len(clips) == 1232
    assert clips[0] == Clip(
        "SoundBible/2219.flac", None, ("An airplane is landing.",), origin="soundbible:2219"
    )


@pytest.mark.parametrize(
    "manifest",
    [
        '{"audio_id": "x", "audio_path": "wavs/a.flac", "caption": "Rain."}',
        '{"audio_filepath": "wavs/a.flac", "duration": 3.5, "text": "Rain."}',
        '[{"file_name": "x", "audio": {"path": "wavs/a.flac"}, "caption": "Rain."}]',
        "clip_id;Path;Caption\nx;wavs\\a.flac;Rain.",
        "id,location,captions\n7,~/wavs/a.flac,Rain.",
        "file_name,caption\nwavs/a,Rain.",
        "file_name,caption\nwavs/a.wav,Rain.",
    ],
)
def test_manifests_as_people_write_them(tmp_path, monkeypatch, manifest):
    monkeypatch.setenv("HOME", str(tmp_path))
    file = put(tmp_path / "wavs/a.flac")
    [clip] = read(put(tmp_path / "manifest.txt", manifest))
    assert (clip.audio, clip.captions) == (file, ("Rain.",))


def test_a_manifest_may_give_origins(tmp_path):
    def origins(column, *cells):
        rows = "".join(f"{i}.wav,Rain.,{cell}\n" for i, cell in enumerate(cells))
        table = put(tmp_path / "m.csv", f"file_name,caption,{column}\n{rows}")
        return [clip.origin for clip in read(table)]

    assert origins("Freesound ID", "7.0", "", "NA") == ["freesound:7", None, None]
    assert origins("origin", "youtube:a-b", "freesound") == ["youtube:a-b", None]
