"""What a study finds: verdicts, the paper's two tables and its sweep, and tables of its own."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from aacsel.data.captions import write_predictions
from aacsel.data.split import TEST
from aacsel.examples.study.claims import RULE, Difference, Finding, PerClip
from aacsel.examples.study.project import CAPTIONS_FOLDER, MIXED, SWEEP
from aacsel.project import Project
from aacsel.report.scores import estimate_note, wording_table
from aacsel.report.tables import Block, Table, interval_text, number
from aacsel.scoring import catalog
from aacsel.scoring.score_report import ScoreReport, rank_key
from aacsel.selection.result import Selection
from aacsel.selection.selector import Selector
from aacsel.support.files import write_text

RESULTS_FILE, _FIGURE_FILE = "results.md", "figure-2.svg"
JUDGED = "_judge"
"""Ends the name of a score under a second sentence model."""
_CHOSEN_BY = "spider_fl"
_SHOWN = ("meteor", "cider_d", "spice", "spider", "spider_fl", "fense", "fense" + JUDGED)
_FAULTS, _WITH_INTERVAL = ("fer", "broken"), ("spider", "fer", "spider_fl")


class Decoded:
    """A study's models and ensembles, with those of any sweep of ratios, on the test clips."""

    def __init__(
        self,
        project: Project,
        selector: Selector,
        models: Mapping[str, Mapping[str, str]],
        ensembles: Mapping[str, Selection],
    ) -> None:
        self.project, self.models, self.ensembles = project, [*models], dict(ensembles)
        self._candidates = next(iter(ensembles.values())).candidates
        trials = self.ensembles.pop(SWEEP).sweep if SWEEP in ensembles else ()
        trials = sorted(trials, key=lambda trial: (-trial.scores[_CHOSEN_BY], len(trial.members)))
        self.ratios = {f"ratio-{trial.label.replace(':', '-')}": trial.label for trial in trials}
        """The label of each ensemble of the sweep, the best on the validation clips first."""
        for name, ratio in self.ratios.items():  # The sweep gives only their scores.
            entry = replace(project.ensembles[SWEEP], options={"ratio": ratio})
            self.ensembles[name] = selector.select(entry, ratio)
        self.captions = dict(models)
        for name, chosen in self.ensembles.items():
            self.captions[name] = chosen.captions_by_split[TEST]
            path = project.path.parent / CAPTIONS_FOLDER / f"{name}.json"
            write_predictions(path, dict(self.captions[name]), members=chosen.members)

    @property
    def rival_ratio(self) -> str:
        """The best ensemble of the sweep but 4:1, on the validation clips."""
        return next(name for name in self.ratios if name != MIXED)

    def best_model(self, *, rl: bool = True) -> str:
        """On the validation clips. Without `rl`, the best cross-entropy model."""
        models = (model for model in self._candidates if rl or not model.rl)
        return min(models, key=lambda model: rank_key(_CHOSEN_BY, model.scores, model.name)).name


