"""Rare classes, recalls, models of one class, novelty and groups, through the commands."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import softbow as library
from softbow.classifiers import ridge
from tests.commands import no_workers, read_rows, refusal, softbow
from tests.drawing import draw, striped_part

POOLED = "codebook: none\npooling: {kind: average, pyramid: [1]}\n"
BALANCED = "classifier: {kind: kda, class_weight: balanced}\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("config.yaml").write_text(POOLED + BALANCED)


def ran(*args):
    ended = softbow(*args)
    assert ended.status == 0, ended
    return ended


def train(data, *options):
    return ran("train", data, "--config=config.yaml", "--out=model", *options)


def write_items(name, is_defect, rng, *, distance=2.5, labels=None, groups=None):
    """Write descriptors whose first value is higher by `distance` in defective items.

    The table is `name`, and `name`.npy has them all.
    """
    values = rng.normal(size=(len(is_defect), 1, 60)) + 3
    values[:, 0, 0] += distance * np.asarray(is_defect)
    np.save(f"{name}.npy", values := np.float32(values))
    (folder := Path(f"{name}-items")).mkdir(exist_ok=True)
    for path, own in zip(
        paths := [folder / f"{n:04}.npy" for n in range(len(values))], values, strict=True
    ):
        np.save(path, own)
    labels = np.where(is_defect if labels is None else labels, "defect", "good")
    columns = {"path": paths, "label": labels, **({"group": groups} if groups else {})}
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def predicted(data, *options):
    ran("predict", "model", data, *options)
    return pd.read_csv("predictions.csv", keep_default_na=False, na_values={"novelty": [""]})


@pytest.fixture(params=["kda", "ridge", "ridge by conjugate gradients"])
def kind(request, monkeypatch):
    if " " in request.param:
        monkeypatch.setattr(ridge, "_is_direct", lambda size: False)
    return f"--set=classifier.kind={request.param.split()[0]}"


def test_a_rare_class_is_found_the_score_says_how_well_and_its_labels_stand(rng, kind):
    data, new = write_items("a.csv", np.arange(400) < 20, rng), np.arange(1000) < 500
    write_items("new.csv", new, rng)
    scores = []
    for weight in "none", "balanced":
        train(data, kind, f"--set=classifier.class_weight={weight}")
        scores.append(balanced_accuracy_score(new, predicted("new.csv").label == "defect"))
    assert scores[1] > max(scores[0] + 0.1, 0.75)
    score = library.load("model").info()["score"]
    assert score["low"] < scores[1] < score["high"]
    doubted = pd.read_csv("model/label_issues.csv").groupby("truth").doubtful.mean()
    assert doubted["defect"] <= 1 / 3
    assert doubted["good"] < 0.02
    assert "assume them equal" in ran("info", "model").out
    assert 0.4 < library.load("model").predict_proba(np.load("new.csv.npy"))[:, 0].mean() < 0.6


@pytest.mark.parametrize("kind", ["kda", "svm", "ridge", "linear"])
def test_a_recall_moves_the_labels_everywhere_and_no_probability(rng, kind):
    data, new = write_items("a.csv", np.arange(300) < 80, rng, distance=2), np.arange(600) < 300
    write_items("new.csv", new, rng, distance=2)
    values, options = np.load("new.csv.npy"), [f"--set=classifier.kind={kind}"]
    options += ["--set=classifier.C=1"] * (kind == "linear")
    train(data, *options)
    before, caught = library.load("model"), (predicted("new.csv").label[new] == "defect").mean()
    ended = train(data, *options, "--set=classifier.recall={defect: 0.95}")
    labels, model = predicted("new.csv").label, library.load("model")
    assert caught < 0.9 < 0.95 <= (labels[new] == "defect").mean()
    assert (labels[~new] == "good").mean() > 0.1
    assert model.predict(values).tolist() == labels.tolist()
    assert_allclose(model.predict_proba(values), before.predict_proba(values), atol=0.1)
    assert float(re.search(r'Of "defect", ([\d.]+)%', ended.out)[1]) >= 90
    shown = re.search(r"Recall of defect: 0.95 was.* of ([\d.]+)", ran("info", "model").out)
    chances = model.predict_proba(values)[:, 0]
    assert chances[labels == "good"].max() - 1e-3 < float(shown[1])
    assert float(shown[1]) < chances[labels == "defect"].min() + 1e-3
    ran("evaluate", "model", "new.csv", "--out=out")
    points = pd.read_csv("out/operating_points.csv")
    [used] = points[points.in_use].itertuples()
    assert used.recall == pytest.approx((labels[new] == "defect").mean(), abs=1e-6)
    assert used.false_alarms == pytest.approx((labels[~new] == "defect").mean(), abs=1e-6)
    assert used.recall_low < used.recall < used.recall_high
    for point in points[~points.in_use][5::10].itertuples():
        called = model.predict_proba(values)[:, 0] >= point.threshold - 1e-6
        assert (point.recall, point.precision) == pytest.approx(
            (called[new].mean(), new[called].mean()), abs=0.01
        )
    assert Path("out/figures/operating-points-of-defect.csv").exists()


def test_a_recall_that_cannot_be_promised_or_has_no_class_is_said(rng):
    data = write_items("a.csv", np.arange(100) < 8, rng)
    for ended in train(data, "--set=classifier.recall={defect: 0.95}"), ran("info", "model"):
        assert '0.95 for "defect" cannot be promised from 8 items. It takes 45.' in ended.out
    options = "--config=config.yaml", "--set=classifier.recall={defects: 0.9}"
    assert 'no class "defects". Did you mean "defect"?' in refusal("train", data, *options)


def patients(name, count, rng, *, deciding, own_labels=False):
    """Write groups of eight tiles, of which the first few of every other group are defective."""
    tiles = np.arange(8 * count)
    is_ill = tiles // 8 % 2 == 1
    is_defect, groups = is_ill & (tiles % 8 < deciding), [f"={n // 8}" for n in tiles]
    distance, labels = 6 if deciding == 1 else 0.9, None if own_labels else is_ill
    return write_items(name, is_defect, rng, distance=distance, labels=labels, groups=groups)


@pytest.mark.parametrize(("deciding", "own_labels"), [(1, False), (1, True), (8, False)])
def test_groups_get_the_better_of_the_mean_and_the_maximum(rng, deciding, own_labels):
    ended = train(patients("a.csv", 200, rng, deciding=deciding, own_labels=own_labels))
    assert ('least like "good"' in ran("info", "model").out) == (deciding == 1)
    assert ("on 200 groups" in ended.out, Path("model/groups.csv").exists()) == (
        not own_labels,
    ) * 2
    assert ("Groups get no score" in ended.err) == own_labels
    new = patients("new.csv", 200, rng, deciding=deciding)
    tiles = predicted(new, "--all-scores")["score.defect"].to_numpy().reshape(-1, 8)
    groups, is_ill = predicted(new, "--by-group"), np.arange(200) % 2 == 1
    assert [*groups] == ["group", "label", "score", "probability", "flag", "items", "novelty"]
    assert (groups.group[3], {*groups["items"]}) == ("'=3", {8})
    chances = np.where(groups.label == "defect", groups.probability, 1 - groups.probability)
    best = max(roc_auc_score(is_ill, pool(tiles, axis=1)) for pool in (np.mean, np.max))
    assert roc_auc_score(is_ill, chances) > best - 0.005
    assert np.mean((groups.label == "defect") == is_ill) > 0.8
    ran("evaluate", "model", new, "--out=out")
    scored = pd.read_csv("out/groups.csv").set_index("group").loc[groups.group]
    assert scored.label.tolist() == groups.label.tolist()
    assert_allclose(scored.probability, groups.probability, atol=1e-5)
    assert read_rows("out/predictions.csv")[8]["group"] == "'=1"


def test_by_group_needs_groups_and_says_what_it_assumes(rng):
    train(data := write_items("a.csv", np.arange(40) < 20, rng))
    assert "needs a table with a group column" in refusal("predict", "model", data, "--by-group")
    ended = ran("predict", "model", patients("new.csv", 4, rng, deciding=8), "--by-group")
    assert "decided by the mean" in ended.err
    assert "trained without groups" in ended.err
    assert "32 items, in 4 groups" in ended.out


@pytest.fixture
def parts(rng):
    """MVTec's layout."""
    Path("config.yaml").write_text("descriptor: {patch: 16, step: 8}")
    folders = {"train/good": 30, "test/good": 10, "test/crack": 4, "test/hole": 4}
    for folder, count in folders.items():
        Path("parts", folder).mkdir(parents=True)
        for number in range(count):
            striped_part(rng, None if "good" in folder else (60, 12)).save(
                f"parts/{folder}/{number}.png"
            )
    Path("parts/ground_truth/crack").mkdir(parents=True)
    Image.new("L", (96, 96)).save("parts/ground_truth/crack/0_mask.png")
    return "parts"


