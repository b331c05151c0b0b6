"""The truth is never scored as a prediction, and a clip gets all its references and no others."""

import json
import logging
import random
from itertools import product
from pathlib import Path

import pytest

import aacsel
from aacsel.api import AacselError
from aacsel.data.captions import (
    Captions,
    read_predictions,
    read_references,
    write_predictions,
    write_references,
)
from aacsel.data.matching import match_names
from aacsel.data.provenance import Window
from aacsel.data.tables import csv_text
from aacsel.workflows.inputs import read_systems, with_references

SOURCES = ["a dog", "a goat", "an engine", "a kettle", "a drill", "a crow", "a saw", "a tram"]
SAID = {f"{s.split()[1]} yard.wav": f"{s} makes a noise" for s in SOURCES}
TRUE = {
    clip: (f"Outside, {s} is heard.", f"Far off {s} starts and stops.", f"It is {s} at night.")
    for clip, s in zip(SAID, SOURCES, strict=True)
}
VIDEOS = {clip: f"vid{i}AbCdEf_" for i, clip in enumerate(SAID)}
ASK = "Describe the audio."
FAILURES = {
    "empty": lambda i: "",
    "null": lambda i: None,
    "NaN": lambda i: float("nan"),
    "placeholder": lambda i: "N/A",
    "constant": lambda i: "a man is speaking",
    "one error": lambda i: "ERROR",
    "errors": lambda i: f"RuntimeError: CUDA out of memory at step {i}",
    "refusals": lambda i: "I'm sorry, I cannot hear any audio.",
    "mostly empty": lambda i: "" if i % 4 else f"sound {i} is loud",
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_references(Path("refs.csv"), TRUE)


def save(content, name="run.jsonl"):
    if name.endswith(".csv"):
        text = csv_text([content[0], *(record.values() for record in content)])
    else:
        text = "\n".join(map(json.dumps, content if isinstance(content, list) else [content]))
    Path(name).write_text(text, encoding="utf-8")
    return name


def paired(*files, refs="refs.csv", overlap=False):
    """Each system's captions, then the references, as `score` would have them."""
    found, split = with_references(read_systems(files, refs=refs), refs, None, overlap=overlap)
    references = {clip.name: tuple(sorted(clip.captions)) for clip in split.clips}
    return *(file.captions for file in found.values()), references


def by_content(captions, references):
    return sorted((text, sorted(references[clip])) for clip, text in captions.items())


def as_read(value):
    return value if isinstance(value, str) else ""


PREDICTED = [
    "prediction",
    "model_output",
    "response",
    "generated_text",
    "answer",
    "pred_qwen",
    "qwen",
]
TRUTHS = ["caption", "text", "answer", "output", "gt", "target", "description"]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_run_is_read_as_one_under_any_headings(failure):
    draw = random.Random(0)
    for said, truth in product(PREDICTED, TRUTHS):
        # Beside plain references, a field that says nothing and holds nothing is refused.
        if said == truth or (said == "qwen" and truth in ("gt", "target")):
            continue
        given = {clip: FAILURES[failure](i) for i, clip in enumerate(SAID)}
        headings = draw.sample(["audio", said, truth, "prompt", "model"], 5)
        cells = [
            {"audio": c, said: given[c], truth: TRUE[c][0], "prompt": ASK, "model": "Qwen2 Audio"}
            for c in draw.sample(sorted(SAID), len(SAID))
        ]
        name = save([{heading: row[heading] for heading in headings} for row in cells])
        assert paired(name)[0] == {c: as_read(text) for c, text in given.items()}, (said, truth)


HARNESSES = {
    "lmms-eval": lambda c, t: {
        "doc_id": len(c),
        "doc": {"file_name": c, "caption": TRUE[c][0], "question": ASK},
        "target": TRUE[c][0],
        "arguments": {"gen_args_0": {"arg_0": ASK, "arg_1": {"max_new_tokens": 64}}},
        "resps": [[t]],
        "filtered_resps": [t],
        "submission": {"pred": t, "gt": TRUE[c][0]},
    },
    "vLLM": lambda c, t: {
        "request_id": c,
        "prompt": ASK,
        "caption": TRUE[c][0],
        "outputs": [{"index": 0, "text": t, "token_ids": [4, 2], "finish_reason": "stop"}],
    },
    "batch API": lambda c, t: {
        "id": f"batch_req_{c[:3]}",
        "custom_id": c,
        "response": {
            "status_code": 200,
            "body": {
                "model": "some model 2",
                "choices": [{"message": {"role": "assistant", "content": t, "refusal": None}}],
            },
        },
        "error": None,
    },
    "ms-swift": lambda c, t: {
        "response": t,
        "labels": TRUE[c][0],
        "logprobs": None,
        "messages": [
            {"role": "user", "content": ASK},
            {"role": "assistant", "content": TRUE[c][0]},
        ],
        "audios": [f"data/{c}"],
    },
    "LLaMA-Factory": lambda c, t: {"audio": c, "prompt": ASK, "predict": t, "label": TRUE[c][0]},
    "a data set with a new column": lambda c, t: {
        "audio": {"path": c, "sampling_rate": 16000},
        "captions": TRUE[c],
        "split": "test",
        "whisper": t,
    },
    "joined references": lambda c, t: {"wav": c, "caption": " | ".join(TRUE[c]), "result": t},
    "a grader": lambda c, t: {
        "wav": c,
        "answer": TRUE[c][1],
        "response": t,
        "judge_response": f"The answer about {c[:4]} is close. Score: 3",
        "explanation": f"It names the {c[:4]} but no more.",
    },
    "a second model as a grader": lambda c, t: {
        "wav": c,
        "model_prediction": t,
        "gpt4_output": f"The answer about {c[:4]} is close.",
    },
}


@pytest.mark.parametrize("harness", HARNESSES)
def test_a_harness_is_read_alike_whether_its_run_worked_or_not(harness):
    good = save([HARNESSES[harness](clip, text) for clip, text in SAID.items()], "good.jsonl")
    assert paired(good)[0] == SAID
    for failure in FAILURES.values():
        given = {clip: failure(i) for i, clip in enumerate(SAID)}
        bad = save([HARNESSES[harness](clip, text) for clip, text in given.items()])
        expected = {clip: as_read(text) for clip, text in given.items()}
        assert paired(bad)[0] == expected
        assert paired(bad, good)[:2] == (expected, SAID)


@pytest.mark.parametrize(
    "beside",
    [
        {},
        {"mine": 0},
        {"error": "Bad gateway"},
        {"response": {"error": {"code": 502}}},
        {"mine": "you"},
        {"answer": ASK},
    ],
)
def test_the_truth_is_refused_beside_what_may_be_a_failure(beside):
    with pytest.raises(AacselError, match="'caption' repeats the references"):
        paired(save([{"wav": clip, "caption": TRUE[clip][0]} | beside for clip in SAID]))


def test_captions_that_are_references_are_read_if_named_or_if_they_are_classes():
    run = save([{"wav": clip, "caption": TRUE[clip][0]} for clip in SAID])
    how = {"metrics": "bleu_1", "resamples": 0}
    assert aacsel.score(run, "refs.csv", caption_field="caption", **how).to_json()["systems"]
    classes = {f"{name}_{i}.wav": f"The sound of {name}." for name in SOURCES for i in (1, 2)}
    run = save([{"wav": clip, "caption": text} for clip, text in classes.items()])
    assert paired(run, refs=run)[0] == classes


@pytest.mark.parametrize("nothing", [[], {}])
def test_the_truth_is_not_read_beside_a_list_of_no_predictions(nothing):
    with pytest.raises(AacselError, match="holds no captions"):
        paired(save({"captions": {c: TRUE[c][0] for c in SAID}, "predictions": nothing}))


def test_rows_without_names_go_by_their_numbers():
    rows = [{"doc_id": i, "resps": [[text]]} for i, text in enumerate(SAID.values())]
    assert paired(save(rows[1::2] + rows[::2]))[0] == SAID


def test_parts_of_a_video_with_files_of_their_own_stay_apart():
    rows = [
        {"file_name": c, "youtube_id": f"video{i // 2}", "caption": TRUE[c][0]}
        for i, c in enumerate(SAID)
    ]
    assert read_references(save(rows)) == {clip: TRUE[clip][:1] for clip in SAID}


def test_a_failed_run_fails_a_comparison():
    files = [
        save([{"audio": c, "caption": TRUE[c][0], "mine": t * ran} for c, t in SAID.items()], name)
        for name, ran in (("good.csv", True), ("bad.csv", False))
    ]
    assert aacsel.compare(*files, "refs.csv", metrics="bleu_1", fail_below=0.01, resamples=0).failed


def test_files_of_one_layout_are_read_by_the_same_fields_without_references():
    files = [
        save([{"wav": c, "text": "A sound of", "said": t * ran} for c, t in SAID.items()], name)
        for name, ran in (("bad.csv", False), ("good.csv", True))
    ]
    assert [f.captions for f in read_systems(files).values()] == [dict.fromkeys(SAID, ""), SAID]


def test_a_run_that_left_out_its_field_is_not_read_by_another():
    rows = [{"audio": clip, "caption": TRUE[clip][0]} for clip in SAID]
    good = save([row | {"prediction": SAID[row["audio"]]} for row in rows], "good.jsonl")
    with pytest.raises(AacselError, match=r"run\.jsonl: 'caption' repeats the references"):
        paired(good, save(rows))


def test_rows_that_failed_are_empty_unless_they_were_tried_again(caplog):
    first, second, *_ = SAID
    rows = [{"wav": c, "response": {"text": t}} for c, t in SAID.items() if c != first]
    rows += [{"wav": first, "response": None}, {"wav": second, "error": "timed out"}]
    assert paired(save(rows))[0] == SAID | {first: ""}
    assert "1 of 8 captions" in caplog.text


def test_references_that_come_later_still_rule_out_their_copy():
    file = read_predictions(save([{"wav": c, "caption": TRUE[c][0], "mine": ""} for c in SAID]))
    assert set(file.aligned(TRUE, other="", references=TRUE).captions.values()) == {""}


def test_a_perfect_prediction_under_its_own_heading_is_still_read():
    rows = [{"wav": c, "prediction": TRUE[c][0], "extra": ""} for c in SAID]
    assert paired(save(rows))[0] == {clip: TRUE[clip][0] for clip in SAID}


EACH = [(c, i, text) for c in SAID for i, text in enumerate(TRUE[c])]
AUDIOCAPS = [
    {"audiocap_id": 900 + 7 * n, "youtube_id": VIDEOS[c], "start_time": 30, "caption": text}
    for n, (c, _, text) in enumerate(EACH)
]
ROW_FOR_EACH_REFERENCE = {
    "sample counts the rows": (
        [{"sample": n, "wav": c, "pred": SAID[c], "ref": t} for n, (c, _, t) in enumerate(EACH)],
        None,
    ),
    "sample counts the references": (
        [{"sample": i, "wav": c, "pred": SAID[c], "ref": t} for c, i, t in EACH],
        None,
    ),
    "each rank repeats them": (
        [
            {"rank": rank, "wav": c, "pred": SAID[c] + " again" * rank, "ref": t}
            for (c, _, t), rank in product(EACH, range(2))
        ],
        None,
    ),
    "ids of references": (
        [{"audiocap_id": 900 + 7 * n, "pred": SAID[c]} for n, (c, _, _) in enumerate(EACH)],
        AUDIOCAPS,
    ),
    "one reference's id as the file's name": (
        [
            {"wav": f"{900 + 7 * n}.wav", "pred": SAID[c]}
            for n, (c, i, _) in enumerate(EACH)
            if i == 1
        ],
        AUDIOCAPS,
    ),
    "numbered keys beside the file": (
        [
            {"key": f"k{n}", "source": c, "pred": SAID[c], "target": t}
            for n, (c, _, t) in enumerate(EACH)
        ],
        None,
    ),
    "numbered keys alone": (
        [{"key": f"{c[:-4]}_{i + 1}", "pred": SAID[c], "target": t} for c, i, t in EACH],
        None,
    ),
    "no names": ([{"pred": SAID[c], "target": t} for c, _, t in EACH], None),
    "ids alone": (
        [{"id": 7 * n, "pred": SAID[c], "gt": t} for n, (c, _, t) in enumerate(EACH)],
        None,
    ),
    "numbered files": (
        [{"wav": f"{c[:-4]}_{i}.wav", "pred": SAID[c], "target": t} for c, i, t in EACH],
        None,
    ),
    "numbers in brackets in both files": (
        [{"wav": f"{c[:-4]} ({i + 1}).wav", "pred": SAID[c]} for c, i, _ in EACH],
        [{"wav": f"{c[:-4]} ({i + 1}).wav", "target": t} for c, i, t in EACH],
    ),
    "numbered keys in both files": (
        [{"key": f"{c[:-4]}_{i}", "pred": SAID[c]} for c, i, _ in EACH],
        [{"key": f"{c[:-4]}_{i}", "target": t} for c, i, t in EACH],
    ),
    "numbered keys, and the file in the references": (
        [{"key": f"k{n}", "pred": SAID[c]} for n, (c, _, _) in enumerate(EACH)],
        [{"key": f"k{n}", "source": c, "target": t} for n, (c, _, t) in enumerate(EACH)],
    ),
    "numbered names of references": (
        [{"wav": c, "pred": t} for c, t in SAID.items()],
        [{"id": f"{c}#{i}", "caption": t} for c, i, t in EACH],
    ),
    "numbered files of references": (
        [{"wav": c, "pred": t} for c, t in SAID.items()],
        [{"wav": f"{c[:-4]}_{i + 1}.wav", "caption": t} for c, i, t in EACH],
    ),
    "a question's id beside the video's": (
        [
            {"id": f"q{n}", "video_id": VIDEOS[c], "pred": SAID[c], "ref": t}
            for n, (c, _, t) in enumerate(EACH)
        ],
        None,
    ),
    "two splits with the same names": (
        [
            {"split": "ab"[i % 2], "wav": f"{i // 2}.wav", "pred": SAID[c]}
            for i, c in enumerate(SAID)
        ],
        [
            {"split": "ab"[i % 2], "wav": f"{i // 2}.wav", "refs": TRUE[c]}
            for i, c in enumerate(SAID)
        ],
    ),
}


@pytest.mark.parametrize("layout", ROW_FOR_EACH_REFERENCE)
def test_a_clip_gets_all_its_references_once_in_any_order_of_rows_and_fields(layout):
    draw = random.Random(0)

    def shuffled(rows, name):
        headings = draw.sample(sorted(rows[0]), len(rows[0]))
        return save([{h: row[h] for h in headings} for row in draw.sample(rows, len(rows))], name)

    predictions, references = ROW_FOR_EACH_REFERENCE[layout]
    for suffix in [".csv", ".jsonl"] * 3:
        refs = references and shuffled(references, f"true{suffix}")
        found = paired(shuffled(predictions, f"run{suffix}"), refs=refs)
        assert by_content(*found) == by_content(SAID, TRUE)


def test_nameless_clips_that_share_a_caption_are_told_apart_by_order_or_refused():
    said = SAID | dict.fromkeys(list(SAID)[:2], "something makes a noise")
    for rows in (EACH, sorted(EACH, key=lambda row: row[1])):
        run = save([{"pred": said[c], "ref": t} for c, _, t in rows])
        assert by_content(*paired(run, refs=None)) == by_content(said, TRUE)
    run = save([{"pred": said[c], "ref": t} for c, _, t in EACH[1:] + EACH[:1]])
    with pytest.raises(AacselError, match="some clips share a caption"):
        paired(run, refs=None)


def test_names_that_the_user_chose_keep_their_rows_apart():
    run = save([{"wav": f"{c[:-4]}_{i}.wav", "pred": SAID[c], "ref": t} for c, i, t in EACH])
    report = aacsel.score(run, name_field="wav", metrics="bleu_1", resamples=0)
    assert report.to_json()["systems"][0]["clips"] == len(EACH)


def test_the_order_of_many_rows_never_changes_the_fields():
    draw = random.Random(0)
    for share in (0.02, 0.3, 0.5, 0.7):
        rows = [
            {
                "wav": f"{i}.wav",
                "text": f"Sound {i} rings out.",
                "output": f"it is {i}" * (i < 200 * share),
            }
            for i in range(200)
        ]
        for _ in range(5):
            found = read_predictions(save(draw.sample(rows, len(rows))))
            assert found.captions == {row["wav"]: row["output"] for row in rows}


def test_different_captions_for_the_references_of_one_clip_are_refused():
    rows = [
        {"audiocap_id": row["audiocap_id"], "pred": f"sound {n}"} for n, row in enumerate(AUDIOCAPS)
    ]
    with pytest.raises(AacselError, match="references of one clip"):
        paired(save(rows), refs=save(AUDIOCAPS, "true.csv"))


def test_a_failed_run_has_the_clips_of_the_run_beside_it():
    files = [
        save([{"key": f"{c}_{i}", "pred": SAID[c] * ran, "ref": t} for c, i, t in EACH], name)
        for name, ran in (("bad.csv", False), ("good.csv", True))
    ]
    assert by_content(*paired(*files, refs=None)[1:]) == by_content(SAID, TRUE)


def test_two_runs_that_number_other_files_alike_are_refused():
    files = [
        save(
            [{"id": i, "source": f"{run}{i}.wav", "pred": t} for i, t in enumerate(SAID.values())],
            run,
        )
        for run in "ab"
    ]
    with pytest.raises(AacselError, match="share no clip"):
        aacsel.combine(files)


def test_numbered_takes_with_their_own_captions_stay_apart():
    names = dict(zip(SAID, (f"take{i // 2}_{i % 2}" for i in range(8)), strict=True))
    rows = [{"id": names[c], "pred": t, "ref": TRUE[c][0]} for c, t in SAID.items()]
    assert paired(save(rows), refs=None)[0] == {names[clip]: text for clip, text in SAID.items()}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda i, c: {"wav": f"val/{i}.wav"}, lambda i, c: {"wav": f"test/{i}.wav"}),
        (lambda i, c: {"wav": f"val_{i}.wav"}, lambda i, c: {"wav": f"test/{i}.wav"}),
        (lambda i, c: {"wav": f"val/{i}.wav"}, lambda i, c: {"wav": f"{i}-test.wav"}),
        (
            lambda i, c: {"wav": c, "start": 0, "end": 10},
            lambda i, c: {"wav": c, "start": 30, "end": 40},
        ),
        (lambda i, c: {"wav": f"/a/val/audio/{c}"}, lambda i, c: {"wav": f"test/audio/{c}"}),
        (lambda i, c: {"wav": f"fold1/clip_{i}.wav"}, lambda i, c: {"wav": f"fold2/clip_{i}.wav"}),
        (lambda i, c: {"wav": f"p{i % 2}/{c}"}, lambda i, c: {"wav": f"q{i % 2}/{c}"}),
        (lambda i, c: {"id": i, "wav": f"other {i}.wav"}, lambda i, c: {"id": i, "wav": c}),
        (
            lambda i, c: {"id": 9 * i, "source": f"x{i}.wav"},
            lambda i, c: {"id": 9 * i, "source": c},
        ),
        (lambda i, c: {"id": i, "wav": c}, lambda i, c: {"wav": f"{i}.wav"}),
        (
            lambda i, c: {"id": i, "ytid": f"{i}bcdefghijk"},
            lambda i, c: {"id": i, "ytid": VIDEOS[c]},
        ),
        (
            lambda i, c: {"ytid": VIDEOS[c], "start_time": 0},
            lambda i, c: {"ytid": VIDEOS[c], "start_time": 30},
        ),
        (
            lambda i, c: {"wav": f"Y{VIDEOS[c]}_70.wav"},
            lambda i, c: {"ytid": VIDEOS[c], "start_time": 30},
        ),
    ],
)
def test_clips_that_differ_in_anything_both_files_state_are_refused(ours, theirs):
    run = save([ours(i, c) | {"pred": SAID[c]} for i, c in enumerate(SAID)])
    refs = save([theirs(i, c) | {"refs": TRUE[c]} for i, c in enumerate(SAID)], "true.jsonl")
    with pytest.raises(AacselError, match="share no clip"):
        paired(run, refs=refs, overlap=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            lambda i, c: {"wav": f"/data/s{i % 2}/{i // 2}.wav"},
            lambda i, c: {"wav": f"s{i % 2}/{i // 2}.wav"},
        ),
        (
            lambda i, c: {"wav": f"s{i % 2}\\{i // 2}.flac"},
            lambda i, c: {"wav": f"./d/s{i % 2}/{i // 2}.wav"},
        ),
        (
            lambda i, c: {"wav": f"/mnt/ann/wavs/{c}"},
            lambda i, c: {"wav": f"clotho/evaluation/{c}"},
        ),
        (lambda i, c: {"wav": f"test_{i}.wav"}, lambda i, c: {"wav": f"test/{i}.wav"}),
        (lambda i, c: {"wav": f"test/{c}"}, lambda i, c: {"wav": f"evaluation/{c}"}),
        (lambda i, c: {"wav": f"/a/test/wav/{i}.wav"}, lambda i, c: {"wav": f"test/{i}.wav"}),
        (lambda i, c: {"id": 7 - i, "source": c}, lambda i, c: {"id": i, "source": c}),
        (lambda i, c: {"image_id": i}, lambda i, c: {"image_id": i, "wav": c}),
        (
            lambda i, c: {"wav": f"Y{VIDEOS[c]}_30000.wav"},
            lambda i, c: {"ytid": VIDEOS[c], "start_time": "30.0"},
        ),
        (
            lambda i, c: {"wav": f"Y{VIDEOS[c]}.wav", "offset": 0},
            lambda i, c: {"ytid": VIDEOS[c], "start_time": 30},
        ),
    ],
)
def test_clips_that_agree_are_paired(ours, theirs):
    run = save([ours(i, c) | {"pred": SAID[c]} for i, c in enumerate(SAID)])
    refs = save([theirs(i, c) | {"refs": TRUE[c]} for i, c in enumerate(SAID)], "true.jsonl")
    assert by_content(*paired(run, refs=refs)) == by_content(SAID, TRUE)


