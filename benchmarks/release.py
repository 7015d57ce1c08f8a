"""Time whole commands beside those of an earlier softbow, in turns, and compare their results.

git worktree add ../earlier COMMIT
SOFTBOW_DATA=... python -m benchmarks.release ../earlier [ROW ...]
"""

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
    "preset": "run presets/fast --data {data}/flowers17 --workers 2",
}


def run(checkout, command):
    """Run from an empty store, and return the seconds and the predictions."""
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "pipeline").resolve())}
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, "-m", "softbow", *command.split(" ")]
        options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
        seconds, _ = timed(lambda: subprocess.run(arguments, **options))
        return seconds, Path(folder, "softbow-results/predictions.csv").read_text()


def main(earlier, *names):
    data = Path(os.environ["SOFTBOW_DATA"]).resolve()
    scratch = tempfile.TemporaryDirectory()
    few = miniature(data / "scene15", Path(scratch.name))
    linked(hundred := Path(scratch.name, "hundred"), class_lists(data)["Scene-15"], slice(7))
    print("| command | now | earlier | speed ratio | predictions |\n" + "| --- " * 5 + "|")
    for name in names or ROWS:
        command, both = (
            ROWS[name].format(data=data, few=few, hundred=hundred),
            (Path(__file__).parents[1], earlier),
        )
        same = len({run(checkout, command)[1] for checkout in both}) == 1  # This also compiles.
        times = [[run(checkout, command)[0] for checkout in both] for _ in range(ROUNDS)]
        now, before = np.median(times, axis=0)
        cells = f"{now:.1f} s | {before:.1f} s | {before / now:.2f}x"
        print(f"| {name} | {cells} | {'identical' if same else 'different'} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
