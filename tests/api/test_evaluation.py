import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from skimage import data

from softbow import BagOfWords, load
from tests.commands import TINY, read_rows, refusal, softbow

RELEASED = Path(__file__).parents[1] / "fixtures/model-format-1"


def test_the_score_is_that_of_the_predictions_and_its_flaws_are_named(stripes, new):
    Path(new[0]).rename("new/class1/wrong.png")
    shutil.copy(stripes.parent / "images/class2/00.png", "new/class2/seen.png")
    shutil.copytree("new/class0", "new/other")
    ended = softbow("evaluate", stripes, "new", "--out", "out")
    assert "trained on 1 of these 22 items, such as class2/seen.png" in ended.err
    assert "does not know these classes: other. The scores omit their 6 items" in ended.err
    [row] = read_rows("out/results.csv")
    assert float(row["balanced_accuracy"]) == pytest.approx((1 + 7 / 8 + 1) / 3)
    first = read_rows("out/label_issues.csv")[0]
    assert [*first.values()][:3] == ["class1/wrong.png", "class1", "class0"]


def test_data_with_no_known_label_is_refused(stripes, new):
    assert "has no labels" in refusal("evaluate", stripes, "new/class0")
    for number in range(3):
        Path(f"new/class{number}").rename(f"new/{number}")
    assert "knows none of its classes" in refusal("evaluate", stripes, "new")


def test_train_ranks_wrong_labels_of_every_fold_first_and_finds_an_edited_copy(new):
    Path("tiny.json").write_text(json.dumps(TINY | {"classifier": {"kind": "kda"}}))
    Path(new[0]).rename("new/class1/wrong0.png")
    Path(new[8]).rename("new/class2/wrong1.png")
    assert "softbow-model/label_issues.csv" in softbow("train", "new", "--config", "tiny.json").out
    first = read_rows("softbow-model/label_issues.csv")[:2]
    assert {row["path"] for row in first} == {"class1/wrong0.png", "class2/wrong1.png"}

    Image.fromarray(data.camera()[::4, ::4]).save("new/class0/man.png")
    Image.open("new/class0/man.png").resize((90, 90)).save("new/class1/man.jpg")
    softbow("train", "new", "--config", "tiny.json")
    copies = {row["path"]: row for row in read_rows("softbow-model/duplicates.csv")}
    assert copies["class0/man.png"]["set"] == copies["class1/man.jpg"]["set"]
    assert 0.9 < float(copies["class1/man.jpg"]["similarity"]) < 1


def test_a_saved_estimator_is_a_model_for_the_commands(new):
    labels = [path.split("/")[1] for path in new]
    estimator = BagOfWords(TINY).fit(new, labels)
    estimator.save("model")
    assert_allclose(load("model").predict_proba(new), estimator.predict_proba(new))
    assert_allclose(estimator.predict_proba(new).sum(axis=1), 1)
    assert "Classes (3): class0, class1, class2" in softbow("info", "model").out
    assert softbow("evaluate", "model", "new").status == 0


def test_a_released_model_predicts_with_no_probability_and_says_so(new):
    ended = softbow("predict", RELEASED, "new")
    assert "no calibration" in ended.err
    rows = read_rows("predictions.csv")
    assert {(row["probability"], bool(row["label"])) for row in rows} == {("", True)}
    with pytest.warns(UserWarning, match="no calibration"):
        assert np.isnan(load(RELEASED).predict_proba(new[:1])).all()
