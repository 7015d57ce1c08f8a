"""Repeatability of the Harris-Laplace detector under rotation and rescaling, beside VLFeat's.

    SOFTBOW_DATA=... python benchmarks/repeatability.py

Needs Flowers 17 and VLFeat's shared library (Debian: libvlfeat1).

- Figures are means over six evenly spaced images, warped bicubically and rounded to 8 bits.
- A point is a disc with a radius of three scales. It takes part if the disc lies inside the
  original and its scale is 1.6 to 16 pixels in the smaller image. Finer points are not measured.
- Both detectors keep the same number of their strongest points in both images: 500, or as many as
  the poorest of the four sets has.
- Points are paired one to one, where the discs' intersection over union is at least 0.6. Discs are
  not enlarged to a common size first, so this is stricter on small points than the usual protocol.
- VLFeat has its defaults, except that its peak threshold is lowered to ours.
"""

import argparse
import ctypes
import os
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from softbow.descriptors import harris_laplace

CHANGES = [(15, 1), (30, 1), (45, 1), (0, 0.5), (0, 0.7), (0, 1.4), (30, 0.7)]
"""Degrees of rotation, and zoom."""
SCALES = (1.6, 16.0)
"""The scales compared, in pixels of the smaller image of a pair. Both detectors cover them."""
RADIUS = 3
"""Of a point's disc, in scales."""
LEAST_OVERLAP = 0.6
VL_COVDET_METHOD_HARRIS_LAPLACE = 4


def softbow_points(grey):
    """(n, 3) x, y and scale, strongest first, with the center of pixel i at i."""
    frames = harris_laplace.detect(grey, limit=grey.size)
    return (frames - [0.5, 0.5, 0]) / [1, 1, harris_laplace.MAGNIFICATION]


def vlfeat_points(grey):
    """The same from vl_covdet, with its defaults but for a threshold as low as ours."""
    vl = ctypes.CDLL("libvl.so.1")
    vl.vl_covdet_new.restype = ctypes.c_void_p
    vl.vl_covdet_get_num_features.restype = ctypes.c_uint64
    vl.vl_covdet_get_features.restype = ctypes.POINTER(ctypes.c_float)
    detector = ctypes.c_void_p(vl.vl_covdet_new(VL_COVDET_METHOD_HARRIS_LAPLACE))
    vl.vl_covdet_set_peak_threshold(detector, ctypes.c_double(harris_laplace.THRESHOLD))
    height, width = map(ctypes.c_uint64, grey.shape)
    vl.vl_covdet_put_image(detector, grey.ctypes.data_as(ctypes.c_void_p), width, height)
    vl.vl_covdet_detect(detector)
    # VlCovDetFeature is x, y, a11, a12, a21, a22, the peak score and three other scores.
    shape = (vl.vl_covdet_get_num_features(detector), 10)
    features = np.ctypeslib.as_array(vl.vl_covdet_get_features(detector), shape).astype(float)
    vl.vl_covdet_delete(detector)
    return features[np.argsort(-features[:, 6], kind="stable"), :3]


def change(grey, degrees, zoom):
    """The rotated and rescaled image, whole, and the 2x3 matrix that takes points to it."""
    height, width = grey.shape
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, zoom)
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ matrix[:, :2].T
    matrix[:, 2] = -corners.min(axis=0)
    size = np.ceil(np.ptp(corners, axis=0)).astype(int)
    if zoom < 1:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.5 * np.sqrt(zoom**-2 - 1))
    warped = cv2.warpAffine(
        grey, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return np.round(warped.clip(0, 1) * 255) / 255, matrix


def mapped_back(points, matrix, zoom):
    xy = (points[:, :2] - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    return np.column_stack([xy, points[:, 2] / zoom])


def comparable(points, shape, zoom):
    """The points whose discs lie inside the original, at scales that both images can show."""
    xy, scale = points[:, :2], points[:, 2]
    margin = np.minimum(xy, np.array(shape[::-1]) - 1 - xy).min(axis=1)
    smaller = scale * min(zoom, 1)
    return points[(margin >= RADIUS * scale) & (smaller >= SCALES[0]) & (smaller <= SCALES[1])]


def overlaps(first, second):
    """Intersection over union of every pair of discs."""
    a, b = RADIUS * first[:, 2:], RADIUS * second[:, 2]
    d = np.maximum(cdist(first[:, :2], second[:, :2]), 1e-9)

    def segment(own, other):
        angle = np.arccos(np.clip((d**2 + own**2 - other**2) / (2 * d * own), -1, 1))
        return own**2 * (angle - np.sin(2 * angle) / 2)

    shared = segment(a, b) + segment(b, a)
    return shared / (np.pi * (a**2 + b**2) - shared)


def repeatability(first, second):
    """The share of points that can be paired one to one with an overlapping point."""
    partners = maximum_bipartite_matching(csr_array(overlaps(first, second) >= LEAST_OVERLAP))
    return np.mean(partners >= 0)


def measure(grey, most):
    """For each change: the number of points compared, our repeatability, and VLFeat's."""
    detectors = (softbow_points, vlfeat_points)
    originals = [detect(grey) for detect in detectors]
    for degrees, zoom in CHANGES:
        warped, matrix = change(grey, degrees, zoom)
        changed = [mapped_back(detect(warped), matrix, zoom) for detect in detectors]
        sets = [comparable(points, grey.shape, zoom) for points in (*originals, *changed)]
        n = min(most, *map(len, sets))
        yield n, repeatability(sets[0][:n], sets[2][:n]), repeatability(sets[1][:n], sets[3][:n])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=6, help="how many, evenly spaced")
    parser.add_argument("--points", type=int, default=500, help="the most points compared")
    options = parser.parse_args()
    paths = sorted(Path(os.environ.get("SOFTBOW_DATA", ""), "flowers17/jpg").glob("*.jpg"))
    if not paths:
        parser.error("$SOFTBOW_DATA/flowers17/jpg has no images. Set SOFTBOW_DATA.")
    rows = []
    for index in np.linspace(0, len(paths) - 1, options.images).astype(int):
        grey = cv2.imread(str(paths[index]), cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255
        rows.append(list(measure(grey, options.points)))
    print("| rotation | zoom | points | softbow | VLFeat |\n| --- | --- | --- | --- | --- |")
    for (degrees, zoom), (n, ours, theirs) in zip(CHANGES, np.mean(rows, axis=0), strict=True):
        print(f"| {degrees}° | {zoom} | {n:.0f} | {ours:.1%} | {theirs:.1%} |")


if __name__ == "__main__":
    main()
