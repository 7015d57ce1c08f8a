import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from softbow.report.outputs import write_outputs
from softbow.report.scores import mean
from tests.commands import read_rows
from tests.report.synthetic import make_dataset, make_sweep

AXES = {"codebook.size": ["10", "100", "1000"], "method": ["50% & $more_", "\\input{x} #2 ~^"]}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    outcome, out = make_sweep(AXES), tmp_path_factory.mktemp("figures")
    write_outputs(outcome, out)
    return outcome, out


def test_every_chart_of_the_page_is_an_svg_a_pdf_and_a_table(written):
    _, out = written
    figures = list(out.glob("figures/*.svg"))
    assert len(figures) == (out / "report.html").read_text().count("<svg") > 3
    for svg in figures:
        assert ElementTree.parse(svg).getroot().tag.endswith("svg")
        assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert read_rows(svg.with_suffix(".csv"))


def test_the_points_of_a_sweep_are_the_arms_scores(written):
    outcome, out = written
    [table] = out.glob("figures/*codebook-size*.csv")
    found = {(float(row["x"]), row["series"]): float(row["y"]) for row in read_rows(table)}
    for arm in outcome.arms:
        point = float(arm.axes["codebook.size"]), arm.axes["method"]
        assert found[point] == pytest.approx(100 * mean(arm, "balanced_accuracy"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_every_table_and_figure(written, tmp_path):
    _, out = written
    tables = [rf"\input{{{path}}}" for path in out.glob("tables/*.tex")]
    figures = [rf"\includegraphics{{{path}}}" for path in out.glob("figures/*.pdf")]
    assert len(tables) > 1
    start = r"\documentclass{article}\usepackage{graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n".join([start, *tables, *figures, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


def test_figures_of_an_earlier_run_are_removed_and_the_users_own_stay(written, tmp_path):
    out = shutil.copytree(written[1], tmp_path / "out")
    (out / "figures/mine.svg").write_text("mine")
    write_outputs(make_sweep({"method": ["a", "b"]}), out)
    assert not list(out.glob("figures/*codebook-size*"))
    assert (out / "figures/mine.svg").read_text() == "mine"


def test_letters_that_a_pdf_lacks_are_named(tmp_path):
    write_outputs(outcome := make_sweep({"method": ["a"]}, make_dataset(("猫", "dog"))), tmp_path)
    assert any("猫" in note for note in outcome.notes)
