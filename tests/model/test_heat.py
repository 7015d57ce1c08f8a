import numpy as np
import pytest

from softbow.api.model import Model
from softbow.model.heat import descriptor_shares
from tests.commands import TINY, fitted_on
from tests.drawing import draw

ADDITIVE = {
    "hard, max": {},
    "soft, sum, pyramid": {"coding": {"kind": "soft", "beta": 5}, "pooling": {"kind": "sum"}},
    "llc, average": {"coding": {"kind": "llc"}, "pooling": {"kind": "average", "pyramid": [1]}},
    "no codebook": {"codebook": {"kind": "none"}, "coding": {}},
    "linear": {"classifier": {"kind": "linear", "C": 10}},
}
APPROXIMATE = {
    "fisher": {
        "transform": {"pca": 16},
        "codebook": {"kind": "gmm", "size": 1},
        "coding": {"kind": "fisher"},
    },
    "chi2": {"classifier": {"kind": "kda", "kernel": "chi2"}, "pooling.kind": "average"},
}


@pytest.mark.parametrize("method", ADDITIVE)
def test_the_shares_and_the_bias_add_up_to_the_decision_value(method, images, tmp_path, rng):
    fitted, image = fitted_on(images, tmp_path, TINY | ADDITIVE[method]), draw(1, rng)[:50]
    described = fitted.describe(fitted.reader.convert(image))
    [decisions], biases = (
        Model(fitted).decision_function([image]),
        fitted.parameters["coefficients"][-1],
    )
    for label, name in enumerate(fitted.classes):
        [shares] = descriptor_shares(fitted, described, fitted.signature(described), label)
        assert shares.sum() + biases[label] == pytest.approx(decisions[label], abs=1e-4)
        heat = Model(fitted).explain(image, name)
        assert (heat.shape, heat.sum()) == ((50, 64), pytest.approx(shares.sum(), abs=1e-3))


@pytest.mark.parametrize("method", ["hard, max", *APPROXIMATE])
def test_each_class_is_hot_on_its_own_half(method, images, tmp_path, rng):
    model = Model(fitted_on(images, tmp_path, TINY | (ADDITIVE | APPROXIMATE)[method]))
    both = np.hstack([draw(0, rng), draw(2, rng)])
    halves = [np.hsplit(model.explain(both, name), 2) for name in ("class0", "class2")]
    assert np.sum(halves, axis=(2, 3)).argmax(axis=1).tolist() == [0, 1]
