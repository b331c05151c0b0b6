from aacsel.api import Clip
from aacsel.data import overlap
from aacsel.data.overlap import find_overlap
from aacsel.data.sources import DataSource


def saved(path, content, *captions):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return Clip(path.name, path, captions)


def pairs(training, held_out):
    return [(o.clip.name, o.held_out.name, o.reason) for o in find_overlap(training, held_out)]


def test_overlap_by_file_content_or_origin_and_never_by_name_alone(tmp_path):
    content = bytes(100_000)
    held_out = [
        saved(tmp_path / "test/a.wav", content, "Rain."),
        saved(tmp_path / "test/empty.wav", b""),
        Clip("b.wav", None, ("Wind.",), origin="freesound:7"),
        Clip("gone.wav", tmp_path / "gone.wav"),
    ]
    (tmp_path / "link.wav").symlink_to(tmp_path / "test/a.wav")
    training = [
        Clip("link.wav", tmp_path / "link.wav"),
        saved(tmp_path / "train/copy.wav", content),
        saved(tmp_path / "train/a.wav", content[:-1] + b"x", "Rain."),
        saved(tmp_path / "train/b.wav", b"other", "A dog."),
        saved(tmp_path / "train/void.wav", b""),
        Clip("7.flac", origin="freesound:7"),
        Clip("Y7.flac", origin="youtube:7"),
        saved(tmp_path / "more/b.wav", b"third", "wind"),
    ]
    assert pairs(training, held_out) == [
        ("link.wav", "a.wav", "the same file"),
        ("copy.wav", "a.wav", "files with the same content"),
        ("7.flac", "b.wav", "the same recording, freesound:7"),
        ("b.wav", "b.wav", "the same name and captions"),
    ]


def test_files_of_one_size_are_not_read_in_full(tmp_path, monkeypatch):
    clips = [saved(tmp_path / f"{i}.wav", bytes([i]) * 20_000) for i in range(20)]
    monkeypatch.setattr(overlap, "filecmp", None)
    assert pairs(clips[:10], clips[10:]) == []


def test_generated_splits_overlap_only_with_themselves():
    def generate(split):
        setting = {"reader": "soundscapes", "split": split, "clips": 20}
        return DataSource.from_setting(setting, "data").read()

    assert len(pairs(generate("a"), generate("a"))) == 20
    assert pairs(generate("a"), generate("b")) == []
