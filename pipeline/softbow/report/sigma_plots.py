"""Figures 2 and 3 of Koniusz and Mikolajczyk (2011): error, and the scores, against sigma."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from softbow.report.chart import Chart, Figure, Point, Scale, Series, even_scale, short
from softbow.report.outcome import ArmOutcome, SigmaCurve
from softbow.report.scores import SCORES, Ranking, describe, mean, shared_labels, value_keys
from softbow.report.sweep_plots import published_point, score_point

WIDTH_KEYS = ("sigma_scale", "sigma_floor")
ERROR = "reconstruction_error"
NEAR = 2.1
"""The close view of a curve spans this factor on each side of the minimum."""
BASELINES = 3


def error_curves(arms: list[ArmOutcome]) -> list[Figure]:
    """Figure 2, for each codebook: the draws' errors over all sigmas, and near the minimum."""
    curves: dict[bytes, SigmaCurve] = {}
    users, in_use = defaultdict(list), defaultdict(set)
    for arm in arms:
        values = arm.splits[0].values if arm.splits else {}
        used = [value for key, value in values.items() if key.startswith("sigma.")]
        used = used or [values.get("sigma", math.nan)]
        for channel, curve in enumerate(arm.curves):
            curves.setdefault(key := ascii(curve.label).encode() + curve.errors.tobytes(), curve)
            users[key].append(arm)
            if len(used) == len(arm.curves) and 0 < used[channel] < math.inf:
                in_use[key].add(used[channel])
    figures, namesakes = [], Counter(curve.label for curve in curves.values())
    for key, curve in curves.items():
        if namesakes[curve.label] > 1:
            whose = describe(shared_labels(users[key])) or users[key][0].name
            curve = replace(curve, label=f"{curve.label} ({whose})")
        if np.isfinite(curve.errors).any():
            figures.append(_error_curve(curve, sorted(in_use[key])))
    return figures


def score_curves(rankings: list[Ranking]) -> list[Figure]:
    """Figure 3, for each family of arms that differ only in `sigma_scale` or `sigma_floor`.

    Families are found from the arms' settings, so a list axis and a named one serve alike.
    """
    figures = []
    for ranking in rankings:
        families: dict[str, list[ArmOutcome]] = {}
        unsmoothed = []
        for arm in ranking.arms:
            if mean(arm, ranking.metric) is None:
                continue
            if any(map(_is_sigma, value_keys([arm]))):
                families.setdefault(_apart_from(arm, *WIDTH_KEYS), []).append(arm)
            else:
                unsmoothed.append(arm)
        for family in families.values():
            for key in filter(_is_sigma, value_keys(family)):
                placed = [
                    (sigma, arm)
                    for arm in family
                    if (sigma := mean(arm, key)) is not None and math.isfinite(sigma)
                ]
                if len({sigma for sigma, _ in placed}) > 1 and _swept(family):
                    placed.sort(key=lambda pair: pair[0])
                    figures.append(_score_curve(ranking, placed, _baselines(family, unsmoothed)))
                    break
    return figures


def _error_curve(curve: SigmaCurve, in_use: list[float]) -> Figure:
    near = np.abs(np.log(curve.sigmas / curve.best)) <= math.log(NEAR)
    views = [np.ones_like(near)] + ([near] if 4 <= near.sum() < len(near) else [])
    charts: list[Chart] = []
    for view in views:
        sigmas, series = curve.sigmas[view], []
        for draw, errors in enumerate(curve.errors[:, view]):
            lowest = Point(float(curve.optima[draw]), float(curve.least[draw]))
            points = sorted([*map(Point, sigmas.tolist(), errors.tolist()), lowest])
            line, marks = ([p for p in some if math.isfinite(p.y)] for some in (points, [lowest]))
            series.append(Series(f"draw {draw + 1}", draw, line, marks, dotted=False))
        shown = [s for s in in_use if not charts or sigmas.min() <= s <= sigmas.max()]
        x = Scale("sigma (log scale)", "log", covers=[*sigmas, curve.best, *shown])
        y = Scale("Error, magnified" if charts else "Reconstruction error")
        charts.append(Chart(x, y, series, {f"auto: {short(curve.best)}": curve.best}, shown))
    caption = f"The {len(curve.optima)} draws put the minimum between {short(curve.optima.min())} "
    caption += f"and {short(curve.optima.max())}."
    if in_use:
        ends = dict.fromkeys([short(in_use[0]), short(in_use[-1])])
        caption += f" In use: {' to '.join(ends)}."
    return Figure(curve.label, charts, caption)


