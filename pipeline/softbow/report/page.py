"""report.html: one file, with no script and nothing to fetch."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from softbow.core.text import counted
from softbow.report import classes, operating_points
from softbow.report.chart import Confusion, Figure, short
from softbow.report.comparison import Cell, Table, arm_table, fit_on_meanings, paper_table
from softbow.report.headline import Headline, group_headline, without_leaks
from softbow.report.listings import labels_differ, leaking_splits, truth
from softbow.report.outcome import Outcome
from softbow.report.pictures import Gallery, gallery
from softbow.report.scores import SCORES, Ranking, at_full_size, failed, failure, mean
from softbow.report.sigma_plots import error_curves, score_curves
from softbow.report.significance import Comparison
from softbow.report.sweep_plots import sweep_plots, weight_plots
from softbow.report.trust_plots import trust_plots

PICTURE_BYTES = 5_000_000
DETAILED_DATASETS = 6
"""A sweep over seeds or splits can make a dataset of every arm."""
COMPARED_ARMS = 8


@dataclass(frozen=True)
class Detail:
    """A close look at the best arm of a dataset."""

    ranking: Ranking
    matrix: Figure | None
    pairs: list[Confusion]
    scores: list[classes.ClassScore]
    precisions: Table | None
    gallery: Gallery | None
    trust: list[Figure]


class Page:
    """All that the report shows."""

    def __init__(
        self, outcome: Outcome, rankings: list[Ranking], comparisons: list[Comparison]
    ) -> None:
        self.outcome, self.rankings, self.datasets = outcome, rankings, at_full_size(rankings)
        self.scored = [ranking for ranking in self.datasets if ranking.ranked]
        detailed = self.scored[:DETAILED_DATASETS]
        self.details = [_detail(r, outcome, len(detailed)) for r in detailed]
        self.comparisons = [(one.table(), one.figure()) for one in comparisons]
        self.sweep_plots = sweep_plots(outcome.axes, rankings)
        self.error_curves = [] if outcome.is_of_model else error_curves(outcome.arms)
        self.score_curves = score_curves(rankings)
        self.weights = [] if outcome.is_of_model else weight_plots(outcome.arms)

    def figures(self) -> list[Figure]:
        """List every figure, in the order of the page."""
        figures = [figure for _, figure in self.comparisons] + self.sweep_plots
        figures += self.error_curves + self.score_curves + self.weights
        figures += [detail.matrix for detail in self.details if detail.matrix]
        return figures + [figure for detail in self.details for figure in detail.trust]

    def html(
        self,
        svgs: dict[Figure, str],
        headlines: dict[str, Headline],
        config: str,
        versions: dict[str, str],
    ) -> str:
        outcome, failures = self.outcome, dict[str, list[str]]()
        for arm in filter(failed, outcome.arms):
            failures.setdefault(failure(arm), []).append(arm.name)
        return render(
            "report.html",
            **vars(self),
            names=SCORES,
            svgs=svgs,
            headlines=[(one.ranking, headlines[one.ranking.name]) for one in self.details],
            failures=failures,
            leaks=[leaking_splits(ranking.dataset) for ranking in self.rankings],
            fit_on=fit_on_meanings(outcome),
            paper=paper_table(outcome, self.rankings),
            standings=[_standings(ranking, outcome.is_of_model) for ranking in self.datasets],
            config=config,
            versions=versions,
        )


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped."""
    return str(_environment().get_template(template).render(**values))


def compile_templates() -> None:
    """Compile the report's templates ahead of `render`."""
    for name in ("report.html", "charts.html", "head.html", "classes.html", "data.html"):
        _environment().get_template(name)


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("softbow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "truth": truth, "duration": _duration}
    environment.filters |= {"labels_differ": labels_differ, "without_leaks": without_leaks}
    environment.filters["group_headline"] = group_headline
    return environment


def _standings(ranking: Ranking, model: bool) -> Table:
    """Make the table of a dataset's arms, best first."""
    arms = ranking.ranked + [arm for arm in ranking.arms if mean(arm, ranking.metric) is None]
    table = arm_table(replace(ranking, arms=arms), model=model)
    for key, title in ("sigma", "Sigma"), ("dimensions", "Dimensions"):
        values = [mean(arm, key) for arm in arms]
        if title not in table.header and any(values) and not model:
            table.header.append(title)
            for row, value in zip(table.rows, values, strict=True):
                text = "" if value is None else short(value) if key == "sigma" else f"{value:,.0f}"
                row.append(Cell(text))
    return table


def _detail(ranking: Ranking, outcome: Outcome, datasets: int) -> Detail:
    best, labels = ranking.ranked[0], ranking.dataset.classes
    confused, suffix = classes.confusions(best), f", on {ranking.name}" * (datasets > 1)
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
    evidence = next((one for one in outcome.evidence if one.arm in names), None)
    matrices = [] if confused is None else [classes.matrix(labels, confused)]
    noun = "answer" if ranking.dataset.multilabel else "image"
    return Detail(
        ranking,
        Figure(f"Confusion matrix{suffix}", matrices) if matrices else None,
        confused.worst() if confused else [],
        classes.class_scores(best, confused),
        precisions,
        gallery(evidence, PICTURE_BYTES // datasets) if evidence else None,
        operating_points.figures(best, suffix)
        + (trust_plots(best.review, noun, suffix) if best.review else []),
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
