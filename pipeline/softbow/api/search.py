"""The `search` command: the items of a collection that are most like each query."""

import os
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
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.model.format import identity
from softbow.model.pipeline import FittedPipeline
from softbow.neighbors.similarity import Embedding, center, channel_gains, most_similar
from softbow.report.files import check_table_out, write_csv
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
    check_table_out(out, [collection, *sources], "matches", lambda line: line == ",".join(COLUMNS))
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
        matches = find_matches(fitted, Export(scratch / "queries"), export, items, top)
    rows = (
        (query.name, rank, match.item.name, round(match.similarity, 6))
        for query, own in zip(queries.items, matches, strict=True)
        for rank, match in enumerate(own, 1)
    )
    write_csv(out, COLUMNS, rows)
    write_contact_sheet(sheet, fitted.reader, queries.items, matches)
    return sheet


def find_matches(
    fitted: FittedPipeline, queries: Export, collection: Export, items: list[Item] | None, top: int
) -> list[list[Match]]:
    """List the nearest of a collection's items for each query. With no `items`, use its paths."""
    if (embedding := collection.compact) is None:
        gains = channel_gains(fitted.record.weights, fitted.dimensions)
        embedding = Embedding(gains, center(collection.chunks()) * gains)

    def vectors() -> Iterator[FloatArray]:
        chunks = collection.chunks()
        return chunks if collection.compact else map(embedding.vectors, chunks)

    found, rows = [], (row for chunk in queries.chunks() for row in embedding.vectors(chunk))
    length = int(np.clip(QUERY_BYTES // (4 * collection.dimensions), 1, MOST_QUERIES))
    while batch := list(islice(rows, length)):
        found.append(most_similar(np.array(batch), vectors(), top))
    indices, values = (np.vstack(column) for column in zip(*found, strict=True))
    folder, paths = collection.header.get("folder", ""), {} if items else collection.paths(indices)

    def item(index: int) -> Item:
        if items:
            return items[index]
        there = os.path.join(folder, paths[index])
        return Item(paths[index], there if os.path.exists(there) else paths[index])

    return [
        [
            Match(item(index), min(value, 1.0))
            for index, value in zip(*pair, strict=True)
            if value > -2
        ]
        for pair in zip(indices.tolist(), values.tolist(), strict=True)
    ]


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a temporary folder beside an output, where a cluster's workers can write too."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=parent) as name:
        yield Path(name).absolute()


def _checked(runner: ModelRunner, export: Export) -> Export:
    """Refuse an export that another model made."""
    maker, fitted = export.header.get("model"), runner.fitted
    if maker != identity(fitted) if maker else export.dimensions != fitted.dimensions:
        raise InputError(
            f"{export.path} was encoded with another model. Give that one, or encode it again."
        )
    if not maker:
        runner.note(f"{export.path} does not say which model made it. It is taken to be this one.")
    return export
