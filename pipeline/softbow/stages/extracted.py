"""A finished extraction, from which later stages get descriptors, stored or computed again."""

import sys
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import IntArray
from softbow.core.items import DescriptorSet, Items
from softbow.datasets.readers.reader import Reader
from softbow.model.pipeline import Extractor, extract
from softbow.stages.extract import Extraction
from softbow.stages.reading import naming, read_again
from softbow.storage.descriptor_blocks import read_block
from softbow.storage.store import Entry, Stored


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
