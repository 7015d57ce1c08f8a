"""The kernel stage: a kernel matrix in tiles, which the splits of an arm share."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from softbow.classifiers.kernels import KERNELS, KernelName
from softbow.core.arrays import FloatArray, IntArray
from softbow.runtime.tasks import Task
from softbow.stages.encode import Rows, Signatures
from softbow.storage.store import Entry

PANEL_ROWS = 1024
PANEL_BYTES = 256 * 2**20


class Tile(NamedTuple):
    """The pairwise sums of two panels of items, as an array `part<p>` for each part."""

    entry: Entry
    left: IntArray
    right: IntArray


@dataclass(eq=False)
class Tiling:
    """Anchors are the items that some split trains on. No tile compares two of the others."""

    signatures: Signatures
    kernel: KernelName
    anchors: IntArray
    others: IntArray

    @cached_property
    def tiles(self) -> list[Tile]:
        signatures = self.signatures
        anchors, others = (
            [(panel, signatures.rows(panel).key()) for panel in panels(side, signatures.width)]
            for side in (self.anchors, self.others)
        )
        return [
            Tile(signatures.session.store.entry("kernel", self.kernel, key, other_key), left, right)
            for (left, key), (right, other_key) in (
                *combinations_with_replacement(anchors, 2),
                *product(others, anchors),
            )
        ]

    def missing(self) -> list[Tile]:
        session = self.signatures.session
        return [
            t for t in self.tiles if t.entry not in session.failures and session.missing(t.entry)
        ]

    def needed(self) -> IntArray:
        """The items whose signatures the missing tiles read."""
        sides = [side for tile in self.missing() for side in (tile.left, tile.right)]
        return np.unique(np.concatenate([self.anchors[:0], *sides]))

    def plan(self) -> None:
        """Ask once the encoding is planned."""
        signatures, session = self.signatures, self.signatures.session
        about = f"{signatures.extraction.about}, {self.kernel} kernel"
        for tile in self.missing():
            left, right = signatures.rows(tile.left), signatures.rows(tile.right)
            after = session.writers(left.entries() + right.entries())
            sides = (left, None if tile.left is tile.right else right)
            task = Task("kernel", compute_tile, tile.entry, self.kernel, *sides, about, after=after)
            session.plan(task, tile.entry)


def panels(indices: IntArray, width: int) -> list[IntArray]:
    rows = int(np.clip(PANEL_BYTES // (4 * width), 1, PANEL_ROWS))
    return np.array_split(indices, -(-len(indices) // rows)) if len(indices) else []


def compute_tile(
    entry: Entry, kernel: KernelName, left: Rows, right: Rows | None, about: str
) -> None:
    """With no `right`, the tile is on the diagonal, and half of it is computed."""

    def sums(part: int) -> FloatArray:
        rows = left.read(part)
        return KERNELS[kernel].sums(rows, rows if right is None else right.read(part))

    entry.write({f"part{part}": sums(part) for part in range(left.parts)}, about=about)


def assemble(tiles: list[Tile], parts: range, rows: IntArray, columns: IntArray) -> FloatArray:
    """The (rows, columns) sums over `parts`. Every column is an anchor."""
    out = np.empty((len(rows), len(columns)), np.float32)
    for tile in tiles:
        sums = sum(tile.entry.arrays(*(f"part{part}" for part in parts)).values())
        assert isinstance(sums, np.ndarray)
        for left, right, values in ((tile.left, tile.right, sums), (tile.right, tile.left, sums.T)):
            _, to_rows, from_rows = np.intersect1d(rows, left, True, return_indices=True)
            _, to_columns, from_columns = np.intersect1d(columns, right, True, return_indices=True)
            out[np.ix_(to_rows, to_columns)] = values[np.ix_(from_rows, from_columns)]
    return out
