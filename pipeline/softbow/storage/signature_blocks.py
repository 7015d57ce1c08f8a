"""The signatures of a run of items, as one entry.

Most values of a pooled signature are zero, so part p is kept as `mask<p>`, a bit for each value,
and `values<p>`, the others in order. This loses nothing and unpacks at the speed of memory.
"""

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.jit import jit
from softbow.storage.store import Entry


class SignatureWriter:
    """Packs signatures as they come."""

    def __init__(self, parts: int) -> None:
        self.rows: list[list[tuple[Array, FloatArray]]] = [[] for _ in range(parts)]

    def add(self, signature: FloatArray) -> None:
        for rows, part in zip(self.rows, np.require(signature, np.float32, "C"), strict=True):
            rows.append((np.packbits(part != 0, bitorder="little"), _nonzeros(part)))

    def write(self, entry: Entry, about: str) -> None:
        arrays, counts = {}, []
        for part, rows in enumerate(self.rows):
            arrays[f"mask{part}"] = np.stack([mask for mask, _ in rows])
            arrays[f"values{part}"] = np.concatenate([values for _, values in rows])
            counts.append([len(values) for _, values in rows])
        entry.write(arrays, about=about, counts=counts)


def read_rows(entry: Entry, part: int, rows: IntArray, out: FloatArray) -> None:
    """Fill (rows, width) `out`, whose rows must each be contiguous."""
    masks, values = entry.arrays(f"mask{part}", f"values{part}").values()
    starts = np.cumsum([0, *entry.attrs()["counts"][part]])
    for row, target in zip(rows.tolist(), out, strict=True):
        kept = values[starts[row] : starts[row + 1]]
        if len(kept) == len(target):
            target[:] = kept
        else:
            _spread(masks[row], kept, target)


@jit
def _nonzeros(values: FloatArray) -> FloatArray:
    # Every value is written, and only the count depends on it, so there is no branch to miss.
    kept, count = np.empty(len(values) + 1, np.float32), np.uint64(0)
    for value in values:
        kept[count] = value
        count += np.uint64(value != 0)
    return kept[:count].copy()


@jit
def _spread(mask: Array, kept: FloatArray, out: FloatArray) -> None:
    # As above: list the places of the set bits without a branch, then fill them.
    places, count = np.empty(len(kept) + 1, np.uint32), np.uint64(0)
    for byte in range(len(mask)):
        for bit in range(8):
            places[count] = 8 * byte + bit
            count += np.uint64((mask[byte] >> bit) & 1)
    out[:] = 0
    for i in range(len(kept)):
        out[places[i]] = kept[i]
