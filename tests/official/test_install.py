"""Getting the parts. Downloads come from a server on loopback, never from the real sources."""

import io
import re
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from aacsel.api import AacselError
from aacsel.scoring.official import install, parts
from aacsel.scoring.official.parts import FILES

JAR, MODELS = "spice/spice-1.0.jar", "spice/lib/stanford-corenlp-3.6.0-models.jar"
CONTENTS = {JAR: b"jar " * 500, MODELS: b"models " * 500}
DEFAULT_SOURCES = list(install.SOURCES)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A user with no copies of anything, and no source to download from."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("AAC_METRICS_CACHE_PATH", "FENSE_DATA", "TORCH_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(install, "SOURCES", [])
    return tmp_path / "user"


@pytest.fixture
def part(define_part):
    return define_part("spice", CONTENTS)


@pytest.fixture
def server(monkeypatch):
    """Serves `files`. A path in `cuts` loses its second half that many times."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path[1:]
            served.requests.append(path)
            if path not in served.files:
                return self.send_error(404)
            body = served.files[path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            cut = served.requests.count(path) <= served.cuts.get(path, 0)
            self.wfile.write(body[: len(body) // 2] if cut else body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.cuts, served.requests = dict(CONTENTS), {}, []
        served.add = lambda path: install.SOURCES.append(
            install.web("test", "", f"http://127.0.0.1:{served.server_port}/{path}")
        )
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for name, data in members.items():
            file.writestr(name, data)
    return content.getvalue()


def installed(home):
    files = [p for p in (home / "parts").rglob("*") if p.is_file() and p.name != ".lock"]
    return {path.relative_to(home / "parts").as_posix(): path.read_bytes() for path in files}


def test_a_second_setup_fetches_only_what_is_damaged(part, server, home):
    server.add("{place}")
    assert install.install(part) == list(part.files)
    assert install.install(part) == []

    put(home / "parts" / JAR, CONTENTS[JAR].upper())
    put(home / "parts/spice/.0123.part", b"left by a killed run")
    assert [file.place for file in install.install(part)] == [JAR]
    assert server.requests == [JAR, MODELS, JAR]
    assert installed(home) == CONTENTS


def test_a_truncated_download_is_fetched_again(part, server, home):
    server.add("{place}")
    server.cuts[MODELS] = 1
    install.install(part)
    assert server.requests == [JAR, MODELS, MODELS]
    assert installed(home) == CONTENTS


def test_a_truncated_archive_is_fetched_again(part, server, home):
    server.files["all.zip"], server.cuts["all.zip"] = archive(CONTENTS), 2
    server.add("all.zip")
    install.install(part)
    assert server.requests == ["all.zip"] * 3
    assert installed(home) == CONTENTS


def test_a_file_that_stays_wrong_is_never_installed(part, server, home):
    server.add("{place}")
    server.files[MODELS] = CONTENTS[MODELS].upper()
    with pytest.raises(AacselError, match=r"(?s)models.jar.*wrong checksum.*--from FOLDER"):
        install.install(part)
    assert installed(home) == {JAR: CONTENTS[JAR]}
    assert "aacsel setup spice" in parts.spice_problem()


def test_the_next_source_follows_one_that_refuses(part, server, home):
    server.add("gone.zip")
    server.add("{place}")
    install.install(part)
    assert server.requests == ["gone.zip", JAR, MODELS]
    assert installed(home) == CONTENTS


def test_copies_of_aac_metrics_and_maven_are_reused(part, server, user, home):
    server.add("{place}")
    put(user / ".cache/aac-metrics" / JAR, CONTENTS[JAR])
    put(user / ".cache/aac-metrics" / MODELS, CONTENTS[MODELS][:100])
    maven = user / ".m2/repository/edu/stanford/nlp/stanford-corenlp/3.6.0"
    put(maven / "stanford-corenlp-3.6.0-models.jar", CONTENTS[MODELS])
    install.install(part)
    assert (installed(home), server.requests) == (CONTENTS, [])


def test_aac_metrics_detector_is_reused(define_part, user, home):
    contents = {"detector/echecker.ckpt": b"weights"}
    put(user / ".cache/torch/hub/fense_data/echecker.ckpt", b"weights")
    install.install(define_part("detector", contents))
    assert installed(home) == contents


def test_pycocoevalcaps_copies_are_reused(home):
    pytest.importorskip("pycocoevalcap")
    install.install(parts.PARTS["meteor"])
    assert parts.files_problem(parts.PARTS["meteor"], checksums=True) is None


def test_an_offline_folder_may_hold_files_and_archives(part, server, tmp_path, home):
    server.add("{place}")
    put(tmp_path / "stick/deep/down/spice-1.0.jar", CONTENTS[JAR])
    put(tmp_path / "stick/broken.zip", b"PK")
    with pytest.raises(AacselError, match=r"(?s)lacks stanford-corenlp.*broken.zip"):
        install.install(part, tmp_path / "stick", download=False)

    put(tmp_path / "stick/corenlp.zip", archive({f"../{MODELS}": CONTENTS[MODELS], "other": b"x"}))
    install.install(part, tmp_path / "stick", download=False)
    assert (installed(home), server.requests) == (CONTENTS, [])


def test_bad_folders_are_named(part, tmp_path, home):
    with pytest.raises(AacselError, match="absent: not a folder"):
        install.install(part, tmp_path / "absent")
    home.write_text("a file")
    with pytest.raises(AacselError, match=r"cannot be written.*AACSEL_HOME"):
        install.install(part)


def use_default_source(name):
    install.SOURCES.extend(source for source in DEFAULT_SOURCES if source.name == name)


@pytest.mark.slow
def test_pip_fetches_the_wheel(define_part, tmp_path, monkeypatch, home):
    pytest.importorskip("pip")
    wheel = {
        f"pycocoevalcap/{JAR}": CONTENTS[JAR],
        "pycocoevalcap-1.2.dist-info/METADATA": (
            "Metadata-Version: 2.1\nName: pycocoevalcap\nVersion: 1.2\n"
        ),
        "pycocoevalcap-1.2.dist-info/WHEEL": "Wheel-Version: 1.0\n",
    }
    put(tmp_path / "wheels/pycocoevalcap-1.2-py3-none-any.whl", archive(wheel))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    use_default_source("pip")
    install.install(define_part("spice", {JAR: CONTENTS[JAR]}))
    assert installed(home) == {JAR: CONTENTS[JAR]}


def test_maven_is_asked_by_artifact_name_if_present(define_part, fake_program, home):
    part = define_part(
        "spice", {MODELS: b"-Dartifact=edu.stanford.nlp:stanford-corenlp:3.6.0:jar:models"}
    )
    use_default_source("Maven")
    with pytest.raises(AacselError, match="Maven is not installed"):
        install.install(part)
    fake_program("mvn", "echo '[ERROR] no such artifact'; exit 1")
    with pytest.raises(AacselError, match=r"Maven failed: .* no such artifact"):
        install.install(part)
    fake_program("mvn", 'printf %s "$3" > "${4#*=}/stanford-corenlp-3.6.0-models.jar"')
    install.install(part)
    assert list(installed(home)) == [MODELS]


def test_every_file_has_a_source():
    assert [
        f for f in FILES.values() if not any(re.match(s.holds, f.place) for s in DEFAULT_SOURCES)
    ] == []
