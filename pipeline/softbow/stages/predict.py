"""The predict stage: applying a saved model to new items, a block at a time. Nothing is stored."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.errors import RunError, reason
from softbow.core.items import Item
from softbow.core.section import Section
from softbow.datasets.listing import Listing
from softbow.model.files import model_checksum, read_model
from softbow.model.pipeline import FittedPipeline
from softbow.runtime.tasks import Task
from softbow.stages.extract import naming, read_checked
from softbow.storage.export import write_chunk

BLOCK_ITEMS = (8, 256)
BLOCK_BYTES = 32 << 20
"""The most that a block reads, and the most that its signatures take."""


class SavedModel(NamedTuple):
    """What a worker needs to load a model."""

    folder: Path
    checksum: str
    plugins: tuple[Section, ...] = ()
    """They bring their code to the worker."""


class BlockResult(NamedTuple):
    """What became of one block. Its places count from its first item."""

    first: int
    skipped: dict[int, str]
    blank: list[int]
    remarks: dict[int, list[str]]
    decisions: FloatArray | None
    """(items, classes), NaN for a skipped item. None if the signatures were exported."""


def block_length(listing: Listing, dimensions: int) -> int:
    """Choose one length for all blocks, since a block is also a chunk of exported signatures."""
    length = int(np.clip(len(listing.items) // 64, *BLOCK_ITEMS))
    return max(1, min(length, BLOCK_BYTES // max(4 * dimensions, int(listing.sizes.mean()))))


def plan_predict(
    model: SavedModel, items: Sequence[Item], length: int, export: Path | None = None
) -> list[Task]:
    """Plan a task for each `length` items. It decides them, or writes them to an `export`."""
    stage, trial, tasks = "encode" if export else "predict", partial(_try_item, model), []
    for first in range(0, len(items), length):
        args = model, first, (block := items[first : first + length]), export
        tasks.append(Task(stage, apply_model, args, isolate=(trial, block)))
    return tasks


def apply_model(
    model: SavedModel,
    first: int,
    items: Sequence[Item],
    export: Path | None,
    crashers: Mapping[int, str] = {},
) -> BlockResult:
    """Encode a block whose first item has this index, and decide or export its signatures."""
    fitted, skipped, blank = _load(model), dict(crashers), []
    signatures = np.zeros((len(items), fitted.dimensions), np.float32)
    remarks: dict[int, list[str]] = {}
    extractors = [channel.extractor for channel in fitted.channels]
    for place, item in enumerate(items):
        with naming(item):
            if place in crashers:
                continue
            if isinstance(read := read_checked(fitted.reader, extractors, item), Exception):
                skipped[place] = reason(read)
            else:
                signatures[place] = fitted.signature(read[0], remarks.setdefault(place, []))
                blank += [place] * fitted.is_blank(read[0])
    rows = signatures if export else fitted.decisions(signatures)
    rows[list(skipped)] = np.nan
    if export:
        write_chunk(export, first, rows)
    return BlockResult(first, skipped, blank, remarks, None if export else rows)


def _try_item(model: SavedModel, item: Item) -> None:
    _load(model).reader.read(item)


@lru_cache(maxsize=1)
def _load(model: SavedModel) -> FittedPipeline:
    for method in model.plugins:
        plugins.adopt(method)
    fitted = read_model(model.folder)
    if model_checksum(model.folder) != model.checksum:
        raise RunError(f"{model.folder} was replaced while it was in use. Run the command again.")
    return fitted
