"""The task of the extract stage: it reads a block of items and stores their descriptors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import Array
from softbow.core.errors import InputError, MissingExtra, reason
from softbow.core.items import DescriptorSet, Item, at_most_rgb
from softbow.datasets.files import changed
from softbow.datasets.readers.reader import Reader
from softbow.model.pipeline import Content, Extractor, extract, remarks_on
from softbow.neighbors.copies import SIDE, thumbnail
from softbow.stages.reading import naming, read_checked
from softbow.storage.descriptor_blocks import write_block
from softbow.storage.earlier_descriptors import EarlierDescriptors
from softbow.storage.keys import digest
from softbow.storage.store import Entry, Store

THUMBNAIL_VERSION = 1
"""Raise it when a change alters the thumbnails."""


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
