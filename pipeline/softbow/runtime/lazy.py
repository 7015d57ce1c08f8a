"""Dask arrays, for users to compute with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from softbow.core.arrays import FloatArray


def lazy_rows(chunks: Sequence[tuple[Callable[[], FloatArray], int]], width: int) -> Any:
    """Make a float32 array from functions that each give a known number of its rows."""
    import dask
    import dask.array as da

    parts = [da.from_delayed(dask.delayed(read)(), (n, width), np.float32) for read, n in chunks]
    return da.concatenate(parts)
