"""Files in other programs' layouts, through the commands and a saved project."""

import json
from pathlib import Path

import pytest

import aacsel
from aacsel.data.captions import write_predictions, write_references

SOUNDS = ["a dog barks", "rain falls", "a bell rings", "wind blows", "a car passes", "birds sing"]
SAID = {f"clip {i}.wav": f"{sound} softly" for i, sound in enumerate(SOUNDS)}
TRUE = {clip: (text.replace("softly", "loudly"), f"outside {text}") for clip, text in SAID.items()}
QUICK = ("--metrics", "cider_d", "--resamples", "0", "--scorer", "builtin", "--json")


def save(name, records):
    Path(name).write_text(json.dumps(records))


@pytest.fixture
def files(cli):
    write_predictions("clean.csv", SAID)
    write_references(Path("clean-refs.csv"), TRUE)
    save("a.json", [{"wav": c, "beam": t, "greedy": f"so so {t}"} for c, t in SAID.items()])
    rows = enumerate(TRUE.items())
    save("refs.json", [{"id": f"h{i}", "raw": c, "ann": t[0], "bob": t[1]} for i, (c, t) in rows])
    return ("--caption-field", "beam", "--reference-field", "ann", "--reference-field", "bob")


def scores(outcome):
    return [system["scores"] for system in outcome.json["systems"]]


def test_named_fields_score_as_clean_files_do(cli, files):
    [clean] = scores(cli("score", "clean.csv", "--refs", "clean-refs.csv", *QUICK))
    given = ("score", "a.json", "clean.csv", "--refs", "refs.json", *QUICK)
    assert "--caption-field" in cli(*given).refusal
    assert scores(cli(*given, *files)) == scores(cli(*given, *files, "--name-field", "raw"))
    assert scores(cli(*given, *files)) == [clean, clean]
    for flag in ("--name-field", "--caption-field", "--reference-field"):
        assert "field 'typo'" in cli(*given, *files, flag, "typo").refusal
    fields = {"caption_field": "beam", "reference_field": ["ann", "bob"]}
    report = aacsel.score("a.json", "refs.json", metrics="cider_d", resamples=0, **fields)
    assert report.to_json()["systems"][0]["scores"] == clean
    assert aacsel.combine(["a.json", "clean.csv"], caption_field="beam") == SAID


def test_a_saved_project_works_as_it_was_made(cli, files):
    given = ("select", "a.json", "clean.csv", "--refs", "refs.json", "--strategy", "all", "--json")
    made = cli(*given, *files, "--save", "x").json
    assert cli("select", "--ensemble", "x", "--json").json["scores"] == made["scores"]
    assert cli("combine", "--ensemble", "x", "--json").json["captions"] == SAID
    assert cli("score", "clean.csv", *QUICK).code == 0


def test_names_are_found_in_whichever_field_matches(cli, files):
    records = [
        {"id": f"q{i}", "title": c[:-4], "caption": t} for i, (c, t) in enumerate(SAID.items())
    ]
    save("b.json", records)
    Path("lines.txt").write_text("\n".join(SAID.values()))
    outcome = cli("score", "b.json", "lines.txt", "clean.csv", "--refs", "clean-refs.csv", *QUICK)
    first, *others = scores(outcome)
    assert others == [first, first]
    assert "names from 'title'" in outcome.err


def test_the_short_file_is_named(cli, files):
    write_predictions("pilot.csv", dict(list(SAID.items())[:4]))
    outcome = cli(
        "score", "clean.csv", "pilot.csv", "--refs", "clean-refs.csv", "--overlap", *QUICK
    )
    assert "4 shared clips of 6: pilot.csv has 4." in outcome.err


@pytest.mark.slow
def test_the_other_commands_take_the_flags(cli, files):
    given = ("a.json", "clean.csv", *files)
    quick = ("--refs", "refs.json", "--metrics", "cider_d")
    assert cli("compare", *given, *quick).code == 0
    assert cli("report", *given, *quick, "--no-search").code == 0
    assert cli("combine", *given, "--json").json["captions"] == SAID
    preview = cli("augment", "refs.json", "--name-field", "raw", *files[2:], "--json").json
    assert {clip["name"] for clip in preview["clips"]} == set(SAID)


def test_init_reads_a_file_without_an_extension_if_it_is_named(cli, files):
    Path("decoded").write_text("".join(f"{clip}\t{text}\n" for clip, text in SAID.items()))
    assert "Skipped decoded: not named as a caption file" in cli("init", "-o", "-").err
    assert "[models.decoded]" in cli("init", ".", "decoded", "-o", "-").out


def test_select_and_its_project_read_a_failed_run_as_one(cli, files):
    for name, ran in (("good.json", True), ("failed.json", False)):
        save(name, [{"wav": c, "caption": TRUE[c][0], "mine": t * ran} for c, t in SAID.items()])
    given = ("select", "failed.json", "good.json", "--refs", "clean-refs.csv", "--strategy", "all")
    cli(*given, "--save", "x")
    assert Path("ensembles.toml").read_text().count('caption_field = "mine"') == 2
    assert cli("combine", "--ensemble", "x", "--json").json["captions"] == SAID
    outcome = cli("score", "failed.json", *QUICK)
    assert scores(outcome) == [{"cider_d": 0}]
