"""Finding images that are copies of each other, though re-encoded, resized or lightly cropped.

Tiny views of each image's crops propose pairs. A pair counts if, once the two thumbnails are
aligned, their fine detail agrees, which that of two views of one kind of scene does not.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from softbow.core.arrays import Array, FloatArray

SIDE, VIEW_SIDE = 48, 8
CROPS = [
    (1.0, 0.0, 0.0),
    *((0.9, x, y) for x, y in product((0, 0.05, 0.1), repeat=2)),
    *((0.8, x, y) for x, y in [(0.1, 0.1), *product((0.03, 0.17), repeat=2)]),
]
"""The side, left and top of each crop, as fractions of the image."""
CANDIDATES = 3
LEAST_VIEW_SIMILARITY, LEAST_SIMILARITY = 0.93, 0.9
CHUNK_VALUES = 1 << 22


def thumbnail(image: FloatArray) -> Array:
    """Squeeze an image from 0 to 1 into a grey (48, 48) uint8 square."""
    import cv2

    small = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.rint(255 * np.atleast_3d(small).mean(axis=2).clip(0, 1)).astype(np.uint8)


def find_copies(thumbnails: Array, rows: range) -> Iterator[tuple[int, int, float]]:
    """Yield one of `rows`, an image that is a copy or a crop of it, and their correlation."""
    wholes = _views(thumbnails, CROPS[0])
    length = max(CHUNK_VALUES // (len(wholes) * len(CROPS)), 8)
    for first in range(rows.start, rows.stop, length):
        chunk = thumbnails[first : min(first + length, rows.stop)]
        views = np.concatenate([_views(chunk, crop) for crop in CROPS])
        by_crop = (views @ wholes.T).reshape(len(CROPS), len(chunk), -1)
        for row, best in enumerate(by_crop.max(axis=0)):
            best[first + row] = 0
            near = np.flatnonzero(best > LEAST_VIEW_SIMILARITY)
            for other in near[np.argsort(-best[near], kind="stable")[:CANDIDATES]].tolist():
                crop = CROPS[by_crop[:, row, other].argmax()]
                if (found := _similarity(chunk[row], thumbnails[other], crop)) > LEAST_SIMILARITY:
                    yield first + row, other, found


def _views(thumbnails: Array, crop: tuple[float, float, float]) -> FloatArray:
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


def _similarity(whole: Array, part: Array, crop: tuple[float, float, float]) -> float:
    """Align `part` with a crop of `whole` (Evangelidis and Psarakis, 2008), and correlate them."""
    import cv2

    side, left, top = crop
    warp: Array = np.array([[side, 0, left * SIDE], [0, side, top * SIDE]], np.float32)
    whole, part = whole.astype(np.float32), part.astype(np.float32)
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
