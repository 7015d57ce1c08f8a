"""What a model of a few images is worth: its speed, probabilities, label review, heat and search.

    SOFTBOW_DATA=... python -m benchmarks.applied PART ... [--earlier CHECKOUT]

Each PART is a function below. `training` is timed beside an earlier softbow: use an idle machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

from benchmarks.subsets import class_lists, linked, shuffled
from benchmarks.timing import timed
from softbow import load

NAMES = {"truth": str, "label": str, "flag": str}


def softbow(*args, checkout=Path(__file__).parents[1]):
    """Run a command in the working folder, and return its seconds."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "pipeline")}
    command = [sys.executable, "-m", "softbow", *map(str, args)]
    options = {"env": environment, "capture_output": True, "check": True}
    return timed(lambda: subprocess.run(command, **options))[0]


def table(header, rows, digits=1):
    """Print rows of a name and numbers as they come, and then their means."""
    print(f"| {' | '.join(header)} |\n" + "| --- " * len(header) + "|")
    seen = []
    for name, *values in rows:
        seen.append(values)
        print(f"| {name} |", *(f"{value:.{digits}f} |" for value in values), flush=True)
    print("| mean |", *(f"{value:.{digits}f} |" for value in np.mean(seen, axis=0)), "\n")


def each_set(data):
    """Yield each dataset's name and shuffled classes, while working in an empty folder."""
    for name, classes in class_lists(data).items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            yield name, shuffled(classes)


def predictions(model, folder):
    softbow("predict", model, folder)
    return pd.read_csv("predictions.csv", dtype=NAMES).fillna({"flag": ""})


def training(data, earlier):
    """Default `train` on about 100 images, and again with two more. Scores are on new images."""

    def rows():
        for name, classes in each_set(data):
            count, found = round(100 / len(classes)), []
            linked(Path("new"), classes, slice(count + 1, count + 21))
            for checkout in ({}, {"checkout": earlier}):
                linked(Path("photos"), classes, slice(count))
                softbow(
                    "train",
                    "photos",
                    "--store",
                    "warm",
                    "--set=dataset.classes=['00','01']",
                    **checkout,
                )
                first = softbow("train", "photos", **checkout)
                new = predictions("softbow-model", "new")
                linked(Path("photos"), classes[:2], slice(count, count + 1))
                second = softbow("train", "photos", **checkout)
                found.append([first, second, 100 * balanced_accuracy_score(new.truth, new.label)])
                for folder in "photos", "warm", "softbow-store", "softbow-model":
                    shutil.rmtree(folder)
            yield name, *np.transpose(found).ravel()

    columns = ["seconds", "earlier", "with two more", "earlier", "balanced accuracy", "earlier"]
    table(["set", *columns], rows())


def probabilities(data, earlier):
    """A model of 15 images a class, on up to 25 new ones a class. All figures are in percent."""

    def rows():
        for name, classes in each_set(data):
            softbow("train", linked(Path("photos"), classes, slice(15)))
            new = predictions("softbow-model", linked(Path("new"), classes, slice(15, 40)))
            right, sure = new.label == new.truth, new.probability
            gaps = (right - sure).groupby(np.minimum(sure * 10 // 1, 9)).sum()
            shares = gaps.abs().sum() / len(new), right[sure > 0.9].mean(), (sure > 0.9).mean()
            yield name, *(100 * np.array(shares))

    table(["set", "calibration error", "right above 0.9", "above 0.9"], rows())


def review(data, earlier):
    """Of 20 images a class, 5% get a wrong label, and 20 a copy that is resized and cropped."""

    def rows():
        for name, classes in each_set(data):
            rng = np.random.default_rng(0)
            paths = sorted(linked(Path("photos"), classes, slice(20)).glob("*/*"))
            softbow("train", "photos")
            sets_before = pd.read_csv("softbow-model/duplicates.csv").set.nunique()
            wrong, copied = np.split(rng.permutation(paths)[: len(paths) // 20 + 20], [-20])
            for path in wrong:
                label = (int(path.parent.name) + rng.integers(1, len(classes))) % len(classes)
                path.rename(f"photos/{label:02}/wrong-{path.name}")
            softbow("train", "photos")
            first = pd.read_csv("softbow-model/label_issues.csv").path[: len(paths) // 10]
            for path in copied:
                image = Image.open(path).convert("RGB")
                cuts = rng.uniform(0, 0.05, 4) * [1, 1, -1, -1] + [0, 0, 1, 1]
                size = tuple(int(0.7 * side) for side in image.size)
                copy = image.resize(size, box=tuple(cuts * (image.size * 2)))
                copy.save(path.with_name(f"copy-{path.stem}.jpg"), quality=60)
            softbow("train", "photos")
            copies = pd.read_csv("softbow-model/duplicates.csv").path.str.contains("/copy-").sum()
            found = first.str.contains("/wrong-").sum() / len(wrong)
            yield name, 100 * found, 100 * copies / len(copied), sets_before

    table(["set", "wrong labels in the first tenth, %", "copies found, %", "sets before"], rows())


def heat(data, earlier):
    """Where a class's heat lies, in 40 pictures of two classes side by side, and on defects."""

    def rows():
        for name, classes in each_set(data):
            softbow("train", linked(Path("photos"), classes, slice(20)))
            model, rng, own = load("softbow-model"), np.random.default_rng(0), []
            for _ in range(40):
                labels = rng.choice(len(classes), 2, replace=False)
                halves = (Image.open(rng.choice(classes[label][20:])) for label in labels)
                both = np.hstack([half.convert("RGB").resize((240, 240)) for half in halves])
                for label, sign in zip(labels, (1, -1), strict=True):
                    left, right = np.hsplit(model.explain(both, f"{label:02}"), 2)
                    own.append(sign * (left.sum() - right.sum()) > 0)
            yield name, 100 * np.mean(own)
            if name == "tiles":
                hits, chance = 100 * np.mean([*_defects(model, classes, data)], axis=0)
                print(f"Hottest point in the mask: {hits:.1f}%. Chance: {chance:.1f}%.")

    table(["set", "on its own half, %"], rows())


def _defects(model, classes, data):
    masks = {path.stem: path for path in data.glob("tiles/masks/**/*.png")}
    for label, paths in enumerate(classes):
        for path in (path for path in paths[20:] if path.stem in masks):
            if (mask := np.asarray(Image.open(masks[path.stem]).convert("L")) > 127).any():
                yield mask.flat[model.explain(path, f"{label:02}").argmax()], mask.mean()


def search(data, earlier):
    """Precision at 5 among 40 images a class of Scene-15, with a model of unrelated photos."""

    def rows():
        _, classes = next(scenes := each_set(data))
        linked(Path("photos"), classes, slice(40))
        for preset in "presets/accurate", "presets/deep":
            softbow("train", data / "photos", "--config", preset, "--set=classifier=none")
            found = []
            for options in (), ("--dimensions", 512):
                softbow("encode", "softbow-model", "photos", *options)
                softbow("search", "softbow-model", "signatures.zarr", "photos", "--top=6")
                matches = pd.read_csv("matches.csv").query("query != path").groupby("query").head(5)
                found.append(np.mean(matches["query"].str[:9] == matches.path.str[:9]))
            yield preset, *found
        scenes.close()

    table(["model", "whole signatures", "512 values"], rows(), digits=3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, probabilities, review, heat, search)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--earlier", type=lambda path: Path(path).resolve())
    arguments, data = parser.parse_args(), Path(os.environ["SOFTBOW_DATA"]).resolve()
    for name in arguments.parts:
        parts[name](data, arguments.earlier)
