"""Finding the unit vectors that are near a query without comparing all: an inverted file."""

from itertools import product
from math import isqrt
from typing import NamedTuple, Self

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray

CELLS_OF_A_VECTOR, CELLS_OF_A_QUERY = 2, 3
LEAST_CELL = 128
"""There is at most one center for so many vectors, so among a few hundred all pairs are tried."""
TILE = 1024
"""One matrix product takes at most this many queries, and this many of a cell's vectors."""


class Cells(NamedTuple):
    """Vectors, each listed in the cells of its nearest centers. The centers are a sample of them.

    Both the centers and a cell's members grow with the square root of their number.
    """

    vectors: FloatArray
    centers: FloatArray
    members: list[IntArray]

    @classmethod
    def of(cls, vectors: FloatArray, listed: IntArray) -> Self:
        """Put the `listed` ones of the (n, d) vectors into cells."""
        count = min(-(-len(listed) // LEAST_CELL), 2 * isqrt(len(listed)))
        centers = vectors[np.random.default_rng(0).choice(listed, count, replace=False)]
        places = _by_cell(vectors[listed], centers, CELLS_OF_A_VECTOR)
        return cls(vectors, centers, [listed[some] for some in places])

    def nearest(self, queries: FloatArray, least: float, most: int) -> list[IntArray]:
        """List for each of the (n, forms, d) queries the vectors that some form of it is near to.

        They are at most `most`, with the highest product first, and none has less than `least`.
        """
        forms, flat = queries.shape[1], queries.reshape(-1, queries.shape[2])
        floors = np.full(len(queries), least, np.float32)
        found: list[tuple[Array, ...]] = [(np.empty(0, int), np.empty(0, int), floors[:0])]
        asking = _by_cell(flat, self.centers, CELLS_OF_A_QUERY)
        for of_cell, members in zip(asking, self.members, strict=True):
            for some, others in product(_tiles(of_cell), _tiles(members)):
                products, rows = flat[some] @ self.vectors[others].T, some // forms
                is_near = products.max(axis=1) > floors[rows]
                products, rows, kept = products[is_near], rows[is_near], min(most, len(others))
                top = np.argpartition(products, -kept)[:, -kept:]
                products = np.take_along_axis(products, top, axis=1)
                if kept == most:  # What so many others beat is of no more interest.
                    np.maximum.at(floors, rows, products.min(axis=1))
                at = np.nonzero(products >= floors[rows, None])
                found.append((rows[at[0]], others[top[at]], products[at]))
        rows, others, products = map(np.concatenate, zip(*found, strict=True))
        return _best(rows, others, products, len(queries), most)


def _by_cell(vectors: FloatArray, centers: FloatArray, each: int) -> list[IntArray]:
    """Put the (n, d) vectors in the cells of their `each` nearest centers: indices by cell."""
    if not len(centers):
        return []
    cells = np.empty((len(vectors), min(each, len(centers))), np.int32)
    for rows in _tiles(np.arange(len(vectors))):
        products = vectors[rows] @ centers.T
        for rank in range(cells.shape[1]):
            cells[rows, rank] = nearest = products.argmax(axis=1)
            products[rows - rows[0], nearest] = -np.inf
    ends = np.bincount(cells.ravel(), minlength=len(centers)).cumsum()
    return np.split(cells.argsort(axis=None, kind="stable") // cells.shape[1], ends[:-1])


def _best(
    rows: IntArray, others: IntArray, products: FloatArray, count: int, most: int
) -> list[IntArray]:
    """List for each of `count` rows its `most` distinct others of the highest products."""
    order = np.lexsort((others, -products, rows))
    of_rows = np.split(others[order], np.bincount(rows, minlength=count).cumsum()[:-1])
    return [np.fromiter(dict.fromkeys(some.tolist()), int)[:most] for some in of_rows]


def _tiles(indices: IntArray) -> list[IntArray]:
    return [indices[first : first + TILE] for first in range(0, len(indices), TILE)]
