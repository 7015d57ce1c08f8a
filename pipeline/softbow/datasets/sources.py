"""The items that a trained model is asked about."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from softbow.core.buckets import absolute, is_url
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.files import (
    ARRAYS,
    IMAGES,
    TABLES,
    File,
    check_exists,
    is_file,
    is_pattern,
    is_shard,
    is_zarr,
    look_up,
    pattern_root,
    read_lines,
    refuse_container,
    suffix,
)
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.flowers17 import Flowers17
from softbow.datasets.layouts.folders import list_folder
from softbow.datasets.layouts.precomputed import Arrays
from softbow.datasets.layouts.rows import read_rows
from softbow.datasets.layouts.table import (
    Table,
    any_exists,
    files_of,
    find_files,
    keys_like,
    read_entries,
)
from softbow.datasets.layouts.voc_action import VocAction
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.datasets.readers.shards.index import Indexer
from softbow.datasets.readers.shards.members import file_part, index_here, locate

LISTS = TABLES | {".txt", ".lst", ".list"}


def find_items(
    sources: Sequence[str],
    reader: Reader,
    trained_on: Mapping[str, Any] = {},
    indexer: Indexer = index_here,
) -> Listing:
    """List files, folders, list files, tables, shards and known layouts, in the order given.

    Each item is named by a path that opens from the working folder. An item that is given twice
    is listed twice, so that answers line up with the input. A table may have the keys of the
    dataset that the model was `trained_on`.
    """
    if not sources:
        raise InputError("There is nothing to read. Give a file, a folder or a table.")
    listings = [_listing(os.fspath(source), reader, trained_on, indexer) for source in sources]
    items = [item for listing in listings for item in listing.items]
    repeats = len(items) - len({(item.path, item.box, item.row, item.member) for item in items})
    notes = [note for listing in listings for note in listing.losses]
    return replace(
        listings[0],
        items=items,
        classes=sorted({label for listing in listings for label in listing.classes}),
        stamps=[stamp for listing in listings for stamp in listing.stamps],
        sizes=np.concatenate([listing.sizes for listing in listings]),
        reader=reader,
        multilabel=any(listing.multilabel for listing in listings),
        given=[],
        notes=notes
        + [f"Items given more than once keep all their rows: {repeats}."] * bool(repeats),
        result_files=listings[0].result_files if len(listings) == 1 else None,
    )


def with_column_keys(
    list_with: Callable[[Mapping[str, Any]], Listing], trained_on: Mapping[str, Any]
) -> Listing:
    """List shards with the table keys that a model was trained with, if they suit them."""
    names = ("path_column", "label_column", "label_separator")
    if keys := {name: trained_on[name] for name in names if trained_on.get(name)}:
        with suppress(InputError):
            if (listing := list_with(keys)).is_tabular:
                return listing
    return list_with({})


def _listing(
    source: str, reader: Reader, trained_on: Mapping[str, Any], indexer: Indexer
) -> Listing:
    path = absolute(source)
    if not is_pattern(path) and (is_url(path) or not os.path.exists(path)):
        if file_part(path) == path:
            check_exists(path if is_url(path) else os.path.expanduser(source))
        elif not (files := locate([path], indexer))[0].stamp:
            raise InputError(f"{file_part(path)} has no member {path[len(file_part(path)) :]}.")
        else:
            return Listing.of(os.path.basename(path), [Item(source, path)], files, reader)
    is_folder = not is_file(path) if is_url(path) else os.path.isdir(path)
    if is_folder or is_pattern(path) or is_shard(path):
        return _folder(source, path, reader, trained_on, indexer)
    refuse_container(source)
    if suffix(path) in LISTS:
        items, files = _listed(source, Table(path=path, **keys_like(trained_on, path)), indexer)
    elif suffix(path) in (IMAGES if reader.arrays else ARRAYS):
        raise _other_kind(source, reader)
    else:
        items, files = [Item(source, path)], look_up([path])
    return Listing.of(os.path.basename(path), items, files, reader)


def _other_kind(source: str, reader: Reader) -> InputError:
    wanted = "arrays of descriptors" if reader.arrays else "images"
    return InputError(f"{source}: this model was trained on {wanted}. Give it {wanted}.")


def _folder(
    source: str, path: str, reader: Reader, trained_on: Mapping[str, Any], indexer: Indexer
) -> Listing:
    """List a folder, or the shards that a path or a pattern names."""
    if reader.arrays or is_zarr(path):
        listing = Arrays(path=path).listing(indexer)
    elif Flowers17.is_at(path) or VocAction.years_at(path):
        listing = Auto(path=path).listing()
    else:

        def list_with(keys: Mapping[str, Any]) -> Listing:
            return list_folder(Auto(path=path, **keys), indexer, arrays=False)

        listing = with_column_keys(list_with, trained_on)
    if listing.reader.arrays != reader.arrays:
        raise _other_kind(source, reader)
    if is_pattern(path):
        source, path = pattern_root(source), pattern_root(path)

    def name(item: Item) -> str:
        if item.row is not None:
            return f"{source.rstrip('/')}#{item.row}"
        if (rest := item.location[len(path) :]).startswith("#"):
            return source.rstrip("/") + rest
        person = f"#{item.name.rpartition('#')[2]}" if item.box else ""
        return os.path.join(source, rest.lstrip(os.sep)).rstrip("/") + person

    return replace(listing, items=[item._replace(name=name(item)) for item in listing.items])


def _listed(source: str, table: Table, indexer: Indexer) -> tuple[list[Item], list[File]]:
    """Read a table or a list of paths, relative to its folder or else to the working folder."""
    path, rows = table.path, read_rows(source, table.encoding, table.named_columns())
    if rows is None and suffix(path) == ".xlsx":
        raise InputError(f'{source} has no "path" column. Give that heading to its paths.')
    lines = () if rows else read_lines(path, table.encoding)
    cells = [*rows.cells] if rows else [(n, {"path": text.strip('"')}) for n, text in lines]
    start = table.root or os.path.dirname(source)
    entries = read_entries(source, cells, start)
    if not any_exists([e.item.path for e in entries if is_url(start) or not is_url(e.item.path)]):
        here = read_entries(source, cells, "")
        if any_exists([entry.item.path for entry in here if not is_url(entry.item.path)]):
            start, entries = "", here
        else:  # The names in the output show which files were found.
            find_files(source, cells, start, [])
            entries = read_entries(source, cells, start)
    items = [entry.item for entry in entries]
    items = [i if is_url(i.name) else i._replace(name=os.path.join(start, i.name)) for i in items]
    return items, files_of(source, entries, indexer)
