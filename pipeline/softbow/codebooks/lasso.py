"""Sparse codes: argmin |x - B u|^2 + sum_j penalty_j |u_j| (Liu et al., eq. 3).

An active-set method. The word that breaks the optimality conditions most joins the set, the
problem is solved on the set with its signs fixed, and a word whose weight crosses zero leaves.
"""

import numpy as np
from numpy import float32

from softbow.codebooks.codebook import Query
from softbow.codebooks.codes import Codes
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.jit import jit
from softbow.core.vector_math import rank_of, use_widest_vectors, value_of

TOLERANCE = 1e-5
"""The breach that is let pass, as a share of a descriptor's largest product with a word."""


def sparse_codes(query: Query, penalty: float, *, local: bool = False) -> Codes:
    """With `local`, each word's penalty is multiplied by its squared distance."""
    book = query.codebook
    unit = book.once("peak", lambda: float(np.abs(book.words).max()) or 1.0)
    words = book.once("scaled", lambda: book.words / float32(unit))
    gram = book.once("gram", lambda: words @ words.T)
    if local:
        halves = query.distances() * float32(penalty / 2 * (book.scale / unit) ** 2)
    else:
        halves = np.full((1, len(book)), min(penalty / 2 / unit**2, 1e30), float32)
    products = (query.values / float32(unit)) @ words.T
    return Codes(*_solve(products, gram, words, halves))


@jit
def cholesky_rows(matrix: FloatArray, factor: FloatArray, first: int, size: int) -> None:
    """Fill in rows `first` to `size` of a Cholesky factor, from the lower triangle of `matrix`."""
    for i in range(first, size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            floor = 1e-12 * matrix[i, i] + 1e-300
            factor[i, j] = np.sqrt(max(rest, floor)) if i == j else rest / factor[j, j]


@jit
def cholesky_solve(factor: FloatArray, target: FloatArray, size: int) -> None:
    """Replace the first `size` entries of `target` by the solution."""
    for i in range(size):
        for k in range(i):
            target[i] -= factor[i, k] * target[k]
        target[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        target[i] /= factor[i, i]
        for k in range(i):
            target[k] -= factor[i, k] * target[i]


@jit
def _worst_breach(slopes: FloatArray, halves: FloatArray) -> tuple[np.int64, float32]:
    # The index rides in the low half of an integer, which lets the search vectorize.
    use_widest_vectors()
    best = np.int64(-(2**63))
    for j in range(len(slopes)):
        best = max(best, (np.int64(rank_of(abs(slopes[j]) - halves[j])) << 32) + j)
    return best & 0xFFFFFFFF, value_of(np.int32(best >> 32))


@jit
def _solve(
    products: FloatArray, gram: FloatArray, words: FloatArray, halves: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    use_widest_vectors()
    count, size = products.shape
    most = min(size, words.shape[1] + 1)
    starts = np.zeros(count + 1, np.int64)
    chosen, weights = np.empty(count * most, np.int32), np.empty(count * most, float32)
    matrix, factor = np.empty((most, most)), np.empty((most, most))
    code, signs, goal = np.empty(most), np.empty(most), np.empty(most)
    slopes = np.empty(size, float32)
    for row in range(count):
        half, active, used = halves[row % len(halves)], chosen[starts[row] :], 0
        slack = 0.0
        for _ in range(8 * most):
            for j in range(size):
                slopes[j] = products[row, j]
            for a in range(used):
                word, weight = active[a], float32(code[a])
                for j in range(size):
                    slopes[j] -= weight * gram[word, j]
            for a in range(used):
                slopes[active[a]] = 0
            word, breach = _worst_breach(slopes, half)
            slack = slack or TOLERANCE * abs(slopes[word])
            if breach <= slack or used == most:
                break
            active[used], code[used], signs[used] = word, 0.0, np.sign(slopes[word])
            stale, used = used, used + 1
            while True:
                for a in range(stale, used):
                    for b in range(a + 1):
                        matrix[a, b] = gram[active[a], active[b]]
                cholesky_rows(matrix, factor, stale, used)
                for a in range(used):
                    goal[a] = products[row, active[a]] - signs[a] * half[active[a]]
                cholesky_solve(factor, goal, used)
                reach, stale = 1.0, -1
                for a in range(used):
                    if goal[a] * signs[a] < 0 and code[a] / (code[a] - goal[a]) < reach:
                        reach, stale = code[a] / (code[a] - goal[a]), a
                for a in range(used):
                    code[a] += reach * (goal[a] - code[a])
                if stale < 0:
                    break
                used -= 1
                for a in range(stale, used):
                    active[a], code[a], signs[a] = active[a + 1], code[a + 1], signs[a + 1]
        starts[row + 1] = starts[row] + used
        for a in range(used):
            weights[starts[row] + a] = code[a]
    return starts, chosen[: starts[count]], weights[: starts[count]]
