"""Taking many items through a saved model, for all the commands that are given one."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, Self

from softbow.core import sizes
from softbow.core.errors import InputError
from softbow.core.items import Shard
from softbow.core.text import NAMED, counted, remark_lines
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.index import Index
from softbow.datasets.sources import find_items
from softbow.planning.indexing import stored_indexes
from softbow.planning.session import Session
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.stages.predict import BlockResult, Use, View, block_length, open_model, plan_predict
from softbow.storage.store import Store

WAVE_BYTES = 192 * 2**20
"""Blocks are run in waves whose results take about this much, which bounds the driver's memory."""


class ModelRunner:
    """A saved model with an executor. Use it as a context manager."""

    def __init__(self, folder: Path, executor: Executor, network: Path | None = None) -> None:
        self.model, self.fitted = open_model(folder, network)
        self.executor, self.notes, self.summary = executor, list[str](), ""
        self._stack, self._store, target = ExitStack(), executor.store, executor.target
        self._may_run_in_process = (
            target is not None and target == Target() and not target.dashboard
        )

    def __enter__(self) -> Self:
        executor = self.executor
        executor.reserve_for(extractor.descriptor for extractor in self.fitted.extractors)
        # No result is stored. Only other machines need the store, to get at what the driver has.
        if executor.is_local:
            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            executor.store = Store(Path(self._stack.enter_context(scratch)))
        self._target = self._stack.enter_context(executor).target
        self.shares_disk = not executor.store.is_remote
        """Whether the workers can read and write the user's files. If not, the driver does it."""
        if self.shares_disk:
            executor.visible.append([self.model.folder])
        else:
            self.model = self.model.published(executor.store)
        self.note(*self.fitted.notes)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def classes(self) -> list[str]:
        """Return the model's classes, or refuse one that has no classifier."""
        if not self.fitted.classes:
            raise InputError("The model was trained with classifier: none. Use softbow encode.")
        return self.fitted.classes

    def list_items(self, sources: Sequence[str]) -> Listing:
        """List the items of some files, folders and tables."""
        with self.executor.progress.doing("listing the files"):
            trained_on = self.fitted.settings.get("dataset", {})
            return find_items(sources, self.fitted.reader, trained_on, self.indexer)

    def indexer(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, Index]]:
        """Index shards on the workers. If the user has a store, it keeps the indexes."""
        self.executor.target, session = self._target, Session(self.executor)
        session.store = self._store if self._store.marker() else session.store
        name = os.path.basename(os.path.dirname(shards[0].path))
        return stored_indexes(session, name, shards)

    def note(self, *texts: str) -> None:
        """Tell the user, and keep the texts for a report."""
        self.notes = list(dict.fromkeys([*self.notes, *texts]))
        self.executor.progress.say(*texts)

    def run(
        self,
        stage: str,
        listing: Listing,
        use: Use,
        view: View | None = None,
        *,
        quiet: bool = False,
        item_bytes: int = 200,
    ) -> Iterator[tuple[range, BlockResult]]:
        """Yield each block's indices and its result, in order.

        `item_bytes` is about how much `use` returns for an item.
        Unless it is `quiet`, it names the items that are skipped or blank, and sets `summary`.
        """
        executor, items, names = self.executor, listing.items, listing.names
        present = (item for item, stamp in zip(items, listing.stamps, strict=True) if stamp)
        executor.visible.append([item.path for item in islice(present, 12)])
        in_process = self._may_run_in_process and len(items) <= sizes.IN_PROCESS
        if in_process:
            executor.prefer_forks()  # No task runs in a fork, but one may compile ahead.
        executor.target = None if in_process else self._target
        length, say = block_length(listing, self.fitted.dimensions), executor.progress.say
        tasks = plan_predict(stage, self.model, items, length, use, view)
        count = max(WAVE_BYTES // (item_bytes * length), 1)
        waves = (tasks[first : first + count] for first in range(0, len(tasks), count))
        executor.progress.announce(stage, len(items))
        results = (result for wave in waves for result in results_of(executor, wave))
        self.note(*listing.notes)
        remarks, skipped, blank = list[tuple[str, str]](), 0, list[str]()
        for first, result in zip(range(0, len(items), length), results, strict=True):
            if not quiet:
                say(*(f"Skipped {names[n]}: {why}." for n, why in sorted(result.skipped.items())))
                remarks += [(names[n], text) for n, text in result.remarks]
                blank += [names[n] for n in sorted(result.blank) if not items[n].box]
                skipped += len(result.skipped)
            yield range(len(items))[first : first + length], result
        if quiet:
            return
        blank[NAMED:] = [f"Each of {len(blank) - NAMED:,} more items"] * (len(blank) > NAMED)
        say(*(f"{name} is flat or too small, so its result means little." for name in blank))
        self.note(*remark_lines(remarks))
        if skipped == len(items):
            raise InputError("No item could be read, so nothing was written. Check the files.")
        self.summary = counted(len(items) - skipped, "item")
        if skipped:
            self.summary += f", {skipped:,} skipped"