def test_good_parts_alone_give_a_model_that_flags_and_places_defects(parts, rng):
    ended = train(parts)
    assert "AUROC 100.0%" in ended.out
    assert 'Of "not good", 100.0%' in ended.out
    assert "1 item without a label" in ended.err
    assert "used as images" not in ended.err
    assert "nearly anything normal" not in ended.out
    rows = predicted("parts/test")
    assert ((rows.flag == "unfamiliar") == (rows.novelty > 1)).all()
    assert ((rows.label == "not good") == (rows.novelty > 1)).all()
    assert (rows.novelty[rows.truth != "good"] > 1).all()
    assert (rows.novelty[rows.truth == "good"] > 1).sum() <= 1
    scored = pd.read_csv("model/predictions.csv")
    assert_allclose(scored.score, rows.score, atol=1e-4)
    assert "AUROC 100.0%" in ran("evaluate", "model", "parts/test", "--out=out").out

    model = pickle.loads(pickle.dumps(library.load("model")))
    noise = rng.integers(0, 256, (96, 96), np.uint8)
    assert model.predict_table([noise])[["label", "flag"]].values.tolist() == [
        ["not good", "unfamiliar"]
    ]
    y, x = np.unravel_index(model.explain("parts/test/hole/0.png").argmax(), (96, 96))
    assert 60 <= x < 84
    assert 12 <= y < 36
    ran("explain", "model", "parts/test/hole")
    Image.fromarray(
        np.hstack([striped_part(rng), striped_part(rng, (30, 30)), striped_part(rng)])
    ).save("wide.png")
    assert predicted("wide.png", "--tile=96", "--map=maps").label.tolist() == [
        "good",
        "not good",
        "good",
    ]
    highest = predicted("wide.png", "--tile=96").novelty.max()
    whole = predicted("wide.png", "--tile=96", "--by-group")
    assert whole[["flag", "novelty"]].values.tolist() == [["unfamiliar", highest]]
    Path("parts/test/good").rename("parts/test/Good")
    assert 'no item is "good"' in refusal("evaluate", "model", "parts/test", "--out=out")


