"""Descriptors of pairs of adjacent regions: boundary orientation, texture and color."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.items import DescriptorSet
from softbow.core.jit import jit
from softbow.descriptors.base import Descriptor

AREAS = (32_000, 16_000, 8_000, 4_000)
"""The pixels that the image is reduced to for each segmentation."""
MERGING, SMALLEST_REGION = 15, 25
"""Felzenszwalb and Huttenlocher's k, in 255ths, and the least area of a region in pixels."""
PIXELS_PER_PAIR = 36
"""About, in a photograph."""
DIRECTIONS = 8
COLOR_BINS = 8
COLOR_LOW, COLOR_HIGH = np.array([5, -35, -45], np.float32), np.array([95, 65, 85], np.float32)
"""The centers of the first and last bins of L*, a* and b*."""
SMOOTH = 0.5
"""Each pixel adds this much gradient, in L* per pixel, to its region's bin for no texture."""
UNIT = 1 / 510
"""No value exceeds 1/2."""


class Segments(Descriptor):
    """One descriptor for each pair of adjacent regions of a segmentation at four scales.

    The idea is that of Koniusz and Mikolajczyk (2010); the design is this project's own.
    """

    kind: Literal["segments"] = "segments"

    dtype: ClassVar[type] = np.uint8
    dimensions: ClassVar[int] = DIRECTIONS + 2 * (DIRECTIONS + (DIRECTIONS + 1) + 3 * COLOR_BINS)

    def expected_count(self, width: int, height: int) -> int:
        return sum(w * h for w, h in _sizes(width, height)) // PIXELS_PER_PAIR

    def describe(self, image: FloatArray) -> DescriptorSet:
        import cv2
        from skimage.segmentation import felzenszwalb

        height, width = image.shape[:2]
        rgb = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        values, frames = [], []
        for w, h in _sizes(width, height):
            # Texture and color are measured at twice the resolution of the regions.
            rgb = cv2.resize(rgb, (2 * w, 2 * h), interpolation=cv2.INTER_AREA)
            lab: Array = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
            small = cv2.resize(lab, (w, h), interpolation=cv2.INTER_AREA) / 100
            labels = felzenszwalb(small, scale=MERGING, sigma=0.5, min_size=SMALLEST_REGION)
            pair_values, pair_frames = describe_pairs(lab, labels)
            values.append(pair_values)
            frames.append(pair_frames * [width / w, height / h, np.sqrt(width * height / (w * h))])
        rounded = np.rint(np.concatenate(values) / UNIT).astype(np.uint8)
        extent = (width, height)
        return DescriptorSet(rounded, np.concatenate(frames, dtype=np.float32), extent, UNIT)


def _sizes(width: int, height: int) -> Iterator[tuple[int, int]]:
    """The width and height of each segmentation. A small image is segmented as it is at first."""
    for area in AREAS:
        zoom = np.sqrt(area / max(width * height, AREAS[0]))
        yield max(1, round(zoom * width)), max(1, round(zoom * height))


