"""From a folder with no labels to a model. Those marked `browser` need Chromium and its driver."""

import csv
import json
import os
import shlex
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

from softbow import load
from softbow.core import sizes
from softbow.stages import classify
from tests.commands import read_rows, refusal, softbow
from tests.drawing import write_dataset
from tests.runs import entries

CONFIG = """
codebook: {size: 12, fit_on: auto}
coding: {beta: 10}
pooling: {kind: average, pyramid: [1]}
classifier: {kind: kda, ridge: 0.1, combine: scaled, class_weight: balanced, self_training: true}
"""
OPTIONS = "--config", "config.yaml"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """A folder of images named such as class0-03.png."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("config.yaml").write_text(CONFIG)
    (folder := tmp_path / "photos").mkdir()
    for file in write_dataset("drawn", per_class=12, side=48).glob("*/*"):
        file.rename(folder / f"{file.parent.name}-{file.name}")
    return folder


def class_of(path):
    return Path(path).name[:6]


def suggested(data, count, *options):
    ended = softbow("suggest", data, "--count", count, "--out", "next", *OPTIONS, *options)
    assert ended.status == 0, ended
    return read_rows("next/suggestions.csv")


def table(photos, labelled, **columns):
    """Write labels.csv. Each of `columns` maps a file's stem to its cell."""
    with open("labels.csv", "w", newline="") as file:
        csv.writer(file).writerow(["path", "label", *columns])
        for path in sorted(photos.iterdir()):
            cells = [cell(path.stem) for cell in columns.values()]
            csv.writer(file).writerow([path, class_of(path) * (path.stem in labelled), *cells])
    return "labels.csv"


def trained(data, *options):
    ended = softbow("train", data, "--out", "model", *OPTIONS, *options)
    assert ended.status == 0, ended
    return ended


def test_as_many_suggestions_as_classes_cover_them_all(photos):
    rows = suggested("photos", 3)
    assert sorted(class_of(row["path"]) for row in rows) == ["class0", "class1", "class2"]
    assert {(row["guess"], row["probability"]) for row in rows} == {("", "")}


@pytest.mark.parametrize("sample", [2000, 12])
def test_a_class_with_no_label_is_sought_and_no_image_is_encoded_again(photos, sample, monkeypatch):
    monkeypatch.setattr(sizes, "FOR_SUGGESTING", sample)
    suggested("photos", 3)
    before = entries(Path("softbow-store"), "extract", "learn", "encode")
    [row] = suggested(table(photos, ["class0-00", "class0-01", "class1-00", "class1-01"]), 1)
    assert class_of(row["path"]) == "class2"
    assert row["guess"] in ("class0", "class1")
    assert 0.5 <= float(row["probability"]) < 1
    assert entries(Path("softbow-store"), "extract", "learn", "encode") == before


def test_workers_suggest_what_one_process_does(photos):
    data = table(photos, ["class0-00", "class0-01", "class1-00", "class1-01"])
    expected = suggested(data, 6)
    options = "--count=6", "--out=other", "--store=store", *OPTIONS
    assert softbow("suggest", data, *options, workers=True).status == 0
    assert read_rows("other/suggestions.csv") == expected


def test_nothing_labelled_blank_unreadable_held_out_or_copied_is_suggested(photos):
    Image.new("L", (48, 48)).save(photos / "blank.png")
    (photos / "broken.png").write_text("no image")
    shutil.copy(photos / "class0-00.png", photos / "copy-of-labelled.png")
    Image.open(photos / "class1-05.png").save(photos / "copy.bmp")
    data = table(
        photos, ["class0-00"], split=lambda stem: "test" if stem == "class2-00" else "train"
    )
    stems = [Path(row["path"]).stem for row in suggested(data, 50)]
    expected = {f"class{c}-{n:02}" for c in range(3) for n in range(12)} - {
        "class0-00",
        "class2-00",
    }
    assert sorted(stems) == sorted(expected)


def test_what_cannot_be_suggested_or_written_is_refused(photos, images):
    assert "has a label, so there is nothing to suggest" in refusal("suggest", images, *OPTIONS)
    suggested("photos", 2)
    Path("next/suggestions.csv").write_text("path,label\nmine.png,cat\n")
    assert "was edited after softbow wrote it" in refusal(
        "suggest", "photos", "--out=next", *OPTIONS
    )


def test_one_label_a_class_gives_a_model_and_says_that_there_is_no_score(photos):
    ended = trained(table(photos, ["class0-00", "class1-00", "class2-00"]))
    assert "There is no score" in ended.out
    assert "softbow evaluate" in ended.out
    assert "Self-training: " in ended.err
    paths, model = sorted(photos.iterdir()), load("model")
    assert model.predict(paths).tolist() == [*map(class_of, paths)]
    assert model.info()["score"] is None


def test_a_score_of_chosen_labels_says_what_it_leaves_out(photos):
    labelled = ["class0-00", "class0-01", "class0-02", "class1-00", "class1-01", "class2-00"]
    ended = trained(table(photos, labelled))
    assert "cross-validation on 5 labelled items" in ended.out
    assert "no second item or group: class2." in ended.out
    assert "no random sample" in ended.out
    assert "no random sample" in "".join(json.loads(Path("model/run.json").read_text())["notes"])
    assert load("model").classes_.tolist() == ["class0", "class1", "class2"]


