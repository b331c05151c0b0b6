"""Tables for a paper, compiled by LaTeX."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import aacsel
from caption_pools import made_up_pool
from samples import BROKEN, GOOD, write_systems
from support import require

NAMES = [
    *(f"dcase2024-variant-{number}" for number in range(17)),
    "cnn14_bart_pretrained_on_wavcaps_and_finetuned",
    "WhisperLargeV2AudioCaptioningFinetunedOnClotho",
    r"[a]*&%$#_{b}\~^<|>",
]
# The article class has the narrowest text of the usual one-column classes.
DOCUMENT = r"""\documentclass{article}
\begin{document}
\begin{table}\centering\caption{Scores}\input{table}\end{table}
\input{table}
\end{document}
"""


@pytest.fixture(scope="module")
def report():
    references, systems = made_up_pool(20, dict.fromkeys(NAMES, 0.6))
    return aacsel.score(systems, references, scorer="builtin", resamples=500)


def header(table):
    return table.split("\\hline\n")[1].removesuffix(" \\\\\n").split(" & ")


def complaints(table, folder):
    require(shutil.which("pdflatex"), "pdflatex is not installed. See .ci/latex")
    (folder / "table.tex").write_text(table, encoding="utf-8")
    (folder / "paper.tex").write_text(DOCUMENT, encoding="utf-8")
    words = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "-draftmode", "paper"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return re.findall("Overfull|Float too large", done.stdout)


def test_the_usual_table_fits_a_page_even_with_meteor_and_fense(report, tmp_path):
    table = aacsel.format_scores(report, "latex")
    assert header(table) == ["System", "CIDEr-D", "SPICE", "SPIDEr", "SPIDEr-FL"]
    assert complaints(table, tmp_path) == []
    more = {"meteor": 0.188, "sbert_sim": 0.5, "fense": 0.5}
    systems = [replace(system, scores={**system.scores, **more}) for system in report.systems]
    fullest = replace(report, systems=systems, estimated=[*report.estimated, "fense"])
    table = aacsel.format_scores(fullest, "latex")
    assert len(header(table)) == 7 and complaints(table, tmp_path) == []


def test_the_full_table_has_the_released_columns_and_compiles_too_wide(report, tmp_path):
    table = aacsel.format_scores(report, "latex-full")
    assert len(header(table)) == 15
    assert header(table)[-4:] == [r"SPIDEr-FL, 95\%", "Difference", r"95\% interval", "p "]
    assert "Overfull" in complaints(table, tmp_path)


def test_the_columns_follow_metrics_with_the_interval_and_test_of_the_leading_one(cli):
    files = write_systems(good=GOOD, broken=BROKEN, silent=dict.fromkeys(GOOD, "nothing"))
    words = [*files, "--refs", "refs.csv", "--metrics", "rouge_l,cider_d,bleu_1"]
    table = cli("score", *words, "--by", "cider_d", "--table", "latex").out
    assert header(table) == ["System", "ROUGE-L", "CIDEr-D", "BLEU-1"]
    for system in cli("score", *words, "--json").json["systems"]:
        rouge, cider, bleu = system["scores"].values()
        low, high = system["intervals"]["cider_d"]
        star = "{*}" if system["name"] == "silent" else r"\phantom{*}"
        cells = rf"{rouge:.3f} & {cider:.3f}$\pm${(high - low) / 2:.3f}{star} & {bleu:.3f}"
        assert f"{system['name']} & {cells} " in table
    chosen = cli("select", *words, "--strategy", "all", "--table", "latex").out
    assert header(chosen) == header(table) and complaints(chosen, Path.cwd()) == []
    usual = cli("select", *words[:-2], "--strategy", "all", "--table", "latex").out
    assert header(usual) == ["System", "CIDEr-D", "SPICE", "SPIDEr", "SPIDEr-FL"]
