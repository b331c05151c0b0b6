"""The results on ESC-50, in a terminal and as Markdown."""

from __future__ import annotations

from aacsel.examples.study.claims import RULE
from aacsel.examples.study.esc50.encoders import EncoderStudy
from aacsel.examples.study.esc50.results import SceneStudy
from aacsel.examples.study.views import FIGURE, example_table, page, score_table, verdict_table
from aacsel.report.scores import ESTIMATE_NOTE, score_cells
from aacsel.report.tables import Block, Table, number
from aacsel.scoring.catalog import label

_METRICS = ("cider_d", "spice", "spider", "fer", "spider_fl")
_LIMITS = (
    "The captions are generated from the labels. Intervals cover the choice of scenes, but not "
    "training seeds, and scenes reuse recordings, so they are too narrow for new recordings."
)


def summary_view(study: SceneStudy) -> list[Block]:
    return [
        "The paper's claims",
        verdict_table(study.claims, study.estimated),
        "Beyond the paper",
        verdict_table(study.further_claims, study.estimated),
        _hearing(study),
        _LIMITS,
        ESTIMATE_NOTE,
    ]


def markdown(study: SceneStudy) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(study.scenes.items()))
    blocks: list[Block] = [
        "# The paper's claims on ESC-50",
        f"All figures are for {sum(study.scenes.values())} test scenes ({kinds}), made of "
        f"{study.recordings} recordings of fold 5. Ensembles are chosen on fold 4. {_LIMITS} "
        f"{ESTIMATE_NOTE} FER is the share of captions flagged as broken.",
        "## Verdicts",
        RULE,
        verdict_table(study.claims, study.estimated),
        "### Beyond the paper",
        verdict_table(study.further_claims, study.estimated),
        "The guard and the penalty use the detector that FER and SPIDEr-FL use, which flatters "
        "them on those two.",
        "## Table 1: models",
        score_table(study, study.models, _METRICS),
        "## Table 2: ensembles",
        "Members are numbered as in Table 1. `-log` averages log-probabilities, and the others "
        "probabilities. Only `-guard` and `greedy` have the guard.",
        score_table(study, study.ensembles, _METRICS),
        "## Figure 2: the ratio of non-RL to RL models",
        FIGURE,
        "## What the models say",
        _hearing(study),
        _naming(study),
        "These are the first scene of each kind, and the first that is flagged for pairmix-rl-1:",
        example_table(study, "Scene"),
        f"Signature: `{study.signature}`",
    ]
    return page(blocks)


def encoders_view(study: EncoderStudy) -> list[Block]:
    metrics, rows = ("cider_d", "spider_fl"), []
    for name, found in study.naming.items():
        named = "{:.1%} ({:.1%}, {:.1%})".format(found.recall, *found.interval)
        scores = score_cells(study.scores[name], metrics, study.estimated)
        rows.append([name, named, f"{found.precision:.1%}", *scores])
    return [
        f"On {study.scenes} test scenes of fold 5. The ensembles are chosen on fold 4.",
        Table(["System", "Events named (95%)", "Precision", *map(label, metrics)], rows),
        verdict_table(study.claims, study.estimated),
        _LIMITS,
        ESTIMATE_NOTE,
    ]


def encoders_markdown(study: EncoderStudy) -> str:
    signature = f"Signature: `{study.signature}`"
    return page(["# Encoders on ESC-50", *encoders_view(study), RULE, signature])


def _hearing(study: SceneStudy) -> str:
    best, constant = study.models[study.best_cross_entropy_model], study.constant_caption
    low, high = best.naming.interval
    return (
        f"{study.best_cross_entropy_model}, the best cross-entropy model on fold 4, names "
        f"{best.naming.recall:.1%} of the test events ({low:.1%}, {high:.1%}). Its CIDEr-D is "
        f"{number(best.scores['cider_d'])}. The best reference as a constant caption gets "
        f"{number(constant.cider_d)}."
    )


def _naming(study: SceneStudy) -> Table:
    kinds = sorted(study.scenes)
    rows = []
    for name, system in study.models.items():
        found = system.naming
        shares = [found.recall, *(found.recall_by_kind[kind] for kind in kinds), found.precision]
        faults = ", ".join(f"{count} {reason}" for reason, count in system.faults.items())
        words = f"{system.wording.words_per_caption:.1f}"
        rows.append([name, *(f"{share:.0%}" for share in shares), words, faults])
    headers = ["Model", "Events named", *kinds, "Precision", "Words", "Flagged"]
    return Table(headers, rows, (0, len(headers) - 1))
