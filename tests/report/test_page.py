from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest

from softbow.core.items import Split
from softbow.report import classes
from softbow.report.outcome import Evidence, Mistake, SplitOutcome, TypicalWord
from softbow.report.outputs import write_outputs
from softbow.report.pictures import gallery
from tests.commands import read_rows
from tests.report.synthetic import (
    make_arm,
    make_curve,
    make_dataset,
    make_outcome,
    make_sweep,
    scored,
)


class Page(HTMLParser):
    """The tags, addresses and words of an outcome's report."""

    def __init__(self, outcome, out):
        super().__init__()
        write_outputs(outcome, out)
        self.tags, self.addresses, self.words = Counter(), [], []
        self.source = (out / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag != "style":
            self.words += data.split()


def make_evidence(arm, label, rng, count=2):
    picture = rng.integers(0, 256, (96, 96, 3), np.uint8)
    words = [TypicalWord(label, word, np.stack([picture] * 4)) for word in range(count)]
    return Evidence(arm, [Mistake(0, label, 0.5, picture)] * count, words)


def test_the_page_is_self_contained_and_users_text_stays_text(tmp_path, rng, real_figures):
    name = '"><script>x</script>$猫$'
    dataset = make_dataset([name, "dog"], name=name)
    dataset.skipped, dataset.blank, dataset.duplicates = {1: name}, [2], [[0, 3]]
    outcome = make_sweep({name: [name, "b"], "k.x": ["1", "2"]}, dataset, title=name, notes=[name])
    outcome.rows, outcome.columns, outcome.config = name, "k.x", {"title": name}
    outcome.arms[0].splits[0] = SplitOutcome(name)
    outcome.arms[1].published, outcome.arms[1].curves = name, [make_curve(name)]
    outcome.arms[1].splits[0].values[f"weight.{name}"] = 0.25
    outcome.evidence = [make_evidence(outcome.arms[-1].name, name, rng)]
    page = Page(outcome, tmp_path)
    assert (page.tags["script"], page.tags["img"], page.tags["section"]) == (0, 4, 9)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert "url(" not in page.source.replace("url(#", "")
    for phrase in (
        f"1 arm failed: {name}",
        f"Kernel weights of {outcome.arms[1].name}",
        f"{name}/1.jpg {name}",
        "1 blank item",
        "1 set of duplicates",
        "extract 2.5 s 4 0",
        "each split's training items",
    ):
        assert phrase in page.text
    [weights] = tmp_path.glob("figures/kernel-weights*.csv")
    assert [(row["x"], row["y"]) for row in read_rows(weights)] == [(name, "0.25")]


@pytest.mark.parametrize(
    ("split", "phrase"),
    [
        (SplitOutcome(values={"dimensions": 2100}), "Arm Dimensions a 2,100"),
        (SplitOutcome("no words"), "2 arms failed: no words"),
    ],
)
def test_a_run_with_no_scores_says_so(tmp_path, split, phrase):
    outcome = make_sweep({"m": ["a", "b"], "n": [""]}, rows="m", columns="n", stages={})
    for arm in outcome.arms:
        arm.name, arm.splits = arm.axes["m"], [split] * 3
    text = Page(outcome, tmp_path).text
    assert phrase in text
    assert "Nothing was scored" in text


def test_an_unlabelled_dataset_with_no_splits_has_a_report(tmp_path):
    dataset = make_dataset(splits=0)
    dataset.classes, dataset.truth = [], dataset.truth[:, :0]
    assert "1 arm on 24 items" in Page(make_outcome([make_arm(dataset)]), tmp_path).text
    assert (tmp_path / "results.csv").read_text().startswith("arm,split,status,")


def test_multilabel_data_has_precisions_and_no_confusion_matrix(tmp_path):
    dataset = make_dataset()
    dataset.multilabel = True
    text = Page(make_sweep({"m": ["a", "b"]}, dataset), tmp_path).text
    assert "mAP on pets" in text
    assert "Class Tested AP" in text
    assert "Confusion" not in text
    assert "accuracy" not in text.lower()


def test_class_scores_equal_a_count_by_hand():
    dataset = make_dataset(["a", "b", "c"], size=3)
    arm = make_arm(dataset)
    test = np.arange(5)
    dataset.splits = [Split(np.arange(0), np.arange(0), test)]
    arm.splits = [scored(dataset, test, np.eye(3)[[0, 0, 1, 1, 1]])]
    arm.splits[0].average_precisions = np.array([0.5, 0.9, np.nan])
    confused = classes.confusions(arm)
    cells = [cell[:3] for cell in classes.matrix(dataset.classes, confused).cells]
    assert cells == [(0, 0, 2), (0, 1, 1), (1, 1, 2)]
    first, second, untested = classes.class_scores(arm, confused)
    assert (first, second) == (("a", 3, 2 / 3, 1, 0.5), ("b", 2, 1, 2 / 3, 0.9))
    assert untested.tested == 0
    assert confused.worst() == [(0, 1, 1, 1 / 3)]


def test_pictures_stop_at_their_budget(rng):
    shown = gallery(make_evidence("a", "cat", rng, count=10), budget=200_000)
    uris = [uri for _, uri in shown.mistakes + shown.words["cat"]]
    assert sum(map(len, uris)) <= 200_000
    assert 0 < shown.omitted == 20 - len(uris)


def test_many_arms_and_classes_stay_under_ten_megabytes(tmp_path, rng):
    dataset = make_dataset([f"class {n}" for n in range(150)], size=2, splits=1)
    labels = [str(n) for n in range(10)]
    outcome = make_sweep({"a.x": labels, "b.y": labels}, dataset)
    outcome.evidence = [make_evidence(outcome.arms[-1].name, "class 0", rng, count=400)]
    page = Page(outcome, tmp_path)
    assert len(page.source.encode()) < 10e6
    assert "Only 24 classes are shown" in page.text
    assert "Most confused pairs" in page.text
    assert "100 more classes" in page.text
    assert "To keep this file small" in page.text
