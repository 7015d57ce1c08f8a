"""`presets/deep` beside the linear probe on Scene-15: accuracy, time and memory.

SOFTBOW_DATA=... python -m benchmarks.deep

Both get the same ten splits, with 100 training images a class. Use an idle machine.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.whole_run import run_module

# The usual protocol, as for the papers.
SETTINGS = "--set=dataset.copies=report", "--set=dataset.splits={train: 100, repeats: 10}"


def main(data, scratch):
    places = "--data", data, "--store", scratch / "store", "--out", scratch / "out"
    ours = run_module("softbow", "run", "presets/deep", *places, *SETTINGS)
    probe = run_module("benchmarks.probe", data, scratch / "out/splits.csv")
    for name, ended, scores in (
        ("softbow", ours, pd.read_csv(scratch / "out/summary.csv").balanced_accuracy_mean),
        ("probe", probe, np.array(probe.output.split(), float)),
    ):
        print(f"{name}: {scores.mean():.2%}, {ended.seconds:.0f} s, {ended.largest / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(os.environ["SOFTBOW_DATA"], "scene15").resolve(), Path(name))
