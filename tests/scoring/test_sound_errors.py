import runpy
from random import Random

import pytest

from aacsel.api import Clip
from aacsel.scoring.sounds.errors import errors_by_sound
from aacsel.scoring.sounds.mentions import DENIED, HEDGED, STATED, read
from support import REPOSITORY, shared


def sounds(text, stance=STATED):
    found = (m for clause in read(text) for m in clause.mentions if m.stance == stance)
    return sorted({mention.sound for mention in found if mention.is_sound})


def errors(clips, captions):
    said = dict(zip((clip.name for clip in clips), captions, strict=True))
    return {one.sound: one for one in errors_by_sound({"a": said}, clips, None)["a"]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Two DOGS, barking!", "dog"),
        ("something yapped", "dog"),
        ("a train passes a drain", "train"),
        ("men spoke to the children", "child man speech"),
        ("an auto and a woodpecker", "car woodpecker"),
        ("a fire truck", "truck"),
        ("a chain saw", "chainsaw"),
        ("geese honk", "goose"),
        ("a car honks", "car horn"),
        ("a wind instrument", "music"),
        ("it is wound up and falls to the ground", ""),
        ("car_horn", "car horn"),
        ("狗在叫", ""),
        ("", ""),
    ],
)
def test_sounds_are_read_from_whole_words_lemmas_synonyms_and_phrases(text, names):
    assert sounds(text) == names.split()


@pytest.mark.parametrize(
    ("text", "stated", "denied"),
    [
        ("There is no rain.", "", "rain"),
        ("No rain, wind or thunder can be heard, but a dog barks.", "dog", "rain thunder wind"),
        ("Rain cannot be heard, and a dog barks.", "dog", "rain"),
        ("I can’t hear any birds or cars.", "", "bird car"),
        ("A man speaks and rain is not audible.", "man speech", "rain"),
        ("Rain and thunder are absent.", "", "rain thunder"),
        ("There is no music and a dog barks.", "dog", "music"),
        ("The dog doesn't bark.", "", "dog"),
        ("A dog barks without any music.", "dog", "music"),
        ("It is a cat rather than a dog.", "cat", "dog"),
        ("The recording is free of traffic noise.", "", "traffic"),
        ("The clip does not contain loud music.", "", "music"),
        ("Neither a dog nor a cat is heard.", "", "cat dog"),
        ("No rain falls. Wind blows.", "wind", "rain"),
        ("The bell is not very loud.", "bell", ""),
        ("A dog never stops barking.", "dog", ""),
        ("Not far away a dog barks.", "dog", ""),
        ("Not only does a dog bark but a cat meows too.", "cat dog", ""),
        ("There are no other sounds except for the rain.", "rain", ""),
        ("The sound of a dog is not heard at any time.", "", "dog"),
        ("Notably absent is any birdsong.", "", "bird"),
        ("A man mumbles a few inaudible words.", "man speech", ""),
        ("Someone says hello and birds sing.", "bird speech", ""),
        ("Nothing but rain.", "rain", ""),
        ("The recording features a bell, which could be used as an alarm.", "bell", ""),
        ("He talks about dogs and cars while birds sing.", "bird speech", ""),
        ('Someone says "the train is late" and a dog barks.', "dog speech", ""),
    ],
)
def test_denials_and_reported_speech_claim_nothing(text, stated, denied):
    assert (sounds(text), sounds(text, DENIED)) == (stated.split(), denied.split())


@pytest.mark.parametrize(
    "text",
    [
        "Rain falls, possibly with thunder.",
        "It rains, and thunder may be audible.",
        "Rain, like thunder",
    ],
)
def test_a_hedge_reaches_only_its_own_sound(text):
    assert (sounds(text), sounds(text, HEDGED)) == (["rain"], ["thunder"])


def test_a_wider_sound_is_named_by_a_narrower_one_and_supports_it_unless_it_has_a_rival():
    heard = [("a bird calls",), ("a duck quacks",), ("a bird calls", "a pigeon coos")]
    clips = [Clip(str(n), captions=own) for n, own in enumerate(heard)]
    found = errors(clips, ["a duck", "a bird in the rain", "a duck"])
    assert (found["bird"].named, found["bird"].added) == (["0", "2"], [])
    assert (found["duck"].missed, found["duck"].added) == (["1"], ["2"])
    assert found["duck"].instead == {"rain": ["1"]}


def test_a_noise_supports_a_source_only_where_the_references_name_no_other():
    heard = ["something buzzes", "a bee buzzes"]
    clips = [Clip(str(n), captions=(text,)) for n, text in enumerate(heard)]
    assert errors(clips, ["an engine", "an engine"])["engine"].added == ["1"]


def test_a_tag_supports_a_sound_and_is_never_missed():
    clips = [Clip(str(n), captions=("a bell rings",), tags=("Dog",)) for n in range(2)]
    assert list(errors(clips, ["a bell and a dog", "a bell"])) == ["bell", "ringing"]


def test_a_denial_is_an_error_only_where_the_sound_is_there():
    clips = [Clip("dry", captions=("a dog barks",)), Clip("wet", captions=("rain falls",))]
    found = errors(clips, ["A dog barks. There is no rain.", "There is no rain."])
    assert (found["rain"].added, found["rain"].missed) == ([], ["wet"])
    assert found["no rain"].added == ["wet"]


def test_counts_equal_those_of_the_events_that_the_captions_were_made_from():
    random = Random(0)
    words = {"dog": "dogs bark", "rain": "it rains", "speech": "one talks", "bell": "a chime"}
    true, heard = ([set(random.sample(sorted(words), 2)) for _ in range(60)] for _ in range(2))
    clips = [Clip(str(n), captions=tuple(words[s] for s in own)) for n, own in enumerate(true)]
    found = errors(clips, [" and ".join(words[s] for s in own) for own in heard])

    def where(test):
        return [str(n) for n in range(60) if test(true[n], heard[n])]

    assert set(found) == set(words)
    for sound, one in found.items():
        assert one.named == where(lambda t, h, s=sound: s in t & h)
        assert one.missed == where(lambda t, h, s=sound: s in t - h)
        assert one.added == where(lambda t, h, s=sound: s in h - t)
        assert one.instead == {
            other: where(lambda t, h, s=sound, o=other: s in t - h and o in h - t)
            for other in words.keys() - {sound}
        }


@pytest.mark.slow
def test_the_accuracy_is_about_what_the_manual_states():
    script = runpy.run_path(str(REPOSITORY / "scripts/sound_accuracy.py"))
    scenes = script["on_scenes"](shared("data/esc50"), 400)
    assert all(min(scenes[cell].values()) > 0.9 for cell in script["CELLS"]), scenes