def describe_pairs(lab: FloatArray, labels: IntArray) -> tuple[FloatArray, FloatArray]:
    """Unit-length descriptors and frames of the adjacent regions in `labels` (h, w).

    `lab` is (2h, 2w, 3). The lighter region of a pair comes first. A frame is the mean position
    of the shared boundary and the side of a square with the area of both regions.
    """
    import cv2

    area = np.bincount(labels.ravel())
    dx, dy = (cv2.Sobel(lab[..., 0], cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    lightness, texture, color = _region_sums(lab, np.hypot(dx, dy), np.arctan2(dy, dx), labels)
    lightness /= area

    inner, outer, xy, direction = _crossings(labels)
    outline = _histograms(inner, direction, len(area))
    # Every crossing is listed from both sides. Keep it as seen from the lighter one.
    rank = np.argsort(np.argsort(-lightness, kind="stable"))
    kept = rank[inner] < rank[outer]
    pairs, pair = np.unique(inner[kept] * len(area) + outer[kept], return_inverse=True)
    first, second = np.divmod(pairs, len(area))
    boundary = _histograms(pair, direction[kept], len(pairs))

    # Boundary, outlines, textures and colors each get a quarter of the squared norm.
    regions = np.hstack([_root(sums, 1 / 8) for sums in (outline, texture, color)])
    values = np.hstack([_root(boundary, 1 / 4), regions[first], regions[second]])
    x, y = (np.bincount(pair, along) / np.bincount(pair) for along in xy[kept].T)
    return values, np.column_stack([x, y, np.sqrt(area[first] + area[second])])


def _root(histograms: FloatArray, weight: float) -> FloatArray:
    """Rows of squared norm `weight`, between which Euclidean distance is Hellinger's."""
    return np.sqrt(weight * histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1e-9))


def _crossings(labels: IntArray) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Each step to a neighboring pixel of another region: from, to, midpoint and normal's angle."""
    padded = np.pad(labels, 1, mode="edge")
    crossings: list[tuple[Array, ...]] = []
    for dx, dy in ((1, 0), (0, 1)):
        y, x = np.nonzero(labels != np.roll(padded, (-dy, -dx), (0, 1))[1:-1, 1:-1])
        here, there = labels[y, x], labels[y + dy, x + dx]
        # The boundary leans as far as the two regions differ on either side of the step.
        lean = np.zeros(len(x))
        for side in (-1, 1):
            for step in (0, 1):
                beside = padded[y + 1 + step * dy + side * dx, x + 1 + step * dx + side * dy]
                lean += side * ((beside == there).astype(float) - (beside == here)) / 4
        angle = np.arctan2(dy + lean * dx, dx + lean * dy)
        xy = np.column_stack([x + (1 + dx) / 2, y + (1 + dy) / 2])
        crossings += [(here, there, xy, angle), (there, here, xy, angle + np.pi)]
    inner, outer, xy, angle = map(np.concatenate, zip(*crossings, strict=True))
    return inner, outer, xy, angle


def _histograms(rows: IntArray, angles: FloatArray, count: int) -> FloatArray:
    """(count, DIRECTIONS): each angle is shared between the two nearest bins of its row."""
    low, share = np.divmod(angles * (DIRECTIONS / (2 * np.pi)), 1)
    bins = rows * DIRECTIONS + np.stack([low, low + 1]).astype(int) % DIRECTIONS
    sums = np.bincount(bins.ravel(), np.concatenate([1 - share, share]), count * DIRECTIONS)
    return sums.reshape(count, DIRECTIONS).astype(float)


@jit
def _region_sums(
    lab: FloatArray, magnitude: FloatArray, angle: FloatArray, labels: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each region's sum of L*, its gradient histogram, and its histograms of L*, a* and b*."""
    count = labels.max() + 1
    lightness = np.zeros(count)
    texture = np.zeros((count, DIRECTIONS + 1))
    color = np.zeros((count, 3 * COLOR_BINS))
    bins_per_unit = (COLOR_BINS - 1) / (COLOR_HIGH - COLOR_LOW)
    # One pass in memory order: neighboring pixels mostly add to the same rows.
    for y in range(lab.shape[0]):
        for x in range(lab.shape[1]):
            region = labels[y // 2, x // 2]
            lightness[region] += lab[y, x, 0]
            place = (angle[y, x] / (2 * np.pi) + 1) * DIRECTIONS
            low = int(place)
            texture[region, low % DIRECTIONS] += magnitude[y, x] * (low + 1 - place)
            texture[region, (low + 1) % DIRECTIONS] += magnitude[y, x] * (place - low)
            texture[region, DIRECTIONS] += SMOOTH
            for c in range(3):
                place = min(
                    max((lab[y, x, c] - COLOR_LOW[c]) * bins_per_unit[c], 0), COLOR_BINS - 1
                )
                low = min(int(place), COLOR_BINS - 2)
                color[region, c * COLOR_BINS + low] += low + 1 - place
                color[region, c * COLOR_BINS + low + 1] += place - low
    return lightness, texture, color
