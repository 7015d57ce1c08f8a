"""The part of the explain stage that finds near copies among a dataset's images."""

from collections.abc import Sequence

import numpy as np

from softbow.core.items import Items, at_most_rgb
from softbow.datasets.readers.reader import Reader
from softbow.neighbors.copies import SIDE, find_copies, thumbnail
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.extract import StoredDescriptors, read_again, thumbnails_entry, write_thumbnails
from softbow.storage.store import Entry, Store

ROWS_PER_TASK = 2500
READ_OPERATIONS, PAIR_OPERATIONS = 6e5, 4000
"""A task takes as long as this many for each thumbnail, and for each pair that it compares."""
PAIR_VERSION = 2
"""Raise it when a change alters the pairs."""


def plan_copies(store: Store, descriptors: StoredDescriptors) -> list[Task]:
    """Plan the tasks that each seek the copies of some images, after all their thumbnails."""
    plan, listing, drawn = descriptors.plan, descriptors.plan.listing, []
    about = listing.about("near copies")
    for block in plan.blocks:
        digests = descriptors.digests[block.start : block.stop]
        entry = thumbnails_entry(store, listing.reader, digests)
        args = listing.reader, Items(listing.items[block.start : block.stop]), digests, about
        operations = plan.reading_operations(len(block) * (not plan.with_thumbnails))
        size = Estimate(len(block) * SIDE**2, 0, 1, items=len(block), operations=operations)
        drawn.append(Task.writing(entry, draw_thumbnails, *args, estimate=size))
    sources, tasks = [task.entry for task in drawn], []
    source_keys = [source.key for source in sources]
    for rows in row_ranges(len(listing.items)):
        entry = store.entry("explain", "copies", PAIR_VERSION, source_keys, rows.start, rows.stop)
        operations = len(listing.items) * (READ_OPERATIONS + PAIR_OPERATIONS * len(rows))
        size = Estimate(
            0, 2 * len(listing.items) * SIDE**2, 0, {"pairs": []}, operations=operations
        )
        tasks.append(
            Task.writing(entry, write_copies, sources, rows, about, after=drawn, estimate=size)
        )
    return tasks


def row_ranges(items: int) -> list[range]:
    """Cut the items into an even number of runs, of each of which one task seeks the copies."""
    count = 2 * -(-items // (2 * ROWS_PER_TASK))
    return [
        rows for n in range(count) if (rows := range(items * n // count, items * (n + 1) // count))
    ]


def draw_thumbnails(
    entry: Entry, reader: Reader, items: Items, digests: list[str | None], about: str
) -> None:
    """Store the thumbnails of a block that was extracted without them."""
    images = enumerate(read_again(reader, items, digests))
    drawn = {row: thumbnail(at_most_rgb(image)) for row, image in images if image is not None}
    write_thumbnails(entry, len(items), drawn, about)


def write_copies(entry: Entry, sources: Sequence[Entry], rows: range, about: str) -> None:
    entry.write({}, about=about, pairs=copies_among(sources, rows))


def copies_among(sources: Sequence[Entry], rows: range) -> list[tuple[int, int, float]]:
    """List the pairs that `find_copies` gives, for the thumbnails of these entries."""
    thumbnails = np.concatenate([source.arrays("thumbnails")["thumbnails"] for source in sources])
    return list(find_copies(thumbnails, rows))
