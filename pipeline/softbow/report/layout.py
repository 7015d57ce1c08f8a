"""Drawing a figure's charts at the width of a journal's column, for the page and for files."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from softbow.report.chart import Chart, DotPlot, Figure, Point, Scale, Series
from softbow.report.classes import Matrix
from softbow.report.drawing import FONT_SIZE, Circle, Drawing, Line, Text, text_width

COLUMN = 240.0
"""In points: 85 mm."""
LINE, MARGIN, GAP = 9.5, 10.0, 4.0
PLOT_HEIGHTS = 120.0, 75.0
"""Of the first chart of a figure, and of those under it."""
LONGEST_LABEL = 100.0


class Axis(NamedTuple):
    """A scale that runs from one coordinate to another."""

    scale: Scale
    start: float
    stop: float

    def at(self, place: float) -> float:
        return self.start + (self.stop - self.start) * self.scale.at(place)


def draw(figure: Figure) -> Drawing:
    """Draw a figure without its title and caption, which a paper sets itself."""
    drawing = Drawing(COLUMN)
    ticks = (label for c in figure.charts if isinstance(c, Chart) for _, label in c.y.ticks)
    left = _widest(ticks) + LINE + 2 * GAP
    for number, chart in enumerate(figure.charts):
        if isinstance(chart, Matrix):
            _matrix(drawing, chart)
        elif isinstance(chart, DotPlot):
            _dots(drawing, chart)
        else:
            _lines(drawing, chart, left, PLOT_HEIGHTS[number > 0])
    return drawing


def wrapped(text: str, width: float) -> list[str]:
    """Break a text at spaces and after separators. A word that is too long loses its middle."""
    lines = [""]
    for word in re.findall(r"[^ _/=]*[ _/=]?", text):
        if lines[-1] and text_width((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [_shortened(line.strip(), width) for line in lines if line]


def _shortened(text: str, width: float) -> str:
    short, kept = text, min(len(text) // 2, 60)
    while text_width(short) > width and kept > 1:
        short, kept = f"{text[:kept]}…{text[-kept:]}", kept - 1
    return short


def _widest(texts: Iterable[str]) -> float:
    return max(map(text_width, texts), default=0.0)


def _lines(drawing: Drawing, chart: Chart, left: float, height: float) -> None:
    top, right = drawing.height + GAP, drawing.width - MARGIN
    x, y = Axis(chart.x, left, right), Axis(chart.y, bottom := top + height, top)
    title = _shortened(chart.y.title, height + 4 * GAP)
    drawing.add(Text(LINE / 2, top + height / 2, title, 0.5, upward=True))
    for place, label in chart.y.ticks:
        drawing.add(Line([(left, y.at(place)), (right, y.at(place))], "grid", 0.5))
        drawing.add(Text(left - GAP, y.at(place), label, 1, "quiet"))
    for rule in chart.rules:
        at, before = x.at(rule.x), chart.x.at(rule.x) > 0.4
        drawing.add(Line([(at, top), (at, bottom)], "quiet", 0.6, dashed=True))
        drawing.add(Text(at + (-3 if before else 3), top + GAP, rule.label, before))
    for at in map(x.at, chart.rug):
        drawing.add(Line([(at - 2.5, bottom), (at, bottom - 5), (at + 2.5, bottom)], "ink", 0))
    for one in chart.series:
        color = f"c{one.color}"
        if one.level is not None:
            drawing.add(Line([(left, y.at(one.level)), (right, y.at(one.level))], color, 1, True))
        if one.line:
            drawing.add(Line([(x.at(p.x), y.at(p.y)) for p in one.line], color))
        for point in one.line + one.marks:
            _mark(drawing, point, color, lambda across, up: (x.at(across), y.at(up)))
    _bottom_axis(drawing, x, bottom)
    _legend(drawing, chart.series)


def _dots(drawing: Drawing, plot: DotPlot) -> None:
    labels = [wrapped(row, LONGEST_LABEL) for row in plot.rows]
    left = _widest(line for lines in labels for line in lines) + 2 * GAP
    axis, edges = Axis(plot.y, left, drawing.width - MARGIN), [drawing.height]
    for lines in labels:
        edges.append(edges[-1] + max(LINE * len(lines), GAP * len(plot.series)) + 1.5 * GAP)
        first = (edges[-2] + edges[-1] - LINE * (len(lines) - 1)) / 2
        drawing.add(*(Text(left - GAP, first + LINE * n, line, 1) for n, line in enumerate(lines)))
    for at in (axis.at(place) for place, _ in plot.y.ticks):
        drawing.add(Line([(at, edges[0]), (at, edges[-1])], "grid", 0.5))
    if plot.level is not None:
        ends = [(axis.at(plot.level), edge) for edge in (edges[0], edges[-1])]
        drawing.add(Line(ends, "quiet", 0.6, dashed=True))
    for number, one in enumerate(plot.series):
        lane = GAP * (number - (len(plot.series) - 1) / 2)

        def place(row: float, value: float, lane: float = lane) -> tuple[float, float]:
            return axis.at(value), (edges[int(row)] + edges[int(row) + 1]) / 2 + lane

        for point in one.marks:
            _mark(drawing, point, f"c{one.color}", place)
    _bottom_axis(drawing, axis, edges[-1])
    _legend(drawing, plot.series)


def _matrix(drawing: Drawing, matrix: Matrix) -> None:
    names = [_shortened(name, 0.7 * LONGEST_LABEL) for name in matrix.classes]
    edge, count = _widest(names) + LINE + 2 * GAP, len(names)
    side = min(max((COLUMN - edge) / count, 10 if matrix.numbered else FONT_SIZE), 30)
    drawing.width = drawing.height = (end := edge + side * count) + 1
    drawing.add(Text(LINE / 2, (edge + end) / 2, "True", 0.5, "quiet", upward=True))
    drawing.add(Text((edge + end) / 2, LINE / 2, "Predicted", 0.5, "quiet"))
    drawing.add(Line(_square(edge, edge, side * count), "grid", 0, opacity=0.4))
    for number, name in enumerate(names):
        middle = edge + side * (number + 0.5)
        drawing.add(Text(edge - GAP, middle, name, 1), Text(middle, edge - GAP, name, upward=True))
    for row, column, items, share in matrix.cells:
        x, y = edge + side * column, edge + side * row
        tip = f"{matrix.classes[row][:40]} → {matrix.classes[column][:40]}: {items}"
        color = "c0" if row == column else "wrong"
        drawing.add(Line(_square(x, y, side), color, 0, opacity=share**0.6, tip=tip))
        if matrix.numbered and share > 0.005:
            color, size = "white" if share > 0.4 else "ink", min(FONT_SIZE, side / 2)
            drawing.add(
                Text(x + side / 2, y + side / 2, f"{100 * share:.0f}", 0.5, color, size=size)
            )


def _square(x: float, y: float, side: float) -> list[tuple[float, float]]:
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def _mark(
    drawing: Drawing, point: Point, color: str, place: Callable[[float, float], tuple[float, float]]
) -> None:
    x, y = place(point.x, point.y)
    if point.shape == "published":
        corners = [(x, y - 3), (x + 3, y), (x, y + 3), (x - 3, y), (x, y - 3)]
        drawing.add(Line(corners, color, 0.8, tip=point.tip))
    elif point.shape == "optimum":
        drawing.add(Circle(x, y, 4, color, 0.8, point.tip))
    elif point.tip:
        ends = [place(point.x, point.y + side * point.spread) for side in (-1, 1)]
        drawing.add(*[Line(ends, color, opacity=0.5)] * bool(point.spread))
        drawing.add(Circle(x, y, 1.9, color, tip=point.tip))


def _bottom_axis(drawing: Drawing, axis: Axis, y: float) -> None:
    """Draw every tick, and the labels that have room."""
    drawing.add(Line([(axis.start, y), (axis.stop, y)], "quiet", 0.6))
    free = 0.0
    for place, label in axis.scale.ticks:
        x, half = axis.at(place), text_width(label) / 2
        drawing.add(Line([(x, y), (x, y + 2.5)], "quiet", 0.6))
        if (middle := min(x, drawing.width - half)) - half >= free:
            drawing.add(Text(middle, y + 8, label, 0.5, "quiet"))
            free = middle + half + GAP
    drawing.height = y + 14
    for line in wrapped(axis.scale.title, axis.stop - axis.start):
        drawing.add(Text((axis.start + axis.stop) / 2, drawing.height + LINE / 2, line, 0.5))
        drawing.height += LINE


def _legend(drawing: Drawing, series: list[Series]) -> None:
    entries = [one for one in series if one.label]
    if any(point.shape == "published" for one in series for point in one.marks):
        entries.append(Series("published", 7, marks=[Point(0, 0, shape="published")]))
    x, y = drawing.width, drawing.height
    for one in entries:
        lines, color = wrapped(one.label, drawing.width - 20), f"c{one.color}"
        if x + (width := _widest(lines) + 16) > drawing.width or len(lines) > 1:
            x, y = GAP, drawing.height + LINE * 0.7
        if one.line or one.level is not None:
            drawing.add(Line([(x, y), (x + 12, y)], color, 1.4, dashed=not one.line))
        else:
            shape = one.marks[0].shape if one.marks else "dot"
            _mark(drawing, Point(x + 6, y, 0, one.label, shape), color, lambda x, y: (x, y))
        drawing.add(*(Text(x + 16, y + LINE * n, line) for n, line in enumerate(lines)))
        x, drawing.height = x + width + 2 * GAP, y + LINE * (len(lines) - 0.5)
    drawing.height += GAP
