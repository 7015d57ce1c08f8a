"""The items that a trained model is asked about."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.files import (
    ARRAYS,
    IMAGES,
    TABLES,
    File,
    check_exists,
    look_up,
    read_lines,
    refuse_container,
    suffix,
)
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.flowers17 import Flowers17
from softbow.datasets.layouts.folders import Folders
from softbow.datasets.layouts.precomputed import Arrays
from softbow.datasets.layouts.rows import read_rows
from softbow.datasets.layouts.table import Table, files_of, find_files, keys_like, read_entries
from softbow.datasets.layouts.voc_action import VocAction
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader

LISTS = TABLES | {".txt", ".lst", ".list"}


def find_items(
    sources: Sequence[str], reader: Reader, trained_on: Mapping[str, Any] = {}
) -> Listing:
    """List files, folders, list files, tables and known layouts, in the order given.

    Each item is named by a path that opens from the working folder. An item that is given twice
    is listed twice, so that answers line up with the input. A table may have the keys of the
    dataset that the model was `trained_on`.
    """
    if not sources:
        raise InputError("There is nothing to read. Give a file, a folder or a table.")
    listings = [_listing(os.fspath(source), reader, trained_on) for source in sources]
    items = [item for listing in listings for item in listing.items]
    repeats = len(items) - len({(item.path, item.box, item.row) for item in items})
    return replace(
        listings[0],
        items=items,
        classes=sorted({label for listing in listings for label in listing.classes}),
        stamps=[stamp for listing in listings for stamp in listing.stamps],
        sizes=np.concatenate([listing.sizes for listing in listings]),
        reader=reader,
        multilabel=any(listing.multilabel for listing in listings),
        given=[],
        notes=[f"Items given more than once keep all their rows: {repeats}."] if repeats else [],
        result_files=listings[0].result_files if len(listings) == 1 else None,
    )


def _listing(source: str, reader: Reader, trained_on: Mapping[str, Any]) -> Listing:
    path = os.path.abspath(os.path.expanduser(source))
    check_exists(os.path.expanduser(source))
    if os.path.isdir(path):
        return _folder(source, path, reader)
    refuse_container(source)
    if suffix(path) in LISTS:
        items, files = _listed(source, Table(path=path, **keys_like(trained_on, path)))
    elif suffix(path) in (IMAGES if reader.arrays else ARRAYS):
        wanted = "arrays of descriptors" if reader.arrays else "images"
        raise InputError(f"{source}: this model was trained on {wanted}. Give it {wanted}.")
    else:
        items, files = [Item(source, path)], look_up([path])
    return Listing.of(os.path.basename(path), items, files, reader)


def _folder(source: str, path: str, reader: Reader) -> Listing:
    if reader.arrays:
        listing = Arrays(path=path).listing()
    elif Flowers17.is_at(path) or VocAction.years_at(path):
        listing = Auto(path=path).listing()
    else:
        listing = Folders(path=path).listing()

    def name(item: Item) -> str:
        if item.row is not None:
            return f"{source.rstrip('/')}#{item.row}"
        person = f"#{item.name.rpartition('#')[2]}" if item.box else ""
        return os.path.join(source, item.path[len(path) :].lstrip(os.sep)) + person

    return replace(listing, items=[item._replace(name=name(item)) for item in listing.items])


def _listed(source: str, table: Table) -> tuple[list[Item], list[File]]:
    """Read a table or a list of paths, relative to its folder or else to the working folder."""
    path, rows = table.path, read_rows(source, table.encoding, table.named_columns())
    if rows is None and suffix(path) == ".xlsx":
        raise InputError(f'{source} has no "path" column. Give that heading to its paths.')
    lines = () if rows else read_lines(path, table.encoding)
    cells = [*rows.cells] if rows else [(n, {"path": text.strip('"')}) for n, text in lines]
    start = table.root or os.path.dirname(source)
    entries = read_entries(source, cells, start)
    if not any(os.path.exists(entry.item.path) for entry in entries):
        here = read_entries(source, cells, "")
        if any(os.path.exists(entry.item.path) for entry in here):
            start, entries = "", here
        else:  # The names in the output show which files were found.
            find_files(source, cells, start, [])
            entries = read_entries(source, cells, start)
    items = [entry.item._replace(name=os.path.join(start, entry.item.name)) for entry in entries]
    return items, files_of(source, entries)
