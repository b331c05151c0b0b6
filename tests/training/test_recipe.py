import pytest

from aacsel.api import AacselError
from aacsel.training.recipe import read_recipe

STAGE = '[finetune]\ndata = "train.csv"\n'


def test_a_recipe_extends_another_whose_paths_stay_its_own(tmp_path):
    (tmp_path / "base.toml").write_text(
        f'preset = "small"\n{STAGE}steps = 5\n[scst]\ndata = "x.csv"'
    )
    (tmp_path / "one").mkdir()
    (tmp_path / "one/recipe.toml").write_text(
        'extends = "../base.toml"\nscst = false\n[BART]\nwidth = 32\n'
        '[finetune]\nEpochs = 2\nlearning-rate = "5e-5"\nsynonyms = true\n'
    )
    recipe = read_recipe(tmp_path / "one/recipe.toml")
    (stage,) = recipe.stages.values()
    assert (recipe.bart.width, recipe.bart.feed_forward) == (32, 512)
    assert (stage.steps, stage.epochs, stage.learning_rate) == (None, 2, 5e-5)
    assert stage.synonyms.share * stage.batch_size == 8
    assert stage.data[0].path.resolve() == tmp_path.resolve() / "train.csv"
    assert recipe.record()["finetune"]["data"][0]["path"] == "../train.csv"


def test_the_paper_preset_has_the_papers_sizes_and_a_pretrained_encoder_is_not_tagged(tmp_path):
    path = tmp_path / "r.toml"
    path.write_text(
        'preset = "paper"\npretrained_encoder = "cnn14.pth"\n'
        '[tagging]\ndata = "a.csv"\n[pretrain]\ndata = "a.csv"\n'
    )
    recipe = read_recipe(path)
    assert (recipe.bart.encoder_layers, recipe.bart.decoder_layers) == (12, 12)
    assert recipe.encoder.channels == (64, 128, 256, 512, 1024, 2048)
    assert list(recipe.stages) == ["pretrain"]
    assert (recipe.stages["pretrain"].pairmix.weight, recipe.stages["pretrain"].pairmix.clips) == (
        0.5,
        2,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STAGE + "learnig_rate = 1", r"\[finetune\].*Did you mean 'learning_rate'"),
        (STAGE + "steps = 2.5", "steps must be a whole number"),
        (STAGE + "steps = true", "steps must be a whole number"),
        (STAGE + "learning_rate = nan", "must be a number"),
        (STAGE + "batch_size = 0", "batch_size must be from 1"),
        (STAGE + "[bart]\nheads = 5", "multiple of heads"),
        (STAGE + "[finetuning]", "Did you mean 'finetune'"),
        ('preset = "tinny"\n' + STAGE, "Did you mean 'tiny'"),
        ("format = 2\n" + STAGE, "Upgrade"),
        ('extends = "r.toml"', "extends itself"),
        ("[finetune]\nsteps = 1", "'data' is required"),
        ('[tagging]\ndata = "a.csv"', r"needs data, or a \[pretrain\]"),
        ("[finetune", "not valid TOML"),
    ],
)
def test_a_bad_recipe_names_the_key_and_the_fix(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(AacselError, match=message):
        read_recipe(tmp_path / "r.toml")


def test_overrides_change_only_what_they_name(tmp_path):
    path = tmp_path / "r.toml"
    path.write_text(
        f'{STAGE}steps = 5\n[pretrain]\ndata = "a.csv"\nsteps = 1\npairmix = {{ clips = 3 }}'
    )
    given = {"epochs": 2, "Finetune.Learning-Rate": "5e-5", "pretrain.pairmix.share": 0.25}
    recipe = read_recipe(path, given | {"seed": 7, "scst.samples": 2, "bart.width": 32})
    pretrain, finetune = recipe.stages.values()
    assert (pretrain.epochs, finetune.epochs, finetune.steps) == (2, 2, None)
    assert (pretrain.learning_rate, finetune.learning_rate) == (None, 5e-5)
    assert (pretrain.pairmix.clips, pretrain.pairmix.share) == (3, 0.25)
    assert (recipe.start.seed, recipe.bart.width) == (7, 32)
    assert list(read_recipe(path, {"pretrain": False}).stages) == ["finetune"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "Did you mean 'epochs'"),
        ("finetune.synonym=true", "Did you mean 'synonyms'"),
        ("scst.samples=2", "no recipe has a [scst] stage"),
        ("samples=2", "no recipe has a stage with"),
        ("seed.x=2", "seed must be a whole number"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_override_is_refused(cli, tmp_path, setting, message):
    (tmp_path / "r.toml").write_text(STAGE)
    assert message in cli("train", "r.toml", "--set", setting).refusal
