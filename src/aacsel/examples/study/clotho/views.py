"""The results on Clotho, in a terminal and as Markdown."""

from __future__ import annotations

from aacsel.examples.study import views
from aacsel.examples.study.claims import RULE
from aacsel.examples.study.clotho import project
from aacsel.examples.study.clotho.results import CHANGES, JUDGED_FENSE, KeywordStudy
from aacsel.report.scores import estimate_note
from aacsel.report.tables import Block, Table, markdown_text
from aacsel.report.wording import wording_table
from aacsel.scoring.metrics.sentence_files import canonical_name

_METRICS = ("meteor", "cider_d", "spice", "spider", "spider_fl", "fense", JUDGED_FENSE)
_FAULTS = ("fer", "broken")
_LIMITS = (
    "The models' input is five keywords that a tagger predicted for each clip, not audio. "
    "Intervals cover the choice of clips, but not training seeds."
)


def summary_view(study: KeywordStudy) -> list[Block]:
    return [
        "The paper's claims",
        views.verdict_table(study.claims, study.estimated),
        "SCST with the default reward and anchor",
        views.verdict_table(study.recipe_claims, study.estimated),
        _LIMITS,
        estimate_note(study.estimated),
    ]


def markdown(study: KeywordStudy) -> str:
    scored = next(iter(study.models.values())).scores
    metrics = [metric for metric in (*_METRICS, *_FAULTS) if metric in scored]
    systems = {**study.models, **study.ensembles, **study.sweep}
    first, judge = (
        markdown_text(canonical_name(name))
        for name in (project.SENTENCE_MODEL, project.JUDGE_MODEL)
    )
    blocks: list[Block] = [
        "# The paper's claims on Clotho, from keywords",
        f"All figures are for the {study.clips:,} clips of the evaluation split. Ensembles are "
        f"chosen on the validation split, by the built-in scorer. {_LIMITS} "
        f"{estimate_note(study.estimated)} FENSE uses {first}. The judge is {judge}, which has no "
        "part in any reward or selection.",
        "## Verdicts",
        RULE,
        views.verdict_table(study.claims, study.estimated),
        "### Beyond the paper",
        views.verdict_table(study.further_claims, study.estimated),
        "### SCST with the default reward and anchor",
        views.verdict_table(study.recipe_claims, study.estimated),
        "The guard and the recipe's reward use `broken`, which flatters them on that, on FER, on "
        "SPIDEr-FL and on FENSE. SPIDEr and SBERT-sim have no flag in them.",
        "## Table 1: models",
        "The number in a name is the seed, and `ss` marks synonym substitution.",
        views.score_table(study, study.models, metrics),
        "### Each RL model against its start",
        _changes(study),
        "## Table 2: ensembles",
        "Members are numbered as in Table 1. `-log` averages log-probabilities. `-guard`, `greedy` "
        "and `meaning` have the guard.",
        views.score_table(study, study.ensembles, metrics),
        "## Figure 2: the ratio of non-RL to RL models",
        views.FIGURE,
        views.score_table(study, study.sweep, metrics),
        "## Wording",
        wording_table({name: system.wording for name, system in systems.items()}, "System"),
        "## Captions",
        "These clips are drawn at random.",
        views.example_table(study, "Clip"),
        f"Signature: `{study.signature}`",
    ]
    return views.page(blocks)


def _changes(study: KeywordStudy) -> Table:
    rows = [
        [
            f"{name} − {change.start}",
            *(views.difference_text(change.differences[m], study.estimated) for m in CHANGES),
            f"{change.vocabulary_kept:.0%}",
        ]
        for name, change in study.changes.items()
    ]
    return Table(["Model", *map(views.label, CHANGES), "Vocabulary kept"], rows)
