"""`aacsel compare`, and `aacsel score --errors`."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import aacsel
from aacsel.data.captions import write_predictions
from samples import BROKEN, GOOD, REFERENCES, write_systems
from support import read_rows

MISHEARD = GOOD | {"dog.wav": "a cat meows in a yard", "car.wav": "a vehicle passes by quickly now"}
QUICK = ("--metrics", "cider_d")


@pytest.fixture
def run(cli):
    write_systems(good=GOOD, broken=BROKEN, misheard=MISHEARD)
    return lambda *words: cli(*words, "--refs", "refs.csv")


def test_the_differences_and_clips_are_those_of_score(run):
    files = ("good.csv", "misheard.csv")
    found = run("compare", *files, "--json").json
    scored = run("score", *files, "--baseline", "good", "--per-clip", "clips.csv", "--json").json
    a, b = scored["systems"]
    assert (found["a"], found["b"], found["by"]) == ("good", "misheard", "spider_fl")
    assert (found["signature"], found["estimated"]) == (scored["signature"], a["estimated"])
    assert found["differences"] == {
        metric: {"a": a["scores"][metric], "b": b["scores"][metric], **gap}
        for metric, gap in b["versus_baseline"].items()
    }
    clips = {(r["system"], r["file_name"]): float(r["spider_fl"]) for r in read_rows("clips.csv")}
    fluent = {"flag": None, "details": {}}
    for key, clip in (("lost", "dog.wav"), ("gained", "car.wav")):
        assert found[key] == [
            {
                "clip": clip,
                "difference": clips["misheard", clip] - clips["good", clip],
                "a": {"caption": GOOD[clip], "score": clips["good", clip], **fluent},
                "b": {"caption": MISHEARD[clip], "score": clips["misheard", clip], **fluent},
                "references": list(REFERENCES[clip]),
            }
        ]
    assert found["clip_counts"] == {"better": 1, "worse": 1, "same": 2}
    dog = next(sound for sound in found["sounds"] if sound["sound"] == "dog")
    assert (dog["a"]["named"], dog["b"]["named"], dog["b"]["instead"]) == (1, 0, {"cat": 1})
    assert dog["difference"] == found["lost"][0]["difference"]
    in_python = aacsel.compare(GOOD, MISHEARD, REFERENCES).to_json()
    assert json.loads(json.dumps(in_python)) == found | {"a": "system (1)", "b": "system (2)"}


def test_the_text_has_the_verdict_both_captions_and_the_references(run):
    write_predictions("odd.json", BROKEN | {"bell.wav": "[/bold] \x1b[2J a siren"})
    shown = run("compare", "good.csv", "odd.json", "--clips", 3).out
    assert shown.splitlines()[1].startswith("B is worse than A by ≈")
    for part in (GOOD["dog.wav"], "yard and a [≈unfinished ending]", *REFERENCES["dog.wav"]):
        assert part in shown
    assert "[/bold]" in shown and "\x1b" not in shown and "Gained most" not in shown
    assert ["siren", "0", "0", "0", "0", "1", "-"] in [line.split() for line in shown.splitlines()]


def test_a_clip_gets_the_reason_of_broken_where_that_is_scored(run):
    write_systems(echo=GOOD | {"dog.wav": "a sneeze followed by a sneeze"})
    words = ["compare", "good.csv", "echo.csv", "--resamples", 0, "--metrics"]
    assert "a sneeze [≈repeated event]" in run(*words, "cider_d", "--by", "broken").out
    assert run(*words, "cider_d,fer", "--json").json["lost"][0]["b"]["flag"] is None


def test_fail_below_exits_3_only_beyond_the_limit(run):
    def outcome(a, b, limit, *more):
        return run("compare", f"{a}.csv", f"{b}.csv", "--fail-below", limit, "--json", *more)

    loss = -outcome("good", "broken", 9, *QUICK).json["differences"]["cider_d"]["difference"]
    failed = outcome("good", "broken", loss - 1e-6, *QUICK)
    assert (failed.code, json.loads(failed.out)["failed"]) == (3, True)
    assert "broken is worse than good" in failed.err and "CIDEr-D" in failed.err
    assert outcome("good", "broken", loss, *QUICK).code == 0
    assert outcome("broken", "good", 0, *QUICK).code == 0
    assert outcome("good", "good", 0, *QUICK).json["clip_counts"]["same"] == 4
    # More flagged captions are worse, and --by is scored even if --metrics lacks it.
    assert outcome("good", "broken", 0.4, "--by", "FER", *QUICK, "--resamples", 0).code == 3
    better = outcome("broken", "good", 0, "--by", "fer", *QUICK).json
    assert [clip["clip"] for clip in better["gained"]] == ["dog.wav", "rain.wav"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fail-below", "-0.01"], "Try 0.01"),
        (["--fail-below", "nan"], "must be a number"),
        (["--by", "spidr"], "spider"),
        (["--clips", "-1"], "cannot be negative"),
    ],
)
def test_bad_settings_are_refused(run, words, message):
    assert message in run("compare", "good.csv", "broken.csv", *words).refusal


def test_files_are_read_as_score_reads_them(run):
    rows = [{"id": c, "first": GOOD[c], "second": MISHEARD[c]} for c in list(GOOD)[:3]]
    Path("two.json").write_text(json.dumps(rows))
    words = ("compare", "good.csv", "two.json", "--caption-field", "second", *QUICK, "--json")
    assert "missing" in run(*words).refusal
    found = run(*words, "--overlap").json
    assert (found["clips"], found["lost"][0]["b"]["caption"]) == (3, MISHEARD["dog.wav"])


def test_compare_needs_no_torch(run):
    code = (
        "import sys, aacsel; aacsel.compare('good.csv', 'broken.csv', 'refs.csv').to_json(); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_score_shows_errors_by_sound_only_when_asked(run):
    words = ("score", "good.csv", "misheard.csv", *QUICK)
    assert "errors" not in run(*words, "--json").json["systems"][0]
    good, misheard = (s["errors"] for s in run(*words, "--errors", "--json").json["systems"])
    assert [one["sound"] for one in good] == [one["sound"] for one in misheard]
    assert {
        **{"sound": "dog", "clips": 1, "named": 0, "missed": 1, "added": 0},
        **{"instead": {"cat": 1}, "missed_clips": ["dog.wav"], "added_clips": []},
    } in misheard
    shown = run(*words, "--errors").out.split("misheard: errors by sound")[1]
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {"dog 1 0 0% 1 0 cat 1", "car 1 0 0% 1 0", "cat 0 0 - 0 1"} < set(lines)
    assert "both print" in run(*words, "--errors", "--table", "csv").refusal


def test_tags_count_from_a_pipe_and_from_a_project(cli, run, monkeypatch):
    rows = [
        f"{clip},{text},{'Cat;field-recording' if clip == 'dog.wav' and not place else ''}\n"
        for clip, texts in REFERENCES.items()
        for place, text in enumerate(texts)
    ]
    Path("tagged.csv").write_text("file_name,caption,tags\n" + "".join(rows))
    Path("ensembles.toml").write_text('data.validation = "tagged.csv"')
    stream = io.TextIOWrapper(io.BytesIO(Path("tagged.csv").read_bytes()))
    monkeypatch.setattr(sys, "stdin", stream)
    for refs in (["--refs", "-"], []):
        (system,) = cli("score", "misheard.csv", *refs, *QUICK, "--errors", "--json").json[
            "systems"
        ]
        added = {one["sound"] for one in system["errors"] if one["added"]}
        assert system["errors"] and "cat" not in added
