import numpy as np
import pytest


def unit_rows(rng, count):
    rows = rng.random((count, 12)) ** 3
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def values(rng):
    return unit_rows(rng, 150)


@pytest.fixture
def words(rng):
    return unit_rows(rng, 43)
