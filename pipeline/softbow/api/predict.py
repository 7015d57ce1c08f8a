"""The `predict` command: a row for each image or tile, and maps of the tiles."""

import csv
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softbow.api import by_group as groups
from softbow.api.model import uncalibrated
from softbow.api.model_runner import ModelRunner
from softbow.api.table import COLUMNS, EDGES, Table
from softbow.core.arrays import Array, FloatArray
from softbow.core.text import counted, one_line, remark_lines
from softbow.datasets.listing import Listing
from softbow.datasets.tiles import TileGrid, tiled
from softbow.model.pipeline import FittedPipeline
from softbow.neighbors.copies import SIDE
from softbow.releases import is_first_predictions_header
from softbow.report.files import check_table_out, csv_line, csv_lines, write_file
from softbow.report.folder import claim, record_checksums, safe_name
from softbow.report.maps import ENDINGS, TileMap, colors, write_map
from softbow.stages.predict import EncodedBlock, grey_thumbnail, judge, thumbnails_of

LEGEND_COLUMNS = ["value", "label", "color"]


def predict(
    runner: ModelRunner,
    sources: Sequence[str],
    out: Path,
    *,
    all_scores: bool = False,
    tile: int | None = None,
    stride: int | None = None,
    maps: Path | None = None,
    by_group: bool = False,
) -> str:
    """Write a CSV row for each item, tile or group, in order. Return a count of rows and flags."""
    classes, fitted = runner.classes(), runner.fitted
    if not (to_stdout := str(out) == "-"):
        check_predictions_out(out, sources)
    listing, grids = runner.list_items(sources), list[TileGrid]()
    if tile:
        listing, grids = tiled(listing, tile, stride or tile)
    drawn = _Maps(maps, listing, grids, classes) if maps else None
    table = Table(bool(listing.classes), bool(tile), all_scores)
    header, flagged = table.header(fitted), Counter[str]()

    def lines() -> Iterator[str]:
        runner.note(*uncalibrated(fitted))
        if by_group:
            yield csv_line(groups.COLUMNS)
            for row in groups.group_rows(runner, listing):
                flagged.update(["in all", *filter(None, [str(row[4])])])
                yield csv_line(row)
            return
        yield csv_line(header)
        use = partial(block_rows, table, bool(drawn))
        view, size = grey_thumbnail if drawn else None, 100 + 16 * len(header)
        for indices, result in runner.run("predict", listing, use, view, item_bytes=size):
            flagged.update(result.output.flags)
            if drawn:
                drawn.add(indices, result.output.tiles)
            yield from result.output.lines

    if to_stdout:
        _print_when_whole(lines())
    else:
        if not table.has_truth:
            keep_own_truth(runner, out)
        write_file(out, lines())
    if drawn:
        runner.note(*remark_lines(drawn.write()))
    summary = runner.summary
    if by_group:
        summary = f"{summary}, in {counted(flagged.pop('in all'), 'group')}"
    counts = (f", {n:,} {flag}" for flag, n in sorted(flagged.items()) if flag != "unreadable")
    return summary + "".join(counts)


class Rows(NamedTuple):
    """The part of the table that one block gives."""

    lines: list[str]
    flags: Counter[str]
    tiles: tuple[Array, FloatArray, Array] | None
    """The `numbers`, `probabilities` and `thumbnails` of a `TileMap`, if maps are drawn."""


def block_rows(table: Table, with_maps: bool, fitted: FittedPipeline, block: EncodedBlock) -> Rows:
    judged = judge(fitted, block)
    lines = [*map(csv_line, table.rows(fitted, block.items, judged))]
    unlabelled = np.isin(judged.flags, ["blank", "unreadable"])
    numbers = np.where(unlabelled, 0, judged.decisions.argmax(axis=1) + 1)
    tiles = (numbers, judged.probabilities, thumbnails_of(block)) if with_maps else None
    return Rows(lines, Counter(filter(None, judged.flags.tolist())), tiles)


def _print_when_whole(lines: Iterator[str]) -> None:
    """Print nothing if the run fails. Until it ends, the lines wait in a file."""
    with tempfile.TemporaryFile(
        "w+", encoding="utf-8", errors="surrogateescape", newline=""
    ) as file:
        file.writelines((f"{one_line(n[:-1])}\n" for n in lines) if sys.stdout.isatty() else lines)
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout)


class _Maps:
    """Collects what becomes of all tiles, and then writes a map for each image."""

    def __init__(
        self, out: Path, listing: Listing, grids: list[TileGrid], classes: list[str]
    ) -> None:
        self.out, self.classes, self.grids = out, classes, dict[str, TileGrid]()
        stems = Counter(safe_name(Path(grid.item.name).stem).casefold() for grid in grids)
        for number, grid in enumerate(grids, 1):
            stem = safe_name(Path(grid.item.name).stem)
            self.grids[stem if stems[stem.casefold()] == 1 else f"{stem}+{number}"] = grid
        check_table_out(out / "legend.csv", [], "a legend", LEGEND_COLUMNS.__eq__, "--map")
        self.names = ["legend.csv", *(stem + end for stem in self.grids for end in ENDINGS)]
        claim(out, self.names, "--map")
        self.numbers = np.zeros(len(listing.items), int)
        self.probabilities = np.empty((len(listing.items), len(classes)), np.float32)
        self.thumbnails = np.zeros((len(listing.items), SIDE, SIDE), np.uint8)

    def add(self, indices: range, tiles: tuple[Array, FloatArray, Array]) -> None:
        self.numbers[indices], self.probabilities[indices], self.thumbnails[indices] = tiles

    def write(self) -> list[tuple[str, str]]:
        """Write all files, and list the images of whose maps there is something to say."""
        remarks = []
        for stem, grid in self.grids.items():
            arrays: Any = self.numbers, self.probabilities, self.thumbnails
            tiles = TileMap(grid, *(array[grid.indices] for array in arrays))
            for text in write_map(self.out / stem, tiles, self.classes):
                remarks.append((grid.item.name, text))
        pairs = enumerate(zip(self.classes, colors(len(self.classes))[1:], strict=True), 1)
        rows = ((number, label, f"#{color.tobytes().hex()}") for number, (label, color) in pairs)
        write_file(self.out / "legend.csv", csv_lines(LEGEND_COLUMNS, rows))
        record_checksums(self.out, self.names)
        return remarks


def check_predictions_out(out: Path, sources: Sequence[str]) -> None:
    """Refuse to replace a file that holds anything but predictions."""
    check_table_out(out, sources, "predictions", _is_predictions_header)


def keep_own_truth(runner: ModelRunner, out: Path) -> None:
    """Back up a table of predictions whose truth column may be the user's, and say so.

    A truth that is part of its row's path is taken to be a class folder's name, and so ours.
    """
    if not out.is_file():
        return
    with out.open(encoding="utf-8", errors="replace", newline="") as file:
        if all((row.get("truth") or "") in row.get("path", "") for row in csv.DictReader(file)):
            return
    kept = shutil.copy(out, unused_name(out))
    runner.note(f"{out} had a truth column that may be yours. It is kept as {kept}.")


def unused_name(file: Path) -> Path:
    """Add to a file's name the first number that no other file has."""
    names = (file.with_stem(f"{file.stem}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _is_predictions_header(columns: list[str]) -> bool:
    added = {name for name in columns[5:] if not name.startswith(("score.", "probability."))}
    is_ours = columns[:5] == COLUMNS and added <= {"truth", "novelty", *EDGES}
    return is_ours or columns == groups.COLUMNS or is_first_predictions_header(columns)
