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
from functools import partial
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
    "predict": "predict {model} {image} --out softbow-results/predictions.csv",
    "preset": "run presets/fast --data {data}/flowers17 --workers 2",
}


def run(checkout, command, compiled=True):
    """Run from an empty store, and return the seconds and the predicted labels."""
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "pipeline").resolve())}
    with tempfile.TemporaryDirectory() as folder:
        environment |= {} if compiled else {"NUMBA_CACHE_DIR": folder}
        arguments = [sys.executable, "-m", "softbow", *command.split(" ")]
        options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
        seconds, _ = timed(lambda: subprocess.run(arguments, **options))
        with Path(folder, "softbow-results/predictions.csv").open() as file:
            return seconds, [(row["path"], row["label"]) for row in csv.DictReader(file)]


def compiling(checkout, command):
    """Return the seconds that a command takes longer with no compiled kernels."""
    return run(checkout, command, compiled=False)[0] - run(checkout, command)[0]


def compare(name, seconds, both, remark=""):
    times = [[seconds(checkout) for checkout in both] for _ in range(ROUNDS)]
    now, before = np.median(times, axis=0)
    print(f"| {name} | {now:.2f} s | {before:.2f} s | {before / now:.2f}x | {remark} |", flush=True)


def main(earlier, *names):
    data, both = Path(os.environ["SOFTBOW_DATA"]).resolve(), (Path(__file__).parents[1], earlier)
    scratch = tempfile.TemporaryDirectory()
    few, model = miniature(data / "scene15", Path(scratch.name)), Path(scratch.name, "model")
    linked(hundred := Path(scratch.name, "hundred"), class_lists(data)["Scene-15"], slice(7))
    places = {"data": data, "few": few, "hundred": hundred, "model": model}
    places["image"] = min(data.glob("scene15/*/*.jpg"))
    for checkout in both:
        compileall.compile_dir(Path(checkout, "pipeline"), quiet=1)  # As an installer does.
    train = "-m", "softbow", "train", hundred, "--out", model
    environment = os.environ | {"PYTHONPATH": str(Path(earlier, "pipeline").resolve())}
    options = {"cwd": scratch.name, "env": environment, "capture_output": True, "check": True}
    subprocess.run([sys.executable, *train], **options)  # Both can open the earlier one's model.
    print("| command | now | earlier | speed ratio | labels |\n" + "| --- " * 5 + "|")
    for name in names or ROWS:
        command = ROWS[name].format(**places)
        labels = [run(checkout, command)[1] for checkout in both]  # This also compiles.
        remark = "identical" if labels[0] == labels[1] else "different"
        compare(name, lambda checkout, command=command: run(checkout, command)[0], both, remark)
        if name in ("train", "predict"):
            compare(f"compiling for {name}", partial(compiling, command=command), both)


if __name__ == "__main__":
    main(*sys.argv[1:])
