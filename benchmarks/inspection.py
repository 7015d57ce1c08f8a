"""Rare classes, a recall, good parts only, `unfamiliar` and groups, always scored on new images.

    git worktree add ../earlier 1bc39d9
    SOFTBOW_DATA=... python -m benchmarks.inspection WORK ../earlier [PART ...]

Each PART is a method of `Trials`. WORK keeps the tokens for the next run. Figures are in percent.
"""

import os
import shutil
import sys
from functools import cached_property
from itertools import product
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks import probe
from benchmarks.applied import softbow, table
from benchmarks.subsets import class_lists, images_of

PRESETS = "presets/deep", "presets/accurate"


def read(file):
    return pd.read_csv(file, dtype={"truth": str, "label": str}).fillna({"flag": ""})


def two_classes(good, rare):
    paths = [*map(str, good), *map(str, rare)]
    labels = ["good"] * len(good) + ["rare"] * len(rare)
    return pd.DataFrame({"path": paths, "label": labels, "copies": paths})


def divided(items, counts, seed):
    """Draw so many training items of each label. The others are tested, unless they are copies."""
    order = np.random.default_rng(seed).permutation(items.copies.unique())
    drawn = items.set_index("copies", drop=False).loc[order].reset_index(drop=True)
    is_train = drawn.groupby("label").cumcount() < drawn.label.map(counts)
    drawn["split"] = np.where(is_train, "train", "test")
    return drawn[is_train | ~drawn.copies.isin(drawn.copies[is_train])].sort_values("path")


def train(items, preset, *settings):
    """Train on a table, and return the predictions for its test part."""
    items.drop(columns="copies", errors="ignore").to_csv("table.csv", index=False)
    shutil.rmtree("model", ignore_errors=True)
    softbow("train", "table.csv", "--config", preset, "--out=model", *settings)
    return read("model/predictions.csv")


def balanced(rows):
    return 100 * balanced_accuracy_score(rows.truth, rows.label)


