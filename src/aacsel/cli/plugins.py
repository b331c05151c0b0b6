"""`aacsel plugins`."""

from aacsel.cli.output import JsonFlag, print_json, show


def plugins(as_json: JsonFlag = False) -> None:
    """List the installed backends, strategies, metrics and readers."""
    from aacsel.plugins import registry
    from aacsel.report.tables import Table

    keys = ("kind", "name", "package", "version", "summary")
    rows = [
        (entry.kind, entry.component.name, entry.package, entry.version, entry.component.summary)
        for entry in sorted(registry.installed(), key=lambda entry: entry.kind)
    ]
    if as_json:
        print_json({"format": 1, "components": [dict(zip(keys, row, strict=True)) for row in rows]})
    else:
        show([Table([key.capitalize() for key in keys], rows, range(len(keys)))])
