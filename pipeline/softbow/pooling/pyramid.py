"""Spatial pyramids: which cells a descriptor falls in."""

import re
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from softbow.core.arrays import FloatArray, IntArray


def _level(given: Any) -> int | str:
    match = re.fullmatch(r"([1-9]\d*)(?:\s*[xX]\s*([1-9]\d*))?", str(given))
    if not match:
        raise ValueError(f'"{given}" is not a level. Write 2 for 2x2, or rows x columns as in 3x1')
    return f"{match[1]}x{match[2]}" if match[2] not in (None, match[1]) else int(match[1])


Pyramid = Annotated[
    tuple[Annotated[int | str, BeforeValidator(_level)], ...],
    Field(min_length=1),
    BeforeValidator(lambda given: [given] if isinstance(given, int | str) else given),
]


@cache
def grids(pyramid: Pyramid) -> IntArray:
    """(levels, 2): the rows and columns of each level."""
    return np.array([(str(level).split("x") * 2)[:2] for level in pyramid]).astype(np.int32)


def cell_count(pyramid: Pyramid) -> int:
    return int(grids(pyramid).prod(axis=1).sum())


class Regions(NamedTuple):
    """The regions that the borders of all levels together cut an item into.

    Descriptors are pooled once, into regions, and regions into the cells of every level.
    """

    x_borders: FloatArray
    y_borders: FloatArray
    cells: IntArray
    """(regions, levels): the cells that hold a region, numbered by level, then row by row."""

    def region_of(self, positions: FloatArray) -> IntArray:
        """(n, 1): the region of each of (n, 2) positions in [0, 1]."""
        rows = self.y_borders.searchsorted(positions[:, 1:], "right")
        columns = self.x_borders.searchsorted(positions[:, :1], "right")
        return (rows * (len(self.x_borders) + 1) + columns).astype(np.int32)


@cache
def regions(pyramid: Pyramid) -> Regions:
    def cut(counts: IntArray) -> tuple[FloatArray, IntArray]:
        starts = np.unique(np.concatenate([np.arange(count) / count for count in counts]))
        return starts[1:].astype(np.float32), np.floor(starts[:, None] * counts + 1e-9)

    rows, columns = grids(pyramid).T
    (y_borders, row), (x_borders, column) = cut(rows), cut(columns)
    cells = np.cumsum(rows * columns) - rows * columns + row[:, None] * columns + column
    return Regions(x_borders, y_borders, cells.reshape(-1, len(pyramid)).astype(np.int32))
