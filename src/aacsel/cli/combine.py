"""`aacsel combine`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_captions


def combine(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Caption files for the same clips. NAME=FILE says whose one is."),
    ] = None,
    output: flags.Output = None,
    ensemble: flags.Ensemble = None,
    weights: flags.Weights = None,
    guard: flags.Guard = None,
    utility: flags.Utility = None,
    sentence_model: flags.SentenceModel = None,
    audio: flags.AudioFolder = None,
    clap_model: flags.ClapModel = None,
    n_best: flags.NBest = None,
    overlap: flags.Overlap = False,
    partial: flags.Partial = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    provenance: flags.Provenance = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    scorer: flags.StrategyScorer = "builtin",
    as_json: JsonFlag = False,
) -> None:
    """Take the consensus of caption files. It needs no references."""
    given = {key: value for key, value in locals().items() if key not in ("files", "as_json")}
    import aacsel

    flags.check_one_printed({"--provenance -": str(provenance) == "-", "--json": as_json})
    given["weights"] = flags.parse_weights(weights)
    captions = aacsel.combine(_named(files or []), **given)
    if as_json or not (output or str(provenance) == "-"):
        print_captions(captions, as_json)


def _named(files: list[Path]) -> list[Path] | dict[str, Path]:
    """By name if any argument is NAME=FILE. A file that exists is never taken apart."""
    from aacsel.api import AacselError

    pairs = {
        file: str(file).split("=", 1) for file in files if "=" in str(file) and not file.exists()
    }
    if not pairs:
        return files
    named: dict[str, Path] = {}
    for file in files:
        name, path = pairs.get(file, (file.stem, file))
        if name in named:
            raise AacselError(f"Two files are named {name!r}. Give each as NAME=FILE, once.")
        named[name] = Path(path).expanduser()
    return named
