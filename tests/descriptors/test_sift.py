import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from softbow.api.functions import dense_sift
from softbow.core.errors import InputError
from softbow.descriptors.sift import DenseSift, OpponentSift
from tests import reference


@pytest.fixture
def image(rng):
    """48x64, with contrast that falls to nothing toward the left."""
    texture = gaussian_filter(rng.normal(size=(48, 64)), 1) * np.linspace(0, 1, 64) ** 4
    return ((texture - texture.min()) / np.ptp(texture)).astype(np.float32)


@pytest.mark.parametrize(
    ("patch", "step"), [(16, 8), (16, 4), (4, 3), (5, 7), (13, 5), (18, 1), (24, 30), (48, 8)]
)
def test_any_patch_and_step_equal_the_naive_sift(image, patch, step):
    values, xy = dense_sift(image, patch, step)
    expected, centers = reference.dense_sift(image, patch, step)
    assert_allclose(values, expected, atol=1e-4)
    assert_array_equal(xy, centers)
    assert len(values) == DenseSift(patch=patch, step=step).expected_count(64, 48)


@pytest.mark.parametrize("shape", [(4, 4), (5, 33), (31, 17), (20, 97)])
def test_any_image_size_equals_the_naive_sift(rng, shape):
    image = rng.random(shape, np.float32)
    image /= image.max()
    assert_allclose(dense_sift(image, 4, 2)[0], reference.dense_sift(image, 4, 2)[0], atol=1e-4)


@pytest.mark.parametrize(("patch", "step"), [(16, 8), (5, 7)])
def test_forward_differences_equal_the_naive_sift(image, patch, step):
    values = DenseSift(patch=patch, step=step, gradient="forward").unrounded(image)[0]
    assert_allclose(values, reference.dense_sift(image, patch, step, forward=True)[0], atol=1e-4)


def test_64_by_48_gives_35_descriptors_of_norm_at_most_1(image):
    values, xy = dense_sift(image)
    assert (values.shape, xy.shape, values.dtype) == ((35, 128), (35, 2), np.float32)
    norms = np.linalg.norm(values, axis=1)
    assert 0.999 < norms.max() <= 1
    assert norms.min() < 0.5


@pytest.mark.parametrize("level", [0, 1, 128, 254])
@pytest.mark.parametrize("off", [0, 1])
def test_flat_image_gives_zeros_even_with_one_pixel_off(level, off):
    image = np.full((48, 64), level, np.uint8)
    image[20, 30] += off
    assert_array_equal(dense_sift(image)[0], np.zeros((35, 128)))


def test_one_level_is_flat_in_a_float_image_too():
    image = np.full((48, 64), 0.5, np.float32)
    image[20, 30] += 1 / 255
    assert not DenseSift().describe(image).values.any()


def test_image_smaller_than_a_patch_gives_no_descriptors(image):
    values, xy = dense_sift(image[:8])
    assert (values.shape, xy.shape) == ((0, 128), (0, 2))


def test_type_bands_and_layout_of_pixels_do_not_matter(image):
    pixels = (image * 255).astype(np.uint8)
    frozen = np.asfortranarray(pixels / 255)
    frozen.flags.writeable = False
    for same in (pixels * np.uint16(257), np.dstack([pixels] * 3), frozen):
        assert_allclose(dense_sift(same)[0], dense_sift(pixels)[0], atol=1e-4)


def test_coarser_scales_follow_the_finest_and_are_blurred(image):
    values, xy = dense_sift(image, patch=[16, 32], step=[8, 16])
    blurred = gaussian_filter(image, np.sqrt(32**2 - 16**2) / 24, mode="nearest")
    expected, centers = reference.dense_sift(blurred, 32, 16)
    assert_array_equal(values[:35], dense_sift(image)[0])
    assert_allclose(values[35:], expected, atol=1e-3)
    assert_array_equal(xy[35:], centers)


def test_stored_bytes_are_the_nearest_to_the_values(image):
    stored = DenseSift().describe(image).floats()
    assert_allclose(stored, dense_sift(image)[0].clip(0, 255 / 512), atol=1.001 / 1024)


def test_opponent_sift_of_a_grey_image_is_grey_sift_in_its_last_third(rng):
    image = rng.random((32, 32), np.float32)
    values = OpponentSift().unrounded(image)[0]
    assert_allclose(values[:, :256], 0, atol=1e-5)
    assert_allclose(values[:, 256:], DenseSift().unrounded(image)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": "a.jpg"}, "image: expected pixels"),
        ({"image": np.ones(9)}, r"image: .*\(h, w\)"),
        ({"image": np.full((20, 20), np.nan)}, "image: .*NaN"),
        ({"patch": 3}, "patch: .*at least 4"),
        ({"patch": 7.5}, "patch: .*integer"),
        ({"step": 0}, "step: .*greater than 0"),
        ({"step": (4, 8)}, "step: give one step"),
    ],
)
def test_bad_argument_is_named(image, arguments, message):
    with pytest.raises(InputError, match=message):
        dense_sift(**{"image": image} | arguments)


def test_with_all_of_its_votes_shared_a_negative_has_the_same_descriptors(rng):
    image = rng.random((40, 40), np.float32)
    for opposite, alike in (0.0, False), (1.0, True):
        sift = DenseSift(opposite=opposite)
        found, negative = (sift.describe(pixels).floats() for pixels in (image, 1 - image))
        assert np.allclose(found, negative, atol=0.01) == alike
