import csv
import importlib.util
import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from aacsel.scoring.tokenizer import LOOKAHEAD, prepare, scan
from aacsel.scoring.tokenizer.rules import MAY_KEEP_PERIOD, NUMBER_ABBREVIATIONS
from support import require, shared

CASES = {
    "A dog barks, and a Cat meows.": "a dog barks and a cat meows",
    "The dog's bowl isn't the cats' dish": "the dog 's bowl is n't the cats dish",
    "It’s loud; they can’t hear": "it 's loud they ca n't hear",
    "Someone cannot stop and is gonna shout": "someone can not stop and is gon na shout",
    "A high-pitched on/off beep": "a high-pitched on/off beep",
    "Rain (heavy) falls [outside]": "rain -lrb- heavy -rrb- falls -lsb- outside -rsb-",
    'A man yells "stop!" -- twice...': "a man yells stop twice",
    "What?! A bang!": "what ?! a bang",
    "A bell rings at 3 o'clock, 1,000 times": "a bell rings at 3 o'clock 1,000 times",
    "A P.A. system, trains, etc.": "a p.a. system trains etc.",
    "Engines rev.": "engines rev.",
    "A near miss.": "a near miss",
    "Birds sing.Then a car passes": "birds sing.then a car passes",
    "Plan B. The end": "plan b the end",
    "R&B and rock 'n' roll": "r&b and rock 'n' roll",
    "A café hums 😂 at 50% for £5": "a café hums at 50 % for # 5",
    "A 1 1/2 second beep": "a 1\xa01/2 second beep",
    "A <unk> barks :)": "a <unk> barks :-rrb-",
    "... , !": "",
    "": "",
}
WORDS = """a dog The I A man cannot gonna don't it isn U.S etc no Mr Miss wash rev o d y n s t re 1
    25 300 2020 3.5 é café www com wav x D p AT 's n't &amp;"""
PIECES = [*WORDS.split(), *".,'-’" * 3, *'"“”‘`!?:;()[]{}/\\&#@$%*+=<>_^~|…–£½²\xad', *" " * 30]


@pytest.fixture(scope="module")
def java_tokens():
    """The official tokeniser, followed by the removal of pycocoevalcap's punctuation list."""
    require(shutil.which("java"), "Java is absent")
    require(importlib.util.find_spec("pycocoevalcap"), "pycocoevalcap is absent")
    from pycocoevalcap.tokenizer import ptbtokenizer

    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer"]
    removed = {"", *ptbtokenizer.PUNCTUATIONS}

    def tokenise(texts):
        # The tool looks across line ends, so a neutral line keeps the captions apart.
        lines = "".join(f"{text}\nx\n" for text in texts).encode()
        run = subprocess.run(
            [*command, "-preserveLines", "-lowerCase"], input=lines, capture_output=True, check=True
        )
        return [
            tuple(token for token in line.rstrip().split(" ") if token not in removed)
            for line in run.stdout.decode().splitlines()[::2]
        ]

    return tokenise


def disagreements(texts, java_tokens):
    captions = [prepare(text) for text in texts]
    expected = java_tokens([caption.text for caption in captions])
    return [(c, tokens) for c, tokens in zip(captions, expected, strict=True) if c.tokens != tokens]


def captions_in(paths):
    captions = set()
    for path in paths:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            delimiter = "\t" if "\t" in file.readline() else ","
            file.seek(0)
            for row in csv.DictReader(file, delimiter=delimiter):
                captions |= {text for key, text in row.items() if key.startswith("caption")}
    return sorted(captions)


def random_texts(pieces, count):
    rng = random.Random(0)
    return ["".join(rng.choices(pieces, k=rng.randint(1, 8))) for _ in range(count)]


@pytest.mark.parametrize(("text", "tokens"), CASES.items())
def test_tokens(text, tokens):
    assert " ".join(prepare(text).tokens) == tokens


@pytest.mark.parametrize(
    "gap",
    ["\n", "\r\n", "\r", "\t", "\u2028", "\x85", "\xa0", "\x00", "\x7f", "|||", " ||| ", "  "],
)
def test_a_separator_is_a_space(gap):
    assert prepare(f"{gap}A dog{gap}barks{gap}") == ("A dog barks", ("a", "dog", "barks"))


def test_any_text_gives_clean_tokens_and_is_stable():
    for text in random_texts([*PIECES, "|||", "\n", "\x1c", "\ud83d", "😂", "İ", "ſ"], 4000):
        caption = prepare(text)
        assert prepare(caption.text) == caption
        assert "|||" not in caption.text
        assert caption.text == " ".join(caption.text.split())
        assert all(token and " " not in token for token in caption.tokens)


def test_the_fast_path_equals_the_scanner():
    pieces = ["a", "Dog", "cannot", "etc", "Miss", "no", "The", ".", ",", ", ", " ", " ", " "]
    for caption in map(prepare, random_texts(pieces, 5000)):
        assert caption.tokens == tuple(scan(caption.text))


def test_a_token_may_be_longer_than_the_lookahead():
    scream = "a" * (5 * LOOKAHEAD)
    assert prepare(f'"{scream}!"').tokens == (scream,)


def test_a_long_text_without_spaces():
    assert prepare("a," * 5000).tokens == ("a",) * 5000


def test_java_agrees_on_the_cases_and_abbreviations(java_tokens):
    abbreviations = [
        f"{spell(word)}.{rest}"
        for word in sorted(MAY_KEEP_PERIOD | NUMBER_ABBREVIATIONS)
        for spell in (str.lower, str.title)
        for rest in ("", " 5", " The end", "x y")
    ]
    assert disagreements([*CASES, *abbreviations], java_tokens) == []


@pytest.mark.slow
def test_java_agrees_on_random_text(java_tokens):
    assert disagreements(random_texts(PIECES, 10_000), java_tokens) == []


@pytest.mark.slow
def test_java_agrees_on_every_officially_scored_caption(java_tokens):
    texts = captions_in(shared("data/official-scores").glob("*.csv"))
    assert len(texts) > 10_000
    assert disagreements(texts, java_tokens) == []


@pytest.mark.slow
def test_java_agrees_on_nearly_all_public_captions(java_tokens):
    sound_bible = json.loads(shared("data/wavcaps/sb_final.json").read_text(encoding="utf-8"))
    texts = captions_in(shared("data").rglob("*.csv"))
    texts += sorted({clip["caption"] for clip in sound_bible["data"]} - set(texts))
    different = disagreements(texts, java_tokens)
    print(f"{len(different)} of {len(texts)} distinct captions differ")
    assert len(texts) > 150_000
    assert len(different) <= 0.0005 * len(texts), different[:10]
