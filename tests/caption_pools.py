"""Made-up pools of captioning systems, large enough to select from."""

import random
from pathlib import Path

from aacsel.data.captions import Predictions, write_predictions, write_references
from aacsel.data.split import Split
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.member import Member
from aacsel.ensembles.reranker import Reranker
from aacsel.ensembles.vote import Vote

_SOURCES = ("dog", "bird", "man", "woman", "car", "train", "bell", "door", "cat", "child", "truck")
_ACTIONS = ("barks", "sings", "speaks", "passes", "rings", "creaks", "hums", "rattles", "whistles")
_PLACES = ("yard", "street", "forest", "room", "station", "field", "kitchen", "tunnel")
_PARTS = (_SOURCES, _ACTIONS, _PLACES)


def made_up_pool(clips, accuracies, seed=0):
    """References, and by name a system that gets each part of a scene right with its accuracy."""
    draw = random.Random(seed)
    scenes = {f"{seed}-{i}.wav": [draw.choice(part) for part in _PARTS] for i in range(clips)}

    def caption(scene, accuracy):
        pairs = zip(scene, _PARTS, strict=True)
        words = [word if draw.random() < accuracy else draw.choice(part) for word, part in pairs]
        return "a {} {} in a {}".format(*words)

    references = {clip: [caption(scene, 0.9) for _ in range(3)] for clip, scene in scenes.items()}
    return references, {
        name: {clip: caption(scene, accuracy) for clip, scene in scenes.items()}
        for name, accuracy in accuracies.items()
    }


def write_pool(references, systems, folder="."):
    """The arguments of `aacsel select` for this pool."""
    write_references(Path(folder, "refs.csv"), references)
    for name, captions in systems.items():
        write_predictions(Path(folder, f"{name}.csv"), captions)
    return [*(str(Path(folder, f"{name}.csv")) for name in systems), "--refs", f"{folder}/refs.csv"]


def write_lists(path, lists):
    """`lists` holds each clip's captions, each with its log-probability."""
    rows = [f"{c},{n},{text},{p}" for c in lists for n, (text, p) in enumerate(lists[c], 1)]
    Path(path).write_text("\n".join(["file_name,rank,caption_predicted,log_prob", *rows]))


def ensemble_of(systems, weights=None, utility="cider_d", reranker=None, guard=False, **sizes):
    """An ensemble and its split, for systems that give each clip a caption or a list of them."""
    members = []
    for name, said in systems.items():
        lists = {clip: [one] if isinstance(one, str) else one for clip, one in said.items()}
        file = Predictions(name, {clip: texts[0] for clip, texts in lists.items()}, n_best=lists)
        members.append(Member(name, files={"test": file}))
    weights = tuple(weights or [1] * len(members))
    ensemble = Ensemble(tuple(members), weights, reranker or Vote(utility, {}), guard, **sizes)
    return ensemble, Split.of("test", dict.fromkeys(said, ()))


def consensus(systems, weights=None, **how):
    ensemble, split = ensemble_of(systems, weights, **how)
    return ensemble.captions(split)


def candidates_of(systems, weights=None):
    ensemble, split = ensemble_of(systems, weights)
    return ensemble.candidates(split)


def fit_reranker(systems, references):
    candidates = ensemble_of(systems)[0].candidates(Split.of("test", references))
    return Reranker.fit(candidates, {}, (), None)[0]
