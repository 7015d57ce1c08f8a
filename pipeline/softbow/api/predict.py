"""The `predict` command: a row for each image or tile, and maps of the tiles."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from softbow.api.model import UNCALIBRATED
from softbow.api.model_runner import ModelRunner
from softbow.core.arrays import Array, FloatArray
from softbow.core.errors import InputError
from softbow.core.text import one_line
from softbow.datasets.listing import Listing
from softbow.datasets.sources import find_items
from softbow.datasets.tiles import TileGrid, tiled
from softbow.model.pipeline import FittedPipeline
from softbow.neighbors.copies import SIDE
from softbow.report.files import check_table_out, csv_lines, write_csv
from softbow.report.folder import claim, safe_name
from softbow.report.listings import truth
from softbow.report.maps import ENDINGS, TileMap, colors, write_map
from softbow.stages.predict import BlockResult, decide, grey_thumbnail

RELEASED_COLUMNS = ["path", "label", "score"]
EDGES = ["left", "top", "right", "bottom"]


def predict(
    runner: ModelRunner,
    sources: Sequence[str],
    out: Path,
    *,
    all_scores: bool = False,
    tile: int | None = None,
    stride: int | None = None,
    maps: Path | None = None,
) -> str:
    """Write a CSV row for each item or tile, in order. Say how many there are, and their flags."""
    classes, fitted = runner.classes(), runner.fitted
    if not (to_stdout := str(out) == "-"):
        check_table_out(out, sources, "predictions", _is_predictions_header)
    if tile is None and (stride or maps):
        raise InputError(f"{'--map' if maps else '--stride'} needs --tile, the side of a tile.")
    listing, grids = find_items(sources, fitted.reader), list[TileGrid]()
    if tile:
        listing, grids = tiled(listing, tile, stride or tile)
    drawn = _Maps(maps, listing, grids, classes) if maps else None
    has_truth, flagged = bool(listing.classes), Counter[str]()
    header = [*RELEASED_COLUMNS, "probability", "flag", *["truth"] * has_truth, *EDGES * bool(tile)]
    kinds = ["score", *["probability"] * fitted.multilabel] * all_scores
    header += [f"{kind}.{label}" for kind in kinds for label in classes]

    def rows() -> Iterator[list[object]]:
        runner.note(*[UNCALIBRATED] * (fitted.calibration is None))
        for indices, result in runner.run(
            "predict", listing, decide, grey_thumbnail if drawn else None
        ):
            probabilities, flags = judged(fitted, indices, result)
            flagged.update(filter(None, flags.tolist()))
            if drawn:
                drawn.add(indices, result, probabilities)
            for index, scores, chances, flag in zip(
                indices, result.output, probabilities, flags, strict=True
            ):
                item, best = listing.items[index], scores.argmax()
                label = None if index in result.skipped else classes[best]
                row = [item.name, label, scores[best], chances[best], flag]
                row += [truth(item)] * has_truth + [*(item.box or [None] * 4)] * bool(tile)
                yield [*row, *scores, *chances][: len(header)]

    if to_stdout:
        for line in list(csv_lines(header, rows())):  # None is printed if the run fails.
            print(one_line(line[:-1]) if sys.stdout.isatty() else line[:-1])
    else:
        write_csv(out, header, rows())
    if drawn:
        drawn.write()
    counts = (f", {n:,} {flag}" for flag, n in sorted(flagged.items()) if flag != "unreadable")
    return runner.summary + "".join(counts)


def judged(fitted: FittedPipeline, indices: range, result: BlockResult) -> tuple[FloatArray, Array]:
    """Give a block's items their probabilities and flags. Blank and unreadable ones get NaN."""
    decisions, calibration = result.output, fitted.calibration
    probabilities = np.full(decisions.shape, np.nan, np.float32)
    flags = np.full(len(decisions), "", object)
    if calibration:
        probabilities[:], flags[:] = (
            calibration.probabilities(decisions),
            calibration.flags(decisions),
        )
    for flag, some in ("blank", result.blank), ("unreadable", result.skipped):
        rows = [index - indices.start for index in some]
        probabilities[rows], flags[rows] = np.nan, flag
    return probabilities, flags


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
        claim(out, ["legend.csv", *(stem + end for stem in self.grids for end in ENDINGS)], "--map")
        self.numbers = np.zeros(len(listing.items), int)
        self.probabilities = np.empty((len(listing.items), len(classes)), np.float32)
        self.thumbnails = np.zeros((len(listing.items), SIDE, SIDE), np.uint8)

    def add(self, indices: range, result: BlockResult, probabilities: FloatArray) -> None:
        self.numbers[indices], self.probabilities[indices] = (
            result.output.argmax(1) + 1,
            probabilities,
        )
        self.numbers[[*result.blank, *result.skipped]] = 0
        for index, thumbnail in result.views.items():
            self.thumbnails[index] = thumbnail

    def write(self) -> None:
        for stem, grid in self.grids.items():
            parts: Any = (
                a[grid.indices] for a in (self.numbers, self.probabilities, self.thumbnails)
            )
            write_map(self.out / stem, TileMap(grid, *parts), self.classes)
        pairs = enumerate(zip(self.classes, colors(len(self.classes))[1:], strict=True), 1)
        rows = ((number, label, f"#{color.tobytes().hex()}") for number, (label, color) in pairs)
        write_csv(self.out / "legend.csv", ["value", "label", "color"], rows)


def _is_predictions_header(header: str) -> bool:
    start = header.partition(",score.")[0].partition(',"score.')[0].split(",")
    return start == RELEASED_COLUMNS or start[:5] == [*RELEASED_COLUMNS, "probability", "flag"]
