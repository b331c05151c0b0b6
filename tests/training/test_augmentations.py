from random import Random

import pytest
import torch

from aacsel.api import AacselError
from aacsel.training import synonyms
from aacsel.training.augment import Augmentations, augment_audio, spec_augment
from aacsel.training.stages import PairMix, SpecAugment, Synonyms
from aacsel.training.synonyms import substitute, substitute_one
from support import require


def test_pairmix_halves_two_waveforms_and_joins_their_captions():
    waves = [torch.full((10 + i,), float(i)) for i in range(16)]
    rows = augment_audio(waves, [str(i) for i in range(16)], Augmentations(PairMix()), 0)
    mixed, captions = [row.wave for row in rows], [row.caption for row in rows]
    assert sorted(len(caption.split()) for caption in captions) == [1] * 8 + [2] * 8
    for index, (wave, caption) in enumerate(zip(mixed, captions, strict=True)):
        parts = list(map(int, caption.split()))
        assert parts[0] == index
        assert len(set(parts)) == len(parts)
        expected = torch.zeros(10 + max(parts))
        for part in parts:
            expected[: 10 + part] += part / len(parts)
        assert torch.equal(wave, expected)


@pytest.mark.parametrize("seed", range(5))
def test_specaugment_blanks_whole_stripes_within_its_limits(seed):
    kept = spec_augment(torch.ones(1000, 64), SpecAugment(), Random(seed)).bool()
    frames, mels = kept.any(dim=1), kept.any(dim=0)
    assert torch.equal(kept, frames[:, None] & mels)
    assert 0 < (~frames).sum() <= 128
    assert (~mels).sum() <= 16


def test_with_no_limit_by_noun_one_changes_in_eight_captions_of_sixteen():
    caption = "a dog barks while a truck passes on a road"
    changed = substitute([caption] * 16, Synonyms(keep=0), synonyms.builtin, Random(0))
    edits = [sum(map(str.__ne__, caption.split(), text.split())) for text in changed]
    assert sorted(edits) == [0] * 8 + [1] * 8


def outcomes(caption, source):
    found = (substitute_one(caption, source, Random(seed)) for seed in range(40))
    return {one and one[0] for one in found}


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a dog barks", {"a hound barks", "a canine barks"}),
        ("an engine idles", {"a motor idles"}),
        ("a car passes", {"an automobile passes"}),
        ("two trucks pass", {"two lorries pass"}),
        ("ladies talk", {"women talk"}),
        ("the wind blows", {"the breeze blows"}),
        ("a man winds a toy", {None}),
        ("someone rocks slowly", {None}),
    ],
)
def test_only_nouns_change_and_number_and_article_agree(caption, expected):
    assert outcomes(caption, synonyms.builtin) == expected


def test_wordnet_keeps_to_the_common_sense_of_nouns():
    try:
        wordnet = synonyms.WordNet()
    except AacselError as error:
        require(False, str(error))
    assert outcomes("a dog barks", wordnet) == {None}
    assert {"an auto passes", "an automobile passes"} <= outcomes("a car passes", wordnet)
    assert "a machine passes" not in outcomes("a car passes", wordnet)
    assert "infants cry" in outcomes("babies cry", wordnet)
