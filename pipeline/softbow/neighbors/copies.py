"""Finding images that are copies of each other, though re-encoded, resized, turned or cropped.

Tiny views of each image propose pairs. A pair counts if, once the two thumbnails are aligned, their
fine detail agrees, and far better than is usual. Parts of one design share much of theirs.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray

SIDE, VIEW_SIDE = 48, 8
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
LEAST_VIEW_SIMILARITY, LEAST_SIMILARITY = 0.93, 0.9
MOST_OF_USUAL = 0.4
"""A copy's distance, 1 less the correlation, is at most this share of the usual one."""
CHUNK_ROWS, TILE_COLUMNS = 128, 512


def thumbnail(image: FloatArray) -> Array:
    """Squeeze an image from 0 to 1 into a grey (48, 48) uint8 square."""
    import cv2

    small = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.rint(255 * np.atleast_3d(small).mean(axis=2).clip(0, 1)).astype(np.uint8)


def find_copies(thumbnails: Array, rows: range) -> Iterator[tuple[int, int, float]]:
    """Yield one of `rows`, an image that is a copy or a crop of it, and their correlation."""
    wholes = _views(thumbnails, CROPS[0])

    def similarity(row: int, views: FloatArray, other: int) -> float:
        orientation, crop = VIEWS[int((views @ wholes[other]).argmax())]
        return _similarity(thumbnails[row], _oriented(thumbnails[other], UNDO[orientation]), crop)

    for first in range(rows.start, rows.stop, CHUNK_ROWS):
        chunk = thumbnails[first : min(first + CHUNK_ROWS, rows.stop)]
        squares = {crop: _views(chunk, crop).reshape(-1, VIEW_SIDE, VIEW_SIDE) for crop in CROPS}
        turned = [_oriented(squares[crop], orientation) for orientation, crop in VIEWS]
        views = np.reshape(turned, (len(VIEWS), len(chunk), -1))
        unmirrored = views[[orientation % 2 == 0 for orientation, _ in VIEWS]]
        for row, best in enumerate(_best_of_views(unmirrored, wholes), first):
            best[row], to_other = -1, partial(similarity, row, views[:, row - first])
            for other, value in _copies_of_one(best, to_other):
                yield row, other, value


def _copies_of_one(
    best: FloatArray, similarity: Callable[[int], float]
) -> Iterator[tuple[int, float]]:
    """Yield each copy of one image, and their correlation.

    `best` is the (images,) likeness of their views, and `similarity` compares one in detail.
    """

    @cache
    def usual() -> float:
        rank = _usual_rank(len(best))
        others = _at_ranks(best, rank, min(rank + 3, len(best) - 1))
        return max(map(similarity, others), default=0.0)

    near, misses = np.flatnonzero(best > LEAST_VIEW_SIMILARITY), 0
    for other in near[_at_ranks(best[near], 0, MOST_COPIES)].tolist():
        value = similarity(other)
        if value > LEAST_SIMILARITY and 1 - value < MOST_OF_USUAL * (1 - usual()):
            yield other, value
        elif (misses := misses + 1) == MOST_MISSES:
            break


def _usual_rank(images: int) -> int:
    """Say how many of an image's nearest others may be its copies. The next show what is usual."""
    return max(10, min(images // 8, MOST_COPIES), images // 20)


def _oriented(images: Array, orientation: int) -> Array:
    """Flip and turn the last two axes. 0 leaves them, 1 mirrors them, and 2 to 7 are the rest."""
    return np.rot90(images[..., ::-1] if orientation % 2 else images, orientation // 2, (-2, -1))


def _best_of_views(views: FloatArray, wholes: FloatArray) -> FloatArray:
    """Give the (n, m) highest products of (views, n, 64), or their mirror images, with (m, 64).

    Mirroring keeps a view's even half and negates its odd one, so it costs no second product.
    """
    (evens, odds), halves, tiles = _halves(views), _halves(wholes), []
    for first in range(0, len(wholes), TILE_COLUMNS):  # A tile fits the cache.
        even, odd = (np.ascontiguousarray(half[first : first + TILE_COLUMNS].T) for half in halves)
        tiles.append(best := np.full((views.shape[1], even.shape[1]), -1, np.float32))
        for own_even, own_odd in zip(evens, odds, strict=True):
            products = own_odd @ odd
            np.abs(products, out=products)
            products += own_even @ even
            np.maximum(best, products, out=best)
    return np.hstack(tiles)


def _halves(views: FloatArray) -> list[FloatArray]:
    """Split (..., 64) views into the even and the odd (..., 32) under mirroring, keeping norms."""
    squares = views.reshape(*views.shape[:-1], VIEW_SIDE, VIEW_SIDE) * np.float32(0.5**0.5)
    left, right = squares[..., : VIEW_SIDE // 2], squares[..., : VIEW_SIDE // 2 - 1 : -1]
    return [half.reshape(*views.shape[:-1], -1) for half in (left + right, left - right)]


def _at_ranks(values: FloatArray, first: int, stop: int) -> IntArray:
    """List the places of the values from the `first` highest to before the `stop` highest."""
    top = np.argpartition(-values, stop)[:stop] if stop < len(values) else np.arange(len(values))
    return top[np.lexsort((top, -values[top]))][first:]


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
