import os
import platform
import subprocess
import sys

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from skimage import data as photos

from softbow.api.functions import dense_sift
from softbow.codebooks import KMeans
from softbow.codebooks.codebook import Codebook, Query
from softbow.coding import SuperVector, Vlad
from softbow.neighbors import scan
from softbow.neighbors.packing import PackedWords
from tests.reference import learn


@pytest.fixture(params=[None, np.int32, np.int16], ids=["floats", "quads", "pairs"])
def sums(request, monkeypatch):
    """Search as each kind of CPU does, whatever this one is."""
    monkeypatch.setattr(scan, "integer_sums", lambda: request.param)
    return request.param


def search(values, words, k, exact=False):
    codebook = Codebook({"words": words})
    found, distances = Query(codebook, values).nearest(k, exact=exact)
    return found, distances * codebook.scale**2


def equal_sets(values, words, k):
    expected = np.argsort(cdist(values, words), axis=1)[:, :k]
    return (np.sort(search(values, words, k)[0]) == np.sort(expected)).all(axis=1).mean()


def assert_nearest(values, words, k, exact=False):
    """Compare distances, so that ties may fall either way."""
    found, distances = search(values, words, k, exact)
    truth = cdist(values, words, "sqeuclidean")
    least, rounding = np.sort(truth, axis=1)[:, :k], 1e-9 * truth.mean()
    assert_allclose(np.take_along_axis(truth, found, axis=1), least, rtol=1e-3, atol=rounding)
    assert_allclose(distances, least, rtol=1e-3, atol=rounding)
    assert (np.diff(np.sort(found)) > 0).all()


def sift_and_words(images, size):
    values = np.vstack([dense_sift(image, step=12)[0] for image in images])
    values = np.random.default_rng(0).permutation(values)
    return values[:3000], learn(KMeans(size=size, steps=2), [values[3000:]], seed=0)["words"]


@pytest.fixture(scope="module")
def photo_sift():
    return sift_and_words([photos.camera(), photos.brick(), photos.grass(), photos.coffee()], 500)


@pytest.fixture(scope="module")
def scene_sift(data):
    paths = sorted(data.glob("scene15/*/*.jpg"))[::150]
    return sift_and_words([cv2.imread(str(path)) for path in paths], 1000)


@pytest.mark.parametrize(
    ("count", "size", "dimensions", "k"),
    [
        (1, 1, 1, 1),
        (31, 11, 2, 5),
        (33, 129, 3, 1),
        (70, 131, 130, 5),
        (70, 256, 17, 40),
        (5, 300, 5, 200),
        (5, 140, 2000, 3),
        (3, 70_000, 4, 2),
    ],
)
def test_any_shape_equals_brute_force(rng, sums, count, size, dimensions, k):
    values, words = (rng.normal(size=(n, dimensions)).astype(np.float32) for n in (count, size))
    assert_array_equal(search(values, words, k)[0], np.argsort(cdist(values, words))[:, :k])
    assert_nearest(values, words, k)


@pytest.mark.parametrize("source", ["photo_sift", "scene_sift"])
@pytest.mark.parametrize("k", [1, 5])
def test_neighbor_sets_of_real_sift_are_the_exact_ones(request, sums, source, k):
    assert equal_sets(*request.getfixturevalue(source), k) >= (0.999 if sums else 1)


@pytest.mark.parametrize("coding", [Vlad(), SuperVector()], ids=lambda coding: coding.kind)
def test_residuals_go_to_the_nearer_of_two_nearly_tied_words(rng, sums, coding):
    words = rng.normal(size=(256, 80)).astype(np.float32)
    nearer = rng.integers(256, size=20_000)
    both = words[nearer] + words[nearer - 1]
    sides = words[nearer] - words[nearer - 1]
    outward = both - sides * (np.vecdot(both, sides) / np.vecdot(sides, sides))[:, None]
    values = both / 2 + outward / 4 + sides / 50_000
    assert_array_equal(coding.encode(Query(Codebook({"words": words}), values)).words, nearer)


HARD_DATA = {
    "one huge dimension": lambda rng, rows: rows * np.r_[1000, np.ones(63)],
    "far tight clusters": lambda rng, rows: rows + 1000 * rng.integers(2, size=(len(rows), 1)),
    "norms far apart": lambda rng, rows: rows * 10 ** rng.uniform(-2, 2, (len(rows), 1)),
    "heavy tails": lambda rng, rows: rng.standard_cauchy(rows.shape),
    "signs": lambda rng, rows: np.sign(rows),
    "rank one": lambda rng, rows: np.tile(rows[:, :1], 64),
    "two repeated columns": lambda rng, rows: np.repeat(rows[:, :2], 32, axis=1),
    "sparse": lambda rng, rows: rows * (rng.random(rows.shape) < 0.03),
    "duplicates": lambda rng, rows: rows[rng.integers(10, size=len(rows))],
    "all equal": lambda rng, rows: np.ones_like(rows),
}


@pytest.mark.parametrize("kind", HARD_DATA)
@pytest.mark.parametrize("k", [1, 5])
def test_data_that_rounds_badly_stays_right(rng, sums, kind, k):
    rows = HARD_DATA[kind](rng, rng.normal(size=(500, 64))).astype(np.float32)
    assert_nearest(rows[:250], rows[200:], k)


@pytest.mark.parametrize("integers", [np.int32, np.int16])
@pytest.mark.parametrize("dimensions", [2, 7, 128, 1024])
def test_integer_sums_do_not_overflow_for_parallel_vectors(rng, integers, dimensions):
    words = rng.choice(np.float32([-1, 1]), (8, dimensions))
    words[0], words[1, 2:] = 1, 0
    values = np.vstack([words, -words])
    keys, mask, _ = PackedWords(words, integers).shortlists(values, 8)
    keys = keys[0, :, :16].T
    expected = np.take_along_axis(cdist(values, words, "sqeuclidean"), keys & mask, axis=1)
    assert_allclose(keys.view(np.float32), expected, atol=0.1 * dimensions)


def test_exact_search_never_rounds(monkeypatch, sums, photo_sift):
    monkeypatch.delattr(PackedWords, "_round")
    assert_nearest(photo_sift[0][:300], photo_sift[1], 5, exact=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_search_compiled_for_a_cpu_with_no_wide_vectors_equals_brute_force():
    script = """if True:
        import numpy as np
        from softbow.neighbors import nearest
        from softbow.neighbors import scan
        from softbow.neighbors.packing import PackedWords
        assert scan.integer_sums() is None
        values, words = np.random.default_rng(0).normal(size=(2, 150, 9)).astype(np.float32)
        found = nearest.search(values, words, 3, [np.int16], lambda sums: PackedWords(words, sums))
        expected = np.argsort(np.linalg.norm(values[:, None] - words, axis=2))[:, :3]
        assert (found.words == expected).all()
    """
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | target, check=True)
