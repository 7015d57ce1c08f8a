"""The files of figures/ and tables/, which go into a paper as they are."""

from collections.abc import Iterable, Iterator, Sequence

from softbow.report.chart import Chart, Figure
from softbow.report.classes import Matrix
from softbow.report.comparison import Table
from softbow.report.files import Content, csv_lines
from softbow.report.folder import safe_name
from softbow.report.layout import draw
from softbow.report.markup import latex

POINT_COLUMNS = ["quantity", "series", "kind", "x", "y", "low", "high"]


def figure_files(figures: Sequence[Figure]) -> tuple[dict[str, Content], list[str]]:
    """Write each figure as SVG, as PDF and as its points. Also give any note for the user."""
    files, missing = dict[str, Content](), set[str]()
    for stem, figure in zip(_stems(figure.title for figure in figures), figures, strict=True):
        drawing = draw(figure)
        missing |= drawing.missing_letters()
        files[f"figures/{stem}.svg"] = [drawing.svg(figure.title)]
        files[f"figures/{stem}.pdf"] = drawing.pdf(figure.title)
        files[f"figures/{stem}.csv"] = csv_lines(POINT_COLUMNS, _points(figure))
    letters = " ".join(sorted(missing)[:5])
    note = f"The PDF figures lack some letters, such as {letters}. The SVG ones have them."
    return files, [note] * bool(missing)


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
                yield [
                    "Items",
                    chart.classes[row],
                    "cell",
                    chart.classes[column],
                    items,
                    None,
                    None,
                ]
            continue
        for one in chart.series:
            if one.level is not None:
                yield [chart.y.title, one.label, "level", None, one.level, None, None]
            for p in one.line + one.marks:
                x = chart.x.value(p.x) if isinstance(chart, Chart) else chart.rows[int(p.x)]
                ends = [p.y - p.spread, p.y + p.spread] if p.spread else [None, None]
                yield [chart.y.title, one.label, p.shape, x, p.y, *ends]
