"""Choosing a few items that together resemble all the others."""

from collections.abc import Sequence

import numpy as np

from softbow.core.arrays import FloatArray, IntArray

COMPONENTS = 64
"""Items are compared on so many principal components, or on more if many are to be chosen."""


def similarities(kernels: Sequence[FloatArray], components: int) -> FloatArray:
    """Give the (items, items) cosines of the leading components of some kernels, or 0 if negative.

    Each kernel is centered and scaled to variance 1, and they are added up.
    """
    from scipy.linalg import eigh

    total = np.zeros_like(kernels[0])
    for kernel in kernels:
        centered = kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()
        total += centered / max(centered.diagonal().mean(), np.float32(1e-6))
    variances, axes = eigh(total, subset_by_index=[max(len(total) - components, 0), len(total) - 1])
    points = axes * np.sqrt(variances.clip(0))
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), np.float32(1e-20))
    return np.maximum(points @ points.T, 0)


def cover(similarity: FloatArray, covered: FloatArray, weights: FloatArray, count: int) -> IntArray:
    """Choose items one by one, each adding the most to sum(weights * similarity to the nearest).

    This is greedy facility location. `covered` is each item's similarity to the nearest of those
    that were chosen before. A gain can only fall, so most are not computed again (Minoux, 1978).
    """
    bounds, chosen = np.full(len(similarity), np.inf), list[int]()
    while len(chosen) < min(count, len(similarity)):
        best = int(bounds.argmax())
        bounds[best] = np.maximum(similarity[best] - covered, 0) @ weights
        if bounds.argmax() == best:
            chosen.append(best)
            covered, bounds[best] = np.maximum(covered, similarity[best]), -np.inf
    return np.array(chosen, np.intp)
