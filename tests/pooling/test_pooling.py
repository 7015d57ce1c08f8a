import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from softbow.codebooks.codebook import Codebook, Query
from softbow.coding import Hard, LocalityConstrained, Soft, Sparse
from softbow.model.encoder import CodebookEncoder
from softbow.pooling import POOLINGS, Average, Max, MixOrder, Presence, Sum
from softbow.pooling.pyramid import regions
from tests import reference

PYRAMID, GRIDS = [1, 2, 4, "3x1"], [(1, 1), (2, 2), (4, 4), (3, 1)]
FORMULAS = {
    Sum: lambda codes: codes.sum(axis=0),
    Average: lambda codes: codes.sum(axis=0) / max(len(codes), 1),
    Max: lambda codes: codes.max(axis=0, initial=0),
    Presence: lambda codes: 1 - np.prod(1 - codes, axis=0),
    MixOrder: lambda codes: np.sort(np.pad(codes, [(0, 9), (0, 0)]), axis=0)[::-1][:9],
}


def make_item(rng, count):
    """Descriptors that crowd toward one side, so that some cells have few or none."""
    values, words = rng.random((count, 8), np.float32), rng.random((37, 8), np.float32)
    return values, rng.random((count, 2), np.float32) ** 2, Codebook({"words": words})


def pooled(item, coding, pooling):
    return CodebookEncoder.signatures([CodebookEncoder(coding, pooling)], *item)[0]


@pytest.mark.parametrize("method", list(POOLINGS))
@pytest.mark.parametrize("neighbors", [1, 5, None])
@pytest.mark.parametrize("count", [30, 1500])
def test_every_cell_equals_the_formula(rng, method, neighbors, count):
    values, positions, codebook = item = make_item(rng, count)
    codes = reference.soft_assignment(values, codebook.words, 10, neighbors)
    cells = [FORMULAS[method](codes[mask]) for mask in reference.cell_masks(positions, GRIDS)]
    pooling = method(pyramid=PYRAMID, norm="none")
    found = pooled(item, Soft(beta=10, neighbors=neighbors or "all"), pooling)
    assert_allclose(found, np.atleast_2d(np.hstack(cells)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_presence_lies_between_the_largest_code_and_the_sum(seed):
    rng = np.random.default_rng(seed)
    item, coding = make_item(rng, 60), Soft(beta=10 ** rng.uniform(-1, 3))
    low, presence, high = (pooled(item, coding, m(norm="none")) for m in (Max, Presence, Sum))
    assert (low <= presence + 1e-6).all()
    assert (presence <= np.minimum(high, 1) + 1e-6).all()


@pytest.mark.parametrize("coding", [LocalityConstrained(), Sparse()], ids=repr)
@pytest.mark.parametrize(
    ("signed", "change"),
    [("auto", np.abs), ("positive", lambda codes: codes.clip(0)), ("keep", lambda codes: codes)],
)
def test_signed_codes_are_pooled_as_asked(rng, coding, signed, change):
    values, positions, codebook = make_item(rng, 50)
    values -= 0.3
    codes = coding.encode(Query(codebook, values)).matrix(37).toarray()
    assert codes.min() < 0
    found = pooled(
        (values, positions, codebook), coding, Sum(pyramid=1, norm="none", signed=signed)
    )
    assert_allclose(found[0], change(codes).sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("power", [0.5, 0.3])
def test_power_then_cell_norm_then_norm_with_one_scale_for_all_orders(rng, power):
    item = make_item(rng, 200)
    raw = pooled(item, Soft(beta=10), MixOrder(orders=3, pyramid=[1, 2], norm="none"))
    cells = raw.reshape(3, 5, 37) ** power
    expected = reference.unit(cells / cells.sum(axis=(0, 2), keepdims=True)).reshape(3, -1)
    pooling = MixOrder(orders=3, pyramid=[1, 2], power=power, cell_norm="l1")
    assert_allclose(pooled(item, Soft(beta=10), pooling), expected, atol=1e-6)


def test_chi2_map_approximates_the_additive_kernel(rng):
    values, positions, codebook = make_item(rng, 400)
    items = [(values[rows], positions[rows], codebook) for rows in (slice(200), slice(200, None))]
    x, y = (pooled(item, Soft(beta=10), Sum(pyramid=1, norm="l1"))[0] for item in items)
    pooling = Sum(pyramid=1, norm="l1", feature_map="chi2")
    left, right = (pooled(item, Soft(beta=10), pooling)[0] for item in items)
    assert_allclose(left @ right, (2 * x * y / (x + y)).sum(), rtol=0.11)


@pytest.mark.parametrize("method", list(POOLINGS))
@pytest.mark.parametrize("feature_map", ["none", "chi2"])
def test_no_descriptors_give_zeros_of_the_declared_shape(rng, method, feature_map):
    encoder = CodebookEncoder(Hard(), method(feature_map=feature_map))
    assert_array_equal(
        CodebookEncoder.signatures([encoder], *make_item(rng, 0))[0], np.zeros(encoder.shape(37, 8))
    )


def test_encoders_together_give_what_each_gives_alone(rng):
    item = make_item(rng, 1500)
    codings = [Soft(beta=1), Soft(beta=9), Soft(beta=9, neighbors="all"), Hard(), Sparse()]
    encoders = [
        CodebookEncoder(c, p) for c in codings for p in (Max(), Sum(pyramid="3x1"), MixOrder())
    ]
    for encoder, together in zip(
        encoders, CodebookEncoder.signatures(encoders, *item), strict=True
    ):
        assert_array_equal(together, CodebookEncoder.signatures([encoder], *item)[0])


def test_positions_on_and_beyond_the_edge_fall_in_the_edge_cells():
    positions = np.float32([[0, 0], [1, 0], [0.5, 1], [-1, 7]])
    pieces = regions((2, "3x1"))
    assert_array_equal(
        pieces.cells[pieces.region_of(positions)[:, 0]], [[0, 4], [1, 4], [3, 6], [2, 6]]
    )


@pytest.mark.parametrize("pyramid", [[], [0], ["2x"], [1.5]])
def test_bad_pyramid_is_refused(pyramid):
    with pytest.raises(ValidationError, match="pyramid"):
        Max(pyramid=pyramid)