@pytest.mark.parametrize("has_test_part", [False, True])
def test_self_training_sees_no_test_item_nor_its_group_or_copy(photos, has_test_part, monkeypatch):
    shutil.copy(photos / "class0-00.png", photos / "class0-copy.png")
    columns = {"group": lambda stem: stem[:6] + stem[-1] if stem[-1] in "01" else ""}
    if has_test_part:
        columns["split"] = lambda stem: "test" if stem[-2:] in ("00", "05") else "train"
    labelled = [f"class{c}-{n:02}" for c in range(3) for n in range(4)]
    data, fits, train = table(photos, labelled, **columns), [], classify.train
    if has_test_part:  # Its unlabelled group mates are in no part.
        Path(data).write_text(Path(data).read_text().replace("0,train", "0,"))
    monkeypatch.setattr(classify, "train", lambda *args: fits.append(args[2]) or train(*args))
    trained(data, "--set=dataset.copies=report")
    stems = [path.stem for path in sorted(photos.iterdir())]
    for fit in fits:
        seen, known = ({stems[i] for i in part} for part in (fit.unlabelled, fit.split.train))
        mates = {stem.replace("-0", "-1") for stem in {*labelled} - known}
        unseen = {*labelled, *mates, *["class0-copy"] * ("class0-00" not in known)}
        unseen |= {stem for stem in stems if stem.endswith("05") and has_test_part}
        assert seen == {*stems} - unseen
    assert len(fits) > 3


def test_several_configs_are_compared_on_the_splits_of_the_first(images):
    Path("small.yaml").write_text(f"{CONFIG}dataset: {{max_side: 40, splits: {{folds: 3}}}}")
    ended = softbow("run", "small.yaml", "config.yaml", "--data", images, "--out", "out")
    assert "config.yaml takes the items and the splits of small.yaml" in ended.err
    assert [row["arm"] for row in read_rows("out/results.csv")] == ["small.yaml"] * 3 + [
        "config.yaml"
    ] * 3
    assert len(read_rows("out/splits.csv")) == 3 * 18
    assert [row["baseline"] for row in read_rows("out/comparisons.csv")] == ["small.yaml"]
    softbow("run", "config.yaml", "--data", images, "--out=alone", "--set=dataset.splits.folds=3")
    softbow("run", "out/config.yaml", "--out=again")
    both, again, alone = (read_rows(f"{out}/predictions.csv") for out in ("out", "again", "alone"))
    assert both == again
    assert [row["score"] for row in both[18:]] == [row["score"] for row in alone]


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "quic", "gpu", "background-networking", "component-update", "sync"
    flags = ["headless", "no-first-run", "window-size=1200,900", *(f"disable-{n}" for n in quiet)]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    (tmp_path / "downloads").mkdir()
    options.add_experimental_option(
        "prefs", {"download.default_directory": f"{tmp_path}/downloads"}
    )
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
        assert driver.get_log("browser") == []


class Page:
    """label.html, used by keyboard."""

    def __init__(self, browser, path):
        self.browser = browser
        browser.get(Path(path).absolute().as_uri())

    def text(self, name):
        return self.browser.find_element("id", name).text

    def type(self, *keys):
        from selenium.webdriver import Keys

        for key in keys:
            chord = [getattr(Keys, part, part) for part in key.split("^")]
            self.browser.switch_to.active_element.send_keys(*chord)

    def save(self, folder):
        (file := folder / "labels.csv").unlink(missing_ok=True)
        self.type("CONTROL^s")
        for _ in range(200):
            if file.exists() and file.stat().st_size:
                return read_rows(file)
            time.sleep(0.05)
        raise AssertionError("nothing was saved")


@pytest.mark.browser
def test_two_rounds_in_a_browser_lead_to_a_model(photos, browser, tmp_path, monkeypatch):
    odd = '=</script><img src=x onerror="alert(1)">, "é"'
    names = {"class0": "flat", "class1": "steep", "class2": odd}
    (photos / "class2-00.png").rename(photos / 'class2 <b>,"&amp;".png')
    suggested("photos", 4)
    page, downloads = Page(browser, "next/label.html"), tmp_path / "downloads"
    assert browser.execute_script("return document.getElementById('picture').naturalWidth") == 640
    page.type("wrong", "ENTER", "CONTROL^z")
    for _ in range(3):
        page.type(names[class_of(page.text("name"))].replace("steep", "step"), "ENTER")
        browser.refresh()
    page.type("ARROW_RIGHT", "ste", "TAB", "F2", "steep", "ENTER")
    assert page.text("progress") == "3 of 4 labelled"
    assert odd in page.text("classes")
    rows = page.save(downloads)
    assert len(rows) == 36
    assert sorted(row["label"] for row in rows if row["label"]) == [f"'{odd}", "flat", "steep"]

    monkeypatch.chdir(downloads)
    train, suggest = (shlex.split(line)[1:] for line in page.text("next").splitlines()[-2:])
    assert softbow(*suggest).status == 0
    page = Page(browser, tmp_path / "next/label.html")
    for _ in range(4):
        assert f"guesses “{names[class_of(page.text('name'))]}”" in page.text("status")
        page.type("ARROW_DOWN", "ARROW_UP", "ENTER")
    assert sum(bool(row["label"]) for row in page.save(downloads)) == 7
    assert softbow(*train).status == 0
    paths = sorted(photos.iterdir())
    assert load("model").predict(paths).tolist() == [names[class_of(path)] for path in paths]


@pytest.mark.browser
def test_the_saved_table_keeps_groups_boxes_and_the_split(photos, browser, tmp_path):
    columns = {
        "group": lambda stem: f"-{stem}",
        "split": lambda stem: "test" if stem[-1] == "1" else "train",
        "box": lambda stem: "0 0 40 44",
    }
    given = read_rows(table(photos, ["class0-00", "class1-00", "class1-01"], **columns))
    suggested("labels.csv", 2)
    rows = Page(browser, "next/label.html").save(tmp_path / "downloads")
    assert rows == [row | {"group": f"'{row['group']}"} for row in given]
