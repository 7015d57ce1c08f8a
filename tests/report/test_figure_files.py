import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest

from softbow.core.text import one_line
from softbow.report import drawing
from softbow.report.chart import Chart, DotPlot, Figure, Matrix, Point, Scale, Series
from softbow.report.outputs import write_outputs
from softbow.report.scores import mean
from tests.commands import read_rows
from tests.report.synthetic import make_dataset, make_sweep

AXES = {"codebook.size": ["10", "100", "1000"], "method": ["50% & $more_", "\\input{x} #2 ~^"]}

pytestmark = pytest.mark.usefixtures("real_figures")


@pytest.fixture(scope="module")
def written(tmp_path_factory, real_figures):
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
        assert b"/Type3" not in svg.with_suffix(".pdf").read_bytes()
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
    classes = "\U00013080", "кошка γάτα kočka"  # A hieroglyph, and what the font has.
    write_outputs(outcome := make_sweep({"method": ["a"]}, make_dataset(classes)), tmp_path)
    [note] = [note for note in outcome.notes if "lack some letters" in note]
    assert "such as \U00013080." in note


@pytest.mark.parametrize("text", ["$5 or $x^$", "_hidden", "<b>&amp;", "a\x00\x1b\udc80b"])
def test_a_users_text_stays_text_wherever_it_stands(text):
    series = [Series(text, 0, marks=[Point(0, 1)])]
    charts = [
        (Chart(Scale(text, ticks={0: text}), Scale(text), series), 4),
        (DotPlot([text], Scale(text), series), 3),
        (Matrix([text], [], numbered=True), 2),
    ]
    for chart, count in charts:
        with mpl.rc_context({"text.usetex": True}):
            svg = ElementTree.fromstring(drawing.render(Figure(text, [chart]))[0])
        assert [node.text for node in svg.findall(".//{*}text")].count(one_line(text)) == count


def test_the_error_bars_of_series_at_one_place_stand_apart():
    series = [Series(f"s{n}", n, [Point(1, 5, 2), Point(2, 6, 2)]) for n in range(3)]
    [axes] = drawing.draw(Figure("", [Chart(Scale("x"), Scale("y"), series)])).axes
    places = [bars.get_transform().transform((1, 5))[0] for bars in axes.collections]
    assert len(places) == 3
    assert min(np.diff(places)) > 2
    assert axes.get_ylim()[0] < 3 < 8 < axes.get_ylim()[1]


@pytest.mark.parametrize("helper", ["works", "is killed"])
def test_a_command_draws_in_a_second_process_and_in_the_users_style(tmp_path, monkeypatch, helper):
    (style := tmp_path / "paper.mplstyle").write_text("axes.prop_cycle: cycler(color=['123456'])")
    monkeypatch.setenv("MATPLOTLIBRC", str(style))
    script = f"""
import sys
from softbow.report import painter
from softbow.report.chart import *
painter.start()
if {helper == "is killed"}:
    painter._waiting[0].kill()
chart = Chart(Scale("x"), Scale("y"), [Series("", 0, [Point(0, 1), Point(1, 2)])])
[(svg, _, _)] = painter.submit([Figure("", [chart])])()
print("#123456" in svg, "matplotlib" in sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == (f"True {helper == 'is killed'}\n", "")
