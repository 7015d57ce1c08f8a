"""The cosine of centered signatures, their compact form, and a search in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import FloatArray, IntArray
from softbow.core.seeds import stream

SKETCH = 16384
"""Longer signatures are folded to this length before PCA. A cosine moves by about 0.008."""


class Embedding(NamedTuple):
    """A map from signatures to vectors of norm 1, whose dot products are their similarities."""

    gains: FloatArray
    """(dimensions,): the root of the weight of each value's channel, with a random sign."""
    mean: FloatArray
    axes: FloatArray | None = None
    """(sketch, compact dimensions), if signatures are made compact."""

    def vectors(self, signatures: FloatArray) -> FloatArray:
        """Embed (n, dimensions) signatures. A row of NaN stays so."""
        if self.axes is None:
            centered = signatures * self.gains - self.mean
        else:
            centered = (sketch(signatures, self.gains) - self.mean) @ self.axes
        return centered / np.maximum(
            np.linalg.norm(centered, axis=1, keepdims=True), np.float32(1e-20)
        )


def channel_gains(weights: Iterable[tuple[int, int, float]], dimensions: int) -> FloatArray:
    """Make `Embedding.gains` from the first column, the end and the weight of each channel."""
    gains = stream("sketch").choice(np.array([-1, 1], np.float32), dimensions)
    for first, stop, weight in weights:
        gains[first:stop] *= weight**0.5
    return gains


def sketch(signatures: FloatArray, gains: FloatArray, width: int = SKETCH) -> FloatArray:
    """Fold signed values onto each other, which keeps dot products (Charikar et al., 2002)."""
    folded = np.zeros((len(signatures), min(len(gains), width)), np.float32)
    for first in range(0, len(gains), width):
        part = signatures[:, first : first + width] * gains[first : first + width]
        folded[:, : part.shape[1]] += part
    return folded


def center(chunks: Iterable[FloatArray]) -> FloatArray:
    """Average the rows that are not NaN, and one of zeros, so that a lone row keeps a direction."""
    total, count = np.zeros(1), 1
    for chunk in chunks:
        readable = chunk[~np.isnan(chunk[:, 0])]
        total, count = total + readable.sum(axis=0, dtype=float), count + len(readable)
    return (total / count).astype(np.float32)


def compact_embedding(sketches: FloatArray, gains: FloatArray, dimensions: int) -> Embedding:
    """Learn principal axes from a sample of sketches. Axes beyond its rank are zero."""
    rows = sketches[~np.isnan(sketches[:, 0])] - (mean := center([sketches]))
    variances, mixtures = np.linalg.eigh((rows @ rows.T).astype(float))
    kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0))[::-1][:dimensions]
    axes = rows.T @ (mixtures[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    return Embedding(gains, mean, np.pad(axes, ((0, 0), (0, dimensions - len(kept)))))


def most_similar(
    queries: FloatArray, chunks: Iterable[FloatArray], top: int
) -> tuple[IntArray, FloatArray]:
    """Find each query's `top` rows among consecutive chunks, and their dot products, best first.

    Where a query or a row is NaN, the product is -inf.
    """
    indices, values, first = np.empty((len(queries), 0), int), queries[:, :0], 0
    for chunk in chunks:
        cosines = np.nan_to_num(queries @ chunk.T, copy=False, nan=-np.inf)
        best = np.sort(np.argpartition(-cosines, min(top, len(chunk)) - 1, axis=1)[:, :top])
        values = np.hstack([values, np.take_along_axis(cosines, best, 1)])
        order = np.argsort(-values, axis=1, kind="stable")[:, :top]
        indices = np.take_along_axis(np.hstack([indices, first + best]), order, 1)
        values, first = np.take_along_axis(values, order, 1), first + len(chunk)
    return indices, values
