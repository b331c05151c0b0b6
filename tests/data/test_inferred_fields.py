"""Files whose headings do not say, or say wrongly, which fields hold names and captions."""

import json
import logging
import random
import sys

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from aacsel.api import AacselError
from aacsel.data.captions import (
    Captions,
    read_predictions,
    read_reference_file,
    read_references,
    write_predictions,
)
from aacsel.data.fields import FieldNames
from aacsel.data.tables import csv_text

SAID = {
    "dog_1.wav": "a dog barks, then it growls",
    "old tin roof.wav": "rain drums on a roof",
    "bell-7.wav": "a bell rings far away",
    "x9.wav": "wind blows through the trees",
}
TRUE = {clip: (f"Outside {text}.", f"Someone hears how {text}.") for clip, text in SAID.items()}
ASK = "Describe what you hear."
ROWS = [(i, clip, text) for i, (clip, text) in enumerate(SAID.items())]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "file").write_text(text, encoding="utf-8", newline="")
        return tmp_path / "file"

    return save


def chat(answer, *parts):
    question = [*parts, {"type": "text", "text": ASK}]
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def by_row(values):
    return dict(enumerate(values))


LAYOUTS = {
    "prompt under text": [{"audio": c, "text": ASK, "answer": t} for _, c, t in ROWS],
    "varied prompts": [{"wav": c, "text": f"What is sound {i}?", "said": t} for i, c, t in ROWS],
    "constant text": [{"wav": c, "text": "Audio caption now", "said": t} for _, c, t in ROWS],
    "ids under preds": csv_text(
        [("preds", "cands", "fname"), *(([i, 9], t, c) for i, c, t in ROWS)]
    ),
    "path under output": [{"id": c, "output": f"{i}.npy", "caption": t} for i, c, t in ROWS],
    "hinted over neutral": [
        {"file": c, "caption": TRUE[c][0], "model_prediction": t} for _, c, t in ROWS
    ],
    "name of the model": [{"name": "bart", "source": c, "caption": t} for _, c, t in ROWS],
    "nested": [{"n": i, "doc": {"clip": c}, "out": {"texts": [[t]]}} for i, c, t in ROWS],
    "chat": [{"messages": chat(t, {"type": "audio", "audio_url": c})} for _, c, t in ROWS],
    "batch": [
        {"custom_id": c, "response": {"model": "m", "choices": [{"message": {"content": t}}]}}
        for _, c, t in ROWS
    ],
    "token lists": [{"filename": c, "tokens": t.split()} for _, c, t in ROWS],
    "columns": {"wavs": list(SAID), "says": list(SAID.values()), "seed": 3},
    "pandas columns": {"filename": by_row(SAID), "captions": by_row(SAID.values())},
    "pandas sorted": {
        "filename": dict(zip("7204", SAID, strict=True)),
        "caption": dict(zip("7204", SAID.values(), strict=True)),
    },
    "pandas index": {i: {"filename": c, "caption": t} for i, c, t in ROWS},
    "pandas split": {"columns": ["n", "clip", "text"], "index": [0, 1, 2, 3], "data": ROWS},
    "named columns": {"prediction": SAID, "score": dict.fromkeys(SAID, 0.5)},
    "pairs": list(SAID.items()),
    "a mapping a line": "\n".join(json.dumps({c: t}) for _, c, t in ROWS),
    "any container": {"seed": 1, "runs": [{"audio": c, "caption": t} for _, c, t in ROWS]},
    "container of a mapping": {"test": SAID},
    "own headings": csv_text([("Run 3",), ("", "sound", "what it said"), *ROWS]),
    "two rows of headings": csv_text([("Clip", "", "Run"), ("no", "sound", "said"), *ROWS]),
    "own headings and semicolons": "Datei;Satz\n" + "".join(f"{c};{t}\n" for _, c, t in ROWS),
    "padded title and decimal commas": "Run 3;;\nsound;said;score\n"
    + "".join(f"{c};{t};0,{i}\n" for i, c, t in ROWS),
    "no header but a score": csv_text((c, t, i / 7) for i, c, t in ROWS),
    "no header but an index": csv_text(ROWS),
    "name then caption": "".join(f"{c} {t}\n" for _, c, t in ROWS),
    "name, arrow, caption": "file caption\n" + "".join(f"{c} -> {t}\n" for _, c, t in ROWS),
    "pandas numbers as headings": csv_text([(0, 1), *SAID.items()]),
    "rows under a header": [("file", "caption"), *SAID.items()],
    "requests for a caption": [
        {"wav": c, "text": f"In {i} words, describe this.", "said": t} for i, c, t in ROWS
    ],
    "raw and cleaned": [{"wav": c, "raw_output": f"<s>{t}</s>", "caption": t} for _, c, t in ROWS],
    "scores under results": {"results": {"cider": 0.4}, "samples": SAID},
    "two containers deep": {"args": {"seed": 1}, "clotho": {"evaluation": SAID}},
    "chat in parts": [
        {"key": c, "contents": [{"role": "model", "parts": [{"text": t}]}]} for _, c, t in ROWS
    ],
    "prompts in turn": [
        {"wav": c, "text": ["This is a sound of", "The clip has"][i % 2], "result": t}
        for i, c, t in ROWS
    ],
    "prompts in Chinese": [
        {"wav": c, "text": f"请描述这段音频 {i}", "answer": t} for i, c, t in ROWS
    ],
    "reasoning": [{"wav": c, "model_think": f"I hear that {t}", "answer": t} for _, c, t in ROWS],
    "keywords": [{"wav": c, "pred_keywords": f"a, b, c{i}", "caption": t} for i, c, t in ROWS],
    "pieces and words": [{"wav": c, "hyp": t.replace(" ", " ▁"), "text": t} for _, c, t in ROWS],
    "other words for a chat": [
        {"wav": c, "log": [{"Author": "User", "Message": ASK}, {"Author": "AI", "Message": t}]}
        for _, c, t in ROWS
    ],
    "contained columns": {"args": {"n": 3}, "run": {"fname": [*SAID], "cands": [*SAID.values()]}},
    "records and commas": "".join(json.dumps({"wav": c, "pred": t}) + ",\n" for _, c, t in ROWS),
    "colon without a space": "".join(f"{c}:{t}\n" for _, c, t in ROWS),
    "a split under name": [{"name": "test", "uid": c, "caption": t} for _, c, t in ROWS],
    "samples under audio": [{"audio": [0.1, i], "uid": c, "caption": t} for i, c, t in ROWS],
    "path in the prompt": [
        {"query": f"<audio>{c}</audio>{ASK}", "response": t} for _, c, t in ROWS
    ],
    "echo and answer": [{"wav": c, "output": f"{ASK} {t}", "answer": t} for _, c, t in ROWS],
    "beams and the best": [{"wav": c, "candidates": ["a b c", t], "best": t} for _, c, t in ROWS],
    "NumPy's numbers and strings": [
        {"wav": c, "pred": f"[np.int64({i}), np.int64(2)]", "text": f"[np.str_({t!r})]"}
        for i, c, t in ROWS
    ],
    "a last separator": "sound\tsaid\t\n" + "".join(f"{c}\t{t}\t\n" for _, c, t in ROWS),
    "a Markdown block": f"```json\n{json.dumps(SAID)}\n```\n",
    "name, colon, caption": "".join(f"{c}: {t}\r\n" for _, c, t in ROWS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_captions_are_found_by_their_values(saved, layout):
    assert read_predictions(saved(LAYOUTS[layout])).captions == SAID


def test_neither_the_order_nor_the_headings_of_other_fields_matter(saved):
    draw = random.Random(0)
    for _ in range(50):
        headings = draw.sample(["aa", "bb", "cc", "dd", "ee", "ff", "gg"], 7)
        order = draw.sample(range(7), 7)
        rows = [(c, t, ASK, i, draw.random(), [i, 4, 2], "clotho") for i, c, t in ROWS]
        table = [[row[i] for i in order] for row in (headings, *rows)]
        records = [dict(zip(table[0], row, strict=True)) for row in table[1:]]
        for content in (csv_text(table), records):
            found = read_predictions(saved(content))
            assert (found.captions, found.references) == (SAID, {})


@pytest.mark.parametrize(
    "content",
    [
        [{"audio": c, "messages": chat(t)} for c in TRUE for t in TRUE[c]],
        [{"source": c, "prompt": ASK, "gold": TRUE[c]} for c in TRUE],
        [{"doc": {"wav": c, "cap1": t[0], "cap2": t[1]}, "target": t[0]} for c, t in TRUE.items()],
        [{"wav": c, "target": "dog", "caption": t} for c in TRUE for t in TRUE[c]],
        {"fname": list(TRUE), "ids": [[1, 2]] * 4, "captions": list(TRUE.values())},
        {"images": [{"wav": c, "sentences": [{"raw": t} for t in TRUE[c]]} for c in TRUE]},
        {c: [{"id": i, "audio_id": c, "caption": t} for i, t in enumerate(TRUE[c])] for c in TRUE},
        csv_text([("sound", "note 1", "note 2"), *((c, *t) for c, t in TRUE.items())]),
        "".join(f"{c}\t{t}\n" for c in TRUE for t in TRUE[c]),
        [{"audio_id": c, "instruction": ASK, "output": t} for c in TRUE for t in TRUE[c]],
        [{"doc": {"wav": c, "captions": t}, "target": t[0]} for c, t in TRUE.items()],
        [{"wav": c, "captions": [{"speaker": "ann", "text": t} for t in TRUE[c]]} for c in TRUE],
        [{"wav": c, "target": f"class {len(c)}", "caption": t} for c in TRUE for t in TRUE[c]],
        [{"wav": c, "caption": t[0], "captions": t} for c, t in TRUE.items()],
        [{"wav": c, "target": t[0], "all_captions": t} for c, t in TRUE.items()],
        [{"wav": c, "instruction": ASK, "output": t} for c, t in TRUE.items()],
        csv_text([("wav", "caption", "caption_2"), *((c, *t) for c, t in TRUE.items())]),
        csv_text([("wav", "text", "text_2"), *((c, *t) for c, t in TRUE.items())]),
        csv_text([("wav", "rater A", "rater B"), *((c, *t) for c, t in TRUE.items())]),
    ],
)
def test_the_references_are_found_by_their_values(saved, content):
    assert read_references(saved(content)) == TRUE


BY_STEM = {clip[:-4]: text for clip, text in SAID.items()}


@pytest.mark.parametrize(
    "content",
    [
        {"model": "bart", "outputs": BY_STEM},
        [{clip: text} for clip, text in BY_STEM.items()],
        "".join(f"{text}\t{clip.replace(' ', '_')}\n" for clip, text in BY_STEM.items()),
    ],
)
def test_names_need_no_extension(saved, content):
    clips = list(SAID)[::-1]
    assert read_predictions(saved(content)).aligned(clips, other="").captions == SAID


@pytest.mark.parametrize("line", ["{0} {1}", "{0}: {1}", "{1} ({0})", "{0} ||| {1}"])
def test_names_of_plain_words_are_never_scored_with_their_captions(saved, line):
    found = read_predictions(saved("\n".join(line.format(*pair) for pair in BY_STEM.items())))
    with pytest.raises(AacselError, match="put a tab after each"):
        found.aligned(SAID, other="")


def test_records_under_any_key_are_clips(saved):
    found = read_predictions(saved({"items": [{"pred": t, "gt": TRUE[c]} for _, c, t in ROWS]}))
    assert list(found.captions.values()) == list(SAID.values())


@pytest.mark.parametrize("heading", ["Actual", "original_caption", "human_caption"])
def test_references_are_known_in_contrast_to_a_prediction(saved, heading):
    rows = [("wav", heading, "predicted"), *((c, TRUE[c][0], t) for _, c, t in ROWS)]
    assert read_predictions(saved(csv_text(rows))).references == {c: TRUE[c][:1] for c in TRUE}


@pytest.mark.parametrize(
    "content",
    [
        [{"wav": c, "caption": t, "captions": TRUE[c]} for _, c, t in ROWS],
        [{"wav": c, "prediction": t, "output": TRUE[c]} for _, c, t in ROWS],
        [{"wav": c, "pred": t, "gt": TRUE[c][0], "all_gts": TRUE[c]} for _, c, t in ROWS],
        [{"wav": c, "pred": t, "target": "dog bark", "captions": TRUE[c]} for _, c, t in ROWS],
        {"predictions": SAID, "ground_truth": TRUE},
    ],
)
def test_a_list_beside_a_prediction_holds_its_references(saved, content):
    found = read_predictions(saved(content))
    assert (found.captions, found.references) == (SAID, TRUE)


def test_references_that_were_left_out_are_named(saved, caplog):
    read_references(saved([{"wav": c, "caption": t, "more_captions": TRUE[c]} for _, c, t in ROWS]))
    assert "under 'more_captions' are meant, say so with `reference_field`" in caplog.text


def test_files_that_number_their_own_rows_are_paired_by_name(saved):
    ours = read_predictions(saved([{"id": i, "source": c, "pred": t} for i, c, t in ROWS]))
    rows = [{"id": i, "source": c, "captions": TRUE[c]} for i, c in enumerate(reversed(TRUE))]
    references = read_reference_file(saved(rows), others=ours.possible_names()).references
    assert (ours.aligned(references, other="").captions, references) == (SAID, TRUE)


def test_numbers_that_match_the_other_file_are_names(saved):
    said = dict(zip(("731", "208", "995", "412"), SAID.values(), strict=True))
    found = read_predictions(saved([{"question_id": int(n), "text": t} for n, t in said.items()]))
    assert found.aligned(sorted(said), other="").captions == said


def test_the_first_of_unnamed_references_is_no_name(saved):
    file = read_reference_file(saved(list(TRUE.values())), others=[["row 1"]])
    assert list(file.references.values()) == list(TRUE.values())


def test_a_prompt_is_no_reference_and_a_collapsed_model_is_still_a_model(saved):
    found = read_predictions(saved([{"wav": c, "text": ASK, "response": t} for _, c, t in ROWS]))
    assert (found.captions, found.references) == (SAID, {})
    same = [{"wav": c, "output": "a man is speaking", "caption": t} for _, c, t in ROWS]
    assert set(read_predictions(saved(same)).captions.values()) == {"a man is speaking"}
    assert read_predictions({"a": "What a loud noise"}).captions == {"a": "What a loud noise"}


@pytest.mark.parametrize("said", ["", "a dog barks"])
def test_a_run_that_failed_on_most_clips_does_not_get_its_references_scored(saved, said):
    rows = [(f"{i}.wav", said if i % 2 else "", f"sound {i} is loud") for i in range(41)]
    found = read_predictions(saved(csv_text([("file", "output", "caption"), *rows])))
    assert found.captions == {clip: text for clip, text, _ in rows}


def test_the_name_is_the_field_that_matches_the_other_file(saved):
    records = [{"audio_id": f"h{i}", "title": c[:-4], "caption": t} for i, c, t in ROWS]
    assert read_predictions(saved(records)).aligned(SAID, other="").captions == SAID
    assert "h0" in read_predictions(saved(records)).captions
    keyed = {f"{c}-{i}": {"wav": c, "words": t} for c in TRUE for i, t in enumerate(TRUE[c])}
    assert read_reference_file(saved(keyed), others=[SAID]).references == TRUE
    coco = {
        "images": [{"id": i + 5, "file_name": c} for i, c, _ in ROWS],
        "annotations": [{"image_id": i + 5, "caption": t} for i, c, _ in ROWS for t in TRUE[c]],
    }
    file = read_reference_file(saved(coco), others=[SAID])
    assert file.references == TRUE == read_references(saved(coco), file.fields)


def test_row_numbers_never_pass_for_names(saved):
    records = [{"index": i, "file_name": c, "caption": t} for i, c, t in ROWS]
    with pytest.raises(AacselError, match="share no clip"):
        read_predictions(saved(records)).aligned("0123", other="")


def test_a_clip_that_is_named_by_one_captions_id_keeps_all_its_references(saved):
    table = "audiocap_id,youtube_id,start_time,caption\n71,a,0,x\n95,a,0,y\n33,b,0,z\n18,b,0,w\n"
    found = read_reference_file(saved(table), others=[["95.wav", "33.wav"]]).references
    assert found == {"95": ("x", "y"), "33": ("z", "w")}


TWO = [{"wav": c, "beam": t, "greedy": f"{t} again", "one": "By hand."} for _, c, t in ROWS]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TWO, "'beam'.* and 'greedy'.*`caption_field`"),
        ([{"wav": c, "pred": t, "hyp": f"{i} is loud"} for i, c, t in ROWS], "'pred'.* and 'hyp'"),
        (
            [{"wav": c, "caption": t, "answer": t[2:]} for _, c, t in ROWS],
            "'caption'.* and 'answer'",
        ),
        ([{"wav": c, "text": ASK} for c in SAID], "no captions found under 'wav', 'text'"),
        ([{"wav": c, "preds": [4, 9, 2]} for c in SAID], "token ids"),
        ({"val": SAID, "test": {"other.wav": "a cat purrs"}}, "under each of 'val', 'test'"),
        ("".join(f"Clip: {c}\nPred: {t}\n" for _, c, t in ROWS), "If it is a log"),
        ("".join(f"2024-01-05 10:00:0{i},123 INFO {c} {t}\n" for i, c, t in ROWS), "is a log"),
        ("".join(f"step {i} loss=0.{i} said {t}\n" for i, _, t in ROWS), "If it is a log"),
        ("".join(f"Y{i} {t} gt: {t}\n" for i, _, t in ROWS), "If it is a log"),
        (repr(SAID), "Use json.dump"),
        (
            [*({"audio": c, "pred": t} for _, c, t in ROWS), {"cider": 0.4}],
            "item 5: has no clip name",
        ),
        ({**SAID, "cider": 0.4, "settings": {"beam": 3, "model": "bart"}}, "must be text"),
        (
            [[{"wav": c, "pred": t} for _, c, t in b] for b in (ROWS[:3], ROWS[3:])],
            "expected a record",
        ),
        ([chat(t, {"audio": c}) for _, c, t in ROWS], "no captions found"),
        (
            csv_text([("wav", "output"), *((c, [{"text": t}]) for _, c, t in ROWS)]),
            "records as text",
        ),
        (
            csv_text([("wav", "chat"), *((c, json.dumps(chat(t))) for _, c, t in ROWS)]),
            "no captions found",
        ),
        ("file_name,caption\na.wav,a dog\nbarks\n", "line 3.*line break"),
    ],
)
def test_a_doubtful_file_is_refused(saved, content, message):
    with pytest.raises(AacselError, match=message):
        read_predictions(saved(content))