class Trials:
    def __init__(self, data, earlier):
        self.data, self.earlier, self.sets = data, earlier, class_lists(data)

    def scenes(self, name):
        [folder] = (own for own in self.sets["Scene-15"] if own[0].parent.name.lower() == name)
        return folder

    @cached_property
    def problems(self):
        """Map each problem's name to a table of good and rare images."""
        free = [*self.data.glob("tiles/images/*Free/*")]
        tiles = two_classes(sorted(free), sorted({*self.data.glob("tiles/images/*/*")} - {*free}))
        train(tiles, "presets/fast")
        sets = read("model/duplicates.csv").set_index("path").set.astype(str)
        tiles["copies"] = tiles.path.map(sets).fillna(tiles.path)
        rooms = two_classes(self.scenes("livingroom")[:220], self.scenes("bedroom")[:160])
        problems = {"defective tiles": tiles, "bedrooms among living rooms": rooms}
        for name, each in ("Flowers 17", 14), ("Caltech-101, a third", 7):
            rare, *others = self.sets[name]
            good = [path for paths in others for path in paths[:each]]
            problems[f"one class of {name}"] = two_classes(good, rare[:42])
        return problems

    def rare(self):
        """7 rare images beside 133 others."""

        def one(items, preset, features):
            now = balanced(train(items, preset))
            doubts = read("model/label_issues.csv")
            doubts = doubts[
                (doubts.truth == "rare") & doubts.path.isin(items.path[is_train(items)])
            ]
            shutil.rmtree("out", ignore_errors=True)
            places = "--data=table.csv", "--store=earlier-store", "--out=out"
            softbow("run", preset, *places, checkout=self.earlier)
            rows, labels = features.loc[items.path].to_numpy(), items.label.to_numpy()
            peer = probe.score(rows, labels, is_train(items), ~is_train(items), "balanced")
            before = balanced(read("out/predictions.csv"))
            return now, before, 100 * peer, 100 * doubts.doubtful.mean()

        def is_train(items):
            return (items.split == "train").to_numpy()

        def rows():
            for name, items in self.problems.items():
                features = pd.DataFrame(probe.features(items.path.tolist()), items.path)
                draws = [divided(items, {"good": 133, "rare": 7}, seed) for seed in range(2)]
                for preset in PRESETS:
                    scores = [one(drawn, preset, features) for drawn in draws]
                    yield f"{name}, {preset}", *np.mean(scores, axis=0)

        table(["problem", "now", "earlier", "balanced probe", "rare labels doubted"], rows())

    def even(self):
        """Between 16 and 24 training images a class, with and without the balance."""

        def one(classes, preset, seed):
            paths, labels = images_of([paths[:42] for paths in classes])
            counts = np.random.default_rng(seed).integers(16, 25, len(classes))
            items = pd.DataFrame({"path": paths, "label": labels, "copies": paths})
            items = divided(items, dict(zip(np.unique(labels), counts, strict=True)), seed)
            items.drop(columns="copies").to_csv("table.csv", index=False)
            sweep = "--set=sweep.classifier.class_weight=[balanced,none]"
            shutil.rmtree("out", ignore_errors=True)
            softbow("run", preset, "--data=table.csv", "--out=out", sweep)
            return 100 * read("out/summary.csv").balanced_accuracy_mean

        rows = (
            (f"{name}, {preset}", *np.mean([one(classes, preset, seed) for seed in (0, 1)], axis=0))
            for (name, classes), preset in product(self.sets.items(), PRESETS)
        )
        table(["set", "balanced", "none"], rows)

    def recall(self):
        """A recall of 0.9, asked of `presets/deep` with 40 rare images and 120 others."""

        def one(items, seed):
            items = divided(items, {"good": 120, "rare": 40}, seed)
            rows = train(items, PRESETS[0], "--set=classifier.recall={rare: 0.9}")
            return 100 * (rows.label == "rare").groupby(rows.truth).mean()[["rare", "good"]]

        def rows():
            for name, items in [*self.problems.items()][:2]:
                recalls, alarms = np.transpose([one(items, seed) for seed in range(10)])
                yield name, np.sum(recalls >= 90), recalls.min(), recalls.mean(), alarms.mean()

        table(["problem", "reached, of 10", "least recall", "mean recall", "false alarms"], rows())

    def one_class(self):
        """100 good tiles. The peer is an image's largest distance to the nearest training token."""
        tiles = self.problems["defective tiles"]
        tokens = np.concatenate([batch[:, 1:] for batch in probe.tokens(tiles.path.tolist())])
        tokens /= np.linalg.norm(tokens, axis=2, keepdims=True)
        tokens = dict(zip(tiles.path, tokens, strict=True))

        def nearest_token(items):
            known = np.vstack([*items.path[items.split == "train"].map(tokens)])
            test = items[items.split == "test"]
            distances = [faiss.knn(tokens[path], known, 1)[0].max() for path in test.path]
            return 100 * roc_auc_score(test.label == "rare", distances)

        def one(items, preset):
            rows = train(items, preset)
            is_called, is_rare = rows.label != "good", rows.truth != "good"
            auroc = roc_auc_score(is_rare, np.where(is_called, 1, -1) * rows.score)
            return 100 * np.array([auroc, is_called[is_rare].mean(), is_called[~is_rare].mean()])

        draws = [divided(tiles, {"good": 100, "rare": 0}, seed) for seed in range(4)]
        peer = np.mean([*map(nearest_token, draws)])
        rows = ((p, peer, *np.mean([one(items, p) for items in draws], axis=0)) for p in PRESETS)
        table(["preset", "peer's AUROC", "AUROC", "defects caught", "false alarms"], rows)

    def unfamiliar(self):
        """A model of every other class of a set, with 20 images each."""
        rng = np.random.default_rng(0)
        for number in range(12):
            pixels = rng.normal(128, 20 * (1 + number % 3), (240, 240, 3)[: 2 + number % 2])
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"noise-{number}.png")

        def some(classes, rows, count):
            return rng.permutation(images_of([paths[rows] for paths in classes])[0])[:count]

        def one(name, preset):
            classes = [rng.permutation(paths[:42]) for paths in self.sets[name]]
            paths, labels = images_of([paths[:20] for paths in classes[::2]])
            train(pd.DataFrame({"path": paths, "label": labels}), preset)
            others = (some(self.sets[other], slice(42), 30) for other in self.sets if other != name)
            kinds = {
                "ordinary": some(classes[::2], slice(20, None), 150),
                "other": np.concatenate([*others]),
                "noise": [f"noise-{number}.png" for number in range(12)],
                "left out": some(classes[1::2], slice(None), 100),
            }
            pd.Series(np.concatenate([*kinds.values()]), name="path").to_csv("new.csv", index=False)
            softbow("predict", "model", "new.csv")
            rows = read("predictions.csv")
            kind = np.repeat([*kinds], [*map(len, kinds.values())])
            flagged = (rows.flag == "unfamiliar").groupby(kind).mean()[[*kinds]]
            own = np.isin(kind, ["ordinary", "left out"])
            auroc = roc_auc_score(kind[own] == "left out", rows.novelty[own])
            return 100 * np.array([*flagged, auroc])

        rows = ((f"{name}, {p}", *one(name, p)) for p, name in product(PRESETS, self.sets))
        table(["model", "ordinary", "other sets", "noise", "classes left out", "their AUROC"], rows)

    def groups(self):
        """60 groups of eight scenes to train on, and 60 new. Half of them have some bedrooms."""
        bedrooms = self.scenes("bedroom")
        others = images_of([paths[:68] for paths in self.sets["Scene-15"] if paths != bedrooms])[0]

        def one(deciding, preset, seed):
            rng, place = np.random.default_rng(seed), np.arange(960)
            is_positive, paths = place // 8 % 2 == 1, np.empty(960, object)
            decides = is_positive & (place % 8 < deciding)
            paths[decides] = rng.permutation(bedrooms[:180])[: decides.sum()]
            paths[~decides] = rng.permutation(others)[: np.sum(~decides)]
            items = pd.DataFrame({"path": paths, "group": place // 8})
            items["label"] = np.where(is_positive, "rare", "good")
            items["split"] = np.where(place < 480, "train", "test")
            rows, groups = train(items, preset), read("model/groups.csv").set_index("group")
            leads = (np.where(rows.label == "rare", 1, -1) * rows.score).groupby(rows.group)
            ours = np.where(groups.label == "rare", 1, -1) * groups.score
            pooled = ours, leads.mean()[groups.index], leads.max()[groups.index]
            return [100 * roc_auc_score(groups.truth == "rare", values) for values in pooled]

        rows = (
            (f"{count} of 8, {p}", *np.mean([one(count, p, seed) for seed in range(2)], axis=0))
            for count, p in product((1, 3), PRESETS)
        )
        table(["deciding images", "AUROC", "of the mean", "of the maximum"], rows)


def main(work, earlier, *parts):
    trials = Trials(Path(os.environ["SOFTBOW_DATA"]).resolve(), Path(earlier).resolve())
    Path(work).mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    os.environ["SOFTBOW_STORE"] = "store"
    for part in parts or ("rare", "even", "recall", "one_class", "unfamiliar", "groups"):
        getattr(trials, part)()


if __name__ == "__main__":
    main(*sys.argv[1:])
