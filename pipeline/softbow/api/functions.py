"""The three steps that are useful on their own, as plain functions on arrays."""

from numbers import Integral
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike

from softbow.codebooks.codebook import Codebook
from softbow.codebooks.codes import Codes
from softbow.coding.assignment import Soft
from softbow.coding.sigma import sigma_curve
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.section import validated
from softbow.descriptors.sift import DenseSift

DEFAULT_BETA = 10.0


def dense_sift(
    image: ArrayLike, patch: int | tuple[int, ...] = 16, step: int | tuple[int, ...] = 8
) -> tuple[FloatArray, FloatArray]:
    """Compute SIFT descriptors on a regular grid.

    Parameters
    ----------
    image : array of shape (h, w) or (h, w, bands)
        Grey, RGB or RGBA pixels of any numeric type. The brightest value counts as white.
    patch : int or sequence of int
        The side of a patch in pixels, at least 4. A sequence gives several scales.
    step : int or sequence of int
        The distance between patches, or one for each scale.

    Returns
    -------
    values : float32 array of shape (n, 128)
        Scale by scale, then row by row. The norm is 1, and fades to 0 as a patch turns flat.
        An image smaller than a patch gives no rows.
    xy : float32 array of shape (n, 2)
        The center of each patch in pixels, from the image's top left corner.

    References
    ----------
    D. Lowe. Distinctive image features from scale-invariant keypoints. IJCV, 2004.
    """
    from softbow.datasets.readers.pixels import to_float

    method = _sift(patch, step)
    try:
        pixels = to_float(np.asarray(image))
    except ValueError as error:
        raise InputError(f"image: {error}.") from None
    values, frames = method.unrounded(pixels)
    return values, frames[:, :2].copy()


def soft_assign(
    values: ArrayLike,
    words: ArrayLike,
    beta: float | None = None,
    neighbors: int | None = 5,
    *,
    sigma: float | None = None,
    exact: bool = False,
) -> Any:
    """Give each descriptor weights in proportion to exp(-beta |value - word|^2) that sum to 1.

    Parameters
    ----------
    values : array of shape (n, d)
        The descriptors.
    words : array of shape (K, d)
        The codebook.
    beta : float, default 10
        At least 0, which gives equal weights. The default suits descriptors of norm 1.
    neighbors : int or None
        How many of the nearest words get weight. None is all of them.
    sigma : float, optional
        In place of `beta`, which is 1 / (2 sigma^2). See `optimal_sigma`.
    exact : bool
        Never use integer arithmetic to shortlist the nearest words.

    Returns
    -------
    codes : float32 scipy.sparse.csr_matrix of shape (n, K)
        With min(neighbors, K) entries in a row, nearest word first. An array if `neighbors`
        is None.

    References
    ----------
    L. Liu, L. Wang and X. Liu. In defense of soft-assignment coding. ICCV, 2011. Eq. 2 and 6.
    """
    if isinstance(sigma, str):
        raise InputError(f'sigma: expected a number, not "{sigma}". optimal_sigma finds one.')
    beta = DEFAULT_BETA if beta is None and sigma is None else beta
    coding = _soft(neighbors, beta=beta, sigma=sigma, exact=exact)
    rows, codebook = _descriptors_and_codebook(values, words)
    width = min(len(codebook) if coding.neighbors == "all" else coding.neighbors, len(codebook))
    weights = np.empty((len(rows), width), np.float32)
    chosen = None if coding.neighbors == "all" else np.empty(weights.shape, np.int32)
    first = 0
    for query in codebook.queries(rows):
        _check_finite("values", query.values)
        codes, place = coding.encode(query), slice(first, first + len(query))
        weights[place] = codes.weights.reshape(-1, width)
        if chosen is not None and codes.words is not None:
            chosen[place] = codes.words.reshape(-1, width)
        first += len(query)
    return Codes.of(weights, chosen).matrix(len(codebook))


def optimal_sigma(values: ArrayLike, words: ArrayLike, neighbors: int | None = None) -> float:
    """Find the sigma at which soft assignment best reconstructs the descriptors from the words.

    Parameters
    ----------
    values : array of shape (n, d)
        A sample of descriptors. Those of ten images are enough.
    words : array of shape (K, d)
        The codebook.
    neighbors : int or None
        As in `soft_assign`, but at least 2.

    Returns
    -------
    sigma : float
        In the units of the descriptors.

    References
    ----------
    P. Koniusz and K. Mikolajczyk. Soft assignment of visual words as linear coordinate coding and
    optimisation of its reconstruction error. ICIP, 2011. Eq. 6.
    """
    coding = _soft(neighbors)
    rows, codebook = _descriptors_and_codebook(values, words)
    _check_finite("values", rows)
    if len(rows) == 0:
        raise InputError("values: there are no descriptors to reconstruct.")
    if coding.neighbors == 1 or len(codebook) == 1:
        name = "neighbors" if coding.neighbors == 1 else "words"
        raise InputError(f"{name}: one word gets all the weight at any sigma. Give at least 2.")
    return float(sigma_curve(rows, codebook, coding.neighbors).best)


@cached(LRUCache(16), key=lambda *sizes: repr(sizes), lock=Lock())
def _sift(patch: object, step: object) -> DenseSift:
    # Checking the sizes would take a twentieth of the time of a small image.
    return validated(DenseSift, {"patch": patch, "step": step}, str)


def _soft(neighbors: int | None, **arguments: Any) -> Soft:
    if neighbors is not None and not (isinstance(neighbors, Integral) and neighbors >= 1):
        raise InputError(f"neighbors: expected a whole number from 1, or None, not {neighbors!r}.")
    return validated(Soft, {"neighbors": neighbors or "all", **arguments}, str)


def _descriptors_and_codebook(values: ArrayLike, words: ArrayLike) -> tuple[FloatArray, Codebook]:
    rows, centers = _matrix("values", values), _matrix("words", words)
    if centers.size == 0:
        raise InputError(f"words: the codebook is empty, with shape {centers.shape}.")
    if rows.shape[1] != centers.shape[1]:
        raise InputError(
            f"values have {rows.shape[1]} dimensions, but words have {centers.shape[1]}. "
            "Give one descriptor or word a row."
        )
    _check_finite("words", centers)
    return rows, Codebook({"words": centers})


def _matrix(name: str, given: ArrayLike) -> FloatArray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"{name}: rows differ in length. Stack them into one array.") from None
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise InputError(
            f"{name}: expected real numbers shaped (rows, dimensions), "
            f"not {array.dtype} shaped {array.shape}."
        )
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def _check_finite(name: str, array: FloatArray) -> None:
    if not np.isfinite(array).all():
        raise InputError(f"{name}: some are NaN, infinite or beyond float32. Drop those rows.")
