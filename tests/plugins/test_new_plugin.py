"""`aacsel plugins new`. Here its packages are put on the path; .ci/package installs them."""

import inspect
import runpy
from pathlib import Path

import pytest
import tomlkit

import aacsel
from aacsel.testing import write_sample
from support import REPOSITORY


@pytest.mark.parametrize(
    "kind", ["strategy", pytest.param("backend", marks=pytest.mark.slow), "metric", "reader"]
)
def test_a_new_package_passes_its_tests(cli, install, tmp_path_factory, kind):
    folder = Path(cli("plugins", "new", "My_Idea", "--kind", kind, "--json").json["folder"])
    project = tomlkit.parse((folder / "pyproject.toml").read_text())["project"]
    assert project["name"] == folder.name == "aacsel-my-idea"
    [module] = project["entry-points"]["aacsel"].values()
    install(module, folder=folder.resolve())
    found = runpy.run_path(str(folder / "tests/test_my_idea.py"))
    tests = [test for name, test in found.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(*(tmp_path_factory.mktemp(name) for name in inspect.signature(test).parameters))
    assert cli("plugins", "--check").code == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["../up"], "cannot name a plugin"),
        (["2fast"], "cannot name a plugin"),
        (["mine", "--kind", "strategie"], "Did you mean 'strategy'?"),
        (["top_k"], "aacsel has a strategy named"),
        (["bleu-4", "--kind", "metric"], "aacsel has a metric named"),
        (["mine", "-o", "."], "is there already"),
    ],
)
def test_a_refusal_writes_nothing(cli, words, cause):
    Path("notes.txt").write_text("mine")
    assert cause in cli("plugins", "new", *words).refusal
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]


def test_the_tutorials_reader_is_the_packaged_one():
    page = (REPOSITORY / "docs/plugin-tutorial.md").read_text(encoding="utf-8")
    for name in ("__init__.py", "reader.py"):
        code = (REPOSITORY / "plugins/aacsel-sidecar/aacsel_sidecar" / name).read_text()
        assert f"```python\n{code}```" in page


def test_a_new_backend_trains_by_command_and_its_models_share_a_search(cli, install):
    folder = aacsel.new_plugin("pairs", kind="backend")
    install("aacsel_pairs", folder=folder.resolve())
    write_sample("sample")
    Path("few.csv").write_text("file_name,caption\na.wav,A dog barks.\n")
    recipe = 'backend = "pairs"\ndata = "%s"\nsmoothing = %s\n'
    Path("one.toml").write_text(recipe % ("few.csv", 0.01))
    Path("two.toml").write_text(recipe % ("few.csv", 0.02))
    Path("other.toml").write_text(recipe % ("sample/references.csv", 0.01))
    Path("bad.toml").write_text(recipe % ("few.csv", '"much"'))
    assert "smoothing must be a number" in cli("train", "bad.toml").refusal
    assert cli("train", "one.toml", "two.toml", "other.toml").code == 0

    words = ["sample/audio/dog.wav", "--method", "token-level", "--json"]
    assert cli("caption", "one,two", *words).json["captions"] == {"dog.wav": "a dog barks"}
    refusal = cli("caption", "one,other", *words).refusal
    assert "different vocabularies" in refusal
    assert "from aacsel_pairs 1.2" in refusal
