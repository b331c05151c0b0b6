"""`aacsel init`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show
from aacsel.report.tables import Block, Table
from aacsel.support.settings import counted

if TYPE_CHECKING:
    from aacsel.workflows.draft import Draft


def init(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Folders or files of captions, models and audio. Default: this folder."
        ),
    ] = None,
    refs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The validation references. Default: looked for."),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The test clips: their references, audio, or a caption file."
        ),
    ] = None,
    rl: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Models that were trained with RL; * matches any text."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", "--config", metavar="FILE", help="- prints it.")
    ] = Path("ensembles.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    as_json: JsonFlag = False,
) -> None:
    """Write an ensembles.toml for a folder of caption files or models."""
    from aacsel.workflows.init_project import init_project

    printed = str(output) == "-"
    flags.check_one_printed({"-o -": printed, "--json": as_json})
    marks = flags.parse_names(rl)
    project = init_project(
        paths or ".",
        refs,
        test=test,
        rl=marks,
        output=output,
        force=force,
        name_field=name_field,
        caption_field=caption_field,
        reference_field=reference_field or (),
    )
    if as_json:
        print_json(project.to_json())
    elif not printed:
        show(_summary(project))


def _summary(draft: "Draft") -> list[Block]:
    """Tables for the user to check."""
    splits = [(n, s.clips, s.references or "none", s.audio) for n, s in draft.data.items()]
    models = []
    for name, model in draft.models.items():
        rl = model.rl and ("by its name" if model.rl_guessed else "yes")
        models.append((name, rl, *map(model.predictions.get, draft.data), model.folder))
    blocks: list[Block] = [f"Wrote {draft.path}, with {counted(len(models), 'model')}."]
    for headers, rows in (
        (("Split", "Clips", "References", "Audio"), splits),
        (("Model", "RL", *map(str.title, draft.data), "Folder"), models),
    ):
        if filled := [i for i in range(len(headers)) if any(row[i] for row in rows)]:
            cells = [[str(row[i] or "-") for i in filled] for row in rows]
            blocks.append(Table([headers[i] for i in filled], cells, range(len(filled))))
    is_usual = draft.path.resolve() == Path("ensembles.toml").resolve()
    config = "" if is_usual else f" --config {shlex.quote(str(draft.path))}"
    return [*blocks, f"Next: aacsel report{config}"]
