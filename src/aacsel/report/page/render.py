"""Fill the template. Every value is escaped, except the page's own style, script and plots."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from urllib.parse import urlencode

import jinja2

from aacsel import __version__
from aacsel.data.split import TEST, VALIDATION
from aacsel.report.canvas import INLINE, for_page
from aacsel.report.contents import Contents, combination, rule
from aacsel.report.errors import MOST_INSTEAD, SOUNDS_NOTE, common, share_named
from aacsel.report.figures import Figure, fault_counts, fault_metric
from aacsel.report.page.clips import MAX_SECONDS, clip_tables
from aacsel.report.scores import estimate_note, wording_table
from aacsel.report.selections import held_out_caveats, with_metric_labels, wording_caveats
from aacsel.report.tables import ESTIMATE_MARK, number, printable
from aacsel.scoring.catalog import STANDARD_SCORES, label, lower_is_better
from aacsel.scoring.wording import warn_of_wording
from aacsel.selection.leaderboards import Board, Entry

DOWNLOADS = {"svg": "image/svg+xml", "pdf": "application/pdf"}
_COLUMNS = ("spider_fl", "spider", "cider_d", "spice", "meteor", "fer", "bleu_4", "rouge_l")
_SCRIPTS = ("page.js", "search.js", "clips.js")
_OVERVIEW_SOUNDS = 12


def render_page(
    contents: Contents,
    figures: Sequence[Figure],
    images: Mapping[str, Mapping[str, bytes]],
    audio_bytes: float,
) -> str:
    """`images` holds each figure, by name, as `INLINE` and in each form of `DOWNLOADS`."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(metric_label=label, with_metric_labels=with_metric_labels)
    environment.filters["place"] = lambda clip, split: split.names[clip]
    helpers: list[Callable[..., object]] = [zip, label, lower_is_better, estimate_note, share_named]
    helpers += [rule, combination, fault_counts, fault_metric, clips_link]
    helpers += [_number, _ruler, _other_columns, _ties]
    environment.globals.update({helper.__name__.lstrip("_"): helper for helper in helpers})
    errors = contents.errors.items()
    sounds = {name: common(own, len(contents.results[name].captions)) for name, own in errors}
    overview = {name: [one for one in own[:_OVERVIEW_SOUNDS] if one.clips] for name, own in errors}
    script = "\n".join(map(_resource, _SCRIPTS))
    return environment.get_template("page.html").render(
        contents=contents,
        figures=figures,
        tables=clip_tables(contents, audio_bytes),
        audio_megabytes=audio_bytes / 1e6,
        audio_seconds=MAX_SECONDS,
        style=_resource("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
        mark=ESTIMATE_MARK,
        inline=lambda figure: for_page(images[figure.name][INLINE], figure.name),
        downloads=lambda figure: {
            form: f"data:{kind};base64,{_base64(images[figure.name][form])}"
            for form, kind in DOWNLOADS.items()
        },
        caveats=lambda chosen: [*held_out_caveats(chosen), *wording_caveats(chosen)],
        wording=wording_table(contents.wording, "System"),
        wording_warnings=warn_of_wording(contents.splits),
        sounds={name: rows for name, rows in sounds.items() if rows},
        overview={name: rows for name, rows in overview.items() if rows},
        most_instead=MOST_INSTEAD,
        sounds_note=SOUNDS_NOTE,
    )


def clips_link(split: str, clips: Iterable[int] | None = None, **state: str) -> str:
    """The address of a view of the Clips section. docs/report.md lists the keys of `state`.

    `clips` limits it to those places in the split, and `label` then says what they share.
    """
    subset = {} if clips is None else {"clips": ",".join(map(str, clips))}
    return "#clips?" + urlencode({"split": split, **state, **subset}, safe=",:")


def _number(value: float | None, estimated: bool = False, sign: str = "") -> str:
    """With a true minus, and no sign on what is printed as zero."""
    if value is not None and not round(value, 3):
        value, sign = 0.0, ""
    return number(value, estimated, sign).replace("-", "−")


def _resource(name: str) -> str:
    return files("aacsel.report.page").joinpath(name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _ties(contents: Contents, best: Entry) -> list[str]:
    """The rivals whose score, on the clips that picked `best`, is printed the same as its own."""
    main = contents.boards[0]
    if best.is_ensemble and main.name == TEST:
        scores = {name: chosen.scores or {} for name, chosen in contents.selections.items()}
    else:
        board = next((board for board in contents.boards if board.name == VALIDATION), main)
        scores = {
            entry.name: entry.scores
            for entry in board.entries
            if (entry.is_ensemble, entry.standing) == (best.is_ensemble, best.standing)
        }
    printed = {name: number(own[main.metric]) for name, own in scores.items() if main.metric in own}
    own = printed.pop(best.name, None)
    return [name for name, score in printed.items() if score == own]


def _other_columns(board: Board) -> list[str]:
    present = dict.fromkeys(metric for entry in board.entries for metric in entry.scores)
    # Beside BLEU-4, the other standard scores would only make the table wider.
    hidden = STANDARD_SCORES if board.split and "bleu_4" in present else ()
    own = [metric for metric in present if metric not in (*_COLUMNS, *hidden)]
    return [metric for metric in (*_COLUMNS, *own) if metric in present and metric != board.metric]


def _ruler(board: Board) -> Callable[[float], str]:
    """Where a score stands, as a percentage, on a scale that holds all of a board's intervals."""
    values = [entry.scores[board.metric] for entry in board.entries if board.metric in entry.scores]
    values += [end for entry in board.entries for end in entry.interval(board.metric) or ()]
    low, span = min(values), max(values) - min(values)
    return lambda value: f"{100 * (value - low) / span if span else 50:.1f}%"
