"""The two commands, and the quick checks that `--scorer auto` relies on."""

import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from aacsel.api import AacselError
from aacsel.cli.doctor import doctor
from aacsel.cli.setup import setup
from aacsel.scoring.official import install, jvm, parts
from aacsel.scoring.scorer import Scorer


def run(*arguments):
    app = typer.Typer()
    app.command()(setup)
    app.command()(doctor)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def checks():
    document = json.loads(run("doctor", "--json"))
    assert document["format"] == 1
    return {check.pop("name"): check for check in document["checks"]}


@pytest.fixture(autouse=True)
def stick(define_part, tmp_path, monkeypatch):
    """A folder with a small stand-in for METEOR, which is the only place that has one."""
    monkeypatch.setattr(install, "SOURCES", [])
    monkeypatch.setattr(install, "local_folders", list)
    define_part("meteor", {"meteor/meteor-1.5.jar": b"jar"})
    (tmp_path / "stick").mkdir()
    (tmp_path / "stick/meteor-1.5.jar").write_bytes(b"jar")
    return tmp_path / "stick"


def add_java(fake_program, version, release=True):
    java = fake_program("java", f"echo 'openjdk version \"{version}\" 2026-01-20' >&2")
    if release:
        (java.parent.parent / "release").write_text(f'JAVA_VERSION="{version}"\n')
    return java


@pytest.mark.slow
def test_doctor_names_the_command_that_mends_each_part(stick, fake_program, home):
    add_java(fake_program, "17.0.15")
    for name in ("meteor", "spice", "detector"):
        assert not checks()[name]["ready"]
        assert f"`aacsel setup {name}`" in run("doctor")

    assert "METEOR 1.5: installed" in run("setup", "METEOR", "--from", stick)
    assert "already in place" in run("setup", "meteor")
    assert checks()["meteor"] == {"ready": True, "detail": "METEOR 1.5"}
    assert parts.meteor_problem() is None

    (home / "parts/meteor/meteor-1.5.jar").write_bytes(b"JAR")
    assert "damaged meteor-1.5.jar" in checks()["meteor"]["detail"]


def test_setup_goes_on_after_a_part_fails(stick):
    with pytest.raises(AacselError, match="detector lacks echecker"):
        run("setup", "detector", "meteor", "--from", stick)
    document = json.loads(run("setup", "meteor", "--json"))
    assert (document["format"], document["parts"]) == (1, [{"name": "meteor", "installed": []}])


def test_offline_setup_asks_no_source(stick, tmp_path):
    install.SOURCES.append(install.Source("web", "", lambda *_: pytest.fail("downloaded")))
    for options in (["--offline"], ["--from", stick]):
        with pytest.raises(AacselError, match="allow downloads"):
            run("setup", "spice", *options)


def test_an_unknown_part():
    with pytest.raises(AacselError, match=r"'spise'\. Choose from meteor, spice, detector"):
        run("setup", "spise")


def test_without_java(stick, fake_program, caplog):
    run("setup", "meteor", "--from", stick)
    assert "install Java 11" in caplog.text
    assert not checks()["meteor"]["ready"]
    with pytest.raises(AacselError, match="Java is not on PATH"):
        Scorer([["a dog"]], "meteor")


@pytest.mark.parametrize("release", [True, False])
@pytest.mark.parametrize(
    ("version", "major"), [("1.8.0_292", 8), ("11.0.30-internal", 11), ("25", 25)]
)
def test_java_versions(fake_program, version, major, release):
    add_java(fake_program, version, release)
    java = checks()["java"]
    assert java["ready"] == (major >= 11)
    assert f"Java {major}" in java["detail"]
    assert (jvm.java_problem() is not None) == (release and major < 11)


def test_a_java_that_does_not_start(fake_program):
    fake_program("java", "exit 1")
    assert "does not start" in checks()["java"]["detail"]


def test_java_home_wins_unless_it_is_too_old(fake_program, tmp_path, monkeypatch):
    on_path = add_java(fake_program, "17")
    other = tmp_path / "other/bin/java"
    other.parent.mkdir(parents=True)
    other.touch(mode=0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "other"))
    assert jvm.find_java() == other
    (tmp_path / "other/release").write_text('JAVA_VERSION="1.8.0"')
    assert jvm.find_java() == on_path


def test_the_quick_checks_and_commands_import_nothing_heavy():
    script = """
import sys, aacsel.cli.setup, aacsel.cli.doctor, aacsel.builtin.aac_metrics
from aacsel.scoring.official import parts
assert parts.meteor_problem() and parts.spice_problem() and parts.detector_problem()
print({"torch", "transformers", "numpy", "aac_metrics"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
