from collections import Counter
from random import Random

import pytest

from aacsel.api import AacselError
from aacsel.scoring.official.wordnet import open_wordnet
from aacsel.training import synonyms
from aacsel.training.corpus import training_text
from aacsel.training.stages import Synonyms
from aacsel.training.synonyms import substitute, substitute_one
from support import read_rows, require, shared


@pytest.fixture(scope="module")
def wordnet():
    try:
        return synonyms.WordNet()
    except AacselError as error:
        require(False, str(error))


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("children shout", {"kids shout", "youngsters shout"}),
        ("kids shout", {"children shout", "youngsters shout"}),
        ("people talk", {"individuals talk"}),
        ("an individual talks", {"a person talks"}),
        ("a baby cries", {"an infant cries"}),
        ("heavy rain falls", {"heavy rainfall falls"}),
        ("there are loud echoes", {"there are loud reverberations"}),
        ("it flows over rocks", {"it flows over stones"}),
        ("it idles and tires are squealing", {"it idles and tyres are squealing"}),
        ("it hits the floor", {"it hits the flooring"}),
        ("writing on a chalkboard", {"writing on a blackboard"}),
    ],
)
def test_a_noun_keeps_its_sense_number_and_article(wordnet, caption, expected):
    assert {substitute_one(caption, wordnet, Random(seed))[0] for seed in range(30)} == expected


@pytest.mark.parametrize(
    "caption",
    [
        # Verbs.
        *("a dog barks", "it rains", "it starts to rain", "a ball that echoes", "metal clangs"),
        *("a machine hums and beeps", "a chair rocks", "one talks and another burps"),
        *("a bird nearby screams", "ducks quack and then pause", "water drips into it"),
        # Compounds and set phrases.
        *("a train car passes", "rock music plays", "car horns are honking", "talking in person"),
        # Nouns whose commonest sense in print is another, and a synonym that cannot be counted.
        *("a lid falls", "a loud pop", "a pitcher is filled", "it hits a floor", "the floors"),
    ],
)
def test_what_must_stay(wordnet, caption):
    assert substitute_one(caption, wordnet, Random(0)) is None


@pytest.mark.parametrize("caption", ["wind chimes ring", "in the woods", "aircraft fly past"])
def test_what_must_stay_with_the_built_in_table(caption):
    assert substitute_one(caption, synonyms.builtin, Random(0)) is None


def test_wordnet_bears_out_the_named_senses(wordnet):
    assert {noun: wordnet(noun) for noun in synonyms.SYNONYMS} == synonyms.SYNONYMS
    reader = open_wordnet()
    for noun, [neighbour] in synonyms.NEIGHBOURS.items():
        ours, theirs = reader.synsets(noun, "n")[0], reader.synsets(neighbour, "n")
        assert min(map(ours.shortest_path_distance, theirs)) <= 3, noun


def test_neighbours_only_fill_the_share_that_synonyms_leave(wordnet):
    batch = ["water flows"] * 10 + ["a baby cries"] * 6
    changed = substitute(batch, Synonyms(keep=0), wordnet, Random(0))
    assert changed[10:] == ["an infant cries"] * 6
    assert sorted(changed[:10]) == ["liquid flows"] * 2 + ["water flows"] * 8


@pytest.mark.parametrize("source", ["builtin", "wordnet"])
def test_every_noun_of_clotho_keeps_three_quarters_of_its_uses(source, request):
    thesaurus = request.getfixturevalue(source) if source == "wordnet" else synonyms.builtin
    rows = read_rows(shared("data/clotho/clotho_captions_evaluation.csv"))
    captions = [training_text(row[f"caption_{i}"]) for row in rows for i in range(1, 6)]
    changed = substitute(captions, Synonyms(), thesaurus, Random(0))
    before, after = (" ".join(texts).split() for texts in (captions, changed))
    lost = Counter(old for old, new in zip(before, after, strict=True) if old != new)
    assert all(4 * lost[word] <= uses for word, uses in Counter(before).items())
    assert lost["person"] > 20
    assert 0.05 < sum(map(str.__ne__, captions, changed)) / len(captions) < 0.5