def test_the_user_may_name_the_fields(saved):
    found = read_predictions(saved(TWO), FieldNames("WAV", "Beam", ("greedy", "one")))
    assert found.captions == SAID
    assert found.references["x9.wav"] == (f"{SAID['x9.wav']} again", "By hand.")
    with pytest.raises(AacselError, match=r"'beam'.* and 'greedy'.*`reference_field`"):
        read_references(saved(TWO))
    with pytest.raises(AacselError, match="Did you mean 'beam'"):
        read_references(saved(TWO), FieldNames(reference_field=("baem",)))
    plain = csv_text((c, f"{t} again", t) for _, c, t in ROWS)
    assert read_predictions(saved(plain), FieldNames(caption_field="3")).captions == SAID


def test_what_was_inferred_is_said_in_one_line(saved, caplog):
    caplog.set_level(logging.INFO)
    read_predictions(saved(csv_text([("file_name", "caption_predicted"), *SAID.items()])))
    read_predictions(saved(SAID))
    read_predictions(saved(TWO), FieldNames(caption_field="beam"))
    assert not caplog.messages
    path = saved(LAYOUTS["prompt under text"])
    read_predictions(path)
    assert caplog.messages == [
        f"{path}: read 4 clips, with names from 'audio'; captions from 'answer'. "
        "One is 'dog_1.wav': 'a dog barks, then it growls'."
    ]
    for heading in ("mine", "text"):
        read_predictions(saved([{"wav": c, "caption": t, heading: f"so {t}"} for _, c, t in ROWS]))
        assert f"under {heading!r} are meant, say so with `caption_field`" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        *((line, ("Yab-1", "YabCd", "17")) for line in ("{}\t{}", "{} {}", "{},{}", "{}|{}")),
        *((line, ("dog", "rain", "bell")) for line in ("{}\t{}", "{},{}", "{}|{}")),
    ],
)
def test_an_id_and_a_caption_on_each_line(saved, line, names):
    expected = dict(zip(names, ("dog barks", "rain falls hard", "a bell rings"), strict=True))
    text = "\n".join(line.format(*pair) for pair in expected.items())
    assert read_predictions(saved(text)).aligned(names, other="", overlap=True).captions == expected


