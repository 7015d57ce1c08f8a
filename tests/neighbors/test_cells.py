import numpy as np
import pytest

from softbow.neighbors import cells
from softbow.neighbors.cells import Cells


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype("f4")


@pytest.mark.parametrize(("least", "most"), [(0.9, 50), (0.5, 4), (-1, 1)])
@pytest.mark.parametrize("tile", [7, 1024])
def test_among_few_vectors_it_equals_trying_all(rng, monkeypatch, least, most, tile):
    monkeypatch.setattr(cells, "TILE", tile)
    vectors, queries = unit(rng.normal(size=(400, 5))), unit(rng.normal(size=(30, 3, 5)))
    listed = np.arange(20, 400)
    found = Cells.of(vectors, listed).nearest(queries, least, most)
    for near, best in zip(found, (queries @ vectors[listed].T).max(axis=1), strict=True):
        order = np.argsort(-best)[:most]
        assert near.tolist() == listed[order[best[order] >= least]].tolist()


def test_among_many_a_close_vector_is_found_in_a_few_small_cells(rng):
    vectors = unit(rng.normal(size=(20_000, 16)))
    index = Cells.of(vectors, np.arange(len(vectors)))
    queries = unit(vectors[:500] + 0.02 * rng.normal(size=(500, 16)))
    assert [near[0] for near in index.nearest(queries[:, None], 0.9, 3)] == list(range(500))
    assert max(map(len, index.members)) < len(vectors) / 40


def test_more_equal_vectors_than_are_asked_for_still_give_so_many(rng):
    vectors = unit(np.vstack([np.ones((60, 8)), rng.normal(size=(60, 8))]))
    [near] = Cells.of(vectors, np.arange(120)).nearest(vectors[None, :1], 0.99, 5)
    assert (len(near), near.max() < 60) == (5, True)


def test_no_listed_vector_gives_no_match():
    vectors = np.zeros((3, 4), "f4")
    found = Cells.of(vectors, np.arange(0)).nearest(vectors[:, None], 0.9, 5)
    assert [len(near) for near in found] == [0, 0, 0]
