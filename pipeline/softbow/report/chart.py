"""What a chart shows, and its scales. `layout.py` draws it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from softbow.report.classes import Matrix

Warp = Callable[[float], float]
LOG_TICKS = ((3.2, [1]), (1.8, [1, 3]), (1.0, [1, 2, 5]), (0.0, [1, 1.5, 2, 3, 5, 7]))
"""The leading digits of the ticks of a scale that spans more than so many decades."""


@dataclass(frozen=True)
class Scale:
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]
    value: Callable[[float], object] = float
    """What a place on the scale stands for."""

    def at(self, place: float) -> float:
        """How far along the axis a place lies, from 0 to 1."""
        return (place - self.low) / (self.high - self.low)


class Point(NamedTuple):
    x: float
    y: float
    spread: float = 0.0
    tip: str = ""
    """What hovering shows. A point with no tip only bends its line."""
    shape: Literal["dot", "optimum", "published"] = "dot"


@dataclass(frozen=True)
class Series:
    label: str
    color: int
    line: list[Point] = field(default_factory=list)
    marks: list[Point] = field(default_factory=list)
    """Points that stand apart from the line."""
    level: float | None = None
    """The height of a dashed line across the whole chart."""


@dataclass(frozen=True)
class Rule:
    """A vertical line."""

    x: float
    label: str


@dataclass(frozen=True)
class Chart:
    x: Scale
    y: Scale
    series: list[Series]
    rules: list[Rule] = field(default_factory=list)
    rug: list[float] = field(default_factory=list)
    """Places to point at from the x axis."""


@dataclass(frozen=True)
class DotPlot:
    """Named rows of points along one scale. A point's x is its row."""

    rows: list[str]
    y: Scale
    series: list[Series]
    level: float | None = None
    """The place of a dashed line through all rows."""


@dataclass(frozen=True)
class Figure:
    """One or more charts, each under the one before."""

    title: str
    charts: Sequence[Chart | DotPlot | Matrix]
    caption: str = ""


def short(value: float, digits: int = 3) -> str:
    """Round to significant digits, with no exponent for ordinary sizes."""
    return f"{float(f'{value:.{digits}g}'):g}"


def linear_scale(title: str, values: Iterable[float], ticks: int = 5) -> Scale:
    """Cover `values` with a margin, and tick at round numbers."""
    low, high = _padded(list(values))
    rough = (high - low) / (ticks + 1)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Scale(title, low, high, [(step * n, f"{step * n:g}") for n in multiples])


def value_scale(title: str, series: Iterable[Series]) -> Scale:
    """The linear scale that holds everything that `series` draw."""
    values = []
    for one in series:
        values += [p.y + side * p.spread for p in one.line + one.marks for side in (-1, 1)]
        values += [] if one.level is None else [one.level]
    return linear_scale(title, values)


def log_scale(title: str, values: Iterable[float]) -> Scale:
    """A scale of log10(value), ticked as finely as its span allows."""
    low, high = _padded([math.log10(value) for value in values])
    digits = next(digits for decades, digits in LOG_TICKS if high - low > decades)
    rounded = [d * 10.0**e for e in range(math.floor(low), math.ceil(high)) for d in digits]
    ticks = [(math.log10(v), short(v)) for v in rounded if low <= math.log10(v) <= high]
    return Scale(title, low, high, ticks, lambda place: float(10**place))


def ticked_scale(title: str, ticks: list[tuple[float, str]]) -> Scale:
    """Cover the given ticks, each of which stands for its label."""
    low, high = _padded([place for place, _ in ticks])
    return Scale(title, low, high, sorted(ticks), dict(ticks).get)


def choose_warp(values: Iterable[float]) -> tuple[Warp, str]:
    """Of linear and logarithmic, the scale that spaces `values` more evenly, and its name.

    With zero or negative values, asinh stands in for the logarithm: it is linear near zero.
    """
    ordered = sorted(set(values))
    if len(ordered) < 3:
        return float, ""
    least = min(abs(value) for value in ordered if value)

    def warp(value: float) -> float:
        return math.log(value) if ordered[0] > 0 else math.asinh(value / least)

    def unevenness(places: list[float]) -> float:
        return float(np.std(np.diff(places))) / (places[-1] - places[0])

    if unevenness([*map(warp, ordered)]) >= 0.8 * unevenness(ordered):
        return float, ""
    return warp, " (log scale)" if ordered[0] > 0 else " (log scale, linear near 0)"


def _padded(values: list[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    flat = math.isclose(low, high, rel_tol=1e-5)
    margin = (0.02 * abs(high) or 1.0) if flat else 0.06 * (high - low)
    return low - margin, high + margin