@pytest.mark.parametrize("form", ["{}\n", "{}\r\n\r\n", '"{}"\n'])
@pytest.mark.parametrize("header", ["", "caption\n"])
def test_a_caption_on_each_line_is_paired_by_order_if_the_counts_agree(saved, form, header, caplog):
    found = read_predictions(saved(header + "".join(map(form.format, SAID.values()))))
    assert found.aligned(SAID, other="the references").captions == SAID
    assert "by their order" in caplog.text
    with pytest.raises(AacselError, match="4 captions for 3 clips"):
        found.aligned(list(SAID)[1:], other="the references", overlap=True)


def test_an_empty_line_among_captions_is_an_empty_caption(saved):
    found = read_predictions(saved("a dog barks, twice\n\nrain falls, softly\n"))
    assert found.aligned("abc", other="").captions == {
        "a": "a dog barks, twice",
        "b": "",
        "c": "rain falls, softly",
    }


def test_a_file_that_is_not_utf8_gets_a_warning(tmp_path, caplog):
    (tmp_path / "file").write_bytes("file_name,caption\na.wav,собака лает\n".encode("cp1251"))
    read_predictions(tmp_path / "file")
    assert "is not UTF-8" in caplog.text


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this run"])
    sheet = book.create_sheet("captions")
    for row in (["Run 3"], [], ["file_name", "caption"], *SAID.items(), [17, None]):
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read_predictions(path).captions == SAID | {"17": ""}
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(AacselError, match="sheets 'captions', 'captions Copy'"):
        read_predictions(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(AacselError, match="no Excel workbook"):
        read_predictions(path)


def test_a_parquet_table(tmp_path, monkeypatch):
    records = [{"audio": {"bytes": b"RIFF", "path": c}, "captions": TRUE[c]} for c in TRUE]
    parquet.write_table(pyarrow.Table.from_pylist(records), path := tmp_path / "table")
    assert read_references(path) == TRUE
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(AacselError, match=r"Parquet.*pip install pyarrow"):
        read_references(path)


@pytest.mark.parametrize(("start", "what"), [(b"\x80\4", "pickle"), (b"\x1f\x8b", "gzip")])
def test_other_formats_are_named(tmp_path, start, what):
    (tmp_path / "file").write_bytes(start + b"\0")
    with pytest.raises(AacselError, match=what):
        read_predictions(tmp_path / "file")


def test_aacsels_own_json_is_read_back_where_only_its_lists_hold_sentences(tmp_path):
    lists = {clip: ["you", "a dog barks at a car"] for clip in ("a.wav", "b.wav")}
    write_predictions(tmp_path / "own.json", Captions(dict.fromkeys(lists, "you"), n_best=lists))
    assert read_predictions(tmp_path / "own.json").lists == {c: tuple(t) for c, t in lists.items()}
