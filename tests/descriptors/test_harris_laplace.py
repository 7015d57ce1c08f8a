import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial import KDTree

from softbow.descriptors import harris_laplace
from softbow.descriptors.harris_laplace import MAGNIFICATION, SCALES, detect


def blob(x, y, sigma, size=192):
    rows, columns = np.mgrid[:size, :size] + 0.5
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2)).astype(np.float32)


@pytest.fixture
def texture(rng):
    noise = sum(s * ndimage.gaussian_filter(rng.normal(size=(128, 192)), s) for s in (1.5, 3, 6))
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


@pytest.mark.parametrize("sigma", [2, 3.3, 5, 8, 13])
@pytest.mark.parametrize("dark", [False, True])
def test_a_blob_is_found_at_its_center_and_scale(sigma, dark):
    image = blob(90.3, 101.8, sigma)
    ((x, y, side),) = detect(1 - image if dark else image, limit=1)
    assert_allclose([x, y], [90.3, 101.8], atol=0.1 * sigma)
    assert side / MAGNIFICATION == pytest.approx(sigma, rel=0.1)


def test_points_of_a_level_are_the_harris_maxima_with_a_laplacian_extremum(texture):
    stack = next(harris_laplace._octaves(texture))
    response = harris_laplace._harris(stack[2], SCALES[2])
    laplacians = [ndimage.laplace(stack[k].astype(float)) * SCALES[k] ** 2 for k in (1, 2, 3)]
    maxima = (response == ndimage.maximum_filter(response, 3)) & (
        response > harris_laplace.THRESHOLD
    )
    expected = []
    for i, j in np.argwhere(maxima[2:-2, 2:-2]) + 2:
        slopes = np.gradient(response[i - 1 : i + 2, j - 1 : j + 2].astype(float))
        hessian = np.array([[np.gradient(s)[a][1, 1] for a in (0, 1)] for s in slopes])
        # np.gradient is one-sided at the ends, which halves the second differences.
        step = -np.linalg.solve(hessian * (1 + np.eye(2)), [s[1, 1] for s in slopes])
        y, x = i + step[0], j + step[1]
        profile = np.ravel([ndimage.map_coordinates(v, [[y], [x]], order=1) for v in laplacians])
        if abs(step).max() < 1 and np.argmax(profile * profile[1]) == 1:
            a, b, _ = np.polyfit(np.log(SCALES[1:4]), profile, 2)
            variance = np.exp(-b / a) - harris_laplace.SAMPLING_VARIANCE
            expected.append([x + 0.5, y + 0.5, MAGNIFICATION * np.sqrt(variance)])
    assert len(expected) > 20
    assert_allclose(harris_laplace._select(response, stack, 2)[:, :3], expected, atol=0.01)


def test_points_turn_with_the_image(texture):
    x, y, side = detect(texture, limit=10_000).T
    turned = detect(np.rot90(texture), limit=10_000)
    distances, _ = KDTree(turned).query(np.column_stack([y, texture.shape[1] - x, side]))
    assert len(x) == len(turned) > 100
    assert distances.max() < 0.05


def test_the_limit_keeps_the_strongest(texture):
    assert_array_equal(detect(texture, limit=30), detect(texture, limit=10_000)[:30])
    image = 0.3 * blob(50, 50, 4) + blob(140, 130, 4)
    assert_allclose(detect(image, limit=1)[0, :2], [140, 130], atol=0.5)


def test_a_dark_image_keeps_its_strongest_points(texture):
    assert_allclose(detect(texture / 16, limit=50), detect(texture, limit=50), atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (3, 200)])
def test_a_tiny_image_has_no_points(rng, shape):
    frames = detect(rng.random(shape, np.float32), limit=10)
    assert (frames.shape, frames.dtype) == ((0, 3), np.float32)


def test_neither_a_pixel_one_level_off_nor_a_straight_edge_is_a_point():
    image = np.full((64, 80), 0.5, np.float32)
    image[30, 30] += 1 / 255
    assert len(detect(image, limit=10)) == 0
    image[:, 60:] = 1
    assert len(detect(image, limit=10)) == 0


def test_photographs_average_about_the_2300_points_of_the_paper(data):
    paths = sorted((data / "flowers17/jpg").glob("*.jpg"))[::100]
    images = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) / np.float32(255) for path in paths)
    counts = [len(detect(grey, limit=100_000)) for grey in images]
    assert np.mean(counts) == pytest.approx(2300, rel=0.25)
