"""What leaves a selection: its table, the caveats on its figures, and a saved ensemble's files."""

import csv
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import aacsel
from aacsel.data.captions import read_predictions, write_predictions
from aacsel.ensembles.reranker import Reranker
from aacsel.report.selections import held_out_caveats
from caption_pools import fit_reranker, made_up_pool, write_pool

ACCURACIES = {"a": 0.8, "b": 0.7, "c": 0.7}


def project(names, more="", test="test"):
    models = "".join(
        f'models."{n}".predictions = {{ validation = "val/{n}.csv", test = "{test}/{n}.csv" }}\n'
        for n in names
    )
    Path("ensembles.toml").write_text(f'data.validation = "val/refs.csv"\n{more}\n{models}')


def test_the_table_has_the_held_out_row_beside_the_models(cli):
    references, systems = made_up_pool(30, dict.fromkeys(["a_1", "b", "c", "d", "e", "f"], 0.6))
    words = ["select", *write_pool(references, systems), "--strategy", "top-k", "--k", 1]
    chosen = cli(*words, "--json").json
    rows = {r["system"]: r for r in csv.DictReader(cli(*words, "--table", "csv").out.splitlines())}
    ensemble = rows.pop("top-k (cross-fitted)")
    assert float(ensemble["cider_d"]) == chosen["held_out"]["scores"]["cider_d"]
    assert float(ensemble["cider_d"]) != chosen["scores"]["cider_d"]
    assert "|folds:5|fold-seed:0|bootstrap:" in ensemble["signature"]
    assert {name: float(row["cider_d"]) for name, row in rows.items()} == pytest.approx(
        {model["name"]: model["scores"]["cider_d"] for model in chosen["candidates"]}
    )
    latex = cli(*words, "--table", "latex", "--folds", 0).out
    for part in ("top-k (in-sample) &", r"a\_1 &", "which flatters it", r"$\approx$"):
        assert part in latex
    assert "both print" in cli(*words, "--table", "latex", "--json").refusal


def test_a_mistyped_config_is_not_passed_over_in_silence(cli):
    words = write_pool(*made_up_pool(3, {"a": 0.8}))
    scored = cli("score", *words, "--metrics", "cider_d", "--config", "typo.toml")
    assert "typo.toml: no such file" in scored.err


def test_a_gain_that_only_the_folds_had_is_not_promised_for_a_single_model(cli):
    references, systems = made_up_pool(20, ACCURACIES)
    chosen = aacsel.select(systems, references, strategy="top-k", options={"k": 2}, folds=2)
    assert list(map(len, chosen.held_out.fold_members)) == [2, 2]
    assert held_out_caveats(chosen) == []
    alone = aacsel.select({"a": systems["a"]}, references, folds=0)
    (caveat,) = held_out_caveats(replace(alone, held_out=chosen.held_out))
    assert caveat.startswith("Only a is kept, though 2 of 2 folds combined")


def test_test_clips_that_were_chosen_on_do_not_pass_for_held_out(cli):
    references, systems = made_up_pool(12, ACCURACIES)
    write_pool(references, systems, "val")
    others = made_up_pool(12, ACCURACIES, seed=1)[0].values()
    same_names = dict(zip(references, others, strict=True))
    write_pool(same_names | dict(list(references.items())[:4]), systems, "test")
    project(systems, 'data.test = "test/refs.csv"')
    shown = cli("select", "--strategy", "all", "--table", "markdown").out
    assert "4 of the 12 test clips were also chosen on" in shown
    assert cli("select", "--strategy", "all", "--save", "e").code == 0
    page = cli("report", "-o", "-", "--no-search").out
    assert "4 of the 12 test clips were also chosen on" in page


