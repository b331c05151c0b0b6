"""`aacsel doctor`."""

from __future__ import annotations

from aacsel.cli.output import JsonFlag, print_json, stdout


def doctor(as_json: JsonFlag = False) -> None:
    """Say whether the official scorers, WordNet and torchaudio are ready, and how to get them."""
    from dataclasses import asdict

    from aacsel.scoring.official.doctor import examine
    from aacsel.scoring.official.parts import parts_folder
    from aacsel.support.cache import cache_folder

    findings = examine()
    if as_json:
        folders = {"parts_folder": str(parts_folder()), "cache_folder": str(cache_folder())}
        print_json({"format": 1, **folders, "checks": [asdict(one) for one in findings]})
        return
    for finding in findings:
        state = "ready" if finding.ready else "missing"
        stdout().print(f"{finding.name:<13}{state:<9}{finding.detail}")
    stdout().print(f"\nParts are kept in {parts_folder()}")
    if not all(finding.ready for finding in findings):
        stdout().print("`aacsel score` works without any of these.")
