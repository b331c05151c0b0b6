import math
from random import Random

import pytest
import torch

from aacsel.api import Clip
from aacsel.decoding.captioning import caption_clips
from aacsel.decoding.endings import Endings
from aacsel.decoding.guard import DANGLING_ENDS, WHOLE_ENDS, dangles
from aacsel.decoding.options import DecodingOptions
from aacsel.models.bart import BpeVocabulary
from samples import caption_batch, chirp, listed, random_model


class Scripted:
    """Says each sentence with its probability, and nothing else. A bar splits a word in pieces."""

    end_token = 0

    def __init__(self, sentences):
        split = {text: f" {text}".replace(" ", "| ").split("|")[1:] for text in sentences}
        self.pieces = ["", *sorted({piece for pieces in split.values() for piece in pieces})]
        self.paths = {(*map(self.pieces.index, split[t]), 0): p for t, p in sentences.items()}
        self.vocabulary, self.fingerprint = self, str(self.pieces)

    def decode(self, tokens):
        return "".join(self.pieces[token] for token in tokens).strip()

    def start(self, clips):
        self.rows = [()] * len(clips)
        return self

    def next_log_probs(self):
        mass = torch.zeros(len(self.rows), len(self.pieces))
        for index, row in enumerate(self.rows):
            for path, probability in self.paths.items():
                if path[: len(row)] == row and len(path) > len(row):
                    mass[index, path[len(row)]] += probability
        mass[mass.sum(dim=1) == 0, 0] = 1
        return (mass / mass.sum(dim=1, keepdim=True)).log()

    def extend(self, rows, tokens):
        self.rows = [
            (*self.rows[r], t) for r, t in zip(rows.tolist(), tokens.tolist(), strict=True)
        ]


@pytest.mark.parametrize(
    ("sentences", "settings", "guarded"),
    [
        ({"rain falls on a": 0.9, "rain falls on a roof": 0.1}, {"beam_size": 1}, 1),
        ({"rain falls on th|e": 0.9, "rain falls on th|e roof": 0.1}, {"beam_size": 1}, 1),
        ({"Rain falls AND|.": 0.9, "Rain falls AND stops": 0.1}, {}, 1),
        ({"a man plays a tub|a": 0.9, "a man plays a tub|a loudly": 0.1}, {"beam_size": 1}, 0),
        ({"a dog barks and a dog barks": 0.9, "a dog barks loudly": 0.1}, {}, 1),
        ({"a dog barks and a dog barks": 0.9, "a bell rings and a bell rings": 0.1}, {}, 0),
    ],
)
def test_the_guard_passes_over_dangling_ends_and_flagged_captions(sentences, settings, guarded):
    texts = [text.replace("|", "") for text in sentences]
    for guard, expected in ((None, 0), (False, 0), (True, guarded)):
        options = DecodingOptions(guard=guard, **settings)
        assert caption_batch(Scripted(sentences), [None] * 2, options) == [texts[expected]] * 2


@pytest.mark.parametrize("max_tokens", [4, 6, 30])
def test_a_forced_end_is_trimmed_by_whole_words(max_tokens):
    options = DecodingOptions(guard=True, max_tokens=max_tokens)
    assert caption_batch(Scripted({"a dog barks and th|e": 1}), [None], options) == ["a dog barks"]


def test_particles_and_idioms_may_end_a_caption():
    for text in (
        "a car passes by",
        "it rains for a while",
        "a toy is played with",
        "it drips now and then",
    ):
        assert not dangles(text)
    for text in ("", "...", "a thud followed by", "birds sing while", "a man plays with,"):
        assert dangles(text)


class Words:
    """A token for each word, and `##` before one that goes on."""

    fingerprint, end_token = "words", 0

    def __init__(self, words):
        self.tokens = ["", *words, "##ed", "##s", "##a"]

    def __len__(self):
        return len(self.tokens)

    def decode(self, tokens):
        return " ".join(self.tokens[token] for token in tokens).replace(" ##", "")


@pytest.mark.parametrize("size", [259, 300, 1000, "words"])
def test_the_table_of_tokens_agrees_with_the_rule_on_text(size):
    """From a token for each byte to one for each word."""
    random = Random(0)
    words = " ".join([*DANGLING_ENDS, *WHOLE_ENDS]).split()
    words += ["The", "AND", "played", "tuba", "into-a", "it's", "café", "rain,", "a.", "...", "3"]
    phrases = [*words, *DANGLING_ENDS, *WHOLE_ENDS]
    texts = [" ".join(" ".join(random.choices(phrases, k=6)).split()) for _ in range(150)]
    if size == "words":
        vocabulary = Words(words)
        rows = [[1, *random.choices(range(1, len(vocabulary)), k=8)] for _ in texts]
    else:
        vocabulary = BpeVocabulary.learn(texts, size)
        rows = [vocabulary.encode(text)[:-1] for text in texts]
    endings, verdicts = Endings(vocabulary, len(vocabulary), torch.device("cpu")), set()
    states = torch.zeros(len(rows), dtype=torch.long)
    for length in range(max(map(len, rows))):
        for row, found in zip(rows, endings.dangle(states).tolist(), strict=True):
            text = vocabulary.decode(row[:length])
            # Only the next token says whether these end a word.
            if length < len(row) and not text.endswith(("\ufffd", "'", "-")):
                assert found == dangles(text), text
                verdicts.add(found)
        states = endings.after(states, torch.tensor([row[length % len(row)] for row in rows]))
    assert verdicts == {True, False}


def test_cut_and_empty_captions_are_counted_though_the_guard_trims_them(caplog):
    clips = [Clip(name, lambda: chirp(1, 0)) for name in "xy"]
    model = Scripted({"a dog barks at the moon": 1})
    found = listed(model, clips, DecodingOptions(guard=True, max_tokens=5))
    assert found["x"][0][0] == "a dog barks"
    assert "2 of 2 captions, such as that of x, are cut off" in caplog.text

    caplog.clear()
    listed(model, clips, DecodingOptions(guard=True))
    assert not caplog.text
    listed(Scripted({"": 1}), clips[:1], DecodingOptions())
    assert "1 of 1 caption, such as that of x, is empty" in caplog.text
    listed(Scripted({"a dog barks " * 6 + "loudly": 1}), clips, DecodingOptions())
    assert "are caught in a loop" in caplog.text


def test_a_model_sets_its_own_limit_of_tokens():
    model = Scripted({(text := " ".join(["rain", "falls"] * 20)): 1})
    assert len(caption_batch(model, [None], DecodingOptions())[0].split()) == 30
    model.caption_tokens = 64
    assert caption_batch(model, [None], DecodingOptions()) == [text]


def test_candidates_carry_the_models_own_probabilities_best_first():
    model, options = random_model(1, end_bias=4), DecodingOptions(beam_size=4, max_tokens=12)
    clips = [Clip(str(seed), lambda seed=seed: chirp(1 + seed / 2, seed)) for seed in range(4)]
    found = listed(model, clips, options)
    assert {name: one[0][0] for name, one in found.items()} == caption_clips(model, clips, options)
    for candidates in found.values():
        assert 1 < len(dict(candidates)) == len(candidates) <= 4
        assert candidates == sorted(candidates, key=lambda one: -one[1])

    scripted = Scripted({"a dog barks": 0.6, "rain falls": 0.3, "wind": 0.1})
    first = listed(scripted, clips[:1], options)["0"]
    assert first == [
        ("a dog barks", pytest.approx(math.log(0.6) / 4)),
        ("rain falls", pytest.approx(math.log(0.3) / 3)),
        ("wind", pytest.approx(math.log(0.1) / 2)),
    ]
