"""Time whole commands beside those of an earlier softbow, in turns, and compare their results.

git worktree add ../earlier COMMIT
SOFTBOW_DATA=... python -m benchmarks.release ../earlier [ROW ...]
"""

import compileall
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.subsets import class_lists, linked
from benchmarks.timing import timed
from benchmarks.whole_run import miniature

ROUNDS = int(os.environ.get("ROUNDS", 5))
SCENE15 = "run liu2011/scene15 --set dataset.splits.repeats=1 --workers 2"
ROWS = {
    "start-up": SCENE15 + " --data {few} --set dataset.splits.train=4 --set codebook.size=8",
    "scene15": SCENE15,
    "train": "train {hundred} --out softbow-results",
    "linear": f"{SCENE15} --set classifier=linear",
    "accurate": "run presets/accurate --data {data}/scene15 --set dataset.splits.train=100",
    "predict": "predict {earlier_model} {image} --out softbow-results/predictions.csv",
    "predict-own": "predict {model} {image} --out softbow-results/predictions.csv",
    "preset": "run presets/fast --data {data}/flowers17 --workers 2",
}


def softbow(checkout, arguments, folder, **environment):
    environment |= {"PYTHONPATH": str(Path(checkout, "pipeline").resolve())}
    options = {"cwd": folder, "env": os.environ | environment, "capture_output": True}
    subprocess.run([sys.executable, "-m", "softbow", *arguments], check=True, **options)


def run(checkout, command, compiled=True):
    """Run from an empty store, and return the seconds and the predicted labels."""
    with tempfile.TemporaryDirectory() as folder:
        cache = {} if compiled else {"NUMBA_CACHE_DIR": folder}
        seconds, _ = timed(lambda: softbow(checkout, command.split(" "), folder, **cache))
        with Path(folder, "softbow-results/predictions.csv").open() as file:
            return seconds, [(row["path"], row["label"]) for row in csv.DictReader(file)]


def compiling(checkout, command):
    """Return the seconds that a command takes longer with no compiled kernels."""
    return run(checkout, command, compiled=False)[0] - run(checkout, command)[0]


def compare(name, seconds, commands, remark=""):
    times = [[seconds(*pair) for pair in commands.items()] for _ in range(ROUNDS)]
    now, before = np.median(times, axis=0)
    print(f"| {name} | {now:.2f} s | {before:.2f} s | {before / now:.2f}x | {remark} |", flush=True)


def main(earlier, *names):
    data, scratch = Path(os.environ["SOFTBOW_DATA"]).resolve(), tempfile.TemporaryDirectory()
    few, hundred = Path(scratch.name, "few"), Path(scratch.name, "hundred")
    miniature(data / "scene15", few)
    linked(hundred, class_lists(data)["Scene-15"], slice(7))
    models = {
        Path(__file__).parents[1]: hundred.with_name("now"),
        earlier: hundred.with_name("old"),
    }
    places = {"data": data, "few": few, "hundred": hundred, "earlier_model": models[earlier]}
    places["image"] = min(data.glob("scene15/*/*.jpg"))
    for checkout, model in models.items():
        compileall.compile_dir(Path(checkout, "pipeline"), quiet=1)  # As an installer does.
        softbow(
            checkout, ["train", hundred, "--out", model, f"--store={model}-store"], scratch.name
        )
    print("| command | now | earlier | speed ratio | labels |\n" + "| --- " * 5 + "|")
    for name in names or ROWS:
        commands = {one: ROWS[name].format(**places, model=models[one]) for one in models}
        labels = [run(*pair)[1] for pair in commands.items()]  # This also compiles.
        remark = "identical" if labels[0] == labels[1] else "different"
        compare(name, lambda *pair: run(*pair)[0], commands, remark)
        if name in ("train", "predict"):
            compare(f"compiling for {name}", compiling, commands)


if __name__ == "__main__":
    main(*sys.argv[1:])
