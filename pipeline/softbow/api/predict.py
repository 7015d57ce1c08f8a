"""The `predict` and `encode` commands: from a saved model and paths to one output."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from softbow.api.workspace import Workspace
from softbow.core.atomic import check_writable, replacing
from softbow.core.errors import InputError, RunError
from softbow.core.items import Item
from softbow.datasets import Listing, find_items
from softbow.model.files import fingerprint, read_model
from softbow.report.files import write_csv
from softbow.report.listings import truth
from softbow.runtime.cluster import Target
from softbow.runtime.executor import Executor
from softbow.stages.predict import Answer, Saved, answers, block_length, decide, export
from softbow.storage.export import check_export_out, create_export
from softbow.storage.store import Store

COLUMNS = ["path", "label", "score"]
HANDFUL = 64
"""So few items are done sooner than workers would start."""


class Tally:
    """Names the items that were skipped or blank as their answers pass."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items, self.skipped = items, 0

    def watch(self, found: Iterable[Answer], pool: Executor) -> Iterator[Answer]:
        for answer in found:
            for place, reason in sorted(answer.skipped.items()):
                pool.say(f"Skipped {self.items[answer.first + place].name}: {reason}.")
            for place in answer.blank:
                name = self.items[answer.first + place].name
                pool.say(f"{name} is flat or too small, so its result means little.")
            self.skipped += len(answer.skipped)
            yield answer
        if self.skipped == len(self.items):
            raise InputError("No item could be read, so nothing was written. Check the files.")

    def __str__(self) -> str:
        done = len(self.items) - self.skipped
        skipped = f", {self.skipped:,} skipped" if self.skipped else ""
        return f"{done:,} item{'s' * (done != 1)}{skipped}"


def predict(
    folder: Path, sources: Sequence[str], out: Path, workspace: Workspace, *, all_scores: bool
) -> Tally:
    """Write a row for each item, in order. That of a skipped item has only its path."""
    model, fitted = Saved(folder.absolute(), fingerprint(folder)), read_model(folder)
    if fitted.coefficients is None:
        raise InputError(f"{folder} was trained with classifier: none. Use softbow encode.")
    _check_csv_out(out, sources)
    listing = find_items(sources, fitted.reader)
    tally, length = Tally(listing.items), block_length(listing, fitted.dimensions)
    extra = [f"score.{label}" for label in fitted.classes] if all_scores else []

    def rows(pool: Executor) -> Iterator[list[object]]:
        found = answers(pool, "predict", decide, model, listing.items, length)
        for answer in tally.watch(found, pool):
            assert answer.decisions is not None
            for place, scores in enumerate(answer.decisions):
                label = None if place in answer.skipped else fitted.classes[scores.argmax()]
                name = listing.items[answer.first + place].name
                yield [name, label, scores.max(), *scores[: len(extra)]]

    with _pool(workspace, listing, folder) as pool:
        try:
            write_csv(out, COLUMNS + extra, rows(pool))
        except OSError as error:
            raise RunError(
                f"Cannot write {out}: {error.strerror}. Fix that or choose another --out."
            ) from error
    return tally


def encode(folder: Path, sources: Sequence[str], out: Path, workspace: Workspace) -> Tally:
    """Write a signature for each item, in order. That of a skipped item is NaN."""
    model, fitted = Saved(folder.absolute(), fingerprint(folder)), read_model(folder)
    check_export_out(out)
    listing = find_items(sources, fitted.reader)
    tally, length = Tally(listing.items), block_length(listing, fitted.dimensions)
    names, labels = [item.name for item in listing.items], list(map(truth, listing.items))
    with replacing(out) as path:
        create_export(path, names, labels, dimensions=fitted.dimensions, chunk_rows=length)
        with _pool(workspace, listing, folder, path) as pool:
            found = answers(pool, "encode", export, model, listing.items, length, path)
            for _ in tally.watch(found, pool):
                pass
    return tally


@contextmanager
def _pool(workspace: Workspace, listing: Listing, *visible: Path) -> Iterator[Executor]:
    present = (item for item, stamp in zip(listing.items, listing.stamps, strict=True) if stamp)
    sample = [Path(item.path) for item in [next(present, None)] if item]
    with ExitStack() as stack:
        if workspace.where == Target() and len(listing.items) <= HANDFUL:
            scratch = Store(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            workspace = replace(workspace, store=scratch, where=None)
        pool = stack.enter_context(workspace.pool(*visible, *sample))
        for note in listing.notes:
            pool.say(note)
        yield pool


def _check_csv_out(out: Path, sources: Sequence[str]) -> None:
    """Let only earlier predictions be replaced."""
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Give a file, such as {out}/labels.csv.")
    check_writable(out)
    if not out.is_file() or not out.stat().st_size:
        return
    if any(out.resolve() == Path(source).resolve() for source in sources):
        raise InputError(f"--out: {out} is also an input. Choose another --out.")
    with out.open(encoding="utf-8", errors="replace") as file:
        header = file.readline(1 << 20).rstrip("\n")
    if header.partition(",score.")[0].partition(',"score.')[0] != ",".join(COLUMNS):
        raise InputError(
            f"--out: {out} does not hold predictions, and would be replaced. "
            "Move it, or choose another --out."
        )
