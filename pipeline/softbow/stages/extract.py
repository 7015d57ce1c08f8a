"""The extract stage: one task reads a block of items and stores their descriptors."""

import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from softbow.core import plugins
from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.errors import InputError, MissingExtra, reason
from softbow.core.items import DescriptorSet, Item, Items, at_most_rgb
from softbow.core.seeds import hashes
from softbow.datasets.files import changed
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.datasets.readers.shards.members import block_ends
from softbow.model.pipeline import Content, Extractor, extract, remarks_on
from softbow.neighbors.copies import SIDE, thumbnail
from softbow.releases import block_entry
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.reading import naming, read_again, read_checked
from softbow.storage.descriptor_blocks import block_attrs, read_block, write_block
from softbow.storage.earlier_descriptors import EarlierDescriptors
from softbow.storage.keys import digest
from softbow.storage.store import Entry, Store, Stored

ITEM_OPERATIONS, PIXEL_OPERATIONS = 2e7, 500
"""Opening a file takes as long as this many, and decoding and resizing it this many a pixel."""
THUMBNAIL_VERSION = 1
"""Raise it when a change alters the thumbnails."""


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


class Output(NamedTuple):
    """One entry to write, with or without the values of its descriptors."""

    entry: Entry
    extractor: Extractor
    about: str
    values: bool = True
    with_thumbnails: bool = False
    method: str | None = None
    """The key of its extraction, if the descriptors are worth looking up item by item."""
    earlier: Entry | None = None
    """The index through which they are looked up."""


class StoredRows(NamedTuple):
    """Some items of a stored block."""

    entry: Entry
    first: int
    """The index of the block's first item."""
    indices: Sequence[int]

    def read(self) -> Iterator[DescriptorSet | None]:
        block = read_block(self.entry)
        return (block[index - self.first] for index in self.indices)


class DroppedRows(NamedTuple):
    """Some items whose descriptors were not kept, each with its digest unless it was skipped."""

    reader: Reader
    extractor: Extractor
    items: Items
    digests: list[str | None]

    def read(self) -> Iterator[DescriptorSet | None]:
        contents = read_again(self.reader, self.items, self.digests)
        for first in range(0, len(self.items), size := self.extractor.descriptor.batch_size):
            batch = [*islice(contents, size)]
            with naming(self.items[first]):
                described = iter(extract([self.extractor], [c for c in batch if c is not None]))
            yield from (None if content is None else next(described)[0] for content in batch)


DescriptorRows = StoredRows | DroppedRows
"""What a task is given to `read` some items' descriptors, of which a skipped item has None."""


@dataclass(frozen=True, eq=False)
class StoredDescriptors:
    """A finished extraction: where each block lies, and what was found out about each item."""

    plan: Extraction
    entries: list[Entry]
    digests: list[str | None]
    nonflat_counts: IntArray
    skipped: dict[int, str]
    remarks: list[tuple[int, str]]
    """The index of an item with something that the user should know of it."""

    def rows(self, number: int, indices: Sequence[int]) -> DescriptorRows:
        """Say where to get the descriptors of some items of one block."""
        plan = self.plan
        if number not in plan.dropped:
            return StoredRows(self.entries[number], plan.blocks[number].start, indices)
        items = Items([plan.listing.items[index] for index in indices])
        return DroppedRows(
            plan.listing.reader, plan.extractor, items, [self.digests[i] for i in indices]
        )

    def row_of(self, index: int) -> DescriptorRows:
        return self.rows(bisect([block.stop for block in self.plan.blocks], index), [index])

    def of_item(self, index: int) -> DescriptorSet:
        """Read the descriptors of one readable item."""
        [descriptors] = self.row_of(index).read()
        assert descriptors is not None
        return descriptors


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


def stored_descriptors(plan: Extraction, blocks: Iterable[Stored]) -> StoredDescriptors:
    """Put together what the stored blocks of an extraction say about their items."""
    entries, digests, counts, skipped, remarks = [], list[str | None](), [], [], []
    for indices, (entry, attrs, _) in zip(plan.blocks, blocks, strict=True):
        entries.append(entry)
        digests += (text and sys.intern(text) for text in attrs["digests"])  # Channels share them.
        counts += attrs["lively"]  # The stored name of `nonflat_counts`.
        skipped += [(indices[row], text) for row, text in attrs["skipped"]]
        remarks += [(indices[row], text) for row, text in attrs.get("remarks", ())]
    nonflat = np.array(counts, np.int64)
    return StoredDescriptors(
        plan, entries, digests, nonflat, dict(sorted(skipped)), sorted(remarks)
    )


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


