import random
import subprocess
import sys

import pytest

import aacsel
from aacsel.scoring.broken import loops, reasons
from aacsel.scoring.estimates.fluency import FluencyEstimate
from aacsel.scoring.tokenizer import prepare
from samples import GOOD, write_systems
from support import read_rows, shared

PARAGRAPH = (
    "This is a recording of a dog barking in a yard. A man tells the dog to be quiet, and it stops "
    "for a moment. Then the dog barks again. It is not clear what kind of dog it is."
)
BROKEN = {
    "repeated event": [
        "a dog barks while a dog barks in the background",
        "a sneeze followed by a sneeze",
        "A car drives by and a car passes by.",
        "a bell is rung twice and a bell rings",
        "a donkey brays and then a donkey brays",
        "a dog barks and " * 22 + "a dog barks",
    ],
    "repeated word": [
        "the siren of a siren on the road",
        "a high pitched tone is played at a high pitched tone",
    ],
    "filler": ["birds are chirping and a bird is in the background"],
    "missing verb": [
        "a toilet is followed by a woman laughing",
        "rain falls while thunder in the background",
        "a child laughs and a dog",
        "someone is a metal object",
    ],
    "missing conjunction": [
        "a cat meows a person laughs",
        "the wind is blowing water is splashing and a man speaks",
        "hissing occurs metal clanking occurs and a man speaks",
    ],
    "unfinished ending": [
        "a kettle whistles and a",
        "a man speaks followed by a series",
        "a loud followed by a man speaking",
        "A kettle whistles. It is followed by the",
        "A kettle whistles and a. Then a man speaks.",
        f"{PARAGRAPH} The dog is whi",
    ],
    "empty caption": ["", "..."],
    "restated event": [
        "it is raining and the rain is pouring down",
        "The wind is blowing and it is windy.",
        "rain is falling as it is raining hard",
    ],
    "list of keywords": [
        "dog, bark, man, wind",
        "dog barking man speaking wind background",
        "rain and thunder and wind and storm",
    ],
    "refusal": [
        "I'm sorry, but I can't listen to audio.",
        "Unfortunately I am unable to process audio files",
        "I don’t have the ability to hear sounds.",
        "As a text-based model, I work with words. Please describe the clip.",
        "No audio was provided.",
    ],
    "chat boilerplate": [
        "Sure! A dog barks.",
        "Here is a short description of the audio: rain falls.",
        "**Caption:** a dog barks",
        "A dog barks. Let me know if you need more detail!",
    ],
    "loop": [
        "A dog barks. A dog barks.",
        "A baby cries. A woman speaks. A baby cries. A woman speaks.",
        "A bell rings a first time. A bell rings a second time. A bell rings a third time.",
    ],
}
FLUENT = [
    "a dog barks while another dog barks in the background",
    "a dog barks nearby and a dog barks in the distance",
    "a man speaks then a door slams and then a man speaks",
    "A cat meows, a person laughs.",
    "as a man speaks a dog barks",
    "birds chirp and sing",
    "a man and a woman talk",
    "a car drives by and then drives away",
    "a synthesizer plays a high pitched tone at varying volumes and pitches",
    "an engine gets louder and louder",
    "a bird chirps now and then",
    "music is in the background",
    "it is raining and the rain hits a metal roof",
    "Birds chirping, wind blowing, water flowing",
    PARAGRAPH,
    "A dog barks. A man speaks. A dog barks.",
    "A dog barks. A man speaks",
    "A lawn mower runs. The lawn mower is a push lawn mower.",
    "Rain falls. I can't hear any thunder.",
    'A man says "Sorry, I can\'t help you." Then a door slams.',
    "It suggests a quiet, possibly rural place, possibly a farm.",
]


def judged(texts):
    return reasons([prepare(text) for text in texts])


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_caption_gets_its_reason(reason):
    texts = BROKEN[reason]
    assert dict(zip(texts, judged(texts), strict=True)) == dict.fromkeys(texts, reason)


