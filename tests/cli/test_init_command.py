import json
import shutil
from pathlib import Path

import pytest

import aacsel
from aacsel.data.captions import write_predictions, write_references
from aacsel.models.card import write_card
from aacsel.project import read_project
from support import REPOSITORY

SOUNDS = ["a dog barks", "rain falls", "a bell rings", "wind blows", "a car passes", "birds sing"]


def clips(prefix, count=6):
    return {f"{prefix}{i}.wav": sound for i, sound in enumerate(SOUNDS[:count])}


def system(path, prefix, count=6, **about):
    said = {clip: f"{sound} softly" for clip, sound in clips(prefix, count).items()}
    write_predictions(path, said, **about)


def references(path, prefix, ending="loudly"):
    texts = {clip: (f"{s} {ending}", f"outside {s}") for clip, s in clips(prefix).items()}
    write_references(Path(path), texts)


def audio(folder, prefix):
    Path(folder).mkdir(parents=True)
    for clip in clips(prefix):
        Path(folder, clip).touch()


def pairs(path="ensembles.toml"):
    return {
        name: [file.as_posix() for file in entry.prediction_files.values()]
        for name, entry in read_project(Path(path)).models.items()
    }


def splits():
    return {name: str(source) for name, source in read_project(Path("ensembles.toml")).data.items()}


@pytest.mark.parametrize(
    ("validation", "test"),
    [
        ("{}_val.csv", "{}_test.csv"),
        ("val/{}.csv", "test/{}.json"),
        ("{}/preds-validation.json", "{}/preds.json"),
        ("[Val]{}.csv", "submission/{}.output.csv"),
        ("clotho_dev/{}.csv", "Dcase Test/{}_Preds.csv"),
        ("{}.csv", "final/{}.csv"),
    ],
)
def test_a_systems_files_are_paired_and_selection_works_at_once(cli, validation, test):
    references("truth.csv", "v")
    for name in ("bart", "bart-2"):
        system(validation.format(name), "v")
        system(test.format(name), "t")
    assert cli("init").code == 0
    assert pairs() == {n: [validation.format(n), test.format(n)] for n in ("bart", "bart-2")}
    assert splits() == {"validation": "truth.csv"}
    assert cli("select", "--ensemble", "all", "-o", "out.csv").code == 0
    assert "t5.wav,birds sing softly" in Path("out.csv").read_text()
    assert cli("score", validation.format("bart"), "--json").json["systems"][0]["clips"] == 6


@pytest.mark.slow
def test_what_it_writes_can_be_reported_at_once(cli):
    references("refs.csv", "v")
    for name in ("a", "b-rl"):
        system(f"{name}_val.csv", "v")
        system(f"{name}_test.csv", "t")
    cli("init")
    found = cli("report", "--json").json
    assert (list(found["ensembles"]), found["failures"]) == (["all", "greedy", "best-ratio"], {})


def test_of_clothos_splits_the_flags_choose_others_than_the_usual(cli):
    for split in ("development", "validation", "evaluation"):
        references(f"clotho_captions_{split}.csv", split)
    for split in ("development", "validation", "evaluation", "test"):
        system(f"a_{split}.csv", split)
    notes = cli("init").err
    assert pairs() == {"a": ["a_validation.csv", "a_evaluation.csv"]}
    assert splits()["test"] == "clotho_captions_evaluation.csv"
    assert "Skipped a_test.csv: captions for 6 other clips" in notes
    cli("init", "--force", "--refs", "clotho_captions_evaluation.csv", "--test", "a_test.csv")
    assert pairs() == {"a": ["a_evaluation.csv", "a_test.csv"]}


@pytest.mark.parametrize(
    ("refs", "own"),
    [("refs_test", "{}"), ("refs", "{}_test"), ("eval/refs", "{}"), ("refs", "Testing/{}")],
)
def test_clips_that_are_named_as_a_test_are_chosen_on_only_by_request(cli, refs, own):
    references(f"{refs}.csv", "t")
    for name in "ab":
        system(f"{own.format(name)}.csv", "t")
    assert "no ensemble is chosen on it" in cli("init").err
    assert splits() == {"test": f"{refs}.csv"}
    assert cli("select", "--strategy", "greedy").refusal
    assert cli("select", "--ensemble", "all").code == 0
    cli("init", "--force", "--refs", f"{refs}.csv")
    assert splits() == {"validation": f"{refs}.csv"}


@pytest.mark.slow
def test_a_given_folder_that_is_named_test_holds_test_clips_and_can_be_reported(cli):
    references("runs/test/refs.csv", "t")
    for name in "ab":
        system(f"runs/test/{name}.csv", "t")
    cli("init", "runs/test")
    assert (splits(), list(pairs())) == ({"test": "runs/test/refs.csv"}, ["a", "b"])
    assert cli("report", "--json").json["failures"] == {}


def test_two_splits_that_number_their_clips_alike_stay_two(cli):
    references("refs_val.csv", "")
    references("refs_test.csv", "", "nearby")
    system("a_val.csv", "")
    system("a_test.csv", "")
    cli("init")
    assert splits() == {"validation": "refs_val.csv", "test": "refs_test.csv"}
    assert pairs() == {"a": ["a_val.csv", "a_test.csv"]}


