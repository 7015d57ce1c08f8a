"""The pages of `search` and `explain`."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbow.core.errors import InputError, is_items_fault
from softbow.core.items import Item
from softbow.datasets.readers.reader import Reader
from softbow.report.files import write_file
from softbow.report.page import render
from softbow.report.pictures import data_uri, shrunk

SHOWN, SHOWN_MATCHES, SIDE = 100, 10, 200
SEARCH_TITLE = "Similar images"


class Match(NamedTuple):
    item: Item
    similarity: float


class Explanation(NamedTuple):
    """What the page shows of one image. Pictures are data URIs."""

    item: Item
    classes: list[tuple[str, float, float]]
    """The likeliest, each with its decision value and its probability, which may be NaN."""
    flag: str
    picture: str
    heat: str
    matches: list[Match]


def check_sheet_out(path: Path) -> None:
    """Let only an earlier contact sheet be replaced."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            if f"<title>{SEARCH_TITLE} · softbow" not in file.read(1024):
                raise InputError(
                    f"--out: its page would replace {path}. Move that, or choose another --out."
                )


def write_contact_sheet(
    path: Path, reader: Reader, queries: Sequence[Item], matches: Sequence[list[Match]]
) -> None:
    """Show each of the first queries beside its nearest items."""
    rows = [*zip(queries[:SHOWN], (own[:SHOWN_MATCHES] for own in matches), strict=False)]
    cut = len(queries) > SHOWN or any(len(own) > SHOWN_MATCHES for own in matches)
    _write(path, "search.html", reader, title=SEARCH_TITLE, rows=rows, cut=cut)


def write_explanations(
    path: Path, reader: Reader, shown: list[Explanation], count: int, notes: list[str]
) -> None:
    """Show some of `count` images, each with its classes, its heat map and its like."""
    title = "Why these labels"
    _write(path, "explain.html", reader, title=title, shown=shown, count=count, notes=notes)


def _write(path: Path, template: str, reader: Reader, **values: object) -> None:
    write_file(path, [render(template, picture=cache(partial(picture_of, reader)), **values)])


def picture_of(reader: Reader, item: Item, side: int = SIDE) -> str:
    """Return a thumbnail as a data URI, or nothing if the item is not at hand or is no image."""
    try:
        return "" if reader.arrays else data_uri(shrunk(np.asarray(reader.read(item)[0]), side))
    except (InputError, OSError) as error:
        if not is_items_fault(error):
            raise
        return ""
