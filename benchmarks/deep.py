"""`presets/deep` beside the linear probe, on the same splits. Use an idle machine.

    SOFTBOW_DATA=... python -m benchmarks.deep [few] [whole]

few     5 and 20 training images a class, on the first 40 images of each class of four sets
whole   all of Scene-15 with 100 a class: accuracy, time and memory
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.subsets import class_lists, linked
from benchmarks.whole_run import run_module
from softbow.config.shipped import find_config

PER_CLASS, REPEATS = 40, 5


def softbow(data, scratch, *settings):
    """Run the preset, and return the process and each arm's mean score."""
    places = "--data", data, "--store", scratch / "store", "--out", scratch / "out"
    settings = "dataset.copies=report", *settings  # The usual protocol, as for the papers.
    ended = run_module("softbow", "run", "presets/deep", *places, *(f"--set={s}" for s in settings))
    return ended, 100 * pd.read_csv(scratch / "out/summary.csv").balanced_accuracy_mean.to_numpy()


def probe(data, scratch):
    ended = run_module("benchmarks.probe", data, scratch / "out/splits.csv")
    return ended, 100 * np.array(ended.output.split(), float)


def few(data, scratch):
    print("| set | a class | probe | `presets/deep` | without its words |\n" + "| --- " * 5 + "|")
    rows, folder = [], scratch / "images"
    for name, classes in class_lists(data).items():
        linked(folder / name, classes, slice(PER_CLASS))
        splits = f"dataset.splits={{repeats: {REPEATS}}}", "sweep.dataset.splits.train=[5, 20]"
        _, ours = softbow(folder / name, scratch, *splits)
        theirs = probe(folder / name, scratch)[1].reshape(2, -1).mean(axis=1)
        others = yaml.safe_load(find_config("presets/deep")[0].read_text())["channels"][1:]
        _, without = softbow(folder / name, scratch, *splits, f"channels={json.dumps(others)}")
        for count, *scores in zip((5, 20), theirs, ours, without, strict=True):
            rows.append(scores)
            print(f"| {name} | {count} |", *(f"{score:.2f} |" for score in scores), flush=True)
    print("| mean | |", *(f"{score:.2f} |" for score in np.mean(rows, axis=0)))


def whole(data, scratch):
    ours = softbow(data / "scene15", scratch, "dataset.splits={train: 100, repeats: 10}")
    for name, (ended, scores) in {
        "softbow": ours,
        "probe": probe(data / "scene15", scratch),
    }.items():
        print(f"{name}: {scores.mean():.2f}%, {ended.seconds:.0f} s, {ended.largest / 1e9:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("few", "whole"):
        with tempfile.TemporaryDirectory() as name:
            {"few": few, "whole": whole}[part](
                Path(os.environ["SOFTBOW_DATA"]).resolve(), Path(name)
            )
