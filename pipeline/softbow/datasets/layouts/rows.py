"""The rows of a CSV file or of a workbook's first sheet, as spreadsheets and people save it."""

import csv
import re
from collections.abc import Iterator, Mapping
from io import BytesIO, StringIO
from itertools import islice
from typing import NamedTuple

from softbow.core.errors import InputError
from softbow.core.text import suggestion
from softbow.datasets.files import read_bytes, read_text, suffix
from softbow.datasets.readers.images import as_input_error

# Each column's names, without case or punctuation. If a table has several, the earlier wins.
COLUMNS = {
    "path": ("path", "filepath", "imagepath", "filename", "file", "image", "imagename"),
    "label": ("label", "labels", "class", "classname", "category"),
    "group": ("group", "groupid"),
    "split": ("split", "subset"),
    "row": ("row",),
    "box": ("box",),
    "left": ("left", "xmin", "x1"),
    "top": ("top", "ymin", "y1"),
    "right": ("right", "xmax", "x2"),
    "bottom": ("bottom", "ymax", "y2"),
}
EDGES = ("left", "top", "right", "bottom")
DELIMITERS = ",;\t|"
TITLE_ROWS = 50

Names = Mapping[str, tuple[str, ...]]
Cells = tuple[int, dict[str, str]]
"""A row's line number, and its text in each column."""


class TableRows(NamedTuple):
    cells: Iterator[Cells]
    """Each row's line number, and its text in each of the `COLUMNS` that the table has."""
    unused: list[str]
    """The headings of the other columns. If there is no label column, they may be columns of 0
    and 1, so each row has their text too, under the key "=<heading>"."""
    headings: list[str]


def read_rows(
    path: str, encoding: str = "utf-8", named: Mapping[str, str | None] = {}
) -> TableRows | None:
    """Read the rows below the header, or give None if no row names a path column.

    `named` gives the heading of a column, in place of its usual names, or None to do without it.
    """
    text = _sheet_as_csv(path) if suffix(path) == ".xlsx" else read_text(path, encoding)
    known = COLUMNS | {column: (heading_key(h),) if h else () for column, h in named.items()}
    if (header := _find_header(text, known)) is None:
        return None
    line, delimiter = header
    records = _records(path, text, delimiter, line)
    _, headings = next(records)
    columns = _columns(headings, known)
    keys = [heading_key(heading) for heading in headings]
    for index in columns.values():
        if keys.count(keys[index]) > 1:
            raise InputError(
                f'{path}, line {line}: two columns are named "{headings[index]}". Rename one.'
            )
    if "path" not in columns:
        return None
    for column, heading in named.items():
        if heading and column not in columns:
            fix = suggestion(heading, headings)
            raise InputError(f'dataset.{column}_column: {path} has no column "{heading}". {fix}')
    others = {name: at for at, name in enumerate(headings) if name and at not in columns.values()}
    if "label" not in columns:
        columns |= {f"={name}": at for name, at in others.items()}

    def cells() -> Iterator[Cells]:
        for number, row in records:
            if any(row[len(headings) :]):
                raise InputError(
                    f"{path}, line {number}: {len(row)} cells under {len(headings)} headings. "
                    f'Put text that holds "{delimiter}" in double quotes.'
                )
            if any(row) and row != headings:
                row += [""] * (len(headings) - len(row))
                yield number, {column: row[index] for column, index in columns.items()}

    return TableRows(cells(), list(others), headings)


def _sheet_as_csv(path: str) -> str:
    """Write the first sheet as CSV, with a merged cell's value in each of its rows."""
    import openpyxl
    import pandas as pd

    try:
        with as_input_error("not a whole .xlsx file"):
            book = openpyxl.load_workbook(BytesIO(read_bytes(path)), data_only=True)
            sheet = book.worksheets[0]
            for merged in list(sheet.merged_cells.ranges):
                sheet.unmerge_cells(merged.coord)
                for row in range(merged.min_row, merged.max_row):
                    sheet.cell(row + 1, merged.min_col, sheet.cell(row, merged.min_col).value)
            cells = pd.read_excel(book, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except InputError as error:
        raise InputError(f"{path}: {error}. Save it again, or as CSV.") from None
    return str(cells.to_csv(header=False, index=False, lineterminator="\n"))


def _find_header(text: str, known: Names) -> tuple[int, str] | None:
    """Find the header's line number and delimiter: those that give the most known headings."""
    merits = {
        (number, delimiter): (len(columns), -number, line.count(delimiter))
        for number, line in enumerate(islice(StringIO(text), TITLE_ROWS), 1)
        for delimiter in DELIMITERS
        if "path" in (columns := _columns(line.replace('"', "").split(delimiter), known))
    }
    return max(merits, key=merits.__getitem__, default=None)


def _records(path: str, text: str, delimiter: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Parse from line `first` on, giving each record with the line on which it starts."""
    lines = islice(StringIO(text), first - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    try:
        for row in reader:
            yield number, [cell.strip() for cell in row]
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}. Check its double quotes.") from None


def _columns(headings: list[str], known: Names) -> dict[str, int]:
    keys = [heading_key(heading) for heading in headings]
    columns = {
        column: keys.index(name)
        for column, names in known.items()
        for name in reversed(names)
        if name in keys
    }
    has_box = all(edge in columns for edge in EDGES)
    return {column: index for column, index in columns.items() if has_box or column not in EDGES}


def heading_key(heading: str) -> str:
    """Drop a heading's case and punctuation."""
    return re.sub(r"[\s_\-#:*\ufeff]", "", heading.lower())
