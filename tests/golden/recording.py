"""Recordings of what a version of softbow stores, saves and pickles, with every method.

    python -m tests.golden.recording tests/fixtures/recordings/02.tar.xz

Add a recording, with the next number, after adding a method or raising a `version`. Never replace
one: the tests hold every later softbow to each of them.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from softbow import BagOfWords, load
from softbow.datasets import files
from tests.commands import softbow
from tests.golden.versions import versions

MIXTURE = {"kind": "gmm", "size": 4, "steps": 2}
CHANNELS = [
    {"name": "grey", "kernel": "intersection"},
    {"name": "color", "descriptor": "color_moments", "transform.pca": 6, "kernel": "chi2"},
    {"name": "orders", "pooling": {"kind": "mix_order", "orders": 2}},
]
METHODS = {
    "soft": {"coding.sigma": "auto", "classifier.C": "auto"},
    "all words": {"coding.neighbors": "all", "pooling.kind": "average"},
    "hard": {"coding": "hard", "pooling.kind": "sum", "pooling.pyramid": [1, "3x1"]},
    "gmm": {"coding": "gmm", "codebook": MIXTURE | {"covariance": "spherical"}},
    "shared": {"coding.sigma": "codebook", "codebook": MIXTURE | {"covariance": "shared"}},
    "llc": {"coding": "llc", "codebook": {"kind": "random", "size": 8}},
    "sparse": {"coding": "sparse", "codebook": {"kind": "dictionary", "size": 8, "steps": 2}},
    "fisher": {
        "coding": "fisher",
        "codebook": MIXTURE,
        "transform": {"root": True, "pca": 6, "whiten": True, "xy": 0.5, "scale": 2},
    },
    "vlad": {"coding": "vlad", "transform.pca": 6},
    "super_vector": {"coding": "super_vector", "transform.pca": 6},
    "presence": {"pooling": {"kind": "presence", "power": 0.5, "cell_norm": "l1"}},
    "feature map": {"pooling": {"norm": "l1", "feature_map": "chi2"}},
    "file": {"codebook": {"kind": "file", "path": "words.npy"}},
    "scales": {"descriptor": {"patch": [16, 24], "blur": 0.7, "gradient": "forward"}},
    "points": {"descriptor": {"detector": "harris_laplace", "points": 6}},
    "opponent_sift": {"descriptor": {"kind": "opponent_sift", "step": 12}},
    "segments": {"descriptor": "segments"},
    "reader": {"dataset.max_side": 33, "dataset.range": 200},
    "arrays": {"dataset.path": "arrays"},
    "folds": {"dataset.splits": {"kind": "kfold", "folds": 2}, "codebook.fit_on": "all", "seed": 1},
    "mkl": {"channels": CHANNELS, "classifier.combine": "mkl"},
    "kda": {"channels": CHANNELS, "classifier": {"kind": "kda", "combine": "tuned"}},
    "linear": {"classifier": {"kind": "linear", "steps": 4, "class_weight": "balanced"}},
    "ridge": {"classifier": {"kind": "ridge", "ridge": 0.1}, "descriptor.opposite": 0.3},
    "none": {"classifier": "none"},
    "no codebook": {"codebook": "none", "transform.pca": 6},
}
CONFIG = {
    "dataset": {"path": "images", "splits": {"kind": "per_class", "train": 4, "repeats": 1}},
    "codebook": {"size": 8, "steps": 2},
    "coding": {"beta": 10},
    "pooling": {"pyramid": [1, 2]},
    "classifier": {"C": 10},
    "sweep": {"method": METHODS},
}
SAVED = ("soft", "gmm", "sparse", "fisher", "opponent_sift", "reader", "mkl", "linear", "none")
"""The arms that are also recorded as a model and as a pickled estimator."""


@contextmanager
def stamped_by_name():
    """Identify a file by its relative path alone, so that keys do not depend on where it lies."""
    stamp = files._stamp

    def by_name(path, real):
        return stamp(path, real)._replace(stamp=os.path.relpath(path))

    with mock.patch.object(files, "_stamp", by_name):
        yield


def run_sweep(*args):
    """Run the recording in the working folder, and return the stages of its run.json."""
    with stamped_by_name():
        ended = softbow("run", "config.json", "--store", "store", "--out", "out", *args)
    assert ended.status == 0, ended
    return json.loads(Path("out/run.json").read_text())["stages"]


def images():
    return sorted(Path("images").glob("*/*"))


def write_inputs():
    from skimage import data

    rng = np.random.default_rng(0)
    for name in ("astronaut", "chelsea", "coffee"):
        for folder in ("images", "arrays"):
            Path(folder, name).mkdir(parents=True)
        picture = getattr(data, name)()[::3, ::3]
        for number in range(5):
            top, left = rng.integers(20, 50, 2)
            crop = picture[top : top + 40, left : left + 44]
            Image.fromarray(crop).save(f"images/{name}/{number}.png")
            np.save(f"arrays/{name}/{number}.npy", (crop[::8, ::8] / 255).astype(np.float16))
    np.save("words.npy", rng.random((6, 128), np.float32) / 6)
    Path("config.json").write_text(json.dumps(CONFIG))


def write_model_and_pickle(arm):
    command = "train", "images", "--config", "config.json", "--arm", arm, "--store", "scratch"
    assert softbow(*command, "--out", "trained").status == 0
    shutil.copytree("trained/model.zarr", f"saved/{arm}/model.zarr")
    estimator = BagOfWords("trained/config.yaml").fit(images(), [p.parent.name for p in images()])
    estimator.set_params(config=None)
    expected = {}
    for name, model in {"model": load("trained"), "estimator": estimator}.items():
        expected[f"{name} signatures"] = model.transform(images())
        if arm != "none":
            expected[f"{name} decisions"] = model.decision_function(images())
        # Pickled after use, so that whatever it has cached is in the pickle too.
        Path(f"saved/{arm}/{name}.pickle").write_bytes(pickle.dumps(model))
    np.savez(f"saved/{arm}/expected.npz", **expected)


def record(archive):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        run_sweep()
        shutil.copy("out/results.csv", "results.csv")
        for arm in SAVED:
            write_model_and_pickle(arm)
        assert softbow("encode", "saved/soft", "images", "--out", "signatures.zarr").status == 0
        Path("versions.json").write_text(json.dumps(versions()))
        for scratch in ("out", "scratch", "trained"):
            shutil.rmtree(scratch)
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} exists. Give the new recording the next number.")
    record(Path(sys.argv[1]).absolute())
