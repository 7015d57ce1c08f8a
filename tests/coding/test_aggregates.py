import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import vlfeat
from softbow.codebooks import GaussianMixture
from softbow.codebooks.codebook import Codebook
from softbow.coding import Fisher, SuperVector, Vlad
from softbow.model.encoder import CodebookEncoder
from softbow.pooling import Average
from tests import reference
from tests.reference import learn

CODINGS = [Fisher(), Vlad(), Vlad(neighbors="all", beta=10), SuperVector()]


@pytest.fixture
def state(rng, words):
    variances = rng.uniform(0.02, 0.08, words.shape)
    return {"words": words, "variances": variances, "priors": rng.dirichlet(np.full(43, 5))}


@pytest.fixture
def peer():
    try:
        vlfeat.library()
    except OSError:
        pytest.skip("VLFeat is not installed")
    return vlfeat


def encode(coding, values, state, positions=None, **pooling):
    encoder = CodebookEncoder(coding, Average(**{"pyramid": 1} | pooling))
    positions = np.zeros((len(values), 2), np.float32) if positions is None else positions
    [signature] = encoder.signatures([encoder], values, positions, Codebook(state))
    assert signature.shape == encoder.shape(*state["words"].shape)
    assert signature.dtype == np.float32
    return signature[0]


@pytest.mark.parametrize("columns", [1, 12])
def test_fisher_vector_equals_the_formula(values, state, columns):
    state["variances"] = state["variances"][:, :columns]
    expected = reference.fisher_vector(values, *state.values())
    assert_allclose(encode(Fisher(), values, state, power=1, norm="none"), expected, atol=1e-5)


def test_improved_fisher_vector_equals_vlfeat(peer, values, state):
    assert_allclose(
        encode(Fisher(), values, state), peer.fisher(values, *state.values()), atol=1e-4
    )


@pytest.mark.parametrize("neighbors", [1, 3, None])
def test_vlad_equals_the_formula(values, words, state, neighbors):
    codes = reference.soft_assignment(values, words, 10, neighbors)
    coding = Vlad(neighbors=neighbors or "all", beta=10, intra=False)
    expected = reference.residual_sums(values, words, codes).ravel()
    assert_allclose(encode(coding, values, state, norm="none"), expected, atol=1e-4)


@pytest.mark.parametrize("neighbors", [1, 3])
def test_intra_normalized_vlad_equals_vlfeat(peer, values, words, state, neighbors):
    expected = peer.vlad(values, words, reference.soft_assignment(values, words, 10, neighbors))
    assert_allclose(encode(Vlad(neighbors=neighbors, beta=10), values, state), expected, atol=1e-4)


def test_super_vector_equals_the_formula(values, words, state):
    codes = reference.soft_assignment(values, words, 0, neighbors=1)
    roots = np.sqrt(codes.mean(axis=0))[:, None]
    residuals = reference.residual_sums(values, words, codes) / len(values) / roots.clip(1e-9)
    expected = np.hstack([0.5 * np.sqrt(words.var(axis=0).sum()) * roots, residuals]).ravel()
    assert_allclose(encode(SuperVector(), values, state, norm="none"), expected, atol=1e-6)


@pytest.mark.parametrize("coding", CODINGS, ids=repr)
def test_each_cell_holds_the_vector_of_its_own_descriptors(rng, values, state, coding):
    values = np.tile(values, (10, 1))
    positions = (rng.random((len(values), 2)) * [1, 0.6]).astype(np.float32)
    raw = {"power": 1, "norm": "none"}
    cells = encode(coding, values, state, positions, pyramid=[1, 2, "3x1"], **raw).reshape(8, -1)
    masks = reference.cell_masks(positions, [(1, 1), (2, 2), (3, 1)])
    for cell, mask in zip(cells, masks, strict=True):
        assert_allclose(cell, encode(coding, values[mask], state, **raw), atol=1e-4)
    assert_array_equal(cells[-1], 0)


@pytest.mark.parametrize("coding", CODINGS, ids=repr)
@pytest.mark.parametrize("far", [1, 1e4, 1e18, 3e38])
def test_far_descriptor_and_constant_dimension_give_a_unit_signature(values, coding, far):
    values[:, 3] = 0.25
    state = learn(GaussianMixture(size=12, steps=3), [values], seed=0)
    values[0] = far
    assert_allclose(np.linalg.norm(encode(coding, values, state)), 1, rtol=1e-5)


@pytest.mark.parametrize("coding", CODINGS, ids=repr)
def test_no_descriptors_give_zeros(values, state, coding):
    assert_array_equal(encode(coding, values[:0], state, pyramid=[1, 2], cell_norm="l2"), 0)
