"""The signatures of a run of items, as one entry.

Most values of a pooled signature are zero, so part p is kept as `mask<p>`, a bit for each value,
and `values<p>`, the others in order. This loses nothing and unpacks at the speed of memory.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers.sparse_products import SparseRows
from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import trailing_zeros
from softbow.storage.keys import digest
from softbow.storage.store import Entry, map_reads


class SignatureWriter:
    """Packs (parts, width) signatures one at a time, and then writes them as one entry."""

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


class StoredSignatures(NamedTuple):
    """The signatures of all items in one channel. Each entry holds some consecutive items."""

    entries: list[Entry]
    starts: IntArray
    """The index of each entry's first item."""
    parts: int
    width: int

    def holders(self, indices: IntArray) -> list[int]:
        """List the numbers of the entries that hold any of these sorted items."""
        counts = np.diff(indices.searchsorted(self.starts), append=len(indices))
        return [*np.flatnonzero(counts).tolist()]

    def locate(self, indices: IntArray) -> list[tuple[int, IntArray]]:
        """Group sorted item indices by the number of the entry that holds them."""
        edges = [*indices.searchsorted(self.starts).tolist(), len(indices)]
        return [(n, indices[edges[n] : edges[n + 1]]) for n in self.holders(indices)]

    def select(self, indices: IntArray) -> "SignatureRows":
        """Say where the signatures of these sorted items lie. Nothing is read."""
        rows = [(self.entries[n], held - self.starts[n]) for n, held in self.locate(indices)]
        return SignatureRows(rows, self.parts, self.width)


class JoinedSignatures(NamedTuple):
    """The signatures of consecutive items in several channels, side by side."""

    channels: list[StoredSignatures]

    def around(self, indices: IntArray) -> "JoinedSignatures":
        """Keep only the entries from the first of these sorted items to the last."""
        kept = []
        for channel in self.channels:
            first, last = np.searchsorted(channel.starts, indices[[0, -1]], side="right") - 1
            entries, starts = channel.entries[first : last + 1], channel.starts[first : last + 1]
            kept.append(channel._replace(entries=entries, starts=starts))
        return JoinedSignatures(kept)

    def read(self, indices: IntArray) -> FloatArray:
        """Read the whole signatures of these sorted items, (items, dimensions)."""
        edges = np.cumsum([0, *(channel.parts * channel.width for channel in self.channels)])
        out = np.empty((len(indices), edges[-1]), np.float32)
        for channel, (first, stop) in zip(self.channels, pairwise(edges), strict=True):
            channel.select(indices).read(out=out[:, first:stop])
        return out


class SignatureRows(NamedTuple):
    """The signatures of some items in one channel: the entries, and the rows of each."""

    rows: list[tuple[Entry, IntArray]]
    parts: int
    width: int

    def key(self) -> str:
        return digest([(entry.key, rows) for entry, rows in self.rows])

    def read(self, parts: range | None = None, out: FloatArray | None = None) -> FloatArray:
        """Read these parts, or else all, side by side: (items, parts * width)."""
        parts = parts or range(self.parts)
        ends = np.cumsum([0, *(len(rows) for _, rows in self.rows)])
        out = np.empty((ends[-1], len(parts) * self.width), np.float32) if out is None else out
        for (arrays, counts, rows), first, stop in zip(
            self._blocks(parts), ends, ends[1:], strict=False
        ):
            for place, part in enumerate(parts):
                columns = slice(place * self.width, (place + 1) * self.width)
                packed = arrays[f"mask{part}"], arrays[f"values{part}"], counts[part]
                _unpack(*packed, rows, out[first:stop, columns])
        return out

    def read_sparse(self, part: int) -> SparseRows:
        """Read one part without its zeros."""
        masks, values = [], []
        for arrays, counts, rows in self._blocks([part]):
            masks.append(arrays[f"mask{part}"][rows])
            of_rows = np.split(arrays[f"values{part}"], np.cumsum(counts[part]))
            values += [of_rows[row] for row in rows]
        starts = np.cumsum([0, *map(len, values[:-1])])
        return SparseRows(np.concatenate(masks), np.concatenate(values), starts)

    def density(self, part: int) -> float:
        """Return the share of one part's values that are not zero, in the first entry."""
        return float(np.mean(self.rows[0][0].attrs()["counts"][part])) / self.width

    def _blocks(self, parts: Sequence[int]) -> Iterator[tuple[dict[str, Array], Any, IntArray]]:
        """Yield each entry's arrays of these parts, its counts of values, and the wanted rows."""
        names = [f"{kind}{part}" for part in parts for kind in ("mask", "values")]

        def read(block: tuple[Entry, IntArray]) -> tuple[dict[str, Array], Any, IntArray]:
            entry, rows = block
            return entry.arrays(*names), entry.attrs()["counts"], rows

        return map_reads(self.rows[0][0].root if self.rows else "", read, self.rows, 8)


def _unpack(
    masks: Array, values: FloatArray, counts: list[int], rows: IntArray, out: FloatArray
) -> None:
    """Unpack one part of some rows into (rows, width) `out`, whose rows must be contiguous."""
    starts = np.cumsum([0, *counts])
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
    # Fisher vectors have long runs of values, which are copied 64 at a time.
    count = 0
    for first in range(0, len(out), 64):
        run, bits = out[first : first + 64], np.uint64(0)
        for byte in range((len(run) + 7) // 8):
            bits |= np.uint64(mask[first // 8 + byte]) << np.uint64(8 * byte)
        if bits == ~np.uint64(0):
            for i in range(64):
                run[i] = kept[np.uint64(count + i)]
            count += 64
            continue
        for i in range(len(run)):
            run[i] = 0
        while bits:
            run[trailing_zeros(bits)] = kept[np.uint64(count)]
            bits, count = bits & (bits - np.uint64(1)), count + 1
