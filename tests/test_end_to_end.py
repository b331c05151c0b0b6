"""Real training runs: the demo, the committed example, and twenty Clotho clips."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from aacsel.data.captions import read_references
from aacsel.examples.demo_project import project_files
from aacsel.training.corpus import training_text
from support import REPOSITORY, shared


@pytest.mark.slow
def test_the_demo_trains_models_that_hear_and_decodes_the_seven_ensembles(cli):
    first = cli("demo", "project")
    assert first.code == 0, first.err
    assert first.out.index("Table 1") < first.out.index("Table 2")
    assert "has stopped" not in first.err
    stages = [path.name.partition("-")[0] for path in Path("project").glob("*/*/checkpoints/*")]
    assert Counter(stages) == {"tagging": 1, "pretrain": 1, "finetune": 4, "scst": 3}

    result = cli("demo", "project", "--json").json
    models = {system["name"]: system["scores"] for system in result["models"]["systems"]}
    assert len({scores["cider_d"] for scores in models.values()}) == 7
    for name, scores in models.items():
        assert result["shuffled_cider_d"][name] < scores["cider_d"] / 2
    ensembles = result["ensembles"]
    assert [ensembles[f"paper-{n}"]["method"] for n in range(1, 8)] == ["token-level"] * 7
    assert [len(ensembles[f"paper-{n}"]["members"]) for n in (1, 2, 3, 5, 6, 7)] == [
        4,
        5,
        5,
        6,
        6,
        7,
    ]

    config = ["--config", "project/ensembles.toml"]
    assert cli("caption", "paper-3", "project/test-audio", "-o", "out.csv", *config).code == 0
    scored = cli("score", "out.csv", "--refs", "project/test-references.csv", "--json").json
    # The exported audio has 16 bits, which may tip a caption or two.
    expected = pytest.approx(ensembles["paper-3"]["held_out"]["scores"]["cider_d"], abs=0.05)
    assert scored["systems"][0]["scores"]["cider_d"] == expected


def test_the_demo_leaves_someone_elses_project_alone(cli):
    Path("ensembles.toml").write_text("# mine\n")
    assert "not the demo's file" in cli("demo", ".").refusal
    assert [path.name for path in Path().iterdir()] == ["ensembles.toml"]


def test_the_committed_example_is_the_demos_project_and_works_without_weights(cli):
    for name, text in project_files().items():
        assert (REPOSITORY / name).read_text() == text, name
    untracked = shutil.ignore_patterns("model.*", "tokenizer.json")
    shutil.copytree(REPOSITORY / "example_models", "example_models", ignore=untracked)
    shutil.copy(REPOSITORY / "ensembles.toml", ".")
    systems = cli("score", *Path("example_models").glob("*/preds.json"), "--json").json["systems"]
    assert len(systems) == 7
    # Scores this high also show that the generated references are still the ones they were for.
    assert all(system["scores"]["cider_d"] > 1 for system in systems)
    chosen = cli("select", "--strategy", "exclude-lowest", "--json").json
    assert (chosen["method"], chosen["held_out"]["method"]) == ("consensus", "test")


@pytest.mark.slow
def test_small_models_learn_twenty_clotho_clips_alone_and_together(cli):
    folder = shared("data/clotho-20")
    recipe = (REPOSITORY / "docs/clotho-20.toml").read_text()
    Path("first.toml").write_text(recipe.replace("../../shared/data/clotho-20", folder.as_posix()))
    Path("second.toml").write_text('extends = "first.toml"\n[finetune]\nlearning_rate = 2e-3\n')
    assert cli("train", "first.toml", "second.toml").code == 0
    references = {}
    for path in folder.glob("clotho_captions_*.csv"):
        references |= read_references(path)
    for model in ("first", "second", "first,second"):
        captions = cli("caption", model, folder, "--json").json["captions"]
        wrong = {
            name: caption
            for name, caption in captions.items()
            if caption not in map(training_text, references[Path(name).name])
        }
        assert (len(captions), wrong) == (20, {})
