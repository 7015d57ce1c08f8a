import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.neighbors import novelty
from softbow.neighbors.novelty import Novelty, measures, threshold

GAINS = np.ones(300, np.float32)


def signatures(count, rng):
    """Mix five fixed patterns, with noise."""
    patterns = np.random.default_rng(0).normal(size=(5, 300))
    return np.float32(rng.normal(size=(count, 5)) @ patterns + rng.normal(size=(count, 300)))


def fitted(rows, units=None):
    units = np.arange(len(rows)) if units is None else units
    return Novelty.from_arrays(Novelty.fit(GAINS, *measures(rows, GAINS), units).arrays())


def test_the_distance_is_a_gaussian_processes_deviation_over_that_of_units_left_out(rng):
    known, new, units = signatures(60, rng), signatures(20, rng), np.arange(60) // 3
    rows, queries = (measures(own, GAINS)[0].astype(float) for own in (known, new))
    ridge = novelty.RIDGE * (1 - (rows @ rows.T).mean())

    def deviations(queries, rows):
        inverse = np.linalg.inv(rows @ rows.T + ridge * np.eye(len(rows)))
        return np.sqrt([1 - products @ inverse @ products for products in queries @ rows.T])

    held_out = [deviations(rows[units == unit], rows[units != unit]) for unit in range(20)]
    expected = deviations(queries, rows) / threshold(np.concatenate(held_out))
    assert_allclose(fitted(known, units).of(new), expected, atol=0.005)


@pytest.mark.parametrize("count", [8, 20, 100])
def test_about_four_in_a_hundred_ordinary_items_are_novel_however_few_were_seen(count, rng):
    models = [fitted(signatures(count, rng)) for _ in range(60)]
    assert 0.01 < np.mean([model.of(signatures(100, rng)) > 1 for model in models]) < 0.06


def test_a_signature_of_few_words_is_novel_by_its_density_alone(rng):
    model, new = fitted(signatures(50, rng)).of_density_alone(), signatures(200, rng)
    assert (len(model.basis), np.sum(model.of(new) > 1)) == (1, 0)
    assert (model.of(new * (np.arange(300) < 100)) > 1).all()
