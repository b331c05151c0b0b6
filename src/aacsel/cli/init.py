"""`aacsel init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show
from aacsel.report.tables import Block, Table
from aacsel.support.settings import counted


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
    given = {name: value for name, value in locals().items() if name != "as_json"}
    from aacsel.workflows.init_project import init_project

    printed = str(output) == "-"
    flags.check_one_printed({"-o -": printed, "--json": as_json})
    given |= {"paths": paths or ".", "rl": flags.parse_names(rl)}
    found = init_project(**given).to_json()
    if as_json:
        print_json(found)
    elif not printed:
        data, models = found["data"], found["models"]
        splits = [[name, *map(_cell, split.values())] for name, split in data.items()]
        rows = [[m["name"], m["rl"], *map(m["predictions"].get, data), m["path"]] for m in models]
        headers = ["Model", "RL", *map(str.title, data), "Folder"]
        is_usual = Path(found["path"]).resolve() == Path("ensembles.toml").resolve()
        config = "" if is_usual else f" --config {shlex.quote(found['path'])}"
        blocks: list[Block] = [f"Wrote {found['path']}, with {counted(len(models), 'model')}."]
        blocks += [Table(["Split", "Clips", "References", "Audio"], splits, range(4))] * bool(data)
        blocks.append(Table(headers, [[*map(_cell, row)] for row in rows], range(len(headers))))
        show([*blocks, f"Next: aacsel report{config}"])


def _cell(value: object) -> str:
    return "yes" if value is True else str(value or "-")