def test_only_saying_the_same_over_and_over_is_a_loop():
    assert all(map(loops, [*BROKEN["loop"], "a dog barks and " * 22]))
    assert not any(map(loops, [*FLUENT, ""]))


def test_meant_repeats_and_lists_pass():
    assert dict(zip(FLUENT, judged(FLUENT), strict=True)) == dict.fromkeys(FLUENT)


def test_fer_still_follows_the_detector_where_people_disagree():
    texts = [*BROKEN["repeated event"][:2], *BROKEN["filler"]]
    assert not FluencyEstimate().statistics(list(map(prepare, texts)), {}).values.any()


def test_any_jumble_gets_a_verdict_that_no_other_caption_changes():
    rng = random.Random(0)
    words = [
        *" ".join(FLUENT + BROKEN["missing verb"]).split(),
        *[",", ";", "-", "(", "'s", "犬", "é", "of"],
    ]
    texts = [" ".join(rng.choices(words, k=rng.randrange(12))) for _ in range(3000)]
    found = judged(texts)
    assert {None, "repeated event"} <= set(found) <= {None, *BROKEN}
    assert judged(texts[::-7]) == found[::-7]
    assert judged([]) == []


def test_it_agrees_with_the_labels_that_it_was_developed_on():
    rows = read_rows(shared("data/human/fluency.csv"))
    people = {i for i, row in enumerate(rows) if row["fluency_issue"] == "1"}
    ours = {i for i, reason in enumerate(judged(row["caption"] for row in rows)) if reason}
    assert 2 * len(people & ours) / (len(people) + len(ours)) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clotho/clotho_captions_evaluation.csv", "audiocaps/val.csv"])
def test_few_references_are_flagged(name):
    rows = read_rows(shared(f"data/{name}"))
    found = judged(text for row in rows for key, text in row.items() if key.startswith("caption"))
    assert 0 < sum(map(bool, found)) < 0.015 * len(found)


def test_it_imports_no_torch():
    code = "import sys, aacsel.scoring.broken; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_score_gives_its_reasons_apart_from_those_of_fer(cli):
    repeat = "a sneeze followed by a sneeze"
    write_systems(mine=GOOD | {"dog.wav": repeat})
    score = ["score", "mine.csv", "--refs", "refs.csv", "--resamples", 0]
    assert "broken" not in cli(*score, "--json").json["systems"][0]
    score += ["--metrics", "fer,broken"]
    (system,) = cli(*score, "--json", "--per-clip", "clips.csv").json["systems"]
    assert (system["scores"], system["flagged"]) == ({"fer": 0, "broken": 0.25}, [])
    assert system["broken"] == [{"clip": "dog.wav", "caption": repeat, "reason": "repeated event"}]
    (row,) = (row for row in read_rows("clips.csv") if row["broken_reason"])
    assert (row["caption"], row["reason"], row["broken_reason"]) == (repeat, "", "repeated event")
    assert "mine: ≈1 of 4 captions broken (1 repeated event)." in cli(*score).out


def test_a_submission_is_checked_without_references(cli):
    fewer = {clip: text for clip, text in GOOD.items() if clip != "car.wav"}
    write_systems(mine=GOOD | {"dog.wav": "", "car.wav": "a car passes <eos>"}, fewer=fewer)
    checked = cli("score", "mine.csv", "--metrics", "broken", "--json")
    (system,) = checked.json["systems"]
    assert system["broken"][0] == {"clip": "dog.wav", "caption": "", "reason": "empty caption"}
    assert system["clips"] == len(GOOD) and "<eos>" in checked.err
    with pytest.raises(aacsel.AacselError, match=r"car\.wav"):
        aacsel.score(["mine.csv", "fewer.csv"], metrics="broken")
    for more in ({"metrics": "broken,rouge_l"}, {"metrics": "broken", "errors": True}):
        with pytest.raises(aacsel.AacselError, match="holds no references"):
            aacsel.score("mine.csv", **more)
