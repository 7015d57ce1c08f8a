"""`predict MODEL -`: a flushed row for each path on standard input, with the model loaded once."""

import os
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import TextIO

from softbow.api.model import uncalibrated
from softbow.api.model_runner import ModelRunner
from softbow.api.predict import block_rows, check_predictions_out, unused_name
from softbow.api.table import Table
from softbow.core.buckets import absolute
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.core.jit import is_cache_empty
from softbow.core.text import one_line
from softbow.core.threads import one_thread
from softbow.datasets.listing import Listing
from softbow.datasets.readers.shards.members import index_shard, locate
from softbow.datasets.tiles import tiled
from softbow.report.files import csv_line
from softbow.runtime.executor import COMPILING
from softbow.stages.predict import apply_model, block_length


def stream(
    runner: ModelRunner, out: Path, all_scores: bool, tile: int | None, stride: int | None
) -> None:
    """Write the header at once, and then each path's rows, until the input or the output closes."""
    runner.classes()  # This refuses a model that has no classifier.
    runner.note(*runner.fitted.notes, *uncalibrated(runner.fitted))
    if is_cache_empty():
        runner.note(COMPILING)
    lines = _lines(runner, Table(False, bool(tile), all_scores), tile, stride)
    if str(out) == "-":
        try:
            _write(lines, sys.stdout)
        except BrokenPipeError:  # What is left in the buffer would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    check_predictions_out(out, [])
    if out.is_file() and out.stat().st_size:  # A camera's earlier images may be gone by now.
        runner.note(f"The rows that {out} had are kept as {out.rename(unused_name(out))}.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        _write(lines, file)


def _write(lines: Iterator[str], file: TextIO) -> None:
    is_terminal = file.isatty()
    with one_thread():
        for line in lines:
            print(one_line(line[:-1]) if is_terminal else line[:-1], file=file, flush=True)


def _lines(
    runner: ModelRunner, table: Table, tile: int | None, stride: int | None
) -> Iterator[str]:
    fitted, console = runner.fitted, runner.executor.progress.console
    use, index = partial(block_rows, table, False), lru_cache(maxsize=1)(index_shard)
    yield csv_line(table.header(fitted))
    for name in _paths():
        files = locate([path := absolute(name)], lambda shards: [(s, index(s)) for s in shards])
        listing, notes = Listing.of(name, [Item(name, path)], files, fitted.reader), list[str]()
        if tile:
            listing, _ = tiled(listing, tile, stride or tile)
        length = block_length(listing, fitted.dimensions)
        for first in range(0, len(listing.items), length):
            result = apply_model(runner.model, 0, listing.items[first : first + length], use, None)
            notes += (f"Skipped {name}: {why}." for why in result.skipped.values())
            notes += (f"{name}: {text}." for _, text in result.remarks)
            yield from result.output.lines
        for note in dict.fromkeys(notes):  # `runner.note` would remember each for ever.
            console.print(one_line(note), soft_wrap=True)


def _paths() -> Iterator[str]:
    for line in sys.stdin.buffer if sys.stdin else ():
        if b"\0" in line:
            raise InputError("Standard input holds a null byte. Give one path on each line.")
        if path := os.fsdecode(line).removeprefix("\ufeff").rstrip("\r\n"):
            yield path
