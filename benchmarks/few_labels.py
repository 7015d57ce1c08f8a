"""`suggest`, self-training and `presets/deep` beside the linear probe, on test images of no pool.

    SOFTBOW_DATA=... python -m benchmarks.few_labels WORK [accuracy] [rounds]

accuracy  balanced accuracy on four sets. WORK keeps the tokens. $SETS may name some sets
rounds    the time of two rounds of `suggest`, on 1,000 to 100,000 images. Use an idle machine
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import softbow
from benchmarks import probe
from benchmarks.scale.data import write_crops
from benchmarks.subsets import class_lists, images_of
from benchmarks.whole_run import run_module
from softbow.storage.keys import digest

PER_CLASS, DRAWS = 42, 3


class Trial:
    """One set's images with the probe's features, and ways to score on a pool and a test part."""

    def __init__(self, classes, work, client):
        self.paths, self.labels = images_of(classes)
        self.work, self.client = work, client
        if not (file := work / f"probe-{digest(self.paths.tolist())}.npy").exists():
            np.save(file, probe.features(self.paths))
        self.features = np.load(file)

    def divided(self, seed):
        """Draw a third of each class to test on. The rest is the pool, in a random order."""
        order = np.random.default_rng(seed).permutation(len(self.paths))
        test = [own[: len(own) // 3] for own in self.by_class(order)]
        return order[~np.isin(order, test := np.concatenate(test))], test

    def by_class(self, rows):
        return [rows[self.labels[rows] == label] for label in np.unique(self.labels[rows])]

    def first(self, pool, count):
        return np.concatenate([own[:count] for own in self.by_class(pool)])

    def table(self, pool, labelled, test=()):
        rows = np.r_[pool, test].astype(int)
        labels = np.where(np.isin(rows, np.r_[labelled, test]), self.labels[rows], "")
        columns = {"path": self.paths[rows], "label": labels}
        if len(test):
            columns["split"] = np.where(np.isin(rows, test), "test", "train")
        pd.DataFrame(columns).to_csv(file := self.work / "table.csv", index=False)
        return file

    def probe(self, labelled, test):
        return 100 * probe.score(self.features, self.labels, labelled, test)

    def softbow(self, pool, labelled, test):
        """Score with and without self-training. A class that has no label counts as missed."""
        known = test[np.isin(self.labels[test], self.labels[labelled])]
        sweep = {"sweep": {"classifier.self_training": [True, False]}, "codebook.fit_on": "train"}
        data, store = self.table(pool, labelled, known), self.work / "store"
        run = softbow.run(
            "presets/deep", data=data, overrides=sweep, store=store, client=self.client
        )
        share = len({*self.labels[known]}) / len({*self.labels[test]})
        return 100 * share * run.summary.balanced_accuracy_mean.to_numpy()

    def suggested(self, pool, count):
        options = (
            "--config=presets/deep",
            "--store",
            self.work / "store",
            "--out",
            self.work / "out",
        )
        run_module("softbow", "suggest", self.table(pool, []), f"--count={count}", *options)
        return np.flatnonzero(
            np.isin(self.paths, pd.read_csv(self.work / "out/suggestions.csv").path)
        )


def one_draw(trial, seed):
    (pool, test), classes = trial.divided(seed), np.unique(trial.labels)
    rng, count, scores = np.random.default_rng(seed), 3 * len(classes), {}

    def add(name, pool, labelled, test):
        scores[f"{name} on"], scores[f"{name} off"] = trial.softbow(pool, labelled, test)

    add("chosen", pool, trial.suggested(pool, count), test)
    random = (rng.permutation(pool)[:count] for _ in range(10))
    scores["probe 3"] = np.mean([trial.probe(labelled, test) for labelled in random])
    random = (rng.permutation(pool)[: 5 * count] for _ in range(10))
    scores["probe 15"] = np.mean([trial.probe(labelled, test) for labelled in random])
    for each in 5, 20:
        add(each, pool, trial.first(pool, each), test)
        scores[f"probe {each}"] = trial.probe(trial.first(pool, each), test)
    # Half of the classes have no label and are not tested, but lie in the pool.
    is_known = np.isin(trial.labels, rng.permutation(classes)[: len(classes) // 2])
    add("unknown", pool, trial.first(pool[is_known[pool]], 5), test[is_known[test]])
    # A quarter of the classes keep their unlabelled images, and the others keep two.
    is_large = np.isin(trial.labels, rng.permutation(classes)[: -(-len(classes) // 4)])
    add(
        "uneven", np.union1d(pool[is_large[pool]], trial.first(pool, 7)), trial.first(pool, 5), test
    )
    return scores


def accuracy(data, work):
    rows = {}
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as client:
        for name, classes in class_lists(data).items():
            if name not in os.environ.get("SETS", name):
                continue
            classes = classes if name == "tiles" else [paths[:PER_CLASS] for paths in classes]
            trial = Trial(classes, work, client)
            rows[name] = pd.DataFrame([one_draw(trial, seed) for seed in range(DRAWS)]).mean()
            print(name, rows[name].round(2).to_dict(), flush=True)
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


def rounds(data, work):
    """Time a round with no labels from an empty store, and one more with its labels."""
    scenes = sorted(data.glob("scene15/*/*.jpg"))
    for count, config in (
        (1_000, "presets/deep"),
        (10_000, "presets/fast"),
        (100_000, "presets/fast"),
    ):
        folder = write_crops(scenes, work / f"crops-{count}", count, 192 if count == 1_000 else 64)
        paths, table = sorted(map(str, folder.glob("*/*"))), work / "table.csv"
        places = "--store", work / f"store-{count}", "--out", work / "out"
        labelled, times = set(), []
        for _ in range(2):
            labels = [Path(path).parent.name if path in labelled else "" for path in paths]
            pd.DataFrame({"path": paths, "label": labels}).to_csv(table, index=False)
            times.append(run_module("softbow", "suggest", table, f"--config={config}", *places))
            labelled |= {*pd.read_csv(work / "out/suggestions.csv").path}
        cells = (f"{one.seconds:.0f} s, {one.largest / 1e9:.2f} GB |" for one in times)
        print(f"| {config} | {count:,} |", *cells, flush=True)


if __name__ == "__main__":
    (work := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or ("accuracy", "rounds"):
        {"accuracy": accuracy, "rounds": rounds}[part](
            Path(os.environ["SOFTBOW_DATA"]).resolve(), work
        )