def test_a_copy_of_the_validation_references_is_no_test_split(cli):
    references("refs_val.csv", "v")
    references("refs_test.csv", "v")
    system("a.csv", "v")
    cli("init")
    assert list(splits()) == ["validation"]
    given = ["--refs", "refs_val.csv", "--test", "a.csv"]
    assert "same clips" in cli("init", "--force", *given).refusal


def test_strays_are_named_and_skipped(cli):
    references("refs.csv", "v")
    system("good.csv", "v")
    system("unfinished.csv", "v", count=4)
    system("orphan_test.csv", "t")
    system("chosen.json", "v", members=["good"])
    Path("log.csv").write_text("epoch,loss\n1,0.5\n")
    Path("clash.csv").write_text("file_name,caption\nv0.wav,a\nv0.wav,b\nv1.wav,c\nv2.wav,d\n")
    for name in ("notes.pdf", "best.ckpt", ".DS_Store"):
        Path(name).write_bytes(b"\0")
    outcome = cli("init", "--json")
    reasons = {item["path"]: item["reason"] for item in outcome.json["skipped"]}
    assert list(pairs()) == ["good"]
    assert sorted(reasons) == [
        *("best.ckpt", "chosen.json", "clash.csv", "log.csv"),
        *("notes.pdf", "orphan_test.csv", "unfinished.csv"),
    ]
    assert "for 4 clips where validation has 6" in reasons["unfinished.csv"]
    assert all(f"Skipped {name}" in outcome.err for name in reasons)
    assert all(f"\n# {name}: " in Path("ensembles.toml").read_text() for name in reasons)
    assert cli("select", "--strategy", "top-k", "--k", "1").code == 0


def test_what_only_the_user_can_know_is_asked_for(cli):
    system("a.csv", "v")
    references("one.csv", "v")
    references("two.csv", "v", "nearby")
    assert "one.csv and two.csv hold different references" in cli("init").refusal
    references("two.csv", "t")
    system("b.csv", "t")
    assert "--refs" in cli("init").refusal
    assert not Path("ensembles.toml").exists()
    assert cli("init", "--refs", "two.csv").code == 0
    assert list(pairs()) == ["b"]


def test_references_are_found_beside_predictions_and_under_a_plain_heading(cli):
    rows = "".join(f"{clip},{sound},{sound} far away\n" for clip, sound in clips("v").items())
    Path("a.csv").write_text(f"file_name,caption_predicted,caption_reference_01\n{rows}")
    cli("init")
    assert (splits(), list(pairs())) == ({"validation": "a.csv"}, ["a"])
    cli("init", "--force", "--refs", "a.csv")
    assert (splits(), list(pairs())) == ({"validation": "a.csv"}, ["a"])
    Path("lists.json").write_text(json.dumps({c: [s, f"{s} now"] for c, s in clips("v").items()}))
    cli("init", "--force")
    assert (splits(), list(pairs())) == ({"validation": "lists.json"}, ["a"])
    Path("gt.json").write_text(json.dumps(clips("v")))
    cli("init", "--force")
    assert (splits(), list(pairs())) == ({"validation": "gt.json"}, ["a"])


def test_rl_comes_from_the_flag_the_file_or_the_name(cli):
    references("refs.csv", "v")
    for name in ("plain", "bart_scst", "no-rl", "big-1", "big-2"):
        system(f"{name}.csv", "v")
    system("recorded.json", "v", rl=True)
    system("rl-denied.json", "v", rl=False)
    assert "Did you mean 'plain'" in cli("init", "--rl", "plane").refusal
    found = cli("init", "--rl", "big-*", "--json").json["models"]
    assert [m["name"] for m in found if m["rl"]] == ["bart_scst", "big-1", "big-2", "recorded"]
    kept = cli("select", "--strategy", "no-rl", "--json").json["members"]
    assert kept == ["no-rl", "plain", "rl-denied"]
    for name in ("world", "girl-2", "bart_wo_scst", "nonRL"):
        system(f"more/{name}.csv", "v")
    assert not any(m["rl"] for m in cli("init", "more", "--force", "--json").json["models"])


def test_odd_names_survive_and_the_project_can_be_moved(cli):
    names = ['say "hi"', "v1.2 [final]", "~home", "back\\slash", "système #2", "all", "a'b"]
    references("project/~data/refs.csv", "v")
    for name in names:
        system(f"project/{name}.csv", "v")
    system("project/x/same.csv", "v")
    system("project/y/same.csv", "v")
    assert "--config project/ensembles.toml" in cli("init", "project", "-o", "project").out
    Path("project").rename("moved")
    chosen = cli("select", "--strategy", "all", "--config", "moved", "--json").json
    assert sorted(chosen["members"]) == sorted([*names, "x-same", "y-same"])


