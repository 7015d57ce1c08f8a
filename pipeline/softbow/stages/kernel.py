"""The kernel stage: a kernel matrix in tiles, which the splits of an arm can share."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from softbow.classifiers.kernels import KERNELS, KernelName, versioned
from softbow.classifiers.sparse_products import sparse_dot_products
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.items import Split
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.encode import Encoding
from softbow.storage.signature_blocks import SignatureRows
from softbow.storage.store import Entry, Store

READ_OPERATIONS = 40
"""Reading a byte of signatures takes as long as this many."""
PANEL_ROWS = 1024
PANEL_BYTES = 256 * 2**20
SPARSE_ROWS, SPARSE_DENSITY = 256, 1 / 3
"""From so many rows, with less than this share of nonzeros, skipping the zeros beats BLAS."""


class Tile(NamedTuple):
    """The pairwise sums of two groups of items, or panels, as an array `part<p>` for each part."""

    entry: Entry
    left: IntArray
    right: IntArray


def plan_kernel(
    store: Store, encoding: Encoding, kernel: KernelName, splits: Sequence[Split]
) -> list[tuple[Tile, Task]]:
    """Plan the tiles that these splits need. None compares two items that no split trains on."""
    signatures, planned = encoding.signatures, []
    trained = np.unique(np.concatenate([split.train for split in splits]))
    scored = np.concatenate([part for split in splits for part in (split.val, split.test)])
    first, rest = (panels(i, signatures.width) for i in (trained, np.setdiff1d(scored, trained)))
    about = f"{encoding.descriptors.plan.about}, {kernel} kernel"
    for left, right in (*combinations_with_replacement(first, 2), *product(rest, first)):
        rows, columns = signatures.select(left), signatures.select(right)
        entry = store.entry("kernel", versioned(kernel), rows.key(), columns.key())
        size = 4 * signatures.parts * len(left) * len(right)
        memory = size + 4 * signatures.width * (len(left) + len(right))
        products = size * signatures.width / (8 if left is right else 4)
        operations = products * (1 if kernel == "linear" else 6) + READ_OPERATIONS * memory
        task = Task.writing(
            *(entry, compute_tile, kernel, rows, None if left is right else columns, about),
            after=encoding.tasks_of(left) + encoding.tasks_of(right),
            estimate=Estimate(size, memory, signatures.parts, operations=operations),
        )
        planned.append((Tile(entry, left, right), task))
    return planned


def panels(indices: IntArray, width: int) -> list[IntArray]:
    """Cut items into runs whose signatures, of this width, can be held at once."""
    rows = int(np.clip(PANEL_BYTES // (4 * width), 1, PANEL_ROWS))
    return np.array_split(indices, -(-len(indices) // rows)) if len(indices) else []


def compute_tile(
    entry: Entry, kernel: KernelName, left: SignatureRows, right: SignatureRows | None, about: str
) -> None:
    """Store one tile. With no `right` it is on the diagonal, and half of it is computed."""

    def sums(part: int) -> FloatArray:
        is_large = sum(len(rows) for _, rows in left.rows) >= SPARSE_ROWS
        if kernel == "linear" and is_large and left.density(part) < SPARSE_DENSITY:
            sparse = left.read_sparse(part)
            return sparse_dot_products(sparse, sparse if right is None else right.read_sparse(part))
        rows = left.read(parts := range(part, part + 1))
        return KERNELS[kernel].sums(rows, rows if right is None else right.read(parts))

    entry.write({f"part{part}": sums(part) for part in range(left.parts)}, about=about)


def assemble(tiles: list[Tile], parts: range, rows: IntArray, columns: IntArray) -> FloatArray:
    """Read the (rows, columns) sums over `parts`. The columns must be training items."""
    out = np.empty((len(rows), len(columns)), np.float32)
    for tile in tiles:
        sums = sum(tile.entry.arrays(*(f"part{part}" for part in parts)).values())
        assert isinstance(sums, np.ndarray)
        for left, right, values in ((tile.left, tile.right, sums), (tile.right, tile.left, sums.T)):
            _, to_rows, from_rows = np.intersect1d(rows, left, True, return_indices=True)
            _, to_columns, from_columns = np.intersect1d(columns, right, True, return_indices=True)
            out[np.ix_(to_rows, to_columns)] = values[np.ix_(from_rows, from_columns)]
    return out