@dataclass
class _Pass:
    """The outputs of a block that one pass over an image gives, and what became of each row."""

    outputs: list[Output] = field(default_factory=list)
    described: dict[int, list[DescriptorSet]] = field(default_factory=dict)
    remarks: dict[int, list[list[str]]] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)

    @cached_property
    def earlier(self) -> EarlierDescriptors:
        return EarlierDescriptors(self.outputs[0].earlier)

    def add(self, contents: Mapping[int, Content], digests: Mapping[int, str]) -> None:
        extractors, batch = [output.extractor for output in self.outputs], {}
        for row, content in contents.items():
            try:
                for extractor in extractors:
                    extractor.check(content)
                batch[row] = content
            except InputError as error:
                self.refused[row] = reason(error)
        methods = [str(output.method) for output in self.outputs]
        stored = {row: self.earlier.find(methods, digests[row]) for row in batch}
        new = iter(extract(extractors, [batch[row] for row in batch if not stored[row]]))
        for row in batch:
            self.described[row] = sets = stored[row] or next(new)
            self.remarks[row] = [*map(partial(remarks_on, batch[row]), extractors, sets)]


def extract_block(
    outputs: list[Output],
    reader: Reader,
    items: list[Item],
    stamps: list[str | None],
    crashers: Mapping[int, str] = {},
) -> dict[Entry, Entry]:
    """Write each output's entry, and return the entries as they were written.

    A bad file is skipped for good. An item that fails for a reason that may pass, or that no longer
    has its stamp, changes the entry's key, so the next run tries it again.
    """
    passes = defaultdict[object, _Pass](_Pass)
    for output in outputs:
        passes[output.extractor.descriptor.shared_pass()].outputs.append(output)
    permanent = {row: "the file is missing" for row, stamp in enumerate(stamps) if stamp is None}
    transient, digests, thumbnails = dict(crashers), dict[int, str](), dict[int, Array]()
    rows = [row for row in range(len(items)) if row not in permanent and row not in transient]
    fetching = zip(rows, reader.read_ahead([items[row] for row in rows]), strict=True)
    size = max(output.extractor.descriptor.batch_size for output in outputs)
    while fetched := dict(islice(fetching, size)):
        batch = {}
        for row in fetched:
            with naming(items[row]):
                match read_checked(reader, [], items[row], fetched[row]):
                    case InputError() as error if not isinstance(error, MissingExtra):
                        permanent[row] = reason(error)
                    case Exception() as error:
                        transient[row] = reason(error)
                    case content, content_digest:
                        batch[row], digests[row] = content, content_digest
        with naming(items[min(fetched)]):
            for one in passes.values():
                one.add(batch, digests)
            if any(output.with_thumbnails for output in outputs):
                thumbnails |= {row: thumbnail(at_most_rgb(image)) for row, image in batch.items()}
    for row in changed(items, stamps):
        transient.setdefault(row, "it changed after the run had listed it")
    written = {}
    for one in passes.values():
        kept = {row: sets for row, sets in one.described.items() if row not in transient}
        own_digests = [digests[row] if row in kept else None for row in range(len(items))]
        for number, output in enumerate(one.outputs):
            entry, about = output.entry, output.about
            key = digest(entry.key, sorted(transient.items())) if transient else entry.key
            written[entry] = entry._replace(key=key)
            write_block(
                written[entry],
                [kept[row][number] if row in kept else None for row in range(len(items))],
                positioned=output.extractor.positioned,
                digests=own_digests,
                skipped=dict(sorted((permanent | one.refused | transient).items())),
                about=about,
                remarks=[(row, text) for row in kept for text in one.remarks[row][number]],
                values=output.values,
                method=output.method,
            )
            if output.with_thumbnails:
                of_thumbnails = thumbnails_entry(Store(entry.root), reader, own_digests)
                by_row = {row: thumbnails[row] for row in kept}
                write_thumbnails(of_thumbnails, len(items), by_row, about)
                written[of_thumbnails] = of_thumbnails
    return written


def thumbnails_entry(store: Store, reader: Reader, digests: Sequence[str | None]) -> Entry:
    return store.entry("explain", "thumbnails", THUMBNAIL_VERSION, reader, digests)


def write_thumbnails(entry: Entry, count: int, by_row: Mapping[int, Array], about: str) -> None:
    """Store a grey thumbnail for each row of a block. That of a skipped image is black."""
    thumbnails = np.zeros((count, SIDE, SIDE), np.uint8)
    for row, picture in by_row.items():
        thumbnails[row] = picture
    entry.write({"thumbnails": thumbnails}, about=f"{about.partition(', ')[0]}, near copies")