def test_a_name_that_is_not_unicode_or_one_line_is_only_a_comment(cli, caplog):
    caplog.set_level("ERROR", "aacsel")  # pytest-xdist cannot send a log with a surrogate.
    system("a.csv", "v")
    for name in ("b\udcff.csv", "c\n[models.x]"):
        Path(name).touch()
    assert aacsel.init_project().skipped.keys() == {Path("b\udcff.csv"), Path("c\n[models.x]")}
    assert list(pairs()) == ["a"]


def test_nothing_is_replaced_unasked(cli):
    references("refs.csv", "v")
    system("a.csv", "v")
    Path("ensembles.toml").write_text("# mine\n")
    assert "--force" in cli("init").refusal
    assert "not a .toml file" in cli("init", "-o", "a.csv", "--force").refusal
    assert "[models.a]" in cli("init", "-o", "-").out
    assert "no such file" in cli("init", "absent", "--force").refusal
    Path("empty").mkdir()
    assert "found no caption file" in cli("init", "empty", "--force").refusal
    assert Path("ensembles.toml").read_text() == "# mine\n"


def test_model_folders_get_their_captions_and_the_audio(cli):
    references("refs.csv", "v")
    audio("audio/val", "v")
    audio("audio/test", "t")
    for name, rl in (("one", True), ("two", False)):
        write_card(Path("models", name), "cnn14-bart", rl=rl)
    write_card(Path("models/one/checkpoints/step-2"), "cnn14-bart")
    found = cli("init", "--json").json
    assert [(m["path"], m["rl"]) for m in found["models"]] == [
        ("models/one", True),
        ("models/two", False),
    ]
    data = read_project(Path("ensembles.toml")).data
    assert data["validation"].read()[0].audio == Path("audio/val/v0.wav")
    assert data["test"].read()[0].audio == Path("audio/test/t0.wav")
    system("models/one/beam3.csv", "v")
    system("two_val.csv", "v")
    cli("init", "--force")
    assert pairs() == {"one": ["models/one/beam3.csv"], "two": ["two_val.csv"]}


def test_it_finds_what_the_example_project_lists(cli):
    shutil.copytree(
        REPOSITORY / "example_models", "example_models", ignore=shutil.ignore_patterns("model.*")
    )
    assert "Found no references" in cli("init").err
    ours, listed = (read_project(base / "ensembles.toml") for base in (Path(), REPOSITORY))
    for name, entry in listed.models.items():
        files = {split: p.relative_to(REPOSITORY) for split, p in entry.prediction_files.items()}
        assert (ours.models[name].prediction_files, ours.models[name].rl) == (files, entry.rl)


@pytest.mark.parametrize(
    ("validation", "test", "doubtful"),
    [
        ("run1/bart_val.csv", "run2/bart_test.csv", True),
        ("val/Bart.csv", "dcase/test/bart_predictions.csv", False),
    ],
)
def test_a_pair_whose_paths_disagree_is_named(cli, validation, test, doubtful):
    references("refs.csv", "v")
    system(validation, "v")
    system(test, "t")
    warned = cli("init").err
    assert list(pairs().values()) == [[validation, test]]
    assert ("for one system" in warned) == doubtful


def test_the_splits_own_names_outweigh_the_number_of_systems(cli):
    for split in ("validation", "evaluation"):
        references(f"clotho_captions_{split}.csv", split)
        for name in "ab" if split == "validation" else "abcde":
            system(f"{name}_{split}.csv", split)
    notes = cli("init").err
    assert splits()["validation"] == "clotho_captions_validation.csv"
    assert pairs() == {name: [f"{name}_validation.csv", f"{name}_evaluation.csv"] for name in "ab"}
    assert "Skipped c_evaluation.csv" in notes
    Path("clotho_captions_validation.csv").unlink()
    assert "no ensemble is chosen on it" in cli("init", "--force").err
    assert splits() == {"test": "clotho_captions_evaluation.csv"}


def test_references_are_used_when_the_systems_lack_a_few_of_their_clips(cli):
    for split in ("val", "test"):
        references(f"{split}.csv", split)
        system(f"a_{split}.csv", split, count=6 if split == "val" else 5)
        system(f"b_{split}.csv", split, count=6 if split == "val" else 5)
    cli("init")
    assert splits() == {"validation": "val.csv", "test": "test.csv"}
    assert "5 shared clips of 6" in cli("select", "--ensemble", "all", "-o", "out.csv").err
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 5


def test_the_fields_that_it_needed_are_written_down(cli):
    truth = [
        {"id": f"h{i}", "source": clip, "captions": [f"{s} loudly", f"outside {s}"]}
        for i, (clip, s) in enumerate(clips("v").items())
    ]
    Path("refs.json").write_text(json.dumps(truth))
    said = [{"wav": c, "beam": f"{s} softly", "greedy": f"so {s}"} for c, s in clips("v").items()]
    Path("a.json").write_text(json.dumps(said))
    system("b.csv", "v")
    assert "--caption-field" in cli("init", "-o", "-").err
    cli("init", "--caption-field", "beam")
    assert list(pairs()) == ["a", "b"]
    assert cli("select", "--ensemble", "all", "-o", "out.csv").code == 0
    assert "v5.wav,birds sing softly" in Path("out.csv").read_text()
