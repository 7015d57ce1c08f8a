"""The extract stage: cutting the items into blocks, and planning a task for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softbow.core import plugins
from softbow.core.arrays import FloatArray
from softbow.core.items import Items
from softbow.core.seeds import hashes
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.datasets.readers.shards.members import block_ends
from softbow.model.pipeline import Extractor
from softbow.releases import block_entry
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.describe import Output, extract_block
from softbow.storage.descriptor_blocks import block_attrs
from softbow.storage.keys import digest
from softbow.storage.store import Entry, Store

ITEM_OPERATIONS, PIXEL_OPERATIONS = 2e7, 500
"""Opening a file takes as long as this many, and decoding and resizing it this many a pixel."""


@dataclass(frozen=True, eq=False)
class Extraction:
    """The plan for describing all items of a listing with one extractor."""

    listing: Listing
    extractor: Extractor
    key: str
    """A hash of the reader and the descriptor. With an item's digest, it names its descriptors."""
    about: str
    blocks: list[range]
    """The indices of the items of each task."""
    tasks: list[Task]
    count: float
    """About how many descriptors an item has."""
    pixels: float
    """About how many pixels its file has."""
    dropped: frozenset[int] = frozenset()
    """The numbers of the blocks of which only counts and digests are stored."""
    with_thumbnails: bool = False
    """Whether its tasks also store the thumbnails by which copies are found."""

    def without_values(self, numbers: Iterable[int]) -> "Extraction":
        """Plan not to keep the descriptors of these blocks."""
        tasks, dropped = list(self.tasks), frozenset(numbers)
        for number in dropped:
            [output], *rest = (task := tasks[number]).args
            entry = task.entry._replace(key=digest(task.entry.key, "counts"))
            args = [output._replace(entry=entry, values=False)], *rest
            estimate = task.estimate._replace(disk=100 * len(self.blocks[number]), arrays=0)
            tasks[number] = replace(task, args=args, writes=(entry,), estimate=estimate)
        return replace(self, tasks=tasks, dropped=dropped)

    @property
    def is_costly(self) -> bool:
        return self.extractor.descriptor.is_costly and not self.listing.reader.arrays

    @property
    def reads_on_gpu(self) -> bool:
        """Whether the tasks that read its descriptors need a GPU, to compute them again."""
        return bool(self.dropped) and self.tasks[0].on_gpu

    def operations(self, items: int) -> float:
        """Estimate the work of reading and describing so many items."""
        each = self.extractor.descriptor.operations(self.count, self.extractor.dimensions)
        return self.reading_operations(items) + items * each * (not self.listing.reader.arrays)

    def reading_operations(self, items: int) -> float:
        """Estimate the work of reading so many items."""
        return items * (ITEM_OPERATIONS + PIXEL_OPERATIONS * self.pixels)


def plan_extract(
    store: Store,
    listing: Listing,
    extractor: Extractor,
    count: float,
    pixels: float,
    shares: FloatArray,
    *,
    with_thumbnails: bool = False,
) -> Extraction:
    """Plan a task for each block of items.

    An item has about `count` descriptors and `pixels` pixels. `shares` gives each item its share
    of a block.
    """
    reader, descriptor = listing.reader, extractor.descriptor
    method = descriptor.max_count if reader.arrays else descriptor.for_keys()
    with plugins.calling(descriptor):
        content = [] if reader.arrays or (more := descriptor.external_content()) is None else [more]
        key = digest(
            reader.for_keys(), method, extractor.dimensions, extractor.positioned, *content
        )
    about = listing.about("arrays" if reader.arrays else descriptor.brief())
    resident = 0 if reader.arrays else descriptor.resource_bytes()
    on_gpu = not reader.arrays and descriptor.may_use_gpu()
    blocks = cut(listing.names, shares, *block_ends(listing.items, shares))
    plan = Extraction(
        listing, extractor, key, about, blocks, [], count, pixels, with_thumbnails=with_thumbnails
    )
    for block in plan.blocks:
        stamps = listing.stamps[block.start : block.stop]
        items = Items(listing.items[block.start : block.stop])
        versions = stamps
        if listing.is_packed:  # The members of a shard have one stamp.
            versions = [
                stamp
                and (f"{stamp}|{i.member.shard.column}|{i.member.start}" if i.member else stamp)
                for stamp, i in zip(stamps, items, strict=True)
            ]
        entry = store.entry("extract", key, versions, *filter(None, [reader.min_side]))
        if not (reader.arrays or listing.is_packed):
            entry = block_entry(
                entry, store.entry("extract", key, stamps), items, reader.min_side or 0
            )
        size = len(block) * count * descriptor_bytes(reader, extractor)
        stand_ins = listing.names[block.start : block.stop] if listing.is_packed else stamps
        attrs = block_attrs(stand_ins, [round(count)] * len(block))
        operations = plan.operations(len(block))
        lookup_key = key if plan.is_costly else None
        output = Output(entry, extractor, about, with_thumbnails=with_thumbnails, method=lookup_key)
        task = Task.sharing(
            *(entry, extract_block, output, reader, items, stamps),
            estimate=Estimate(size, 2 * size, 2, attrs, len(block), resident, operations),
            merge_key=(listing, listing.is_packed or descriptor.shared_pass(), block),
            isolate=(reader.read, items),
            on_gpu=on_gpu,
        )
        plan.tasks.append(task)
    return plan


def reusing_earlier(task: Task, index: Entry | None) -> Task:
    """Have an extraction's task take what it can from earlier blocks, through this index."""
    [output], *rest = task.args
    return replace(task, args=([output._replace(earlier=index)], *rest)) if output.method else task


def descriptor_bytes(reader: Reader, extractor: Extractor) -> int:
    """Return the bytes of one stored descriptor with its position."""
    dtype = np.float32 if reader.arrays else extractor.descriptor.dtype
    return extractor.dimensions * np.dtype(dtype).itemsize + 12


def cut(
    names: Sequence[str], shares: FloatArray, may_end: Any = True, must_end: Any = False
) -> list[range]:
    """Cut the items into blocks whose shares add up to between 0.75 and 1.5, as the marks allow.

    An item's name decides whether a block may end with it, so after an added or removed item the
    cuts soon fall where they fell before, and the blocks beyond are found in the store.
    """
    chances = (hashes(names, "cut") / 2**64).tolist()
    blocks, first, total = [], 0, 0.0
    columns = (column.tolist() for column in np.broadcast_arrays(shares, may_end, must_end))
    for index, (share, may, must) in enumerate(zip(*columns, strict=True)):
        total += share
        if must or (may and (total >= 1.5 or (total >= 0.75 and chances[index] < 4 * share))):
            blocks.append(range(first, index + 1))
            first, total = index + 1, 0.0
    return [*blocks, range(first, len(names))] if first < len(names) else blocks
