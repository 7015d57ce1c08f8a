"""Finding images that are copies of each other, though re-encoded, resized, turned or cropped.

Tiny views of each image propose pairs. A pair counts if, once the two thumbnails are aligned, their
fine detail agrees, and far better than is usual. Parts of one design share much of theirs.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.neighbors.cells import Cells

SIDE, VIEW_SIDE = 48, 8
Pair = tuple[int, int, float]
"""An image, another that is a copy or a crop of it, and their correlation."""
Crop = tuple[float, float, float]
CROPS: list[Crop] = [
    (1.0, 0.0, 0.0),
    *((0.9, x, y) for x, y in product((0, 0.05, 0.1), repeat=2)),
    *((0.8, x, y) for x, y in [(0.1, 0.1), *product((0.03, 0.17), repeat=2)]),
]
"""The side, left and top of each crop, as fractions of the image."""
VIEWS = [*product((0, 1), CROPS), *product(range(2, 8), CROPS[:1])]
"""An orientation, and the crop that it is of. Crops are tried only as they are, and mirrored."""
UNDO = (0, 1, 6, 3, 4, 5, 2, 7)
"""The orientation that reverses each one."""
MOST_COPIES, MOST_MISSES = 24, 3
"""An image's nearest others are tried in turn, until this many are copies, or this many are not."""
LEAST_VIEW_SIMILARITY, LEAST_ROUGH_SIMILARITY, LEAST_SIMILARITY = 0.93, 0.25, 0.9
MOST_OF_USUAL = 0.4
"""A copy's distance, 1 less the correlation, is at most this share of the usual one."""
SAMPLE = 5000
"""An image's usual distance is taken among so many others."""


def thumbnail(image: FloatArray) -> Array:
    """Squeeze an image from 0 to 1 into a grey (48, 48) uint8 square."""
    import cv2

    small = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.rint(255 * np.atleast_3d(small).mean(axis=2).clip(0, 1)).astype(np.uint8)


class ImageIndex(NamedTuple):
    """What the search for any image's copies needs to know of all the images."""

    wholes: Cells
    """The uncropped view of each image."""
    sample: IntArray
    sample_thumbnails: Array

    @classmethod
    def of(cls, blocks: Iterable[Array], count: int) -> Self:
        """Index `count` images, from their thumbnails in blocks of (n, 48, 48)."""
        sample = np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])
        wholes, kept, first = np.empty((count, VIEW_SIDE**2), np.float32), [], 0
        for block in blocks:
            wholes[first : (stop := first + len(block))] = _views(block, CROPS[0])
            kept.append(block[sample[(first <= sample) & (sample < stop)] - first])
            first = stop
        has_contrast = np.einsum("ij,ij->i", wholes, wholes) > LEAST_VIEW_SIMILARITY**2
        return cls(Cells.of(wholes, np.flatnonzero(has_contrast)), sample, np.concatenate(kept))


def find_copies(
    index: ImageIndex, rows: range, read: Callable[[IntArray], Array]
) -> Iterator[Pair]:
    """Yield the pairs of which one of `rows` is the first.

    `read` gives the thumbnails of the images at some rising indices.
    """
    own, wholes = read(np.array(rows)), index.wholes.vectors
    squares = {crop: _views(own, crop).reshape(-1, VIEW_SIDE, VIEW_SIDE) for crop in CROPS}
    turned = [_oriented(squares[crop], orientation) for orientation, crop in VIEWS]
    views = np.stack(turned, axis=1).reshape(len(rows), len(VIEWS), -1)
    nearest = index.wholes.nearest(views, LEAST_VIEW_SIMILARITY, MOST_COPIES + 1)
    nearest = [near[near != row][:MOST_COPIES] for row, near in zip(rows, nearest, strict=True)]
    proposed = np.unique(np.concatenate(nearest))
    thumbnails, sample_wholes = read(proposed), wholes[index.sample]

    def paired(at: int, whole: FloatArray, other: Array) -> tuple[Array, Array, Crop]:
        orientation, crop = VIEWS[int((views[at] @ whole).argmax())]
        return own[at], _oriented(other, UNDO[orientation]), crop

    @cache
    def usual(at: int) -> float:
        best = (views[at] @ sample_wholes.T).max(axis=0)
        best[index.sample == rows[at]], rank = -1, _usual_rank(len(best))
        others = np.argsort(-best, kind="stable")[rank : min(rank + 3, len(best) - 1)]
        pairs = (paired(at, sample_wholes[n], index.sample_thumbnails[n]) for n in others)
        return max((_similarity(*pair) for pair in pairs), default=0.0)

    for at, near in enumerate(nearest):
        misses = 0
        for other, place in zip(near.tolist(), proposed.searchsorted(near), strict=True):
            pair = paired(at, wholes[other], thumbnails[place])
            value = _similarity(*pair) if _rough_similarity(*pair) > LEAST_ROUGH_SIMILARITY else 0
            if value > LEAST_SIMILARITY and 1 - value < MOST_OF_USUAL * (1 - usual(at)):
                yield rows[at], other, value
            elif (misses := misses + 1) == MOST_MISSES:
                break


