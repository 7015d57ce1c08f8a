"""The `search` command: the items of a collection that are most like each query."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from softbow.api.encode import write_export
from softbow.api.model_runner import ModelRunner
from softbow.core.arrays import FloatArray
from softbow.core.atomic import UNFINISHED
from softbow.core.buckets import absolute, is_url
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.core.text import remark_lines
from softbow.datasets.files import File, file_states, look_up
from softbow.datasets.layouts.table import any_exists
from softbow.datasets.readers.shards.members import locate
from softbow.model.format import identity
from softbow.neighbors.similarity import Embedding, center, channel_gains, most_similar
from softbow.report.files import check_table_out, csv_lines, write_file
from softbow.report.sheets import Match, check_sheet_out, write_contact_sheet
from softbow.storage.export import Export, is_export

COLUMNS = ["query", "rank", "path", "similarity"]
QUERY_BYTES, MOST_QUERIES = 256 * 2**20, 1024
"""The collection is read once for this many bytes of queries, or this many of them."""


def search(
    runner: ModelRunner, collection: str, sources: Sequence[str], out: Path, top: int
) -> Path:
    """Write each query's nearest items as a table. Return the contact sheet that is beside it."""
    fitted, sheet = runner.fitted, out.with_name(out.name.removesuffix(".csv") + ".html")
    if str(out) == "-":
        raise InputError("--out: search writes a table and a page, so it cannot be -. Give a name.")
    check_table_out(out, [collection, *sources], "matches", COLUMNS.__eq__)
    check_sheet_out(sheet)
    queries, items = runner.list_items(sources), None
    with scratch_folder(out.parent) as scratch:
        if is_export(path := Path(collection).expanduser()):
            export = _checked(runner, Export(path))
        else:
            listing = runner.list_items([collection])
            write_export(runner, listing, scratch / "collection")
            export, items = Export(scratch / "collection"), listing.items
        write_export(runner, queries, scratch / "queries")
        matches = find_matches(runner, Export(scratch / "queries"), export, items, top)
    rows = (
        (query.name, rank, match.item.name, round(match.similarity, 6))
        for query, own in zip(queries.items, matches, strict=True)
        for rank, match in enumerate(own, 1)
    )
    write_file(out, csv_lines(COLUMNS, rows))
    write_contact_sheet(sheet, fitted.reader, queries.items, matches)
    return sheet


def find_matches(
    runner: ModelRunner, queries: Export, collection: Export, items: list[Item] | None, top: int
) -> list[list[Match]]:
    """List the nearest of a collection's items for each query. With no `items`, use its paths."""
    fitted = runner.fitted
    if (embedding := collection.compact) is None:
        gains = channel_gains(fitted.record.weights, fitted.dimensions)
        embedding = Embedding(gains, center(collection.chunks()) * gains)

    def vectors() -> Iterator[FloatArray]:
        chunks = collection.chunks()
        return chunks if collection.compact else map(embedding.vectors, chunks)

    nearest, rows = [], (row for chunk in queries.chunks() for row in embedding.vectors(chunk))
    length = int(np.clip(QUERY_BYTES // (4 * collection.dimensions), 1, MOST_QUERIES))
    while batch := list(islice(rows, length)):
        nearest.append(most_similar(np.array(batch), vectors(), top))
    indices, values = (np.vstack(column) for column in zip(*nearest, strict=True))
    folder, paths = collection.header.get("folder", ""), {} if items else collection.paths(indices)

    matched = {}
    if not items:
        wanted = np.unique(indices[values > -2]).tolist()
        named = [_item(paths[index], folder) for index in wanted]
        files = locate((item.path for item in named), runner.indexer)
        matched = dict(zip(wanted, map(File.holding, files, named), strict=True))
        runner.note(*_stale_matches(matched, files, collection.stamps(indices)))
    pairs = (zip(*row, strict=True) for row in zip(indices.tolist(), values.tolist(), strict=True))
    return [
        [Match((items or matched)[i], min(value, 1.0)) for i, value in row if value > -2]
        for row in pairs
    ]


def _item(name: str, folder: str) -> Item:
    """Find an export's item from the folder in which it was encoded, or else from this one."""
    if is_url(name):
        return Item(name, name)
    there = absolute(name, folder)
    return Item(name, absolute(name) if any_exists([name]) and not any_exists([there]) else there)


def _stale_matches(
    matched: dict[int, Item], files: list[File], states: dict[int, int]
) -> list[str]:
    """Name the matches whose files have gone, or have changed since they had these states."""
    # A box or a row is named by its file, then a #.
    holders = look_up(re.sub("#[^#/]*$", "", file.path) for file in files if not file.stamp)[::-1]
    stamps, stale = [file.stamp or holders.pop().stamp for file in files], []
    for index, stamp, state in zip(matched, stamps, file_states(stamps), strict=True):
        name = matched[index].name
        if stamp is None:
            stale.append((name, "a match whose file has gone since it was encoded"))
        elif states.get(index, state) != state:
            stale.append(
                (matched[index].name, "a match whose file has changed since it was encoded")
            )
    return remark_lines(stale)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a temporary folder beside an output, where a cluster's workers can write too."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=parent) as name:
        yield Path(name).absolute()


def _checked(runner: ModelRunner, export: Export) -> Export:
    """Refuse an export that is not whole, or that another model made."""
    export.check_signatures()
    maker, fitted = export.header.get("model"), runner.fitted
    if maker != identity(fitted) if maker else export.dimensions != fitted.dimensions:
        raise InputError(
            f"{export.path} was encoded with another model. Give that one, or encode it again."
        )
    if not maker:
        runner.note(f"{export.path} does not say which model made it. It is taken to be this one.")
    return export
