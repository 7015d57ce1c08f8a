"""Drawing figures with matplotlib, each once for its SVG and its PDF.

As a program, it reads pickled figures from standard input, and writes what `render` gives for them.
"""

import gc
import io
import pickle
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import repeat
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import figure as figures
from matplotlib import font_manager, patches, ticker, transforms
from PIL import Image

from softbow.core.text import one_line
from softbow.report.chart import Chart, DotPlot, Figure, Matrix, Point, Scale, Series

PALETTE = ("#1f62c4", "#e0701a", "#12936f", "#c74d9c", "#8565d6", "#b39700", "#2aaecb", "#808893")
GREY, WRONG = "#636c7a", "#cf3f2e"
FALLBACK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")
STYLE: dict[Any, Any] = {
    "figure.figsize": (2.8, 1.7),  # Of the axes. With their labels, they fill a column of 85 mm.
    "font.size": 7,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    **dict.fromkeys(["axes.linewidth", "grid.linewidth"], 0.5),
    **dict.fromkeys(["xtick.major.width", "ytick.major.width"], 0.5),
    "grid.color": "#e3e6eb",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0.07,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "svg.hashsalt": "softbow",
}
"""Each of these holds unless the user's own style changes it."""
FIXED: dict[Any, Any] = {
    **dict.fromkeys(["figure.autolayout", "figure.constrained_layout.use"], False),
    **dict.fromkeys(["text.parse_math", "text.usetex", "axes.formatter.use_mathtext"], False),
    "svg.fonttype": "none",
    "text.hinting": "none",  # Else text is measured narrower than a PDF sets it.
}
"""These hold in any style. They keep the layout, and users' text as text."""
MARKERS = {"optimum": {"marker": "o", "ms": 8}, "published": {"marker": "D", "ms": 4}}
MOST_PROCESSES = 4
DODGE = 2.5 / 72
"""The inches between the error bars of two series at one place."""


def render(figure: Figure, truetype: bool = False) -> tuple[str, bytes, set[str]]:
    """Return a figure's SVG, its PDF, and the characters that no font for the PDF has.

    It has no title and no caption, which a paper sets itself. Publishers ask for `truetype` fonts,
    which take as long again to embed as the figure does to draw.
    """
    svg, pdf = io.StringIO(), io.BytesIO()
    with _styled({"pdf.fonttype": 42} if truetype else {}) as missing:
        canvas = draw(figure)
        box, unsaid = canvas.get_tightbbox().padded(0.03), ["Date", "Type", "Format", "Creator"]
        canvas.savefig(svg, format="svg", bbox_inches=box, metadata=dict.fromkeys(unsaid))
        canvas.savefig(pdf, format="pdf", bbox_inches=box, metadata={"CreationDate": None})
    return "<svg" + svg.getvalue().partition("<svg")[2], pdf.getvalue(), missing


