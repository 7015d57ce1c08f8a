"""The `predict` and `encode` commands: from a saved model and paths to one output."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from softbow.core.atomic import atomic_write, check_writable
from softbow.core.errors import InputError
from softbow.core.text import counted, one_line
from softbow.datasets.sources import find_items
from softbow.model.files import model_checksum, read_model
from softbow.planning.runner import reserve_for
from softbow.report.files import csv_lines, write_csv
from softbow.report.listings import remark_lines, truth
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.stages.predict import BlockResult, SavedModel, block_length, plan_predict
from softbow.storage.export import check_export_out, create_export
from softbow.storage.store import Store

COLUMNS = ["path", "label", "score"]
HANDFUL = 64
"""So few items are done sooner than workers would start."""
WAVE_BLOCKS = 2048
"""Blocks are submitted this many at a time, which bounds what the driver holds."""


class Prediction:
    """A saved model, and the items in some files, folders and tables to apply it to."""

    def __init__(self, folder: Path, sources: Sequence[str], executor: Executor) -> None:
        checksum, self.fitted = model_checksum(folder), read_model(folder)
        self.model = SavedModel(folder.absolute(), checksum, self.fitted.plugins())
        self.sources, self.listing = sources, find_items(sources, self.fitted.reader)
        self.length = block_length(self.listing, self.fitted.dimensions)
        self.executor, self.skipped = executor, 0

    def write_labels(self, out: Path, *, all_scores: bool) -> None:
        """Write a CSV row for each item, in order. That of a skipped item has only its path."""
        if not (classes := self.fitted.classes):
            raise InputError("The model was trained with classifier: none. Use softbow encode.")
        if not (to_stdout := str(out) == "-"):
            _check_csv_out(out, self.sources)
        extra = [f"score.{label}" for label in classes] if all_scores else []

        def rows() -> Iterator[list[object]]:
            for first, skipped, _, _, decisions in self._results():
                assert decisions is not None
                for place, scores in enumerate(decisions):
                    label = None if place in skipped else classes[scores.argmax()]
                    name = self.listing.items[first + place].name
                    yield [name, label, scores.max(), *scores[: len(extra)]]

        if not to_stdout:
            return write_csv(out, COLUMNS + extra, rows())
        for line in list(csv_lines(COLUMNS + extra, rows())):  # None is printed if the run fails.
            print(one_line(line[:-1]) if sys.stdout.isatty() else line[:-1])

    def write_signatures(self, out: Path) -> None:
        """Write a signature for each item, in order. That of a skipped item is NaN."""
        check_export_out(out)
        names, labels = self.listing.names, list(map(truth, self.listing.items))
        with atomic_write(out) as path:
            create_export(path, names, labels, self.fitted.dimensions, self.length)
            self.executor.visible.append([path])
            list(self._results(path))

    def summary(self) -> str:
        """Say how many items were done and skipped."""
        done = counted(len(self.listing.items) - self.skipped, "item")
        return f"{done}, {self.skipped:,} skipped" if self.skipped else done

    def _results(self, export: Path | None = None) -> Iterator[BlockResult]:
        """Run the blocks and yield them in order, naming the items that are skipped or blank."""
        executor, listing, say = self.executor, self.listing, self.executor.progress.say
        present = (item for item, stamp in zip(listing.items, listing.stamps, strict=True) if stamp)
        executor.visible += [[self.model.folder], [Path(item.path) for item in islice(present, 12)]]
        say(*self.fitted.notes, *listing.notes)
        remarks: list[tuple[str, str]] = []
        tasks = plan_predict(self.model, listing.items, self.length, export)
        with ExitStack() as stack:
            if executor.target == Target() and len(listing.items) <= HANDFUL:
                executor.target = None
            reserve_for(executor, (c.extractor.descriptor for c in self.fitted.channels))
            # Nothing is stored. Only other machines need the store, for their logs and their key.
            if executor.target is None or executor.target.is_local:
                scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                executor.store = Store(Path(stack.enter_context(scratch)))
            stack.enter_context(executor)
            for first in range(0, len(tasks), WAVE_BLOCKS):
                for result in results_of(executor, tasks[first : first + WAVE_BLOCKS]):
                    names = listing.names[result.first : result.first + self.length]
                    for place, why in sorted(result.skipped.items()):
                        say(f"Skipped {names[place]}: {why}.")
                    for place in result.blank:
                        say(f"{names[place]} is flat or too small, so its result means little.")
                    remarks += [(names[n], t) for n, texts in result.remarks.items() for t in texts]
                    self.skipped += len(result.skipped)
                    yield result
            say(*remark_lines(remarks))
        if self.skipped == len(listing.items):
            raise InputError("No item could be read, so nothing was written. Check the files.")


def _check_csv_out(out: Path, sources: Sequence[str]) -> None:
    """Let only earlier predictions be replaced."""
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Give a file, such as {out}/labels.csv.")
    check_writable(out.parent)
    if not out.is_file() or not out.stat().st_size:
        return
    if any(os.path.realpath(out) == os.path.realpath(source) for source in sources):
        raise InputError(f"--out: {out} is also an input. Choose another --out.")
    with out.open(encoding="utf-8", errors="replace") as file:
        header = file.readline(1 << 20).rstrip("\n")
    if header.partition(",score.")[0].partition(',"score.')[0] != ",".join(COLUMNS):
        raise InputError(
            f"--out: {out} does not hold predictions, and would be replaced. "
            "Move it, or choose another --out."
        )
