import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.descriptors import grid_sift, point_sift
from softbow.descriptors.sift import DenseSift


def naive(plane, x, y, side):
    while side > 16 * np.sqrt(2):
        plane = np.pad(plane, [(0, n % 2) for n in plane.shape], mode="edge")
        plane = plane.reshape(len(plane) // 2, 2, -1, 2).mean(axis=(1, 3))
        x, y, side = x / 2, y / 2, side / 2
    dy, dx = (slope[1:-1, 1:-1] for slope in np.gradient(np.pad(plane, 1, mode="edge")))
    turns = np.angle((dx + 1j * dy)[..., None] * np.exp(-1j * np.arange(8) * np.pi / 4))
    votes = np.hypot(dx, dy)[..., None] * np.maximum(0, 1 - abs(turns) / (np.pi / 4))
    cell = side / 4
    centers = cell * (np.arange(4)[:, None] - 1.5)
    down, across = (
        np.maximum(0, 1 - abs(np.arange(n) + 0.5 - middle - centers) / cell) / cell
        for n, middle in zip(plane.shape, (y, x), strict=True)
    )
    return np.einsum("iy,jx,yxk->ijk", down, across, votes).ravel() * side / 16


@pytest.mark.parametrize("shape", [(61, 83), (64, 48), (1, 9), (5, 1)])
def test_histograms_equal_the_naive_sums_inside_and_outside_the_plane(rng, shape):
    plane = rng.random(shape, np.float32)
    xy = rng.uniform(-20, np.add(shape[::-1], 20), (60, 2))
    frames = np.column_stack([xy, np.geomspace(5, 200, 60)]).astype(np.float32)
    expected = [naive(plane, *frame) for frame in frames]
    assert_allclose(point_sift.histograms(plane, frames), expected, atol=1e-4)


@pytest.mark.parametrize("patch", [8, 16, 21])
def test_small_patches_equal_those_of_the_grid(rng, patch):
    plane = rng.random((45, 58), np.float32)
    frames = DenseSift(patch=patch, step=7).frames(58, 45)
    expected = grid_sift.histograms(plane, patch, 7)
    assert_allclose(point_sift.histograms(plane, frames), expected, atol=1e-4)


@pytest.mark.parametrize("side", [16, 27, 50, 130])
def test_a_ramp_gives_its_rise_over_a_sixteenth_of_the_patch(side):
    plane = np.repeat(np.arange(256, dtype=np.float32)[:, None] / 256, 256, axis=1)
    values = point_sift.histograms(plane, np.array([[128.3, 127.6, side]], np.float32))
    expected = np.tile(np.eye(8)[2], 16) * side / 16 / 256
    # The samples of a triangle sum to 1 within 1 / (2 cell)^2 on each axis.
    cell = side / 4 / 2 ** round(np.log2(side / 16))
    assert_allclose(values[0], expected, rtol=(1 + 1 / (2 * cell) ** 2) ** 2 - 1, atol=1e-6)


def test_no_frames_give_no_rows():
    assert point_sift.histograms(np.ones((9, 9)), np.empty((0, 3), np.float32)).shape == (0, 128)
