import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softbow.descriptors import segments
from softbow.descriptors.segments import Segments, describe_pairs


def mosaic(rng, height=120, width=160):
    tiles = rng.random((6, 8, 3), np.float32)
    return cv2.resize(tiles, (width, height), interpolation=cv2.INTER_NEAREST)


def painted(labels, lightness):
    lab = np.zeros((2 * labels.shape[0], 2 * labels.shape[1], 3), np.float32)
    lab[..., 0] = np.array(lightness)[labels].repeat(2, 0).repeat(2, 1)
    return lab


def test_each_pair_of_adjacent_regions_has_one_frame_on_its_boundary():
    labels = np.array([[0, 1, 1], [2, 3, 3]]).repeat(10, 0).repeat(10, 1)
    _, frames = describe_pairs(painted(labels, [80, 60, 40, 20]), labels)
    expected = [[10, 5, 300**0.5], [5, 10, 200**0.5], [20, 10, 20], [10, 15, 300**0.5]]
    assert_allclose(frames, expected)


@pytest.mark.parametrize("direction", range(8))
def test_the_boundary_points_from_the_lighter_region_to_the_darker(direction):
    y, x = np.mgrid[:40, :40] - 19.5
    angle = direction * np.pi / 4
    labels = (x * np.cos(angle) + y * np.sin(angle) > 0.1).astype(int)
    (values,), _ = describe_pairs(painted(labels, [80, 20]), labels)
    assert 4 * values[direction] ** 2 > 0.95


def test_the_numbering_of_regions_does_not_matter(rng):
    labels = np.arange(12).reshape(3, 4).repeat(5, 0).repeat(5, 1)
    lab = rng.uniform(0, 100, (30, 40, 3)).astype(np.float32)
    values, frames = describe_pairs(lab, labels)
    others, other_frames = describe_pairs(lab, rng.permutation(12)[labels])
    assert_allclose(others[np.lexsort(other_frames.T)], values[np.lexsort(frames.T)], atol=1e-9)


def test_region_sums_equal_sums_of_triangular_weights(rng):
    labels = rng.integers(3, size=(6, 7))
    lab = rng.uniform(-110, 110, (12, 14, 3)).astype(np.float32)
    magnitude = rng.random((12, 14), np.float32)
    angle = rng.uniform(-np.pi, np.pi, (12, 14)).astype(np.float32)
    lightness, texture, color = segments._region_sums(lab, magnitude, angle, labels)
    centers = np.linspace(segments.COLOR_LOW, segments.COLOR_HIGH, 8).T
    for region in range(3):
        mask = labels.repeat(2, 0).repeat(2, 1) == region
        turns = np.angle(np.exp(1j * (angle[mask][:, None] - np.arange(8) * np.pi / 4)))
        gradients = magnitude[mask] @ np.maximum(0, 1 - abs(turns) / (np.pi / 4))
        colors = [
            np.interp(lab[mask][:, c], centers[c], peak).sum()
            for c in range(3)
            for peak in np.eye(8)
        ]
        assert lightness[region] == pytest.approx(lab[mask][:, 0].sum(), abs=1e-2)
        assert_allclose(texture[region], [*gradients, segments.SMOOTH * mask.sum()], atol=1e-4)
        assert_allclose(color[region], colors, atol=1e-3)


def test_descriptors_are_repeatable_bytes_of_unit_length(rng):
    image = mosaic(rng)
    found = Segments().describe(image)
    assert found.values.dtype == np.uint8
    assert found.values.shape == (len(found.frames), Segments().dimensions)
    assert len(found.values) > 100
    assert_allclose(np.linalg.norm(found.floats(), axis=1), 1, atol=0.01)
    assert_array_equal(Segments().describe(image.copy()).values, found.values)


def test_frames_are_in_pixels_of_the_image_at_every_scale():
    image = np.zeros((400, 600, 3), np.float32)
    image[:, 200:, 0] = 1
    frames = Segments().describe(image).frames
    assert len(frames) >= len(segments.AREAS)
    # Blur turns the edge into strips: two pixels of the coarsest scale, and one that it cuts.
    pixel = np.sqrt(400 * 600 / segments.AREAS[-1])
    assert_allclose(frames[:, 0], 200, atol=3 * pixel)
    assert frames[:, 0].mean() == pytest.approx(200, abs=2)
    assert_allclose(frames[:, 1], 200, atol=0.01)


def test_a_grey_image_equals_its_rgb_copy(rng):
    grey = mosaic(rng)[..., 0]
    values = Segments().describe(grey).values
    assert len(values) > 0
    assert_array_equal(values, Segments().describe(np.dstack([grey] * 3)).values)


def test_a_flat_image_with_a_pixel_one_level_off_has_no_descriptor():
    image = np.full((90, 70, 3), 0.5, np.float32)
    image[40, 40] += 1 / 255
    found = Segments().describe(image)
    assert (found.values.shape, found.frames.shape) == ((0, Segments().dimensions), (0, 3))


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (1, 300), (300, 2)])
def test_tiny_and_thin_images_give_only_valid_descriptors(rng, shape):
    found = Segments().describe(rng.random((*shape, 3), np.float32))
    assert found.values.shape[1] == Segments().dimensions
    assert_allclose(np.linalg.norm(found.floats(), axis=1), 1, atol=0.01)
    assert np.all((found.positions() > 0) & (found.positions() < 1))


def test_the_estimated_count_is_near_that_of_a_photograph(data):
    image = cv2.imread(str(data / "flowers17/jpg/image_0002.jpg"))[..., ::-1] / np.float32(255)
    found = Segments().describe(image)
    assert len(found.values) == pytest.approx(Segments().expected_count(*found.extent), rel=0.3)
