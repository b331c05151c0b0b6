"""METEOR and SPICE on the real jars."""

import json
import os
import runpy
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from aacsel.api import Caption
from aacsel.scoring.official import jvm, spice
from aacsel.scoring.official.meteor import Meteor
from aacsel.scoring.official.parts import FILES, PARTS
from aacsel.scoring.official.spice import Spice
from aacsel.scoring.tokenizer import prepare
from support import read_rows, shared

REFERENCES = [prepare("A dog barks at a passing car."), prepare("A loud dog is barking outside.")]
LOOP = "a dog barks and " * 22 + "a dog"


def scores(metric, captions):
    rows = metric.statistics(captions, {}).values
    (per_clip,) = metric.aggregate(rows, 1).values()
    (corpus,) = metric.aggregate(rows.sum(axis=0, keepdims=True), len(rows)).values()
    return per_clip, corpus[0]


def published_system(kind, step=1):
    """Every `step`th row of a published system, with our scores by clip and in all."""
    rows = read_rows(shared("data/official-scores/conette.csv"))[::step]
    references = [[prepare(row[f"caption_{n}"]) for n in range(1, 6)] for row in rows]
    return rows, *scores(kind(references), [prepare(row["caption_predicted"]) for row in rows])


@pytest.mark.slow
def test_a_whole_system_gets_its_published_meteor(real_tools):
    rows, per_clip, corpus = published_system(Meteor)
    published = json.loads(shared("data/official-scores/corpus.json").read_text())["conette"]
    assert per_clip == pytest.approx([float(row["meteor"]) for row in rows], abs=1e-6)
    assert corpus == pytest.approx(published["meteor"], abs=1e-6)


@pytest.mark.slow
def test_clips_get_their_published_spice(real_tools):
    """SPICE is a mean over clips, and parsing every reference takes five minutes."""
    rows, per_clip, corpus = published_system(Spice, step=8)
    published = [float(row["spice"]) for row in rows]
    assert per_clip == pytest.approx(published, abs=1e-6)
    assert corpus == pytest.approx(sum(published) / len(rows), abs=1e-6)


@pytest.mark.slow
def test_meteor_equals_the_jars_own_command_on_unusual_captions(real_tools, monkeypatch):
    """The jar runs here with its whole paraphrase table, and adds the clips up itself."""
    clips = [
        ("a dog barks at a passing car", "a dog barks at a passing car"),
        ("", "rain falls on a roof"),
        ("a number of persons are speaking", "several people talk"),
        ("a high-pitched noise at 3.5 khz in the u.s.", "a high pitched sound in america"),
        ("the café 's naïve guests", "guests of a coffee shop"),
        (LOOP, "a dog barks and a man speaks"),
    ]
    jar = [jvm.find_java(), "-Duser.language=en", "-jar", FILES["meteor/meteor-1.5.jar"].path]
    command = [*jar, "-", "-", "-stdio", "-l", "en", "-norm"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as original:
        counts = []
        for caption, reference in clips:
            print(f"SCORE ||| {reference} ||| {caption}", file=original.stdin, flush=True)
            counts.append(original.stdout.readline().strip())
        expected = original.communicate(" ||| ".join(["EVAL", *counts]) + "\n")[0].split()

    # The whole table would not fit in this heap.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -Xmx160m")
    captions, references = (
        [Caption(text, tuple(text.split())) for text in side] for side in zip(*clips, strict=True)
    )
    per_clip, corpus = scores(Meteor([[one] for one in references]), captions)

    assert [*per_clip, corpus] == pytest.approx(list(map(float, expected)), abs=1e-9)


@pytest.mark.parametrize("kind", [Meteor, Spice])
@pytest.mark.slow
def test_awkward_captions_in_a_decimal_comma_locale(real_tools, monkeypatch, kind):
    options = os.environ.get("JAVA_TOOL_OPTIONS", "")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"{options} -Duser.language=tr -Duser.country=TR")
    texts = ["a dog barks", "a\ndog\r|||\u2028barks\t", "", "?!", LOOP, "a dog \ud800 barks 🐕"]
    captions = [*map(prepare, texts), Caption("a dog barks", ("a\n", "dog\t", "barks"))]
    captions.append(captions[0])

    found, _ = scores(kind([REFERENCES] * len(captions)), captions)
    plain, broken, empty, marks, loop, odd, raw, last = found

    assert 0 < plain == broken == raw == last < 1
    assert empty == marks == 0
    assert loop > 0 and odd > 0

    # All of that is now on disk, and adding rows up takes no Java either.
    monkeypatch.setattr(jvm.subprocess, "Popen", lambda *_, **__: pytest.fail("Java started"))
    assert np.array_equal(scores(kind([REFERENCES] * len(captions)), captions)[0], found)


@pytest.mark.slow
def test_spice_parses_each_text_once_and_cuts_runaways(real_tools, monkeypatch, caplog):
    parsed = []
    ask = jvm.Worker.ask

    def spy(worker, verb, requests, description):
        parsed.extend(request[0] for request in requests if verb == "parse")
        return ask(worker, verb, requests, description)

    monkeypatch.setattr(jvm.Worker, "ask", spy)
    monkeypatch.setattr(spice, "MAX_WORDS", 8)
    scores(Spice([REFERENCES] * 2), [prepare("a dog barks")] * 2)
    scores(Spice([REFERENCES] * 2), [prepare("a dog barks"), prepare(LOOP * 50)])

    assert parsed == [
        "a dog barks",
        "a dog barks at a passing car",
        "a loud dog is barking outside",
        "a dog barks and a dog barks and",
    ]
    assert "only the first 8 words of 1 caption" in caplog.text


def test_spice_has_exactly_the_libraries_of_its_manifest(real_tools):
    with zipfile.ZipFile(FILES["spice/spice-1.0.jar"].path) as jar:
        manifest = jar.read("META-INF/MANIFEST.MF").decode().replace("\r\n ", "")
    named = {f"spice/{word}" for word in manifest.split() if word.startswith("lib/")}
    assert {file.place for file in PARTS["spice"].files} == {"spice/spice-1.0.jar", *named}


def test_the_shipped_jar_was_built_from_the_present_sources_for_java_11():
    build = runpy.run_path(str(Path(__file__).parents[2] / "scripts/build_workers.py"))
    with zipfile.ZipFile(jvm.WORKERS_JAR) as jar:
        assert jar.comment == build["sources_digest"](), "Run python scripts/build_workers.py"
        class_file_versions = {int.from_bytes(jar.read(n)[6:8], "big") for n in jar.namelist()}
    assert class_file_versions == {44 + jvm.OLDEST_JAVA}
