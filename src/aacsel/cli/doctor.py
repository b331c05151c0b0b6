"""`aacsel doctor`."""

from __future__ import annotations

from aacsel.cli.output import JsonFlag, print_json, stdout


def doctor(as_json: JsonFlag = False) -> None:
    """Say whether the official scorers, WordNet and torchaudio are ready, and how to get them."""
    from aacsel.scoring.official.doctor import examine
    from aacsel.scoring.official.parts import parts_folder
    from aacsel.support.cache import cache_folder

    findings = examine().items()
    checks = [{"name": n, "ready": not fix, "detail": fix or found} for n, (fix, found) in findings]
    if as_json:
        folders = {"parts_folder": str(parts_folder()), "cache_folder": str(cache_folder())}
        print_json({"format": 1, **folders, "checks": checks})
        return
    for name, (problem, found) in findings:
        stdout().print(f"{name:<13}{'missing' if problem else 'ready':<9}{problem or found}")
    stdout().print(f"\nParts are kept in {parts_folder()}")
    if not all(check["ready"] for check in checks):
        stdout().print("`aacsel score` works without any of these.")
