import random

import pytest

from aacsel.data.captions import read_predictions, read_references
from aacsel.scoring.sanity import warn_of_likely_mistakes
from support import shared

SOUNDS = ["a dog barks", "rain falls", "a bell rings", "wind blows", "a car passes", "birds sing"]
TRUE = {str(i): (f"{sound} in the street", f"outside {sound}") for i, sound in enumerate(SOUNDS)}


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda text: text, None),
        (lambda text: f"The sound of how {text}", None),
        (lambda text: str([len(text), 4, 2]), "token ids"),
        (lambda text: f"{len(text)} 41 2", "token ids"),
        (lambda text: "▁" + text.replace(" ", " ▁"), "sub-word mark"),
        (lambda text: f"{text} soft ##ly", "sub-word mark"),
        (lambda text: f"{text} soft@@ ly", "sub-word mark"),
        (lambda text: f"Describe the audio. {text}", "prompt"),
        (lambda text: f"Heard: {text}", "prompt"),
        (lambda text: str(text.encode()), "scores or code"),
        (lambda text: text.replace(" ", "_") + "_far_off", "underscores"),
        (lambda text: f"-0.25 {text}", "scores or code"),
        (lambda text: f"{text} and it goes on. " * 8, "paragraphs"),
        (lambda text: "一只狗在叫", "Chinese"),
        (lambda text: "犬が吠えている", "Japanese"),
        (lambda text: "un chien aboie dans la rue", "not to be English"),
        (lambda text: "собака громко лает", "not to be English"),
        (lambda text: SOUNDS[SOUNDS.index(text) - 1], "no better than they fit other clips"),
        (lambda text: "sofa lamp spoon", "wrong vocabulary"),
    ],
)
def test_text_that_cannot_score_well_gets_one_warning(spoil, warning, caplog):
    captions = {str(i): spoil(sound) for i, sound in enumerate(SOUNDS)}
    warn_of_likely_mistakes({"a": captions, "b": captions}, TRUE)
    assert [m[:5] for m in caplog.messages] == (["a, b:"] if warning else [])
    assert (warning or "") in caplog.text


@pytest.mark.parametrize("adjacent", [True, False])
def test_a_row_for_each_reference_is_no_clip_of_its_own(caplog, adjacent):
    rows = sorted(((clip, i) for clip in TRUE for i in (0, 1)), key=lambda row: row[not adjacent])
    references = {f"row {n}": (TRUE[clip][i],) for n, (clip, i) in enumerate(rows)}
    captions = {f"row {n}": SOUNDS[int(clip)] for n, (clip, _) in enumerate(rows)}
    warn_of_likely_mistakes({"a": captions}, references)
    assert "Give the rows of one clip the same name" in caplog.text


@pytest.mark.parametrize(
    ("count", "spoil", "fault"),
    [
        (2, "Error: out of memory", "failures"),
        (1, "CUDA out of memory", "failures"),
        (1, "Request timed out.", "failures"),
        (2, "nan", "failures"),
        (2, "", "empty"),
        (1, "I cannot hear any audio", "failures"),
        (1, "As an AI, I can't listen to audio files.", "failures"),
        (2, "There is no audio attached", "failures"),
        (6, "{}. Ask away for a longer one.", "stock phrases"),
        (1, "{}. Let me know if you need more!", "stock phrases"),
        (1, "{}\nUser: What else is there?", "turns"),
        (2, "{}. Human: and now?", "turns"),
        (6, "user\nListen.\nassistant\n{}", "turns"),
        (1, "{} <eos>", "tokens"),
    ],
)
def test_text_that_is_no_caption_is_counted_with_an_example(count, spoil, fault, caplog):
    captions = {str(i): spoil.format(s) if i < count else s for i, s in enumerate(SOUNDS)}
    warn_of_likely_mistakes({"a": captions}, TRUE)
    assert caplog.messages[0].startswith(f"a: {count} of 6 captions")
    assert fault in caplog.messages[0]
    assert any(repr(captions[str(i)]) in caplog.messages[0] for i in range(count))


@pytest.mark.parametrize(
    "form", ["<sos> {} <eos>", "startseq {} endseq", "<start> {}", "sos {} eos"]
)
def test_markers_in_the_references_are_counted(form, caplog):
    marked = {clip: tuple(map(form.format, texts)) for clip, texts in TRUE.items()}
    warn_of_likely_mistakes({"a": dict(zip(TRUE, SOUNDS, strict=True))}, marked)
    assert "the references: 12 of 12 captions hold tokens" in caplog.text


@pytest.mark.parametrize("said", ["{} in a song", "This recording features how {0}. " * 5])
def test_one_long_description_is_not_several_references(said, caplog):
    more = "It sounds soft and mellow, over a steady bass line and a shimmering hi hat. "
    start = "The low quality recording features how {} over a slow piano melody. "
    long = {str(i): (start.format(s) + more * (2 + i % 3),) for i, s in enumerate(SOUNDS)}
    warn_of_likely_mistakes({"a": dict(zip(long, map(said.format, SOUNDS), strict=True))}, long)
    assert not caplog.messages


@pytest.mark.parametrize("between", [". ", " | ", "\n", " "])
def test_joined_references_are(between, caplog):
    joined = {clip: (between.join(texts * 5),) for clip, texts in TRUE.items()}
    warn_of_likely_mistakes({"a": dict(zip(TRUE, SOUNDS, strict=True))}, joined)
    assert "several joined" in caplog.text


def test_another_language_is_no_fault_under_metrics_that_only_count_words(caplog):
    french = {"a": {"x": "un chien aboie dans la rue"}}, {"x": ("le chien aboie", "un chien")}
    warn_of_likely_mistakes(*french, "bleu_1,CIDEr-D")
    assert not caplog.messages
    warn_of_likely_mistakes(*french, ["cider_d", "spice"])
    assert "the references, a: the text seems not to be English" in caplog.text


def test_real_systems_get_no_warning_until_their_captions_are_shuffled(caplog):
    references = read_references(shared("data/clotho/clotho_captions_evaluation.csv"))
    files = sorted(shared("data/systems").glob("*.csv"))
    systems = {f.stem: read_predictions(f).aligned(references, other="").captions for f in files}
    warn_of_likely_mistakes(systems, references)
    assert not caplog.messages
    draw = random.Random(0)
    for name, captions in systems.items():
        texts = draw.sample(list(captions.values()), len(captions))
        warn_of_likely_mistakes({name: dict(zip(captions, texts, strict=True))}, references)
    assert sum("no better" in message for message in caplog.messages) == len(files)


def test_a_few_clips_are_seldom_taken_for_shuffled_and_seldom_missed(caplog):
    references = read_references(shared("data/clotho/clotho_captions_evaluation.csv"))
    file = read_predictions(shared("data/systems/passt.csv"))
    captions, draw = file.aligned(references, other="").captions, random.Random(0)
    for _ in range(100):
        clips = draw.sample(sorted(references), 7)
        texts = [captions[clip] for clip in clips]
        orders = {"real": texts, "shifted": texts[1:] + texts[:1]}
        systems = {name: dict(zip(clips, own, strict=True)) for name, own in orders.items()}
        warn_of_likely_mistakes(systems, {clip: references[clip] for clip in clips})
    warned = [message.partition(":")[0] for message in caplog.messages if "no better" in message]
    assert sum("real" in names for names in warned) <= 1 and warned.count("shifted") >= 85