def draw(figure: Figure) -> Any:
    """Put a figure's charts under each other, with one legend below them."""
    canvas: Any = figures.Figure()
    top, legend = 1.0, dict[str, Any]()
    for number, chart in enumerate(figure.charts):
        axes = canvas.add_axes((0, top - (height := 0.65 if number else 1), 1, height))
        if isinstance(chart, Matrix):
            _draw_matrix(axes, chart)
        elif isinstance(chart, DotPlot):
            legend |= _draw_dots(axes, chart)
        else:
            legend |= _draw_lines(axes, chart)
        if legend.keys() - {""} or figure.charts[1:]:
            top = canvas.transFigure.inverted().transform_bbox(axes.get_tightbbox()).y0 - 0.04
    if labels := [label for label in legend if label]:
        columns = int(np.clip(55 // (max(map(len, labels)) + 7), 1, 4))
        texts, anchor = [_wrapped(label, 50) for label in labels], (0.45, top + 0.04)
        handles = [legend[label] for label in labels]
        canvas.legend(handles, texts, loc="upper center", bbox_to_anchor=anchor, ncols=columns)
    return canvas


def legend_picture(legend: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    """Draw texts with their uint8 colors, as (h, w, 3) uint8 pixels."""
    with _styled({}):
        canvas, file = figures.Figure(), io.BytesIO()
        keys = [patches.Patch(facecolor=color / 255, edgecolor=GREY) for _, color in legend]
        canvas.legend(keys, [text for text, _ in legend])
        canvas.savefig(file, format="png", dpi=160, bbox_inches="tight", transparent=False)
    return np.asarray(Image.open(file).convert("RGB"))


@contextmanager
def _styled(more: dict[str, Any]) -> Iterator[set[str]]:
    """Draw in our style under the user's. The set then gets the characters that had no glyph."""
    installed = font_manager.get_font_names()
    fonts = ["sans-serif", *(font for font in FALLBACK_FONTS if font in installed)]
    style: Any = STYLE | more | {"font.family": fonts}
    if (size := mpl.rcParams["font.size"]) != mpl.rcParamsDefault["font.size"]:
        style["figure.figsize"] = np.multiply(STYLE["figure.figsize"], max(size / 8, 1))
    ours = {key: style[key] for key in style if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    missing: set[str] = set()
    with (
        mpl.rc_context(ours | FIXED),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        yield missing
    codes = (re.match(r"Glyph (\d+)", str(warning.message)) for warning in caught)
    missing.update(chr(int(code[1])) for code in codes if code)


def _draw_lines(axes: Any, chart: Chart) -> dict[str, Any]:
    """Draw a chart, and return its legend's handles by their labels."""
    _set_x_scale(axes, chart.x)
    axes.set_ylabel(_wrapped(chart.y.title, 32))
    legend = dict[str, Any]()
    with_bars = [one for one in chart.series if any(p.spread for p in one.line + one.marks)]
    for one in chart.series:
        lane = with_bars.index(one) - (len(with_bars) - 1) / 2 if one in with_bars else 0
        moved = transforms.offset_copy(axes.transData, axes.figure, DODGE * lane)
        legend |= _draw_series(axes, one, transform=moved)
        points = one.line + one.marks
        axes.update_datalim([(p.x, p.y + side * p.spread) for p in points for side in (-1, 1)])
    for label, place in chart.rules.items():
        legend[label] = axes.axvline(place, color=GREY, linestyle=":")
    if chart.rug:
        foot = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        [legend["sigma in use"]] = axes.plot(chart.rug, [0] * len(chart.rug), "k^", ms=5, **foot)
    axes.update_datalim([(x, 0) for x in chart.x.covers], updatey=False)
    axes.update_datalim([(1, y) for y in chart.y.covers], updatex=False)
    axes.autoscale()
    return legend


def _draw_dots(axes: Any, plot: DotPlot) -> dict[str, Any]:
    """Do what `_draw_lines` does, for a dot plot."""
    rows, lanes = [_wrapped(row, 28) for row in plot.rows], len(plot.series)
    legend = dict[str, Any]()
    lines = max(max(row.count("\n") for row in rows) + 1.8, 0.5 * lanes + 0.8)
    inches = len(rows) * lines * 1.2 * mpl.rcParams["font.size"] / 72
    axes.set_position((0, 0, 0.75, inches / axes.figure.get_figheight()))
    axes.set(xlabel=_wrapped(plot.y.title, 42), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), rows)
    axes.yaxis.grid(False)
    for number, one in enumerate(plot.series):
        lane = 0.7 * (number - (lanes - 1) / 2) / lanes
        marks = [point._replace(x=point.y, y=point.x + lane) for point in one.marks]
        legend |= _draw_series(axes, Series(one.label, one.color, marks=marks), bars="xerr")
    if plot.level is not None:
        axes.axvline(plot.level, color=GREY, linestyle="--")
    axes.update_datalim([(x, 0) for x in plot.y.covers], updatey=False)
    axes.autoscale(axis="x")
    return legend


def _draw_series(axes: Any, one: Series, bars: str = "yerr", **keys: Any) -> dict[str, Any]:
    def drawn(points: list[Point], **style: Any) -> Any:
        x, y, spreads, _ = zip(*points, strict=True)
        style[bars] = spreads if any(spreads) else None
        return axes.errorbar(x, y, color=f"C{one.color}", elinewidth=0.6, **style, **keys).lines[0]

    legend = {}
    if dots := [point for point in one.marks if point.shape == "dot"]:
        legend[one.label] = drawn(dots, marker="o", linestyle="")
    if one.faint:
        drawn(one.line, linewidth=0.5, alpha=0.6)
    elif one.line:
        legend[one.label] = drawn(one.line, marker="o" * one.dotted)
    if one.level is not None:
        legend[one.label] = axes.axhline(one.level, color=f"C{one.color}", linestyle="--")
    for shape, marker in MARKERS.items():
        if points := [point for point in one.marks if point.shape == shape]:
            style = marker | {"linestyle": "", "fillstyle": "none", "markeredgewidth": 0.8}
            drawn(points, **style)
            [legend[shape]] = axes.plot([], [], color=GREY, **style)
    return legend


def _draw_matrix(axes: Any, matrix: Matrix) -> None:
    count, font = len(matrix.classes), mpl.rcParams["font.size"]
    side = np.clip(170 / count, 1.7 * font if matrix.numbered else font, 30) * count / 72
    axes.set_position((0, 0, *side / axes.figure.get_size_inches()))
    colors = np.zeros((count, count, 4))
    for row, column, _, share in matrix.cells:
        colors[row, column] = mpl.colors.to_rgba("C0" if row == column else WRONG, share**0.6)
        if matrix.numbered and share > 0.005:
            text = axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center_baseline")
            text.set(color="white" if share > 0.4 else "black", size="small", in_layout=False)
    axes.imshow(colors, interpolation="none")
    names = [*map(one_line, matrix.classes)]
    names = [name if len(name) <= 22 else f"{name[:11]}…{name[-10:]}" for name in names]
    axes.set(xlabel="Predicted", ylabel="True", facecolor="#f5f6f8")
    axes.set_xticks(range(count), names, rotation=90)
    axes.set_yticks(range(count), names)
    axes.tick_params(length=0, grid_alpha=0)
    axes.spines[:].set_visible(False)


def _set_x_scale(axes: Any, scale: Scale) -> None:
    least = min((abs(place) for place in scale.ticks if place), default=1)
    axes.set_xscale(scale.kind, **{"linear_width": least} if scale.kind == "asinh" else {})
    axes.set_xlabel(_wrapped(scale.title, 55))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.xaxis.set_major_formatter(lambda place, _: one_line(scale.ticks.get(place, f"{place:g}")))
    if scale.ticks:
        room = 50 // (max(map(len, scale.ticks.values())) + 2)
        axes.xaxis.set_major_locator(ticker.FixedLocator(sorted(scale.ticks), room))
    elif scale.kind == "log":
        decades = np.ptp(np.log10(scale.covers))
        digits = [1] if decades > 3 else [1, 2, 5] if decades > 1 else [1, 1.5, 2, 3, 5, 7]
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=digits, numticks=12))


def _wrapped(text: str, width: int) -> str:
    return fill(one_line(text), width, max_lines=4, placeholder="…")


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Subsetting a font makes many small objects.
    # This loads the fonts and the rest of matplotlib while the run computes.
    render(Figure("", [Chart(Scale("x"), Scale("y"), [Series("a", 0, [Point(0, 0, 1)])])]))
    with suppress(EOFError, BrokenPipeError):
        _figures, _truetype = pickle.load(sys.stdin.buffer)
        with ProcessPoolExecutor(min(len(_figures), MOST_PROCESSES) or 1) as _pool:
            _rendered = [*_pool.map(render, _figures, repeat(_truetype))]
        with sys.stdout.buffer as _pipe:
            pickle.dump(_rendered, _pipe)
