import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from softbow.codebooks import Dictionary, GaussianMixture, KMeans, RandomWords, WordsFromFile
from softbow.codebooks.codebook import Codebook, Query
from softbow.codebooks.lasso import sparse_codes
from softbow.core.errors import InputError
from tests import reference
from tests.reference import learn

LEARNERS = [
    KMeans(size=8),
    RandomWords(size=8),
    Dictionary(size=8, steps=3),
    *(GaussianMixture(size=8, covariance=form) for form in ("shared", "spherical", "diagonal")),
]


def blobs(rng, count=2000, centers=8, spread=0.3):
    means = rng.normal(size=(centers, 6))
    noise = spread * rng.normal(size=(count, 6))
    return (means[rng.integers(centers, size=count)] + noise).astype(np.float32)


def last_step(learner, state, values):
    step = learner.step_count() - 1
    shards = np.array_split(values, 3)
    return learner.update(state, [learner.statistics(state, part, step) for part in shards], step)


def error(values, words):
    return reference.squared_distances(values, words).min(axis=1).mean()


def test_last_kmeans_step_moves_each_word_to_the_mean_of_its_descriptors(rng):
    values = blobs(rng)
    owners = reference.nearest(values, values[:8], 1)[:, 0]
    words = last_step(KMeans(size=8), {"words": values[:8]}, values)["words"]
    assert_allclose(words, [values[owners == word].mean(axis=0) for word in range(8)], atol=1e-5)


def test_kmeans_error_on_held_out_descriptors_is_that_of_lloyds_algorithm(rng):
    held, *shards = np.split(blobs(rng, 12000, centers=200), 4)
    theirs = cluster.KMeans(50, n_init=1, random_state=0).fit(np.vstack(shards)).cluster_centers_
    assert error(held, learn(KMeans(size=50), shards, 0)["words"]) < 1.02 * error(held, theirs)


def test_seeding_finds_every_small_far_cluster(rng):
    values = rng.normal(size=(1000, 6)).astype(np.float32)
    values[:6] += 1000 * np.eye(6)
    assert error(values[:6], KMeans(size=7).start(values, rng)["words"]) == 0


def test_empty_word_moves_to_the_worst_served_descriptor(rng):
    values = blobs(rng)
    values[777] = 9
    words = np.vstack([values[:7], np.full((1, 6), -99, np.float32)])
    assert_array_equal(last_step(KMeans(size=8), {"words": words}, values)["words"][7], values[777])


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("rows", [np.zeros((1, 6)), np.ones((1, 6)), np.eye(6)[:3]])
def test_fewer_distinct_descriptors_than_words_and_an_empty_shard_stay_finite(learner, rows):
    values = np.tile(rows, (20, 1)).astype(np.float32)
    state = learn(learner, [values[:9], values[:0], values[9:]], seed=0)
    assert state["words"].shape == (8, 6)
    assert all(np.isfinite(array).all() for array in state.values())


def test_kmeans_gives_each_of_a_few_distinct_descriptors_a_word():
    values = np.repeat(np.eye(6, dtype=np.float32), [90, 1, 1, 1, 1, 1], axis=0)
    assert error(values, learn(KMeans(size=8), [values], seed=0)["words"]) == 0


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_words_depend_on_the_seed_alone(rng, learner):
    shards = np.split(blobs(rng, 400), 2)
    first, again, other = (learn(learner, shards, seed)["words"] for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("learner", [KMeans(size=8), GaussianMixture(size=8)], ids=repr)
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_words_scale_with_the_descriptors(rng, learner, scale):
    values = blobs(rng, 400)
    scaled = learn(learner, [values * scale], 0)["words"]
    assert_allclose(scaled / scale, learn(learner, [values], 0)["words"], atol=1e-3)


@pytest.mark.parametrize("form", ["shared", "spherical", "diagonal"])
def test_em_step_equals_the_naive_one(rng, form):
    values = blobs(rng, 6000, centers=3, spread=0.8)
    shape = (4, 6 if form == "diagonal" else 1)
    variances = np.ones(shape) if form == "shared" else rng.uniform(0.7, 1.5, shape)
    priors = np.full(4, 0.25) if form == "shared" else np.array([0.1, 0.2, 0.3, 0.4])
    state = {"words": values[:4], "variances": variances, "priors": priors, "floor": np.zeros(6)}
    found = last_step(GaussianMixture(size=4, covariance=form), state, values)

    q = reference.memberships(values, values[:4], variances, priors)
    mass = q.sum(axis=0)[:, None]
    means = q.T @ values / mass
    expected = q.T @ values**2 / mass - means**2
    if form != "diagonal":
        expected = expected.mean(axis=1, keepdims=True)
    if form == "shared":
        expected = np.full(shape, (mass * expected).sum() / len(values))
    assert_allclose(found["words"], means, atol=1e-4)
    assert_allclose(found["variances"], expected, rtol=1e-3)
    assert_allclose(found["priors"], priors if form == "shared" else q.mean(axis=0), atol=1e-4)


def test_em_recovers_the_mixture_that_made_the_data(rng):
    means, deviations = np.array([[0, 0], [6, 6]]), np.array([[1, 0.5], [0.5, 2]])
    source = (rng.random(8000) < 0.7).astype(int)
    values = rng.normal(means[source], deviations[source]).astype(np.float32)
    state = learn(GaussianMixture(size=2), np.split(values, 4), seed=0)
    order = np.argsort(state["priors"])
    assert_allclose(state["priors"][order], [0.3, 0.7], atol=0.02)
    assert_allclose(state["words"][order], means, atol=0.1)
    assert_allclose(np.sqrt(state["variances"][order]), deviations, rtol=0.05)


def test_dictionary_has_unit_words_and_nears_the_objective_of_the_true_one(rng):
    truth = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    weights = rng.normal(size=(2000, 12)) * (rng.random((2000, 12)) < 0.2)
    values = (weights @ truth).astype(np.float32)

    def objective(words):
        codes = sparse_codes(Query(Codebook({"words": words}), values), 0.3).matrix(len(words))
        return ((values - codes @ words) ** 2).sum() + 0.3 * abs(codes).sum()

    words = learn(Dictionary(size=16, steps=30), np.split(values, 2), seed=0)["words"]
    assert_allclose(np.linalg.norm(words, axis=1), 1, rtol=1e-5)
    assert objective(words) < 1.05 * objective(truth)


def test_words_from_a_file(tmp_path):
    np.save(tmp_path / "words.npy", np.eye(3, dtype=int))
    assert_array_equal(WordsFromFile(path=str(tmp_path / "words.npy")).given()["words"], np.eye(3))


@pytest.mark.parametrize("content", [None, np.ones(3), np.ones((0, 3)), [[np.nan]], [["a"]]])
def test_bad_words_file_is_named(tmp_path, content):
    if content is not None:
        np.save(tmp_path / "words.npy", content)
    with pytest.raises(InputError, match=r"codebook\.path: .*words\.npy"):
        WordsFromFile(path=str(tmp_path / "words.npy")).given()
