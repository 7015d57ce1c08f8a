from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2lab

from softbow.descriptors.color_moments import DEVIATION_GAIN, GAINS, OFFSETS, ColorMoments


def naive(lab, x, y, patch):
    left, top, side = int(x - patch / 2), int(y - patch / 2), int(np.ceil(patch / 4))
    for i, j in product(range(4), repeat=2):
        cell = lab[top + int(i * patch / 4) :, left + int(j * patch / 4) :][:side, :side]
        yield from OFFSETS + GAINS * cell.mean(axis=(0, 1))
        yield from np.minimum(DEVIATION_GAIN * GAINS * cell.std(axis=(0, 1)), 255)


@pytest.mark.parametrize(("patch", "step"), [(16, 8), (4, 13), (18, 7), ((12, 27), (9, 5))])
def test_values_are_the_scaled_moments_of_each_cell(rng, patch, step):
    image = rng.random((39, 50, 3), np.float32)
    descriptor = ColorMoments(patch=patch, step=step)
    found = descriptor.describe(image)
    assert found.values.dtype == np.uint8
    assert found.values.shape == (descriptor.expected_count(50, 39), descriptor.dimensions)
    lab = rgb2lab(image)
    # Half a byte is rounding, and OpenCV interpolates L*a*b* from a table.
    assert_allclose(found.values, [list(naive(lab, *frame)) for frame in found.frames], atol=1.5)


def test_the_corners_of_the_rgb_cube_are_unclipped_and_near_unit_length():
    for color in product([0, 1], repeat=3):
        found = ColorMoments().describe(np.full((16, 16, 3), color, np.float32))
        means, deviations = found.values.reshape(16, 2, 3).swapaxes(0, 1)
        assert_allclose(means[0], OFFSETS + GAINS * rgb2lab(np.array(color, float)), atol=0.6)
        assert not deviations.any()
        assert 0.5 < np.linalg.norm(found.floats()) < 2


def test_a_grey_image_equals_its_rgb_copy(rng):
    grey = rng.random((32, 40), np.float32)
    describe = ColorMoments().describe
    assert_array_equal(describe(grey).values, describe(np.dstack([grey] * 3)).values)


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (8, 40), (40, 8)])
def test_an_image_smaller_than_a_patch_has_no_descriptor(shape):
    found = ColorMoments().describe(np.ones((*shape, 3), np.float32))
    assert (found.values.shape, found.frames.shape) == ((0, 96), (0, 3))


@pytest.mark.parametrize("bands", [2, 5])
def test_other_bands_give_their_own_means_and_deviations(rng, bands):
    image = rng.random((16, 16, bands), np.float32) / 2
    cells = image.reshape(4, 4, 4, 4, bands)
    expected = np.concatenate([1 + 254 * cells.mean((1, 3)), 3 * 254 * cells.std((1, 3))], axis=2)
    assert np.abs(ColorMoments().describe(image).values - expected.reshape(1, -1)).max() < 0.51
