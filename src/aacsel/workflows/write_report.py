"""`aacsel.write_report`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource, read_reference_file
from aacsel.data.fields import FieldNames
from aacsel.data.matching import match_audio
from aacsel.data.sources import DataSource
from aacsel.data.split import VALIDATION, Split
from aacsel.ensembles.member import Loader
from aacsel.report.contents import FIGURE_NAMES, Contents
from aacsel.scoring.wording import Wording
from aacsel.selection.result import Selection
from aacsel.selection.selector import DEFAULT_FOLDS, Selector
from aacsel.support import progress, settings
from aacsel.support.devices import metrics_follow_device
from aacsel.support.files import replacing, write_text
from aacsel.support.processes import Processes
from aacsel.workflows.inputs import Systems, read_systems, reusable
from aacsel.workflows.outputs import check_outputs
from aacsel.workflows.pools import open_selector, project_for

DEFAULT_OUTPUT = Path("report.html")
DEFAULT_TITLE = "Audio captioning report"
DEFAULT_AUDIO_MB, MAX_AUDIO_MB = 10.0, 400


@dataclass(frozen=True)
class _Page:
    output: Path
    title: str
    audio_mb: float
    plots: Path | None
    plot_format: tuple[Literal["svg", "pdf", "png"], ...]

    def __post_init__(self) -> None:
        settings.require_within(self, 0, MAX_AUDIO_MB, "audio_mb")
        if self.plots and self.plots.is_file():
            raise ValueError(f"{self.plots} is a file. Name a folder for the plots")

    def plot_files(self, names: Iterable[str]) -> dict[Path, tuple[str, str]]:
        """The name and the format of each."""
        forms = self.plot_format
        return {self.plots / f"{n}.{f}": (n, f) for n in names for f in forms if self.plots}


@dataclass(frozen=True)
class WrittenReport:
    path: Path
    plots: Sequence[Path]
    ensembles: Mapping[str, Selection]
    failures: Mapping[str, str]
    """Why each other ensemble could not be chosen."""
    wording: Mapping[str, Wording]
    """By system, as the page shows it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "path": str(self.path),
            "plots": list(map(str, self.plots)),
            "ensembles": {name: chosen.to_json() for name, chosen in self.ensembles.items()},
            "failures": dict(self.failures),
            "wording": {name: asdict(own) for name, own in self.wording.items()},
        }


@metrics_follow_device
def write_report(
    systems: Systems | None = None,
    refs: CaptionSource | None = None,
    *,
    output: str | Path = DEFAULT_OUTPUT,
    title: str = DEFAULT_TITLE,
    plots: str | Path | None = None,
    plot_format: str | Sequence[str] = "svg",
    audio: str | Path | None = None,
    audio_mb: float = DEFAULT_AUDIO_MB,
    search: bool = True,
    rl: Sequence[str] = (),
    scorer: str = "builtin",
    folds: int = DEFAULT_FOLDS,
    overlap: bool = False,
    config: str | Path | None = None,
    device: str = "auto",
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] | None = (),
    metrics: str | Sequence[str] | None = None,
    sentence_model: str | Path | None = None,
) -> WrittenReport:
    """Write one page on caption files, or else on the pool and ensembles of `config`.

    With `search`, a greedy selection and the ratio sweep are added where the project has none.
    `plots` is a folder for the plots as files. `audio` is a folder of the clips' audio, of which
    `audio_mb` megabytes are embedded. `metrics` and `sentence_model` are as for `score`.
    """
    systems = reusable(systems)
    forms = ",".join(settings.convert(tuple[str, ...], plot_format, "plot_format")).split(",")
    given = {"output": output, "title": title, "audio_mb": audio_mb, "plots": plots}
    page = settings.build(_Page, given | {"plot_format": forms}, "report")
    fields = FieldNames.of(name_field, caption_field, reference_field)
    check_outputs(page=page.output, plots=page.plot_files(FIGURE_NAMES), inputs=[systems, refs])
    project = project_for(bool(systems), config, fields, sentence_model, overlap)
    with Loader(Processes(device)) as loader:
        files = read_systems(systems, fields, refs) if systems else None
        selector = open_selector(project, loader, files, refs, rl, scorer, metrics, folds)
        sounds = _further_audio([pool.split for pool in selector.pools], refs, fields, audio)
        # A fault in a model's file ends the run here. One in an ensemble costs only that ensemble.
        for pool in selector.pools:
            pool.captions_by_model()
        contents = Contents(page.title, selector, audio=sounds)
        contents.choose(() if systems else project.ensembles, project.entry, "Choosing ensembles")
        return _write(contents, page, search)


def write_selected_report(
    selector: Selector, selections: Mapping[str, Selection], output: Path, audio_mb: float
) -> WrittenReport:
    """The same page, for `selections` that `selector` has made already. No ensemble is decoded."""
    page = _Page(output, DEFAULT_TITLE, audio_mb, None, ())
    return _write(Contents(page.title, selector, dict(selections)), page, search=True)


def _further_audio(
    splits: Sequence[Split], refs: object, fields: FieldNames, folder: str | Path | None
) -> dict[str, Mapping[str, Path]]:
    """`folder` for the one split that it fits best, or else what lies beside `refs`."""
    if folder is not None:
        fits = {split.name: match_audio(Path(folder), split.names) for split in splits}
        name = max(fits, key=lambda name: len(fits[name]), default=VALIDATION)
        if not fits.get(name):
            raise AacselError(f"{folder}: holds the audio of none of the clips. Check the path.")
        return {name: fits[name]}
    if isinstance(refs, str | Path) and Path(refs).is_file():
        names = [split.names for split in splits if split.name == VALIDATION]
        own = read_reference_file(refs, fields, names).fields.to_table()
        clips = []
        with suppress(AacselError):  # References without names are no manifest.
            clips = DataSource.from_setting({"path": refs, "reader": "manifest", **own}, "").read()
        return {VALIDATION: {c.name: c.audio for c in clips if isinstance(c.audio, Path)}}
    return {}


def _write(contents: Contents, page: _Page, search: bool) -> WrittenReport:
    from aacsel.report.canvas import INLINE, render
    from aacsel.report.figures import figures
    from aacsel.report.page.render import DOWNLOADS, render_page

    if search:
        contents.add_searches()
    if not (contents.boards or contents.splits):
        raise AacselError(
            "There is nothing to report. Give the models predictions or scores, and name the "
            "references as validation under [data]."
        )
    drawn, images = figures(contents), {}
    saved = page.plot_files(figure.name for figure in drawn)
    check_outputs(page=page.output, plots=saved)  # A second figure of a kind has a new name.
    with progress.task("Drawing the plots", len(drawn)) as advance:
        for figure in drawn:
            images[figure.name] = render(figure.draw, {INLINE, *DOWNLOADS, *page.plot_format})
            advance()
    write_text(page.output, render_page(contents, drawn, images, page.audio_mb * 1e6))
    for path, (name, form) in saved.items():
        with replacing(path) as scratch:
            scratch.write_bytes(images[name][form])
    return WrittenReport(
        page.output, list(saved), contents.selections, contents.failures, contents.wording
    )
