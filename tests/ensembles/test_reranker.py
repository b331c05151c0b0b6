from dataclasses import replace

import numpy as np
import pytest

from aacsel.api import AacselError
from aacsel.ensembles.features import regression
from aacsel.ensembles.features.words import NGramTable
from aacsel.ensembles.reranker import Reranker
from aacsel.scoring.scorer import Scorer
from caption_pools import candidates_of, consensus, fit_reranker, made_up_pool


def pool_with_copies(clips, seed):
    references, systems = made_up_pool(clips, {"good": 0.8, "fair": 0.7, "poor": 0.3}, seed)
    return references, systems | {"twin": systems["poor"], "triplet": systems["poor"]}


@pytest.fixture(scope="module")
def fitted():
    references, systems = pool_with_copies(150, 0)
    return references, systems, fit_reranker(systems, references)


def test_it_learns_to_discount_copies_of_a_weak_system(fitted):
    references, systems = pool_with_copies(150, 1)
    scorer = Scorer(references, "cider_d")
    reranked, plain, good = (
        scorer.score(captions).scores["cider_d"]
        for captions in (
            consensus(systems, reranker=fitted[2]),
            consensus(systems),
            systems["good"],
        )
    )
    assert reranked > 2 * plain
    assert reranked > 0.97 * good


def test_a_clips_own_references_are_never_counted_for_it(fitted):
    _, systems, reranker = fitted
    words = reranker.words
    candidates = candidates_of({name: {"0-7.wav": f"a {name} engine idles"} for name in systems})

    def features(references):
        table = NGramTable(candidates, references)
        return table.features(table.order == 1, np.ones(len(table.order)))

    leak, plain = [("a", "poor", "engine", "idles")] * 3, features(words.references)
    assert features({**words.references, "0-7.wav": leak}) == pytest.approx(plain)
    assert features({**words.references, "0-8.wav": leak}) != pytest.approx(plain)


def test_a_caption_does_not_depend_on_the_other_new_clips(fitted):
    _, systems = pool_with_copies(10, 2)
    together = consensus(systems, reranker=fitted[2], guard=True)
    for clip, text in together.items():
        alone = {name: {clip: said[clip]} for name, said in reversed(systems.items())}
        assert consensus(alone, reranker=fitted[2], guard=True) == {clip: text}


def test_its_file_gives_the_same_captions_and_damage_is_named(fitted, tmp_path):
    _, systems, reranker = fitted
    path = tmp_path / "r.json"
    reranker.write(path)
    assert consensus(systems, reranker=Reranker.read(path, {})) == consensus(
        systems, reranker=reranker
    )
    text = path.read_text()
    words = reranker.words
    cut = replace(words, coefficients=words.coefficients[1:])
    replace(reranker, words=cut).write(path)
    for damaged in (
        path.read_text(),
        text[:500],
        "[]",
        text.replace('"format": 3', '"format": 99'),
    ):
        path.write_text(damaged)
        with pytest.raises(AacselError, match=r"r\.json: (not a reranker|has format 99)"):
            Reranker.read(path, {})


def test_the_regression_finds_torchs_optimum_and_its_folds_match_refitting():
    import torch

    draw = np.random.default_rng(0)
    features = np.c_[np.ones(2000), draw.normal(size=(2000, 3))].astype(np.float32)
    shares = draw.binomial(5, 1 / (1 + np.exp(-features @ [-4, 1, 2, 0]))) / 5
    weights, ridge = draw.uniform(0.5, 2, 2000), np.array([1.0, 1, 30, 30])
    found = regression.fit(features, shares, weights, ridge)
    x, y, w, penalty = (torch.tensor(a).double() for a in (features, shares, weights, ridge))
    at = torch.tensor(found, requires_grad=True)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(x @ at, y, w, reduction="sum")
    (loss + (penalty * at**2).sum() / 2).backward()
    assert at.grad.abs().max() < 0.01

    folds = np.arange(2000) % 5
    held_out = regression.held_out_probabilities(features, shares, weights, ridge, found, folds)
    rest = folds != 0
    refitted = regression.fit(features[rest], shares[rest], weights[rest], ridge)
    assert held_out[~rest] == pytest.approx(
        regression.probabilities(features[~rest], refitted), abs=2e-3
    )
