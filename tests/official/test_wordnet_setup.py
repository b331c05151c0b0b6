"""WordNet as a part. The download is the real data, zipped as nltk's is, served on loopback."""

import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import nltk
import pytest

from aacsel.api import AacselError
from aacsel.scoring.official import install, parts, wordnet
from support import require

PLACE = "wordnet/corpora/wordnet.zip"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(install, "SOURCES", [])
    monkeypatch.setattr(install, "local_folders", list)


@pytest.fixture
def archive(offline, tmp_path, monkeypatch, define_part):
    """wordnet.zip, on a machine where nltk has no data."""
    real = wordnet.own_copy()
    require(real and Path(str(real)).is_dir(), "nltk has no unpacked WordNet")
    path = tmp_path / "served/wordnet.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("wordnet/", "")
        for member in Path(str(real)).iterdir():
            file.write(member, f"wordnet/{member.name}")
    define_part("wordnet", {PLACE: path.read_bytes()})
    monkeypatch.setattr(nltk.data, "path", [])
    return path


def finding(cli):
    return next(c for c in cli("doctor", "--json").json["checks"] if c["name"] == "wordnet")


@pytest.mark.slow
def test_setup_downloads_a_wordnet_that_nltk_reads(archive, cli, monkeypatch):
    assert "`aacsel setup wordnet`" in finding(cli)["detail"]
    with pytest.raises(AacselError, match="`aacsel setup wordnet`"):
        wordnet.open_wordnet()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/wordnet.zip"
        install.SOURCES.append(install.web("test", "", address))
        placed = cli("setup", "wordnet", "--json").json["parts"]
        server.shutdown()
    assert placed == [{"name": "wordnet", "installed": [PLACE]}]
    assert "automobile" in wordnet.open_wordnet().synsets("car")[0].lemma_names()
    assert finding(cli) == {"name": "wordnet", "ready": True, "detail": "WordNet 3.0"}


@pytest.mark.slow
def test_setup_from_a_folder_checks_the_checksum(archive, cli):
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-1] + b"x")
    assert "wrong checksum" in cli("setup", "wordnet", "--from", archive.parent).refusal
    archive.write_bytes(whole)
    assert "WordNet 3.0: installed" in cli("setup", "wordnet", "--from", archive.parent).out


def test_a_folder_of_scoring_tools_alone_still_serves_a_bare_setup(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [])
    for name in ("meteor", "spice", "detector"):
        monkeypatch.setitem(parts.PARTS, name, parts.Part(name, name, (), False))
    outcome = cli("setup", "--from", tmp_path)
    assert (outcome.code, "lacks wordnet.zip" in outcome.err) == (0, True)
    assert "lacks wordnet.zip" in cli("setup", "--json").refusal


def test_nltks_own_copy_is_used_as_it_is(cli, home):
    require(wordnet.own_copy(), "nltk has no WordNet")
    assert "already in place" in cli("setup", "wordnet").out
    assert not home.exists()


def test_a_broken_copy_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "nltk_data/corpora/wordnet").mkdir(parents=True)
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path / "nltk_data")])
    assert "nltk_data/corpora/wordnet: nltk cannot read" in finding(cli)["detail"]
