"""report.html: one file, with no script and nothing to fetch."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softbow.core.text import counted
from softbow.report import classes
from softbow.report.chart import Figure, Point, Scale, Series, short, value_scale
from softbow.report.comparison import (
    Cell,
    Table,
    arm_table,
    fit_on_meanings,
    paper_table,
)
from softbow.report.headline import Headline
from softbow.report.listings import labels_differ, leaking_splits, truth
from softbow.report.outcome import ArmOutcome, Outcome
from softbow.report.pictures import Gallery, gallery
from softbow.report.review import Review
from softbow.report.scores import SCORES, Ranking, failed, failure, mean, value_keys
from softbow.report.sigma_plots import error_curves, score_curves
from softbow.report.sweep_plots import published_point, score_point, sweep_plots
from softbow.report.trust_plots import trust_plots

PICTURE_BYTES = 5_000_000
DETAILED_DATASETS = 6
"""A sweep over seeds or splits can make a dataset of every arm."""
COMPARED_ARMS = 8


@dataclass(frozen=True)
class Standings:
    """The table of a dataset's arms, best first, with a row's points drawn beside it."""

    ranking: Ranking
    table: Table
    points: list[list[Point]]
    scale: Scale | None


@dataclass(frozen=True)
class Detail:
    """A close look at the best arm of a dataset."""

    ranking: Ranking
    matrix: classes.Matrix | None
    scores: list[classes.ClassScore]
    precisions: Table | None
    gallery: Gallery | None
    trust: list[Figure]


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("softbow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "truth": truth, "duration": _duration}
    environment.filters["labels_differ"] = labels_differ
    return environment.get_template(template).render(**values)


def page(
    outcome: Outcome,
    rankings: list[Ranking],
    headlines: dict[str, Headline],
    reviews: dict[str, Review],
    config: str,
    versions: dict[str, str],
) -> str:
    """Write the report. `headlines` and `reviews` are those of each ranking's best arm."""
    scored = [ranking for ranking in rankings if ranking.ranked]
    detailed = scored[:DETAILED_DATASETS]
    failures: dict[str, list[str]] = {}
    for arm in filter(failed, outcome.arms):
        failures.setdefault(failure(arm), []).append(arm.name)
    return render(
        "report.html",
        outcome=outcome,
        names=SCORES,
        rankings=rankings,
        scored=scored,
        headlines=[(r, headlines[r.name]) for r in detailed],
        failures=failures,
        leaks=[leaking_splits(ranking.dataset) for ranking in rankings],
        fit_on=fit_on_meanings(outcome),
        paper=paper_table(outcome, rankings),
        standings=[_standings(ranking, bool(outcome.method)) for ranking in rankings],
        sweep_plots=sweep_plots(outcome.axes, rankings),
        error_curves=[] if outcome.method else error_curves(outcome.arms),
        score_curves=score_curves(rankings),
        weights=[(arm.name, weights) for arm in outcome.arms if (weights := _weights(arm))],
        details=[
            _detail(r, reviews[r.name], outcome, PICTURE_BYTES // len(detailed)) for r in detailed
        ],
        config=config,
        versions=versions,
    )


def _standings(ranking: Ranking, model: bool) -> Standings:
    arms = ranking.ranked + [arm for arm in ranking.arms if mean(arm, ranking.metric) is None]
    table = arm_table(replace(ranking, arms=arms), model=model)
    for key, title in ("sigma", "Sigma"), ("dimensions", "Dimensions"):
        values = [mean(arm, key) for arm in arms]
        if title not in table.header and any(values) and not model:
            table.header.append(title)
            for row, value in zip(table.rows, values, strict=True):
                text = "" if value is None else short(value) if key == "sigma" else f"{value:,.0f}"
                row.append(Cell(text))
    points = [
        [point for point in (score_point(arm, ranking.metric, 0), published_point(arm, 0)) if point]
        for arm in arms
    ]
    drawn = [Series("", 0, marks=marks) for marks in points]
    scale = value_scale("", drawn) if len(ranking.ranked) > 1 else None
    return Standings(ranking, table, points, scale)


def _detail(ranking: Ranking, review: Review, outcome: Outcome, budget: int) -> Detail:
    best, labels = ranking.ranked[0], ranking.dataset.classes
    counts = classes.confusions(best)
    precisions = None
    if len(ranking.ranked) > 1:
        arms = ranking.ranked[:COMPARED_ARMS]
        values = np.transpose([classes.average_precisions(arm) for arm in arms])
        rows = [
            [Cell(label), *(Cell(f"{100 * v:.1f}" if v == v else "", v == row.max()) for v in row)]
            for label, row in zip(labels, values, strict=True)
        ]
        title = f"Average precision of each class in percent, for the best {len(arms)} arms"
        precisions = Table(title, ["Class", *(arm.name for arm in arms)], rows)
    names = {arm.name for arm in ranking.arms}
    evidence = next((found for found in outcome.evidence if found.arm in names), None)
    return Detail(
        ranking,
        None if counts is None else classes.matrix(labels, counts),
        classes.class_scores(best, counts),
        precisions,
        gallery(evidence, budget) if evidence else None,
        trust_plots(review),
    )


def _weights(arm: ArmOutcome) -> dict[str, float]:
    return {
        key.removeprefix("weight."): weight
        for key in value_keys([arm])
        if key.startswith("weight.") and (weight := mean(arm, key)) is not None
    }


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
