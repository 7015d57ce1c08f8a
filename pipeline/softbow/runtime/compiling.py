"""Compiling ahead, in a fork that would otherwise wait for another to compile the same code."""

import numpy as np

from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.codes import Codes, Moments
from softbow.pooling.normalization import normalize_rows


def compile_last_first() -> None:
    """Call the kernels of the default preset's later stages on a few numbers, the last first.

    The other forks need them in the opposite order, so each is compiled once, and none waits.
    """
    values = np.random.default_rng(0).random((256, 80), np.float32)
    nearest, _ = Query(Codebook({"words": values}), values).nearest(1)
    Codes.of(values[:, :1], nearest).reconstruct(values)
    normalize_rows(values, "l2")
    for width in 1, len(values):  # Few words to a descriptor, and many, each have a kernel.
        codes = Codes.of(values[:, :width], nearest.repeat(width, axis=1))
        Moments.zeros(1, values, second=True).add(codes, values, values)
