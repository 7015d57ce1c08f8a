import pickle
import tempfile
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from softbow import BagOfWords, InputError
from softbow.api.inputs import as_inputs
from tests.commands import TINY
from tests.drawing import write_dataset

NOT_APPLICABLE = {
    "Items have any size, so there is no number of features.": """
        check_n_features_in check_n_features_in_after_fitting check_fit2d_1feature
        check_transformer_general check_transformer_data_not_an_array
    """,
    "X is a sequence of items, never a sparse or one-dimensional table, nor an array API one.": """
        check_estimator_sparse_tag check_estimator_sparse_array check_estimator_sparse_matrix
        check_fit1d check_fit2d_predict1d check_array_api_input check_classifier_data_not_an_array
    """,
    "They want the wording of check_array. Bad items are refused by name instead.": """
        check_complex_data check_dtype_object check_estimators_empty_data_messages
        check_estimators_nan_inf
    """,
    "It wants an error for a wrong number of features. Its other demands are tested below.": """
        check_classifiers_train
    """,
}


class OnTables(BagOfWords):
    """scikit-learn's checks pass tables. Here each row is an item with a single descriptor."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = True, False
        return tags


def on_tables():
    return OnTables(TINY, dataset={"kind": "arrays"}, codebook={"size": 8})


def applicable_checks():
    left_out = " ".join(NOT_APPLICABLE.values()).split()
    for _, check in estimator_checks_generator(on_tables()):
        named = check
        while isinstance(named, partial):
            named = named.func
        if named.__name__ not in left_out:
            yield pytest.param(check, id=named.__name__)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("check", list(applicable_checks()))
def test_scikit_learns_checks(check, monkeypatch):
    def rows(table):
        return as_inputs(list(np.asarray(table)[:, None]))

    monkeypatch.setattr("softbow.api.estimator.as_inputs", rows)
    monkeypatch.setattr("softbow.api.model.as_inputs", rows)
    check(on_tables())


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return sorted(
        write_dataset(tmp_path_factory.mktemp("images"), per_class=4, side=48).glob("*/*")
    )


@pytest.fixture
def labels(paths):
    return [path.parent.name for path in paths]


@pytest.fixture
def images(paths):
    return [np.asarray(Image.open(path)) for path in paths]


def test_paths_and_their_pixels_give_the_same_model_with_any_workers(paths, images, labels):
    expected = BagOfWords(**TINY).fit(paths, labels).decision_function(paths)
    found = BagOfWords(**TINY, n_jobs=2).fit(np.stack(images), labels).decision_function(images)
    assert_array_equal(found, expected)


def test_a_fit_leaves_no_files_and_its_pickle_needs_none(images, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ragged = [image[: 48 - n] for n, image in enumerate(images)]
    estimator = BagOfWords(**TINY).fit(ragged, labels)
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(estimator)).predict(images).tolist() == labels


def test_a_store_serves_the_same_arrays_and_never_others(images, labels, tmp_path):
    estimator = BagOfWords(**TINY, store=tmp_path).fit(images, labels)
    entries = set(tmp_path.glob("*/*"))
    estimator.fit([image.copy() for image in images], labels)
    assert set(tmp_path.glob("*/*")) == entries
    assert estimator.fit(images[::-1], labels).predict(images).tolist() == labels[::-1]


def test_labels_keep_their_type_and_order(tmp_path):
    paths = sorted(write_dataset(tmp_path, classes=11, per_class=2, side=48).glob("*/*"))
    labels = np.array([7 * int(path.parent.name[5:]) - 20 for path in paths], np.int16)
    estimator = BagOfWords(TINY, codebook={"size": 64}).fit(paths, labels)
    assert_array_equal(estimator.classes_, np.unique(labels), strict=True)
    assert_array_equal(estimator.predict(paths), labels, strict=True)
    assert_array_equal(
        estimator.classes_[estimator.decision_function(paths).argmax(axis=1)], labels
    )


def test_with_two_classes_the_decision_is_one_value_that_is_positive_for_the_second(paths, labels):
    estimator = BagOfWords(TINY).fit(paths[:8], labels[:8])
    assert estimator.predict(paths[:8]).tolist() == labels[:8]
    assert (estimator.decision_function(paths[:8]) > 0).tolist() == [False] * 4 + [True] * 4


def test_a_grid_search_sets_nested_keys(paths, labels):
    grid = {"codebook__size": [1, 12], "transform__root": [True]}
    search = GridSearchCV(BagOfWords(TINY), grid, cv=2, error_score="raise").fit(paths, labels)
    assert search.best_params_["codebook__size"] == 12
    assert search.best_score_ == 1
    assert search.transform(paths).shape == (12, 12)


def test_nested_keys_follow_the_rules_of_the_config_and_change_no_callers_dict():
    coding, channels = {"beta": 10}, [{"name": "a"}, {"name": "b"}]
    estimator = BagOfWords(coding=coding, channels=channels, codebook="random")
    estimator.set_params(
        coding__sigma=0.5, channels__b__codebook__size=3, codebook__size=5, transform__pca=4
    )
    assert (coding, channels) == ({"beta": 10}, [{"name": "a"}, {"name": "b"}])
    assert estimator.get_params()["transform__pca"] == 4
    a, b = clone(estimator)._sweep("images", supervised=True).arm(None).channels
    assert (a.coding.sigma, a.coding.beta, a.transform.pca) == (0.5, None, 4)
    assert (a.codebook.kind, a.codebook.size, b.codebook.size) == ("random", 5, 3)


def test_with_no_labels_or_no_classifier_it_is_a_transformer(paths, labels):
    signatures = BagOfWords(**TINY).fit_transform(paths)
    pipeline = make_pipeline(BagOfWords(TINY, classifier="none"), RidgeClassifier(0.01))
    assert pipeline.fit(paths, labels).score(paths, labels) == 1
    assert_array_equal(pipeline[0].transform(paths), signatures)
    with pytest.raises(InputError, match="no classifier"):
        pipeline[0].predict(paths)


def test_random_state_is_the_seed(paths):
    def signatures(config=TINY, **params):
        return BagOfWords(config, **params).fit_transform(paths)

    assert_array_equal(signatures(random_state=1), signatures(TINY | {"seed": 1}))
    assert not np.array_equal(signatures(random_state=1), signatures())


def test_bad_input_is_refused_by_name(paths, labels):
    with pytest.raises(InputError, match=r"absent\.png.*missing"):
        BagOfWords(**TINY).fit([*paths[1:], "absent.png"], labels)
    with pytest.raises(InputError, match=r"^item 1: .*four bands.* Fix it\.$"):
        BagOfWords(TINY).fit([paths[0], np.ones((5, 32, 32))], [0, 1])
    with pytest.raises(InputError, match="no items"):
        BagOfWords(TINY).fit([], [])
    with pytest.raises(InputError, match='Did you mean "size"'):
        BagOfWords().set_params(codebook__sise=3).fit(paths, labels)
    with pytest.raises(InputError, match="config has 2 arms"):
        BagOfWords({"sweep": {"seed": [0, 1]}}).fit(paths, labels)


def test_a_change_of_kind_drops_the_keys_that_the_new_kind_lacks():
    estimator = BagOfWords(coding={"kind": "soft", "beta": 10, "exact": True})
    assert estimator.set_params(coding__kind="hard").coding == {"kind": "hard", "exact": True}


def test_pillow_images_are_read_by_their_colors_and_columns_have_names(tmp_path):
    paths = sorted(write_dataset(tmp_path, per_class=2, side=48, color=True).glob("*/*"))
    estimator = BagOfWords(TINY).fit(paths).set_output(transform="pandas")
    palette = Image.open(paths[0]).quantize(16)
    table = estimator.transform([palette, palette.convert("RGB")])
    assert list(table.columns[:2]) == ["bagofwords0", "bagofwords1"]
    assert table.iloc[0].equals(table.iloc[1])