def test_one_class_with_no_test_part_has_no_score_and_needs_two_items(parts):
    assert "There is no score" in train("parts/train").out
    assert (predicted("parts/test/hole").flag == "unfamiliar").all()
    recall = "--config=config.yaml", "--set=classifier.recall={hole: 0.9}"
    assert "recall needs defects" in softbow("train", parts, *recall).err
    assert "use softbow train" in softbow("run", "config.yaml", "--data", parts).err
    Path("parts/train/good/0.png").unlink()
    assert "From 29 items of one class" in train("parts/train").out
    for file in sorted(Path("parts/train/good").iterdir())[1:]:
        file.unlink()
    assert "needs two items" in softbow("train", "parts/train", "--config=config.yaml").err


def test_a_small_model_flags_noise_and_python_gives_the_commands_table(images, rng):
    ran("train", images, "--config=presets/fast", "--out=model")
    Path("new").mkdir()
    for number in range(12):
        Image.fromarray(draw(number % 3, rng, side=48)).save(f"new/{number:02}.png")
    Image.fromarray(rng.integers(0, 256, (48, 48), np.uint8)).save("new/noise.png")
    Image.new("L", (48, 48)).save("new/plain.png")
    Path("new/unreadable.png").touch()
    ran("predict", "model", "new")
    written = pd.read_csv("predictions.csv").fillna({"flag": ""})
    assert written.flag.tolist()[12:] == ["unfamiliar", "blank", "unreadable"]
    assert written.novelty[:12].median() < 1  # test_novelty.py has the rate, over many models.
    assert ((written.novelty > 1) == (written.flag == "unfamiliar")).all()
    with pytest.warns(UserWarning, match="Skipped new/unreadable.png|is flat"):
        table = library.load("model").predict_table(written.path)
    pd.testing.assert_frame_equal(table, written, check_dtype=False, atol=1e-5)


def test_a_runs_probabilities_and_intermediates_agree_with_its_decisions(rng):
    data = write_items("a.csv", np.arange(200) < 100, rng)
    ran("run", "config.yaml", "--data", data, "--out=out")
    rows = pd.read_csv("out/predictions.csv")
    assert rows.probability.mean() == pytest.approx((rows.label == rows.truth).mean(), abs=0.05)
    with no_workers():
        run, rows = library.Intermediates("out", split=1), rows[rows.split == 1]
        assert_allclose(run.decisions.max(axis=1), rows.score)
    assert run.labels[run.test].tolist() == rows.truth.tolist()
    assert json.loads(Path("out/run.json").read_text())["complete"]
    ran(
        "run",
        "config.yaml",
        "--data",
        data,
        "--out=one",
        "--set=dataset.splits={train: 5, repeats: 1}",
    )
    assert {row["probability"] for row in read_rows("one/predictions.csv")} == {""}
