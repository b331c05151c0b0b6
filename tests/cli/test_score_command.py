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

ESTIMATED = ["spice", "spider", "fer", "spider_fl"]


@pytest.fixture
def score(cli):
    write_systems(good=GOOD, broken=BROKEN)
    return lambda *words: cli("score", *words, "--refs", "refs.csv")


def test_json_keeps_to_its_contract(score):
    report = score("good.csv", "broken.csv", "--json").json
    assert report["format"] == 1
    assert "spice-estimate" in report["signature"]
    assert "aacsel setup" in report["absent"]["meteor"]
    for system, name in zip(report["systems"], ("good", "broken"), strict=True):
        assert (system["name"], system["clips"], system["estimated"]) == (name, 4, ESTIMATED)
        assert list(system["scores"]) == list(system["intervals"])
        assert all(
            low <= system["scores"][m] <= high for m, (low, high) in system["intervals"].items()
        )


def test_the_table_marks_estimates_and_shows_each_flag_with_its_reason(score):
    lines = {line.split()[0]: line for line in score("broken.csv").out.splitlines() if line}
    marked = [
        name for name in ("CIDEr-D", "SPICE", "SPIDEr", "FER", "SPIDEr-FL") if "≈" in lines[name]
    ]
    assert marked == ["SPICE", "SPIDEr", "FER", "SPIDEr-FL"]
    assert lines["dog.wav"].split(None, 1)[1] == "unfinished ending  a dog barks in a yard and a"


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        ("markdown", [r"| a\_b\&\[c\] |", "| ≈1."]),
        ("LaTeX", [r"a\_b\&{[}c{]} & ", r"$\approx$1.", r"$\approx$ rests on"]),
        ("latex-full", [r"a\_b\&{[}c{]} & ", "BLEU-1", r"\footnotesize $\approx$ rests on"]),
        ("csv", ["a_b&[c],4,", "spider_fl_high", " ".join(ESTIMATED)]),
    ],
)
def test_tables_for_papers_escape_names_and_mark_estimates(score, form, parts):
    write_predictions("a_b&[c].csv", GOOD)
    table = score("a_b&[c].csv", "broken.csv", "--table", form).out
    assert [part for part in parts if part not in table] == []


def test_users_text_stays_text_in_a_terminal_and_a_spreadsheet(score):
    Path("odd.json").write_text(json.dumps(GOOD | {"dog.wav": "=1+1 [/bold] :dog: \x1b[2J and a"}))
    shown = score("odd.json", "--per-clip", "clips.csv").out
    assert "=1+1 [/bold] :dog:" in shown
    assert "\x1b" not in shown
    row = read_rows("clips.csv")[0]
    assert list(row)[:4] == ["system", "file_name", "caption", "bleu_1"]
    assert (row["caption"][:5], row["estimated"].split(), row["fer"]) == ("'=1+1", ESTIMATED, "1.0")


def test_standard_input_with_its_own_references(cli, score, monkeypatch):
    rows = [{"id": n, "prediction": GOOD[n], "references": REFERENCES[n]} for n in GOOD]
    lines = "\n".join(map(json.dumps, rows)).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
    piped = cli("score", "-", "--json").json["systems"][0]
    assert piped == score("good.csv", "--json").json["systems"][0] | {"name": "stdin"}


def test_files_with_different_references_are_not_ranked_together(cli):
    for name, reference in (("a", "rain falls"), ("b", "wind blows")):
        Path(f"{name}.csv").write_text(f"file,prediction,ref1\nx,rain,{reference}\ny,dog,a dog\n")
    assert "different references for 'x'" in cli("score", "a.csv", "b.csv").refusal


def test_other_clips_are_refused_unless_the_overlap_is_asked_for(score):
    write_predictions("part.csv", dict(list(GOOD.items())[1:]) | {"new.wav": "wind"})
    assert "1 is missing from it: 'dog.wav'" in score("part.csv").refusal
    outcome = score("good.csv", "part.csv", "--overlap", "--json")
    whole, part = outcome.json["systems"]
    assert (whole["clips"], whole["scores"]) == (3, part["scores"])
    assert "only the 3 shared clips of 4" in outcome.err