def test_a_pool_warns_of_an_earlier_ensemble_and_of_copied_references(cli):
    references, systems = made_up_pool(80, dict.fromkeys("abcd", 0.5))
    systems["leak"] = {clip: texts[0] for clip, texts in references.items()}
    systems["twin"] = systems["d"]
    draw = random.Random(0)
    systems["earlier"] = {clip: systems[draw.choice("abc")][clip] for clip in references}
    systems |= made_up_pool(80, dict.fromkeys("wxyz", 0.4))[1]
    write_pool(references, systems, "val")
    project(systems, test="val")
    warned = cli("select", "--strategy", "top-k", "--k", 1, "--folds", 0).err
    assert "leak: 80 of 80 predictions are references" in warned
    assert "earlier: each of its captions is another system's" in warned
    assert warned.count("another system's") == 1


def test_each_member_gets_one_file_and_never_anothers(cli):
    accuracies = {"Big_Net": 0.8, "b": 0.7, "b-test": 0.7}
    write_pool(*made_up_pool(6, accuracies), "val")
    _, systems = made_up_pool(6, accuracies, seed=1)
    project(systems, 'ensembles.e.members = ["Big_Net", "b"]')
    for path, name in {"bignet.csv": "b", "big-net TEST.csv": "Big_Net", "b.csv": "b"}.items():
        write_predictions(path, systems[name])
    write_predictions("b-test.csv", systems["b-test"])
    apply = ["combine", "--ensemble", "e", "--json"]
    expected = aacsel.combine({name: systems[name] for name in ("Big_Net", "b")}, guard=False)
    assert cli(*apply, "b-test.csv", "b.csv", "big-net TEST.csv").json["captions"] == expected
    assert "named after 'b'" in cli(*apply, "b-test.csv", "big-net TEST.csv").refusal
    assert "named after 'b'" in cli(*apply, "Big_Net=b.csv").refusal
    write_predictions("test_b.csv", systems["b"])
    assert "all named after b" in cli(*apply, "b.csv", "test_b.csv", "big-net TEST.csv").refusal


def test_a_submission_is_for_the_test_clips_as_most_files_name_them(cli):
    write_pool(*made_up_pool(6, ACCURACIES), "val")
    references, systems = made_up_pool(6, ACCURACIES, seed=1)
    systems["a"] = {clip.removesuffix(".wav"): text for clip, text in systems["a"].items()}
    write_pool(references, systems, "test")
    project(systems, 'ensembles.e.members = ["a", "b", "c"]')
    for command in ("select", "combine"):
        assert cli(command, "--ensemble", "e", "-o", f"{command}.csv").code == 0
        assert list(read_predictions(f"{command}.csv").captions) == list(references)
    config = Path("ensembles.toml")
    config.write_text(config.read_text().replace(', test = "test/c.csv"', ""))
    assert "no test predictions for 'c'" in cli("combine", "--ensemble", "e").refusal


def test_rounding_in_saved_weights_breaks_no_tie_otherwise_than_when_measured(cli):
    write_pool(*made_up_pool(12, {"a": 0.5, "b": 0.5}), "val")
    weights = f"weights = [0.3, {0.1 + 0.2}]"
    project("ab", f'ensembles.e = {{ members = ["a", "b"], {weights} }}', test="val")
    assert aacsel.combine(ensemble="e") == aacsel.select(ensemble="e").captions


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("weights", "a"), float("nan")),
        (("weights", "a"), 10**400),
        (("coefficients", 0, 0), 1e300),
        (("length", 0), 5000),
        (("reference_tokens", "0-0.wav"), "a dog"),
        (("reference_tokens", "0-0.wav"), []),
        (("reference_tokens", "0-0.wav"), [7]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_reranker_is_refused(tmp_path, keys, value):
    references, systems = made_up_pool(10, ACCURACIES)
    path = tmp_path / "e.reranker.json"
    fit_reranker(systems, references).write(path)
    Reranker.read(path, {})
    part = document = json.loads(path.read_text())
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(aacsel.AacselError, match="not a reranker"):
        Reranker.read(path, {})
