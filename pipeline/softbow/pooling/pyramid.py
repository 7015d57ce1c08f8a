"""Spatial pyramids: which cells a descriptor falls in."""

import re
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from softbow.arrays import FloatArray, IntArray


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


def cells_of(pyramid: Pyramid, positions: FloatArray) -> IntArray:
    """Number the (n, levels) cells of (n, 2) positions in [0, 1]: by level, then row by row."""
    cells, first = np.empty((len(positions), len(pyramid)), np.int32), 0
    x, y = np.ascontiguousarray(positions.T).clip(0, 1 - 1e-6)
    for level, (rows, columns) in enumerate(grids(pyramid).tolist()):
        row, column = (y * rows).astype(np.int32), (x * columns).astype(np.int32)
        cells[:, level] = first + row * columns + column
        first += rows * columns
    return cells