def test_a_clip_does_not_take_another_splits_file():
    first, *others = SAID
    files = [f"val/{clip}" for clip in others] + [f"train/{c}" for c in (first, "x.wav", "y.wav")]
    assert match_names(files, list(SAID)) == {clip: f"val/{clip}" for clip in others}
    assert f"val/{first}" not in match_names(files, [f"val/{clip}" for clip in SAID])
    assert len(match_names(files, [*SAID, "x.wav", "y.wav"])) == len(files)


def test_clips_that_the_references_lack_are_counted(caplog):
    write_references(Path("refs.csv"), dict(list(TRUE.items())[:5]))
    write_predictions("run.csv", SAID)
    assert len(paired("run.csv", overlap=True)[0]) == 5
    assert "5 shared clips of 8: refs.csv has 5." in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_windows_are_read_back_and_combined_into_subtitles(name):
    windows = [Window("street.wav", 0, 10), Window("street.wav", 10, 12.5)]
    said = {"street.wav#t=0,10": "a car passes", "street.wav#t=10,12.5": "a dog barks"}
    write_predictions(name, Captions(said, windows=dict(zip(said, windows, strict=True))))
    assert read_predictions(name).captions == said
    aacsel.combine([name, said], output="both.srt")
    assert "2\n00:00:10,000 --> 00:00:12,500\na dog barks" in Path("both.srt").read_text()
    with pytest.raises(AacselError, match="subtitles need the windows"):
        aacsel.combine([SAID, SAID], output="clips.srt")


@pytest.mark.parametrize(
    "record",
    [
        lambda t: {"caption": t, "n_best": [t, f"{t} twice"]},
        lambda t: {"prediction": t, "samples": [f"{t} twice"]},
        lambda t: {"prediction": t, "samples": [{"text": f"{t} twice", "score": 1}]},
        lambda t: {"n_best": [t, f"{t} twice"]},
        lambda t: {"outputs": [{"text": t}, {"text": f"{t} twice"}]},
    ],
)
def test_lists_within_each_record_are_used(record, caplog):
    caplog.set_level(logging.WARNING)
    found = read_predictions(save([{"wav": c} | record(t) for c, t in SAID.items()]))
    assert found.lists == {clip: (text, f"{text} twice") for clip, text in SAID.items()}
    assert not found.references and not caplog.messages
