"""The part of the explain stage that finds near copies among a dataset's images."""

from collections.abc import Sequence

import numpy as np

from softbow.core.items import Item, at_most_rgb
from softbow.datasets.readers.reader import Reader
from softbow.neighbors.copies import SIDE, find_copies, thumbnail
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.extract import StoredDescriptors, read_unchanged
from softbow.storage.store import Entry, Store

MOST_ITEMS = 100_000
"""The search takes time in the square of the items."""
ROWS_PER_TASK = 2500
VERSION = 1
"""Raise it when a change alters the thumbnails or the pairs."""


def plan_copies(store: Store, descriptors: StoredDescriptors) -> list[Task]:
    """Plan a thumbnail of each image, and the tasks that each seek the copies of some of them."""
    listing, drawn = descriptors.plan.listing, []
    about = listing.about("near copies")
    for block in descriptors.plan.blocks:
        digests = descriptors.digests[block.start : block.stop]
        entry = store.entry("explain", "thumbnails", VERSION, listing.reader, digests)
        items = list(zip(listing.items[block.start : block.stop], digests, strict=True))
        size = Estimate(len(block) * SIDE**2, 0, 1)
        drawn.append(
            Task.writing(entry, write_thumbnails, listing.reader, items, about, estimate=size)
        )
    sources, count, tasks = [task.entry for task in drawn], len(listing.items), []
    for first in range(0, count, ROWS_PER_TASK):
        rows = range(first, min(first + ROWS_PER_TASK, count))
        entry = store.entry("explain", "copies", [e.key for e in sources], rows.start, rows.stop)
        tasks.append(Task.writing(entry, write_copies, sources, rows, about, after=drawn))
    return tasks


def write_thumbnails(
    entry: Entry, reader: Reader, items: list[tuple[Item, str | None]], about: str
) -> None:
    """Store a grey thumbnail of each image. That of a skipped one is black."""
    thumbnails = np.zeros((len(items), SIDE, SIDE), np.uint8)
    for row, (item, digest) in enumerate(items):
        if digest is not None:
            thumbnails[row] = thumbnail(at_most_rgb(read_unchanged(reader, item, digest)))
    entry.write({"thumbnails": thumbnails}, about=about)


def write_copies(entry: Entry, sources: Sequence[Entry], rows: range, about: str) -> None:
    """Store the pairs that `find_copies` gives."""
    thumbnails = np.concatenate([source.arrays()["thumbnails"] for source in sources])
    entry.write({}, about=about, pairs=list(find_copies(thumbnails, rows)))
