"""What a released softbow writes for its users, made through its public interface alone.

`scripts/make_fixtures.py` runs this with a release first on Python's path:

    python -m tests.golden.releases RECIPE OUT
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import softbow
from tests.drawing import write_dataset

RECORDINGS = Path(__file__).parents[1] / "fixtures/recordings"
MODELS = {
    "preset": ["images", "--config", "presets/fast"],
    "preset as ridge": ["images", "--config", "presets/fast", "--set", "classifier.kernel_items=2"],
    "kda": ["images", "--config", "config.json", "--arm", "kda"],
    "ridge": ["images", "--config", "config.json", "--arm", "ridge"],
    "several labels": ["labels.csv", "--config", "config.json", "--arm", "folds"],
}
"""The arguments of `train` for each model of the second release."""
EXPORTS = {"whole.zarr": [], "compact.zarr": ["--dimensions", "4"]}


def command(*args):
    subprocess.run([sys.executable, "-m", "softbow", *args], check=True)


def images():
    return sorted(Path("images").glob("*/*"))


def copy_inputs(recording):
    """Take the images and the config of a recording."""
    shutil.unpack_archive(RECORDINGS / f"{recording}.tar.xz", "recording")
    for name in ("images", "config.json"):
        shutil.move(f"recording/{name}", name)


def fitted_estimator(config):
    estimator = softbow.BagOfWords(config).fit(images(), [path.parent.name for path in images()])
    return estimator.set_params(config=None)


def kda(out):
    """A model and a pickled estimator of the classifier that the presets use."""
    copy_inputs("01")
    command("train", *MODELS["kda"], "--out", "trained")
    shutil.copytree("trained/model.zarr", out / "model.zarr")
    models = {"model": softbow.load(out), "estimator": fitted_estimator("trained/config.yaml")}
    decisions = {name: model.decision_function(images()) for name, model in models.items()}
    np.savez(out / "decisions.npz", **decisions)
    (out / "estimator.pickle").write_bytes(pickle.dumps(models["estimator"]))


def calibrated(out):
    """Models with their predictions, pickles, both kinds of export, and the matches in each."""
    copy_inputs("03")
    rows = (f"{p},{p.parent.name}{';odd' * (n % 2)}\n" for n, p in enumerate(images()))
    Path("labels.csv").write_text("".join(["path,label\n", *rows]))
    for name, arguments in MODELS.items():
        command("train", *arguments, "--out", name)
        shutil.copytree(f"{name}/model.zarr", out / name / "model.zarr")
        command("predict", name, "images", "--all-scores", "--out", out / name / "predictions.csv")
        (out / name / "model.pickle").write_bytes(pickle.dumps(softbow.load(name)))
    estimator = fitted_estimator("ridge/config.yaml")
    np.save(out / "probabilities.npy", estimator.predict_proba(images()))
    (out / "estimator.pickle").write_bytes(pickle.dumps(estimator))
    for name, options in EXPORTS.items():
        command("encode", "ridge", "images", *options, "--out", out / name)
        command("search", "ridge", out / name, "images", "--out", out / f"{name}.csv")
    for page in out.glob("*.html"):
        page.unlink()


def small_model(out):
    """A model of two channels, with its decisions on other images."""
    soft = {"name": "soft", "kernel": "chi2", "coding": {"neighbors": "all"}}
    fisher = {"name": "fisher", "codebook": {"kind": "gmm", "size": 2}, "coding": "fisher"}
    config = {
        "transform": {"root": True, "pca": 6, "xy": 0.1},
        "codebook": {"size": 6},
        "pooling": {"kind": "average", "pyramid": [1]},
        "channels": [soft, fisher],
        "classifier": {"C": 10},
    }
    Path("config.json").write_text(json.dumps(config))
    write_dataset("drawn", per_class=5, color=True)
    command("train", "drawn", "--config", "config.json", "--out", "trained")
    shutil.copytree("trained/model.zarr", out / "model.zarr")
    paths = sorted(write_dataset("new", per_class=2, color=True, seed=1).glob("*/*"))
    np.savetxt(out / "decisions.csv", softbow.load(out).decision_function(paths), "%.5f", ",")


if __name__ == "__main__":
    recipe = {one.__name__: one for one in (kda, calibrated, small_model)}[sys.argv[1]]
    destination = Path(sys.argv[2]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        (written := Path("written").absolute()).mkdir()
        recipe(written)
        if destination.name.endswith(".tar.xz"):
            shutil.make_archive(str(destination).removesuffix(".tar.xz"), "xztar", written)
        else:
            shutil.copytree(written, destination)