def _usual_rank(images: int) -> int:
    """Say how many of an image's nearest others may be its copies. The next show what is usual."""
    return max(10, min(images // 8, MOST_COPIES), images // 20)


def _oriented(images: Array, orientation: int) -> Array:
    """Flip and turn the last two axes. 0 leaves them, 1 mirrors them, and 2 to 7 are the rest."""
    return np.rot90(images[..., ::-1] if orientation % 2 else images, orientation // 2, (-2, -1))


def _views(thumbnails: Array, crop: Crop) -> FloatArray:
    """Average a crop of each thumbnail down to 8x8, with mean 0 and norm 1: (n, 64)."""
    side, left, top = crop
    edges, pixels = np.linspace(0, side * SIDE, VIEW_SIDE + 1)[:, None], np.arange(SIDE)
    across, down = (
        np.diff(np.clip(edges + start * SIDE - pixels, 0, 1), axis=0).astype(np.float32)
        for start in (left, top)
    )
    parts = np.array_split(thumbnails, len(thumbnails) // 4096 + 1)
    views = np.concatenate([down @ part @ across.T for part in parts]).reshape(len(thumbnails), -1)
    views -= views.mean(axis=1, keepdims=True)
    # The floor leaves the views of a flat image short, so that they match nothing.
    return views / np.maximum(np.linalg.norm(views, axis=1, keepdims=True), 8)


def _rough_similarity(whole: Array, part: Array, crop: Crop) -> float:
    """Correlate `part` with a crop of `whole` at half the size, and at the best of nine shifts.

    That is much quicker than aligning them, and rules out most pairs.
    """
    import cv2

    side, left, top = (SIDE * share for share in crop)
    cropped = whole[round(top) : round(top + side), round(left) : round(left + side)]
    first, second = (
        cv2.resize(image.astype(np.float32, "C"), (SIDE // 2,) * 2, interpolation=cv2.INTER_AREA)
        for image in (cropped, part)
    )
    first, second = (image - cv2.GaussianBlur(image, (0, 0), 1) for image in (first, second))
    first, second = (np.copysign(np.sqrt(np.abs(detail)), detail) for detail in (first, second))
    return float(cv2.matchTemplate(first, second[1:-1, 1:-1], cv2.TM_CCOEFF_NORMED).max())


def _similarity(whole: Array, part: Array, crop: Crop) -> float:
    """Align `part` with a crop of `whole` (Evangelidis and Psarakis, 2008), and correlate them."""
    import cv2

    side, left, top = crop
    warp: Array = np.array([[side, 0, left * SIDE], [0, side, top * SIDE]], np.float32)
    whole, part = whole.astype(np.float32, "C"), part.astype(np.float32, "C")
    try:
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
        _, warp = cv2.findTransformECC(part, whole, warp, cv2.MOTION_AFFINE, criteria)
    except cv2.error:  # They do not align.
        return 0.0
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(
        whole, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    first, second = (
        (image - cv2.GaussianBlur(image, (0, 0), 1.5))[2:-2, 2:-2] for image in (aligned, part)
    )
    # Roots keep a few strong edges, such as a shared outline, from outweighing all the rest.
    first, second = (np.sign(v) * (np.sqrt(np.abs(v) + 1) - 1) for v in (first, second))
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return min(float(np.vdot(first, second) / max(norms, 1e-6)), 1.0)
