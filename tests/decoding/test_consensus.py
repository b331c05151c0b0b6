import random

from aacsel.decoding.consensus import consensus


def systems(*captions):
    return {f"s{i}": {"clip": caption} for i, caption in enumerate(captions)}


def test_the_caption_nearest_to_the_others_wins_even_on_one_clip():
    said = systems(
        "a bell rings twice", "a dog barks loudly", "a dog barks in a yard", "a dog barks"
    )
    assert consensus(said) == {"clip": "a dog barks loudly"}


def test_weights_outvote_numbers():
    said = systems("a dog barks loudly", "A dog barks loudly.", "rain falls on tin")
    assert consensus(said) == {"clip": "a dog barks loudly"}
    assert consensus(said, [1, 1, 3]) == {"clip": "rain falls on tin"}


def test_the_order_of_members_and_clips_changes_nothing():
    draw = random.Random(0)
    said = {
        name: {
            str(clip): " ".join(draw.choices("abcde", k=draw.randint(0, 5))) for clip in range(60)
        }
        for name in "wxyz"
    }
    turned = {name: dict(reversed(said[name].items())) for name in reversed(said)}
    chosen = consensus(said)
    assert chosen == consensus(turned)
    assert all(
        any(text == system[clip] for system in said.values()) for clip, text in chosen.items()
    )
