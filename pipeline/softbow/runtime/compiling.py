"""Compiling ahead in a fork, on a CPU that would otherwise wait for the first kernels."""

import numpy as np

from softbow.codebooks.codes import Codes, Moments
from softbow.codebooks.mixture import Mixture, likely_components
from softbow.pooling.normalization import normalize_rows


def compile_later_kernels() -> None:
    """Call on a few numbers the kernels that the default preset needs after its descriptors.

    Tasks need them in the opposite order, so this process and theirs rarely wait for each other.
    """
    values = np.random.default_rng(0).random((256, 80), np.float32)
    words = np.zeros(values.shape, np.int32)
    normalize_rows(values, "l2")
    Moments.zeros(1, values, second=True).add(Codes.of(values, words), values, values)
    likely_components(values)
    Mixture(values, values, values[:, 0]).log_joint(values)
    # The rest are for a report.
    (codes := Codes.of(values[:, :1], words[:, :1])).reconstruct(values)
    Moments.zeros(1, values, second=True).add(codes, values, values)