def test_likely_mistakes_are_scored_with_a_warning(cli, score):
    write_predictions("copied.csv", {name: texts[0] for name, texts in REFERENCES.items()})
    write_predictions("raw.csv", {name: f"<sos> {text} <eos>" for name, text in GOOD.items()})
    write_predictions("joined.json", {n: " | ".join(ts * 4) for n, ts in REFERENCES.items()})
    assert "4 of 4 predictions are references" in score("copied.csv").err
    assert "tokens such as <sos>" in score("raw.csv").err
    assert "several joined" in cli("score", "good.csv", "--refs", "joined.json").err
    assert score("good.csv").err == ""


def test_combine_writes_to_standard_output_and_needs_clip_names(cli, score):
    combined = cli("combine", "good.csv", "broken.csv", "--weights", "1e308,1e307", "-o", "-")
    assert combined.out == Path("good.csv").read_text()
    Path("unnamed.csv").write_text("caption_predicted,caption_1\nrain,rain falls\n")
    assert "no clip names" in cli("combine", "unnamed.csv", "unnamed.csv").refusal


def test_near_names_are_accepted_with_a_note(score):
    write_predictions("near.csv", {f"audio/{name[:-4]}": text for name, text in GOOD.items()})
    outcome = score("near.csv", "good.csv", "--json")
    assert "matched 4 names by ignoring folders" in outcome.err
    assert outcome.json["systems"][0]["scores"] == outcome.json["systems"][1]["scores"]


def test_one_clip_needs_a_corpus_and_then_scores_as_it_does_within_it(score):
    write_predictions("one.csv", {"dog.wav": GOOD["dog.wav"]})
    assert "needs a corpus" in score("one.csv", "--overlap").refusal
    (alone,) = score("one.csv", "--overlap", "--corpus", "refs.csv", "--json").json["systems"]
    score("good.csv", "--per-clip", "clips.csv")
    assert alone["scores"]["cider_d"] == pytest.approx(float(read_rows("clips.csv")[0]["cider_d"]))
    assert alone["intervals"] == {}


def test_files_of_one_name_are_told_apart(score):
    for folder in "ab":
        write_predictions(f"{folder}/preds.csv", GOOD)
    report = score("a/preds.csv", "b/preds.csv", "good.csv", "good.csv", "--json").json
    assert [s["name"] for s in report["systems"]] == ["a/preds", "b/preds", "good (3)", "good (4)"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv: cannot be read"),
        ("good.csv --metrics cidr", "Did you mean 'cider_d'"),
        ("good.csv --metrics meteor", "aacsel setup"),
        ("good.csv --scorer official --metrics spider", "aacsel setup"),
        ("good.csv --scorer exact", "Choose from: auto, builtin, official"),
        ("good.csv --baseline other", "unknown baseline"),
        ("good.csv --per-clip refs.csv", "is also an input"),
        ("refs.csv", "Pass references with --refs"),
    ],
)
def test_bad_input_exits_2_with_the_fix(score, words, message):
    assert message in score(*words.split()).refusal


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "select --help",
        "plugins",
        "score good.csv --refs refs.csv --scorer builtin",
        "select good.csv broken.csv --refs refs.csv --strategy all",
        "combine good.csv broken.csv",
    ],
)
def test_commands_on_caption_files_import_no_torch(score, words):
    command = [sys.executable, "-X", "importtime", "-m", "aacsel", *words.split()]
    log = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "aacsel" in imported
    assert not imported & {"torch", "transformers", "nltk"}
    if words.startswith("score"):
        assert "aacsel.models" not in log


def test_a_papers_table_keeps_the_column_that_it_is_ranked_by():
    report = aacsel.score(
        {"good": GOOD, "broken": BROKEN}, REFERENCES, by="bleu_4", scorer="builtin"
    )
    header = next(
        line for line in aacsel.format_scores(report, "latex").splitlines() if "&" in line
    )
    assert "BLEU-4" in header and "BLEU-1" not in header
