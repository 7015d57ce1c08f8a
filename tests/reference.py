"""Naive float64 versions of the fast routines, each written from its equation."""

import numpy as np
from scipy.special import softmax

from softbow.core.learning import start, start_rows


def squared_distances(values, words):
    values, words = np.asarray(values, float), np.asarray(words, float)
    return np.array([((value - words) ** 2).sum(axis=1) for value in values])


def nearest(values, words, k):
    return np.argsort(squared_distances(values, words), axis=1, kind="stable")[:, :k]


def soft_assignment(values, words, beta, neighbors=None):
    """Liu eq. 2, or with `neighbors` eq. 6."""
    exponents = -beta * squared_distances(values, words)
    if neighbors:
        np.put_along_axis(exponents, nearest(values, words, None)[:, neighbors:], -np.inf, axis=1)
    return softmax(exponents, axis=1)


def reconstruction_error(values, words, sigma, neighbors=None):
    """Koniusz eq. 6, as a mean."""
    codes = soft_assignment(values, words, 0.5 / sigma**2, neighbors)
    return ((values - codes @ words) ** 2).sum(axis=1).mean()


def memberships(values, means, variances, priors):
    """Koniusz eq. 2."""
    terms = (values[:, None].astype(float) - means) ** 2 / variances + np.log(variances)
    return softmax(np.log(priors) - 0.5 * terms.sum(axis=2), axis=1)


def fisher_vector(values, means, variances, priors):
    """Perronnin et al. (2010), eq. 7 and 8, before any normalization."""
    q = memberships(values, means, variances, priors)[..., None]
    z = (values[:, None].astype(float) - means) / np.sqrt(variances)
    u = (q * z).mean(axis=0) / np.sqrt(priors)[:, None]
    v = (q * (z**2 - 1)).mean(axis=0) / np.sqrt(2 * priors)[:, None]
    return np.concatenate([u, v], axis=None)


def residual_sums(values, words, codes):
    return (codes[..., None] * (values[:, None].astype(float) - words)).sum(axis=0)


def unit(vector):
    return vector / np.linalg.norm(vector)


def cell_masks(positions, grids):
    """Which descriptors lie in each cell of (rows, columns) grids."""
    x, y = positions.T
    return [
        (np.floor(y * rows) == row) & (np.floor(x * columns) == column)
        for rows, columns in grids
        for row in range(rows)
        for column in range(columns)
    ]


def dense_sift(image, patch, step, contrast=0.01, forward=False):
    """Values and centers: every pixel votes into 4x4x8 bins, trilinearly, patch by patch."""
    padded = np.pad(image.astype(float), 1, mode="edge")
    dx, dy = (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2, (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    if forward:
        dx, dy = padded[1:-1, 2:] - image, padded[2:, 1:-1] - image
    turns = np.arctan2(dy, dx)[..., None] / (np.pi / 4) - np.arange(8)
    votes = np.hypot(dx, dy)[..., None] * np.maximum(0, 1 - np.abs((turns + 4) % 8 - 4))
    side = patch / 4

    def corners(length):
        return range((length - patch) % step // 2, length - patch + 1, step)

    def triangles(length, corner):
        centers = corner + side * (np.arange(4)[:, None] + 0.5)
        return np.maximum(0, 1 - np.abs(np.arange(length) + 0.5 - centers) / side) / side

    values, centers = [], []
    for top in corners(image.shape[0]):
        rows = np.tensordot(triangles(image.shape[0], top), votes, 1)
        for left in corners(image.shape[1]):
            value = (triangles(image.shape[1], left) @ rows).ravel() * patch / 16
            norm = np.linalg.norm(value)
            fade = np.clip((norm - contrast / 16) / (contrast - contrast / 16), 0, 1)
            values.append(fade * unit(np.minimum(value / norm, 0.2)) if fade else 0 * value)
            centers.append((left + patch / 2, top + patch / 2))
    return np.array(values), np.array(centers)


def learn(learner, shards, seed):
    """Run all of a learner's steps in this process."""
    total = sum(map(len, shards))
    state = start(learner, seed, *(start_rows(learner, shard, total) for shard in shards))
    for step in range(learner.step_count()):
        statistics = [learner.statistics(state, shard, step) for shard in shards]
        state = learner.update(state, statistics, step)
    return state
