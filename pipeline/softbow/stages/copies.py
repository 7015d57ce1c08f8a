"""The part of the explain stage that finds near copies among a dataset's images."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import Array, IntArray
from softbow.core.items import Items, at_most_rgb
from softbow.datasets.readers.reader import Reader
from softbow.neighbors.copies import SIDE, ImageIndex, Pair, find_copies, thumbnail
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.describe import thumbnails_entry, write_thumbnails
from softbow.stages.extracted import StoredDescriptors
from softbow.stages.reading import read_again
from softbow.storage.keys import digest
from softbow.storage.store import Entry, Store, map_reads

ROWS_PER_TASK = 10_000
READ_OPERATIONS, ROW_OPERATIONS = 4e4, 2e7
"""A task takes as long as this many for each thumbnail of all, and for each of its own images."""
INDEX_BYTES, ROW_BYTES = 300, 40_000
"""A task holds this much for each image of all, and for each of its own."""
PAIR_VERSION = 3
"""Raise it when a change alters the pairs."""


class Thumbnails(NamedTuple):
    """The entries that hold the thumbnails of all images, and the images of each."""

    entries: Sequence[Entry]
    blocks: Sequence[range]

    def read_blocks(self, numbers: Iterable[int]) -> Iterator[Array]:
        def read(number: int) -> Array:
            return self.entries[number].arrays("thumbnails")["thumbnails"]

        return map_reads(self.entries[0].root, read, numbers)

    def read(self, indices: IntArray) -> Array:
        """Read the (n, 48, 48) thumbnails of the images at these rising indices."""
        ends = indices.searchsorted([0, *(block.stop for block in self.blocks)])
        numbers = np.flatnonzero(np.diff(ends)).tolist()
        thumbnails = np.empty((len(indices), SIDE, SIDE), np.uint8)
        for number, block in zip(numbers, self.read_blocks(numbers), strict=True):
            some = slice(ends[number], ends[number + 1])
            thumbnails[some] = block[indices[some] - self.blocks[number].start]
        return thumbnails


def plan_copies(store: Store, descriptors: StoredDescriptors) -> list[Task]:
    """Plan the tasks that each seek the copies of some images, after all their thumbnails."""
    plan, listing, drawing = descriptors.plan, descriptors.plan.listing, []
    about = listing.about("near copies")
    for block in plan.blocks:
        digests = descriptors.digests[block.start : block.stop]
        entry = thumbnails_entry(store, listing.reader, digests)
        args = listing.reader, Items(listing.items[block.start : block.stop]), digests, about
        operations = plan.reading_operations(len(block) * (not plan.with_thumbnails))
        size = Estimate(len(block) * SIDE**2, 0, 1, items=len(block), operations=operations)
        drawing.append(Task.writing(entry, draw_thumbnails, *args, estimate=size))
    sources, tasks = Thumbnails([task.entry for task in drawing], plan.blocks), []
    index = Task("explain", index_images, (sources,), after=drawing)
    key, count = digest([entry.key for entry in sources.entries]), len(listing.items)
    for rows in row_ranges(count):
        entry = store.entry("explain", "copies", PAIR_VERSION, key, rows.start, rows.stop)
        memory = count * INDEX_BYTES + len(rows) * ROW_BYTES
        operations = count * READ_OPERATIONS + len(rows) * ROW_OPERATIONS
        size = Estimate(0, memory, 0, {"pairs": []}, operations=operations)
        search = index, sources, rows, about
        tasks.append(Task.writing(entry, write_copies, *search, after=drawing, estimate=size))
    return tasks


def plan_search(thumbnails: Thumbnails) -> list[Task]:
    """Plan tasks that return the pairs among stored thumbnails, and store nothing."""
    index, count = Task("explain", index_images, (thumbnails,)), thumbnails.blocks[-1].stop
    return [Task("explain", copies_of, (index, thumbnails, rows)) for rows in row_ranges(count)]


def row_ranges(items: int) -> list[range]:
    """Cut the items into an even number of ranges, one for each task."""
    count = 2 * max(-(-items // (2 * ROWS_PER_TASK)), min(items // 1000, 4))
    return [
        rows for n in range(count) if (rows := range(items * n // count, items * (n + 1) // count))
    ]


def draw_thumbnails(
    entry: Entry, reader: Reader, items: Items, digests: list[str | None], about: str
) -> None:
    """Store the thumbnails of a block that was extracted without them."""
    images = enumerate(read_again(reader, items, digests))
    by_row = {row: thumbnail(at_most_rgb(image)) for row, image in images if image is not None}
    write_thumbnails(entry, len(items), by_row, about)


def index_images(thumbnails: Thumbnails) -> ImageIndex:
    blocks = thumbnails.read_blocks(range(len(thumbnails.blocks)))
    return ImageIndex.of(blocks, thumbnails.blocks[-1].stop)


def write_copies(
    entry: Entry, index: ImageIndex, thumbnails: Thumbnails, rows: range, about: str
) -> None:
    entry.write({}, about=about, pairs=copies_of(index, thumbnails, rows))


def copies_of(index: ImageIndex, thumbnails: Thumbnails, rows: range) -> list[Pair]:
    return list(find_copies(index, rows, thumbnails.read))
