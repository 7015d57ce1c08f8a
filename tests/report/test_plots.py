import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.report.chart import Chart, DotPlot, Figure, Point, Scale, Series, even_scale
from softbow.report.drawing import draw
from softbow.report.scores import mean, rank
from softbow.report.sigma_plots import error_curves, score_curves
from softbow.report.sweep_plots import sweep_plots
from tests.report.synthetic import make_arm, make_curve, make_dataset, make_outcome, make_sweep


def axes_of(scale, values):
    series = Series("", 0, [Point(value, value) for value in values])
    return draw(Figure("", [Chart(scale, Scale(""), [series])])).axes[0]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2, 3, 4], ""),
        ([0, 10, 20, 30], ""),
        ([1, 1000], ""),
        ([0.25, 0.5, 1, 2, 4], " (log scale)"),
        ([0, 1, 10, 100], " (log scale, linear near 0)"),
    ],
)
def test_the_scale_suits_the_swept_values(values, kind):
    scale = even_scale("", values)
    assert scale.title == kind
    axes = axes_of(scale._replace(covers=values), values)
    assert (np.diff(axes.transData.transform(np.c_[values, values])[:, 0]) > 0).all()


def test_scales_hold_their_values_and_ticks(rng):
    for _ in range(30):
        values = np.exp(rng.normal(rng.normal(0, 5), rng.choice([0, 0.01, 3]), 3))
        axes = axes_of(Scale("", "log", covers=values), values)
        for axis in axes.xaxis, axes.yaxis:
            low, high = axis.get_view_interval()
            assert low <= values.min() <= values.max() <= high
            ticks = [t.get_text() for t in axis.get_ticklabels()]
            assert len(set(ticks)) == len(ticks) >= 2


def test_a_numeric_axis_has_a_line_for_each_other_combination():
    outcome = make_sweep({"method": ["a", "b"], "coding.neighbors": ["10", "2", "5", "all"]})
    outcome.arms[2].published = "82.70 ± 0.39"
    lines, dots = (figure.charts[0] for figure in sweep_plots(outcome.axes, rank(outcome)))
    assert isinstance(dots, DotPlot)
    assert [series.label for series in lines.series] == ["a", "b"]
    first = lines.series[0]
    expected = [100 * mean(outcome.arms[n], "balanced_accuracy") for n in (1, 2, 0)]
    assert_allclose([point.y for point in first.line], expected)
    published, every_word = first.marks
    assert (published.x, published.y) == (first.line[1].x, 82.7)
    assert every_word.x > first.line[-1].x


def test_many_lines_are_shared_among_panels():
    outcome = make_sweep({"m": [f"m{n}" for n in range(20)], "coding.beta": ["1", "2"]})
    figures = sweep_plots(["coding.beta"], rank(outcome))
    assert [len(figure.charts[0].series) for figure in figures] == [7, 7, 6]


def test_a_shared_curve_is_drawn_once_with_each_sigma_in_use():
    arms = [make_arm(make_dataset(), sigma=sigma) for sigma in (0.1, 10, math.inf)]
    for arm in arms:
        arm.curves = [make_curve(best=0.1)]
    (figure,) = error_curves(arms)
    wide, near = figure.charts
    assert_allclose([series.marks[0].x for series in wide.series], make_curve().optima)
    assert (wide.rules, wide.rug, near.rug) == ({"auto: 0.1": 0.1}, [0.1, 10], [0.1])
    legend = [text.get_text() for text in draw(figure).legends[0].texts]
    assert {"draw 1", "auto: 0.1", "sigma in use"} <= {*legend}
    for series in near.series:
        lowest, (dot,) = min(series.line, key=lambda point: point.y), series.marks
        assert_allclose((lowest.x, lowest.y), (dot.x, dot.y))


@pytest.mark.parametrize("axis", ["coding.sigma_scale", "width"])
def test_scores_and_error_share_the_sigma_axis(axis):
    dataset = make_dataset(size=40)

    def arm(method, key, scale, skill, **values):
        settings = {"coding": {"kind": method, key: scale}}
        axes = {"method": method, axis: str(scale)}
        return make_arm(dataset, axes, skill=skill, settings=settings, **values)

    points = [(4, 1, 0.3), (1, 2, 0.1), (2, 3, 0.2)]
    arms = [arm("hard", "sigma_scale", scale, 0.5) for scale, *_ in points]
    for method, key in ("soft", "sigma_scale"), ("gmm", "sigma_floor"):
        arms += [arm(method, key, s, k, sigma=s / 10, reconstruction_error=e) for s, k, e in points]
    soft, mixture = score_curves(rank(make_outcome(arms)))
    assert (soft.title, mixture.title) == ("soft: varying sigma", "gmm: varying sigma floor")
    scores, error = soft.charts
    accuracy, hard, precision, _ = scores.series
    assert_allclose([point.x for point in accuracy.line], [0.1, 0.2, 0.4])
    optima = [series.marks[0].x for series in (accuracy, precision, error.series[0])]
    assert_allclose(optima, [0.2, 0.2, 0.1])
    assert hard.level == pytest.approx(100 * mean(arms[0], "balanced_accuracy"))


def test_arms_that_differ_otherwise_are_not_joined_over_sigma():
    dataset = make_dataset()
    arms = [
        make_arm(dataset, {"size": str(n)}, settings={"codebook": {"size": n}}, sigma=1 / n)
        for n in (10, 20, 40)
    ]
    assert score_curves(rank(make_outcome(arms))) == []
