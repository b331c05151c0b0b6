"""The files of the demo project. The repository's own example is the same project."""

from __future__ import annotations

from dataclasses import dataclass

from aacsel.project import PROJECT_FILE, RECIPE_FILE

_BASE_RECIPE = """\
# What the seven variants share. The data is synthetic, and the sizes and learning rates suit a
# few minutes on a CPU. The stages, augmentations and batch size are those of Kim et al. (2023).
format = 1
preset = "tiny"
seed = 0

[tagging]
data = { reader = "soundscapes", split = "pretraining", clips = 1200, single_share = 0.7 }
steps = 400
learning_rate = 6e-3
schedule = "cosine"

[pretrain]
data = { reader = "soundscapes", split = "pretraining", clips = 1200, single_share = 0.7 }
steps = 500
learning_rate = 3e-3
schedule = "cosine"
pairmix = { weight = 0.5, clips = 2 }
spec_augment = { max_frames = 16, max_mels = 4 }

[finetune]
data = { reader = "soundscapes", split = "training", clips = 800 }
steps = 400
schedule = "cosine"
"""

PLAIN_SCST = """\
# The paper's plain SCST. It does not say whether the reward counts the end token. Leaving that
# out is a known cause of its broken endings.
reward = { cider_d = 1 }
reward_end_token = false
anchor = false
temperature = 1.0
samples = 4
baseline = "greedy"
"""
_SCST = """
[scst]
data = {{ reader = "soundscapes", split = "training", clips = 800 }}
steps = 120
learning_rate = {rate}
schedule = "cosine"
{plain}"""

_PROJECT = """\
# The seven models and seven ensembles of Kim et al. (2023), on generated soundscapes.
format = 1

[data]
validation = { reader = "soundscapes", split = "validation", clips = 150 }
test = { reader = "soundscapes", split = "test", clips = 150 }
"""

_MODEL = """
[models.{name}]
path = "example_models/{name}"
rl = {rl}
predictions.validation = "example_models/{name}/preds-validation.json"
predictions.test = "example_models/{name}/preds.json"
"""

PAPER_ENSEMBLES = """
[ensembles.paper-1]
strategy = "no-rl"

[ensembles.paper-2]
strategy = "top-k"
k = 5
by = "spider"

[ensembles.paper-3]
strategy = "top-k"
k = 5
by = "spider_fl"

[ensembles.paper-4]
strategy = "exclude-lowest"
n = 1
by = ["spider", "spider_fl"]

[ensembles.paper-5]
strategy = "top-k"
k = 6
by = "spider"

[ensembles.paper-6]
strategy = "top-k"
k = 6
by = "spider_fl"

[ensembles.paper-7]
strategy = "all"
"""

# As in the paper, a 1 in a name means the higher learning rate and a 2 the lower.
_FINETUNE_RATES = {1: "4e-3", 2: "2e-3"}
_SCST_RATES = {1: "5e-4", 2: "2.5e-4"}


@dataclass(frozen=True)
class Variant:
    name: str
    title: str
    rate: int
    synonyms: bool = False
    rl: bool = False

    def recipe(self) -> str:
        return (
            f"# The paper's {self.title}, at a tiny size on synthetic data.\n"
            'format = 1\nextends = "../base.toml"\n\n'
            f"[finetune]\nlearning_rate = {_FINETUNE_RATES[self.rate]}\n"
            f"synonyms = {str(self.synonyms).lower()}\n"
        ) + (_SCST.format(rate=_SCST_RATES[self.rate], plain=PLAIN_SCST) if self.rl else "")


VARIANTS = (
    Variant("pairmix-1", "PairMix 1", 1),
    Variant("pairmix-2", "PairMix 2", 2),
    Variant("pairmix-ss-1", "PairMix+S-S 1", 1, synonyms=True),
    Variant("pairmix-ss-2", "PairMix+S-S 2", 2, synonyms=True),
    Variant("pairmix-rl-1", "PairMix+RL 1", 1, rl=True),
    Variant("pairmix-rl-2", "PairMix+RL 2", 2, rl=True),
    Variant("pairmix-ss-rl", "PairMix+S-S+RL", 2, synonyms=True, rl=True),
)
# For two cores. Each SCST model comes after the one whose fine-tuning it takes.
SHARES = (
    ("pairmix-1", "pairmix-rl-1", "pairmix-ss-2", "pairmix-ss-rl"),
    ("pairmix-2", "pairmix-rl-2", "pairmix-ss-1"),
)


def project_files() -> dict[str, str]:
    """The text of each file, by its path in the project."""
    models = "".join(_MODEL.format(name=v.name, rl=str(v.rl).lower()) for v in VARIANTS)
    return {
        PROJECT_FILE: _PROJECT + models + PAPER_ENSEMBLES,
        "example_models/base.toml": _BASE_RECIPE,
        **{f"example_models/{v.name}/{RECIPE_FILE}": v.recipe() for v in VARIANTS},
    }
