"""The models, pickles and exports that release 0.2.0 wrote for its users."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.commands import softbow
from tests.golden.releases import EXPORTS, MODELS, RECORDINGS, copy_inputs, images


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_inputs("03")
    shutil.unpack_archive(RECORDINGS.parent / "released_calibrated.tar.xz")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_and_its_pickle_give_the_scores_probabilities_and_flags_that_they_gave(name):
    assert softbow("predict", name, "images", "--all-scores", "--out", "now.csv").status == 0
    expected = pd.read_csv(f"{name}/predictions.csv")
    assert_frame_equal(pd.read_csv("now.csv")[expected.columns], expected, atol=5e-3)
    model = pickle.loads(Path(name, "model.pickle").read_bytes())
    assert_allclose(model.decision_function(images()), expected.filter(like="score."), atol=2e-3)
    assert_allclose(model.predict_proba(images()).max(axis=1), expected.probability, atol=5e-3)


def test_a_pickled_estimator_gives_the_probabilities_that_it_gave():
    estimator = pickle.loads(Path("estimator.pickle").read_bytes())
    assert_allclose(estimator.predict_proba(images()), np.load("probabilities.npy"), atol=5e-3)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_matches_that_it_gave(export):
    assert softbow("search", "ridge", export, "images", "--out", "now.csv").status == 0
    now, then = (
        pd.read_csv(name).sort_values(["query", "path"]) for name in ("now.csv", f"{export}.csv")
    )
    assert now.path.tolist() == then.path.tolist()
    assert_allclose(now.similarity, then.similarity, atol=5e-3)
