"""The rows of a CSV file, as spreadsheets and people save it."""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from typing import NamedTuple

from softbow.core.errors import InputError
from softbow.datasets.files import read_text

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


class TableRows(NamedTuple):
    cells: Iterator[tuple[int, dict[str, str]]]
    """Each row's line number, and its text in each of the `COLUMNS` that the table has."""
    unused: list[str]
    """The headings of the other columns."""


def read_rows(path: str) -> TableRows | None:
    """Read the rows below the header, or give None if no row names a path column."""
    text = read_text(path)
    if (header := _find_header(text)) is None:
        return None
    line, delimiter = header
    records = _records(path, text, delimiter, line)
    _, headings = next(records)
    columns = _columns(headings)
    keys = [_key(heading) for heading in headings]
    for index in columns.values():
        if keys.count(keys[index]) > 1:
            raise InputError(
                f'{path}, line {line}: two columns are named "{headings[index]}". Rename one.'
            )
    if "path" not in columns:
        return None

    def cells() -> Iterator[tuple[int, dict[str, str]]]:
        for number, row in records:
            if any(row[len(headings) :]):
                raise InputError(
                    f"{path}, line {number}: {len(row)} cells under {len(headings)} headings. "
                    f'Put text that holds "{delimiter}" in double quotes.'
                )
            if any(row) and row != headings:
                row += [""] * (len(headings) - len(row))
                yield number, {column: row[index] for column, index in columns.items()}

    unused = [name for at, name in enumerate(headings) if name and at not in columns.values()]
    return TableRows(cells(), unused)


def _find_header(text: str) -> tuple[int, str] | None:
    """Find the first line, and the delimiter, that give the most known columns."""
    known = {
        (number, delimiter): (len(columns), -number, line.count(delimiter))
        for number, line in enumerate(islice(StringIO(text), TITLE_ROWS), 1)
        for delimiter in DELIMITERS
        if "path" in (columns := _columns(line.replace('"', "").split(delimiter)))
    }
    return max(known, key=known.__getitem__, default=None)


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


def _columns(headings: list[str]) -> dict[str, int]:
    keys = [_key(heading) for heading in headings]
    columns = {
        column: keys.index(name)
        for column, names in COLUMNS.items()
        for name in reversed(names)
        if name in keys
    }
    has_box = all(edge in columns for edge in EDGES)
    return {column: index for column, index in columns.items() if has_box or column not in EDGES}


def _key(heading: str) -> str:
    return re.sub(r"[\s_\-#:*\ufeff]", "", heading.lower())