def _score_curve(
    ranking: Ranking, placed: list[tuple[float, ArmOutcome]], baselines: list[ArmOutcome]
) -> Figure:
    arms = [arm for _, arm in placed]
    mixture = "sigma_floor" in arms[0].settings.get("coding", {})
    name = "sigma floor" if mixture or _swept(arms) == ["sigma_floor"] else "sigma"
    sigmas = [sigma for sigma, _ in placed]
    x = even_scale(name, sigmas)._replace(covers=sigmas)

    scores: list[Series] = []
    for metric in dict.fromkeys([ranking.metric, "map"]):
        points = [p for sigma, arm in placed if (p := score_point(arm, metric, sigma))]
        if not points:
            continue
        marks = [max(points, key=lambda point: point.y)._replace(shape="optimum")]
        if metric == ranking.metric:
            marks += [p for sigma, arm in placed if (p := published_point(arm, sigma))]
        color = len({series.color for series in scores})
        scores.append(Series(SCORES[metric], color, points, marks))
        for arm in baselines:
            if (level := mean(arm, metric)) is not None:
                label = f"{_baseline_name(arm, arms)}: {SCORES[metric]}"
                scores.append(Series(label, color, level=100 * level))

    def score(arm: ArmOutcome) -> float:
        return 100 * (mean(arm, ranking.metric) or 0)

    peak_sigma, peak = max(placed, key=lambda pair: score(pair[1]))
    caption = f"{SCORES[ranking.metric]} peaks at {score(peak):.2f}%, "
    caption += f"at {name} {short(peak_sigma)}."
    errors = [(e, sigma, arm) for sigma, arm in placed if (e := mean(arm, ERROR)) is not None]
    rules, below = {}, []
    if errors:
        _, least_sigma, least = min(errors, key=lambda entry: entry[0])
        line = [Point(sigma, error) for error, sigma, _ in errors]
        lowest = min(line, key=lambda point: point.y)._replace(shape="optimum")
        rules = {"least error": lowest.x}
        below = [Chart(x, Scale("Reconstruction error"), [Series("", 2, line, [lowest])], rules)]
        caption += (
            " The error is least there too."
            if least is peak
            else f" The error is least at {short(least_sigma)}, where the score is "
            f"{score(peak) - score(least):.2f} points lower."
        )
    above = Chart(x, Scale("Score, %"), scores, rules)
    title = describe(shared_labels(arms)) or ranking.name
    return Figure(f"{title}: varying {name}", [above, *below], caption)


def _baselines(family: list[ArmOutcome], unsmoothed: list[ArmOutcome]) -> list[ArmOutcome]:
    """The arms with no sigma that are most like the family, each setting once."""
    for ignored in ("coding",), ("coding", "codebook"):
        like = _apart_from(family[0], *ignored)
        alike = {
            _apart_from(arm, *WIDTH_KEYS): arm
            for arm in unsmoothed
            if _apart_from(arm, *ignored) == like
        }
        if alike:
            return list(alike.values())[:BASELINES]
    return []


def _baseline_name(arm: ArmOutcome, family: list[ArmOutcome]) -> str:
    """The labels that set an arm apart from a family, without an axis that it ignores."""
    shared = shared_labels(family)
    labels = {
        axis: label
        for axis, label in arm.axes.items()
        if shared.get(axis) != label and not axis.endswith(WIDTH_KEYS)
    }
    return describe(labels) or arm.name


def _is_sigma(key: str) -> bool:
    return key.partition(".")[0] == "sigma"


def _swept(family: list[ArmOutcome]) -> list[str]:
    """Which of the width keys take more than one value in a family."""
    return [
        key
        for key in WIDTH_KEYS
        if len({str([v for path, v in _leaves(a.settings) if path[-1] == key]) for a in family}) > 1
    ]


def _apart_from(arm: ArmOutcome, *keys: str) -> str:
    """Equal for two arms whose settings differ only at or under `keys`."""
    return str(sorted(leaf for leaf in _leaves(arm.settings) if not set(keys) & set(leaf[0])))


def _leaves(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(tree, dict | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaves(branch, (*path, *str(key).split(".")))
    else:
        yield path, str(tree)
