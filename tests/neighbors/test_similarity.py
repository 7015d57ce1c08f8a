import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from softbow.neighbors.similarity import channel_gains, compact_embedding, most_similar, sketch


def test_a_search_in_chunks_equals_a_sort_of_all_products(rng):
    queries, rows = rng.normal(size=(4, 6)), rng.normal(size=(50, 6))
    rows[7] = np.nan
    indices, values = most_similar(queries, np.array_split(rows, 17), 5)
    assert_array_equal(indices, np.argsort(-queries @ rows.T)[:, :5])
    assert_allclose(values, np.take_along_axis(queries @ rows.T, indices, 1))


def test_compact_vectors_keep_the_weighted_cosines_of_centered_signatures(rng):
    signatures = (rng.normal(size=(300, 8)) @ rng.normal(size=(8, 40_000))).astype(np.float32) + 5
    gains = channel_gains([(0, 10_000, 4.0), (10_000, 40_000, 0.25)], 40_000)
    found = compact_embedding(sketch(signatures, gains), gains, 16).vectors(signatures)
    exact = (signatures - signatures.mean(axis=0)) * np.repeat([2, 0.5], [10_000, 30_000])
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    assert_allclose(found @ found.T, exact @ exact.T, atol=0.04)