@dataclass(frozen=True)
class Study:
    title: str
    method: str
    findings: Mapping[str, Sequence[Finding]]
    """By heading, as are the study's own `tables`."""
    tables: Mapping[str, Table]
    decoded: Decoded
    report: ScoreReport
    """Of all the models and ensembles."""

    def to_json(self) -> dict[str, Any]:
        members = {name: one.members for name, one in self.decoded.ensembles.items()}
        systems = {
            one.name: {"scores": one.scores, "intervals": one.intervals}
            | {"members": members.get(one.name, ()), "wording": asdict(one.wording)}
            for one in self.report.systems
        }
        findings = [asdict(one) for section in self.findings.values() for one in section]
        marks = {"estimated": self.report.estimated, "signature": self.report.signature}
        return {"format": 2, "rule": RULE, "findings": findings, "systems": systems, **marks}

    def summary(self) -> list[Block]:
        verdicts = (part for section in self._verdicts().items() for part in section)
        return [*verdicts, self.method, estimate_note(self.report.estimated)]

    def save(self, folder: Path) -> None:
        decoded, wording = self.decoded, {one.name: one.wording for one in self.report.systems}
        sections: dict[str, Block] = {
            **self._verdicts(),
            "Table 1: models": self._scores(decoded.models),
            "Table 2: ensembles, with members numbered as in Table 1": self._scores(
                decoded.ensembles
            ),
        }
        if decoded.ratios:
            self._save_figure(folder / _FIGURE_FILE)
            sections["Figure 2: the ratio of non-RL to RL models"] = f"![Scores]({_FIGURE_FILE})\n"
        sections |= {"Wording": wording_table(wording, "System"), **self.tables}
        parts = [f"# {self.title}\n", f"{self.method} {estimate_note(self.report.estimated)}\n"]
        parts.append(f"{RULE}\n")
        for heading, block in sections.items():
            parts += [f"## {heading}\n", block.markdown() if isinstance(block, Table) else block]
        parts.append(f"Signature: `{self.report.signature}`\n")
        write_text(folder / RESULTS_FILE, "\n".join(parts))
        write_text(folder / "results.json", json.dumps(self.to_json(), indent=2) + "\n")

    def _verdicts(self) -> dict[str, Table]:
        headers, tables = ["Claim", "Verdict", "Comparison", "Metric", "Difference (95%)"], {}
        for heading, findings in self.findings.items():
            rows = [
                [
                    *(("", "") if place else (finding.claim, finding.verdict)),
                    *(str(found.comparison), label(found.comparison.metric)),
                    difference_text(found, self.report.estimated),
                ]
                for finding in findings
                for place, found in enumerate(finding.evidence)
            ]
            tables[heading] = Table(headers, rows, range(len(headers)))
        return tables

    def _scores(self, names: Collection[str]) -> Table:
        systems = [one for one in self.report.systems if one.name in names]
        metrics = [metric for metric in (*_SHOWN, *_FAULTS) if metric in systems[0].scores]
        numbers = {name: place for place, name in enumerate(self.decoded.models, 1)}
        rows = []
        for system in systems:
            chosen = self.decoded.ensembles.get(system.name)
            members = zip(chosen.members, chosen.weights, strict=True) if chosen else ()
            who = " ".join(f"{numbers[name]} ({weight:.0%})" for name, weight in members)
            cells = [
                number(system.scores[m], m in self.report.estimated)
                + (f" {interval_text(system.intervals[m], False)}" if m in _WITH_INTERVAL else "")
                for m in metrics
            ]
            rows.append([system.name, who or str(numbers[system.name]), *cells])
        return Table(["System", "Models", *map(label, metrics)], rows, (0, 1))

    def _save_figure(self, path: Path) -> None:
        from aacsel.report import canvas
        from aacsel.report.plots import SweepPoint, draw_sweep

        ratios, points = self.decoded.ratios, []
        for system in (one for one in self.report.systems if one.name in ratios):
            non_rl, rl = map(int, ratios[system.name].split(":"))
            scores = {metric: system.scores[metric] for metric in ("spider", "spider_fl")}
            points.append(SweepPoint(non_rl, rl, scores, system.intervals))
        best = next(iter(ratios.values()))
        canvas.save(lambda: draw_sweep(points, self.report.estimated, self.title, best), path)


def per_clip(report: ScoreReport) -> PerClip:
    return {system.name: system.per_clip for system in report.systems}


def label(metric: str) -> str:
    plain = metric.removesuffix(JUDGED)
    return catalog.label(metric) if plain == metric else f"{catalog.label(plain)} (judge)"


def difference_text(found: Difference, estimated: Collection[str]) -> str:
    value = number(found.difference, found.comparison.metric in estimated, "+")
    return f"{value} {interval_text(found.interval, False, '+')}"


def caption_table(
    shown: Mapping[str, Sequence[str]], references: Mapping[str, Sequence[str]], decoded: Decoded
) -> Table:
    """`shown` has the systems to quote for each clip."""
    rows = []
    for clip, names in shown.items():
        rows.append([clip, "a reference", references[clip][0]])
        rows += [["", name, decoded.captions[name][clip]] for name in names]
    return Table(["Clip", "By", "Caption"], rows, range(3))
