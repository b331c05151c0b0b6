import json
import shutil
from pathlib import Path

import pytest
import torch

from aacsel.api import AacselError
from aacsel.data.audio import read_audio, write_audio
from aacsel.data.captions import read_references, write_references
from aacsel.project import read_project
from aacsel.training.recipe import read_recipe
from runs import card, tensors
from support import REPOSITORY, require, shared

PAPER = REPOSITORY / "recipes/paper"
BART = "facebook/bart-base"


def test_the_recipes_have_the_papers_values():
    project, found = read_project(PAPER / "ensembles.toml"), {}
    for name, entry in project.models.items():
        recipe = read_recipe(entry.recipe_file)
        pretrain, finetune, *scst = recipe.stages.values()
        assert (recipe.bart.encoder_layers, recipe.bart.decoder_layers) == (12, 12)
        assert [source.reader for source in pretrain.data] == ["wavcaps", "audiocaps", "clotho"]
        assert (pretrain.learning_rate, pretrain.pairmix.weight, pretrain.pairmix.clips) == (
            1e-6,
            0.5,
            2,
        )
        assert {s.batch_size for s in recipe.stages.values()} == {16}
        assert all((s.reward, s.anchor, s.temperature) == ({"cider_d": 1}, None, 1) for s in scst)
        assert {stage.learning_rate for stage in scst} <= {finetune.learning_rate}
        assert entry.rl == bool(scst)
        substituted = finetune.synonyms.share * 16 if finetune.synonyms else 0
        found[name] = finetune.learning_rate, substituted, entry.rl
    assert found == {
        "pairmix-1": (5e-5, 0, False),
        "pairmix-2": (1e-6, 0, False),
        "pairmix-ss-1": (5e-5, 8, False),
        "pairmix-ss-2": (1e-6, 8, False),
        "pairmix-rl-1": (5e-5, 0, True),
        "pairmix-rl-2": (1e-6, 0, True),
        "pairmix-ss-rl": (1e-6, 8, True),
    }
    assert project.ensembles == read_project(REPOSITORY / "ensembles.toml").ensembles


def lay_out_data(clotho):
    """The starts of the twenty clips, in the published layouts of the three data sets."""
    clips = [
        (read_audio(clotho / split / name, 3), captions)
        for split in ("development", "validation", "evaluation")
        for name, captions in read_references(clotho / f"clotho_captions_{split}.csv").items()
    ]
    for split, numbers in {
        "development": range(14),
        "validation": (14, 15),
        "evaluation": (16, 17),
    }.items():
        for number in numbers:
            write_audio(Path(f"data/clotho/{split}/{number}.wav"), clips[number][0])
        references = {f"{number}.wav": clips[number][1] for number in numbers}
        write_references(Path(f"data/clotho/clotho_captions_{split}.csv"), references)
    write_audio(Path("data/audiocaps/train/Yabcdefghijk.wav"), clips[18][0])
    rows = "audiocap_id,youtube_id,start_time,caption\n1,abcdefghijk,0,Something rustles\n"
    Path("data/audiocaps/train.csv").write_text(rows)
    write_audio(Path("data/wavcaps/SoundBible/1.flac"), clips[19][0])
    entries = {"data": [{"id": "1", "caption": clips[19][1][0]}]}
    Path("data/wavcaps/sb_final.json").write_text(json.dumps(entries))


@pytest.mark.slow
def test_a_paper_recipe_runs_every_stage_at_full_width_and_captions(cli):
    from aacsel.models.bart import check_bart
    from aacsel.models.encoders.cnn14 import Cnn14
    from aacsel.models.sizes import BartSize, EncoderSize
    from aacsel.training.synonyms import load_thesaurus

    clotho = shared("data/clotho-20")
    try:
        load_thesaurus("wordnet")
        check_bart(BART, BartSize())
    except AacselError as error:
        require(False, str(error))
    shutil.copytree(PAPER, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("data", "models"))
    lay_out_data(clotho)
    torch.manual_seed(0)
    start = Cnn14(EncoderSize()).state_dict()
    torch.save({"model": start}, "cnn14.pth")

    smaller = ["pretrained_encoder=cnn14.pth", f"pretrained_bart={BART}", "scst.max_tokens=8"]
    flags = [word for setting in smaller for word in ("--set", setting)]
    result = cli("train", "pairmix-ss-rl", "--steps", 2, "--batch-size", 2, *flags)
    assert result.code == 0, result.err
    model = Path("models/pairmix-ss-rl")
    made = card(model)
    assert (made["encoder"]["channels"][-1], made["bart"]["width"], made["rl"]) == (2048, 768, True)
    assert {kind: stage["best_step"] for kind, stage in made["training"].items()} == dict.fromkeys(
        ("pretrain", "finetune", "scst"), 2
    )
    name = "conv_block6.conv2.weight"
    pretrained = tensors(next(model.glob("checkpoints/pretrain-*/step-2")))[f"encoder.{name}"]
    assert torch.equal(tensors(model)[f"encoder.{name}"], pretrained)
    assert 0 < (pretrained - start[name]).abs().max() < 1e-5

    said = cli("caption", "pairmix-ss-rl", "data/clotho/evaluation", "--no-guard", "--json").json
    assert said["captions"] == json.loads((model / "test.json").read_text())["captions"]
    assert list(said["captions"]) == ["16.wav", "17.wav"]
    shutil.rmtree("models")  # Gigabytes, which pytest would keep.
