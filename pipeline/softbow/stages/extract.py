"""The extract stage: one task reads a block of items and stores their descriptors."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from softbow.core.errors import InputError, RunError
from softbow.core.items import DescriptorSet, Item
from softbow.datasets import Reader
from softbow.model.pipeline import Extractor
from softbow.planning.probing import ProbedDataset
from softbow.runtime.isolation import find_crashers
from softbow.runtime.session import ATTEMPTS, Session
from softbow.runtime.tasks import Task, WorkerLost
from softbow.stages.blocks import cut
from softbow.storage.about import brief
from softbow.storage.descriptor_blocks import write_block
from softbow.storage.store import Entry, digest


class Block(NamedTuple):
    indices: range
    complete: Entry
    """Where it is stored if nothing was set aside."""


class Extraction:
    """A corpus and a descriptor. `collect` gives it what is known of each item."""

    def __init__(self, session: Session, corpus: ProbedDataset, extractor: Extractor) -> None:
        self.session, self.corpus, self.extractor = session, corpus, extractor
        listing, descriptor = corpus.listing, extractor.descriptor
        method = descriptor.max_count if listing.reader.arrays else descriptor
        self.key = digest(listing.reader, method, extractor.dimensions, extractor.positioned)
        self.about = f"{listing.name}, {'arrays' if listing.reader.arrays else brief(descriptor)}"
        self.blocks = [
            Block(
                run, session.store.entry("extract", self.key, listing.stamps[run.start : run.stop])
            )
            for run in cut(corpus.names, corpus.weights(extractor))
        ]
        self.block_of = np.repeat(
            np.arange(len(self.blocks)), [len(b.indices) for b in self.blocks]
        )
        self.digests: list[str | None] = []
        self.nonflat_counts = np.zeros(0, np.int64)
        """How many of each item's descriptors are not flat."""
        self.skipped: dict[int, str] = {}

    def entry(self, block: Block) -> Entry:
        return _without(block.complete, self.session.set_aside.get(block.complete, {}))

    def items(self, block: Block) -> list[Item | None]:
        """None stands for a file that is missing."""
        listing = self.corpus.listing
        return [listing.items[i] if listing.stamps[i] is not None else None for i in block.indices]

    def collect(self) -> None:
        digests, nonflat_counts = [], []
        skipped: dict[int, str] = {}
        for block in self.blocks:
            self.session.check(entry := self.entry(block))
            attrs = entry.attrs()
            digests += attrs["digests"]
            nonflat_counts += attrs["lively"]
            skipped |= {block.indices[row]: reason for row, reason in attrs["skipped"]}
        self.digests, self.nonflat_counts = digests, np.array(nonflat_counts, np.int64)
        self.skipped = dict(sorted(skipped.items()))


def extract(session: Session, extractions: Iterable[Extraction]) -> None:
    """Store every block. Where workers keep dying, find the items to blame and do without them.

    Most blocks that are lost once only stood beside the cause, so they get a plain second try.
    """
    blocks = {block.complete: (owner, block) for owner in extractions for block in owner.blocks}
    for attempt in range(ATTEMPTS + 1):
        tasks = {}
        for complete, (owner, block) in blocks.items():
            entry = owner.entry(block)
            if entry not in session.failures and not session.found(entry):
                reading = (owner.corpus.listing.reader, owner.extractor, owner.items(block))
                aside = session.set_aside.get(complete, {})
                tasks[complete] = Task(
                    "extract", extract_block, complete, *reading, aside, owner.about
                )
        results, inquiries = session.run(tasks.values()), {}
        for complete, task in tasks.items():
            (owner, block), result = blocks[complete], results[task]
            if isinstance(result, WorkerLost) and attempt < ATTEMPTS:
                trial = partial(_extract_item, owner.corpus.listing.reader, owner.extractor)
                inquiries[complete] = Task("extract", find_crashers, trial, owner.items(block))
            elif isinstance(result, Exception):
                session.failures[owner.entry(block)] = result
            else:
                session.set_aside[complete] = result
                session.computed.add(owner.entry(block))
        if not inquiries:
            return
        if attempt > 0:
            verdicts = session.run(inquiries.values())
            for complete, inquiry in inquiries.items():
                if not isinstance(verdicts[inquiry], Exception):
                    session.set_aside[complete] = verdicts[inquiry]


def extract_block(
    complete: Entry,
    reader: Reader,
    extractor: Extractor,
    items: list[Item | None],
    set_aside: Mapping[int, str],
    about: str,
) -> dict[int, str]:
    """Return what was set aside. That changes the entry's key, so the next run tries it again."""
    set_aside, bad = dict(set_aside), {}
    sets: list[DescriptorSet | None] = [None] * len(items)
    digests: list[str | None] = [None] * len(items)
    for row, item in enumerate(items):
        try:
            if row not in set_aside:
                sets[row], digests[row] = _extract_item(reader, extractor, item)
        except InputError as error:
            bad[row] = str(error)
        except OSError as error:
            set_aside[row] = error.strerror or str(error)
        except MemoryError:
            set_aside[row] = "it does not fit in memory"
        except Exception as error:
            raise RunError(f"{item and item.path}: {type(error).__name__}: {error}") from error
    write_block(
        _without(complete, set_aside),
        sets,
        positioned=extractor.positioned,
        digests=digests,
        skipped=bad | set_aside,
        about=about,
    )
    return set_aside


def _extract_item(
    reader: Reader, extractor: Extractor, item: Item | None
) -> tuple[DescriptorSet, str]:
    if item is None:
        raise InputError("the file is missing")
    content, content_digest = reader.read(item)
    return extractor.extract(content), content_digest


def _without(complete: Entry, set_aside: Mapping[int, str]) -> Entry:
    if not set_aside:
        return complete
    return complete._replace(key=digest(complete.key, sorted(set_aside.items())))
