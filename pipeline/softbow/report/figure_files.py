"""The files of figures/ and tables/, which go into a paper as they are."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from softbow.report.chart import Chart, Figure, Matrix
from softbow.report.comparison import Table
from softbow.report.files import Content, csv_lines
from softbow.report.folder import safe_name
from softbow.report.markup import latex

POINT_COLUMNS = ["quantity", "series", "kind", "x", "y", "low", "high"]


def figure_files(
    figures: Sequence[Figure], rendered: Sequence[tuple[str, bytes, set[str]]]
) -> tuple[dict[str, Content], list[str]]:
    """Name the SVG, the PDF and the points of each figure. Also give any note for the user."""
    files, stems = dict[str, Content](), _stems(figure.title for figure in figures)
    for stem, figure, (svg, pdf, _) in zip(stems, figures, rendered, strict=True):
        files |= {f"figures/{stem}.svg": [svg], f"figures/{stem}.pdf": pdf}
        files[f"figures/{stem}.csv"] = csv_lines(POINT_COLUMNS, _points(figure))
    letters = " ".join(sorted({letter for *_, missing in rendered for letter in missing})[:5])
    note = (
        f"The PDF figures lack some letters, such as {letters}. The SVG ones have them. "
        "Name a font that has them as font.family in a matplotlib style."
    )
    return files, [note] if letters else []


def table_files(tables: Sequence[Table]) -> dict[str, Content]:
    stems = _stems(table.title.partition(": scores")[0] for table in tables)
    return {f"tables/{stem}.tex": [latex([t], [])] for stem, t in zip(stems, tables, strict=True)}


def _stems(titles: Iterable[str]) -> list[str]:
    """Name files by their titles, with no dot or underscore for LaTeX to trip over."""
    stems: dict[str, None] = {}
    for title in titles:
        stem = safe_name(title.lower()).translate(str.maketrans("._=", "---"))
        names = (stem + f"-{number}" * (number > 1) for number in range(1, len(stems) + 2))
        stems[next(name for name in names if name not in stems)] = None
    return list(stems)


def _points(figure: Figure) -> Iterator[list[object]]:
    for chart in figure.charts:
        if isinstance(chart, Matrix):
            for row, column, items, _ in chart.cells:
                yield ["Items", chart.classes[row], "cell", chart.classes[column], items, "", ""]
            continue
        names: Any = chart.x.ticks if isinstance(chart, Chart) else dict(enumerate(chart.rows))
        for one in chart.series:
            if one.level is not None:
                yield [chart.y.title, one.label, "level", None, one.level, None, None]
            for p in one.line + one.marks:
                x = names.get(p.x, p.x)
                ends = [p.y - p.spread, p.y + p.spread] if p.spread else [None, None]
                yield [chart.y.title, one.label, p.shape, x, p.y, *ends]
