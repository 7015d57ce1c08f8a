"""What a figure shows, as plain values. `drawing.py` draws it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np


class Scale(NamedTuple):
    """The title and the spacing of an axis."""

    title: str
    kind: Literal["linear", "log", "asinh"] = "linear"
    ticks: Mapping[float, str] = {}
    """The only places to tick, with their labels. By default, round numbers."""
    covers: Sequence[float] = ()
    """Values that it shows even if no point has them."""


class Point(NamedTuple):
    x: float
    y: float
    spread: float = 0.0
    """The length of its error bar to each side."""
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
    dotted: bool = True
    """Whether the line's points are marked."""
    faint: bool = False
    """Whether the line is thin, and left out of the legend."""


class Chart(NamedTuple):
    """Series over two numeric axes."""

    x: Scale
    y: Scale
    series: list[Series]
    rules: Mapping[str, float] = {}
    """The places of vertical lines, by their labels."""
    rug: Sequence[float] = ()
    """The sigmas in use, to point at from the x axis."""


class DotPlot(NamedTuple):
    """Named rows of points along one scale. A point's x is its row."""

    rows: list[str]
    y: Scale
    series: list[Series]
    level: float | None = None
    """The place of a dashed line through all rows."""


class Confusion(NamedTuple):
    row: int
    column: int
    items: int
    share: float
    """Of the test items of the row's class."""


class Matrix(NamedTuple):
    """A confusion matrix, whose cells show their numbers if it is `numbered`."""

    classes: list[str]
    cells: list[Confusion]
    numbered: bool


@dataclass(frozen=True, eq=False)
class Figure:
    """One or more charts, each under the one before."""

    title: str
    charts: Sequence[Chart | DotPlot | Matrix]
    caption: str = ""


def short(value: float, digits: int = 3) -> str:
    """Round to significant digits, with no exponent for ordinary sizes."""
    return f"{float(f'{value:.{digits}g}'):g}"


def even_scale(title: str, values: Iterable[float]) -> Scale:
    """Choose the linear or the logarithmic scale, whichever spaces `values` more evenly.

    With zero or negative values, asinh stands in for the logarithm: it is linear near zero.
    """
    if len(linear := np.unique(list(values))) < 3:
        return Scale(title)
    least = np.abs(linear[linear != 0]).min()
    logs = np.log(linear) if linear[0] > 0 else np.arcsinh(linear / least)
    if np.diff(logs).std() / np.ptp(logs) >= 0.8 * np.diff(linear).std() / np.ptp(linear):
        return Scale(title)
    if linear[0] > 0:
        return Scale(f"{title} (log scale)", "log")
    return Scale(f"{title} (log scale, linear near 0)", "asinh")
