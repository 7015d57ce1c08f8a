"""Our SVM solver beside scikit-learn's, each in a new process as in a worker.

One job of `liu2011/scene15` is timed: five values of C on four folds, and then the final fit.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import Row
from softbow.classifiers.svm import Svm
from softbow.codebooks.codebook import Codebook
from softbow.coding import Soft
from softbow.descriptors.sift import DenseSift
from softbow.model.encoder import CodebookEncoder
from softbow.pooling import Max

COSTS = (1, 3, 10, 30, 100)


def ours(kernel, truth, costs, tested):
    return [tested @ dual + bias for dual, bias in Svm().solve(kernel, truth, costs)]


def theirs(kernel, truth, costs, tested):
    from sklearn.svm import SVC

    kernel, tested = kernel.astype(float), tested.astype(float)
    machines = (
        [SVC(C=cost, kernel="precomputed").fit(kernel, y) for y in truth.T] for cost in costs
    )
    return [np.transpose([one.decision_function(tested) for one in each]) for each in machines]


def job(solve, kernel, truth):
    folds = np.arange(len(truth)) % 4
    for fold in range(4):
        fit = folds != fold
        solve(kernel[np.ix_(fit, fit)], truth[fit], COSTS, kernel[np.ix_(~fit, fit)])
    return solve(kernel, truth, [10], kernel[::50])[0]


def svm(work):
    encoder, codebook = CodebookEncoder(Soft(beta=10), Max()), Codebook({"words": work.words})
    folders, signatures = sorted(path for path in work.folder.iterdir() if path.is_dir()), []
    count = work.size(100, 8)
    for path in (path for folder in folders for path in sorted(folder.glob("*.jpg"))[:count]):
        found = DenseSift().describe(cv2.imread(str(path), 0).astype(np.float32) / 255)
        signatures += encoder.signatures([encoder], found.floats(), found.positions(), codebook)
    rows, truth = np.vstack(signatures), np.eye(len(folders), dtype=bool).repeat(count, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "job.npz"), kernel=rows @ rows.T, truth=truth)
        command = [sys.executable, "-m", __name__, file]
        runs = [
            [json.loads(subprocess.check_output([*command, name])) for name in ("ours", "theirs")]
            for _ in range(work.size(3, 1))
        ]
    seconds = np.median([[run["seconds"] for run in pair] for pair in runs], axis=0)
    difference = np.abs(np.subtract(*(run["decisions"] for run in runs[0]))).max()
    name = f"SVM, tuned and fitted on {len(truth):,} items of {len(folders)} classes"
    notes = f"both in a new process; largest difference {difference:.1e}"
    yield Row(name, seconds[0], '`SVC(kernel="precomputed")`, with its import', seconds[1], notes)


if __name__ == "__main__":
    arrays, start = dict(np.load(sys.argv[1])), time.perf_counter()
    decisions = job({"ours": ours, "theirs": theirs}[sys.argv[2]], **arrays)
    print(json.dumps({"seconds": time.perf_counter() - start, "decisions": decisions.tolist()}))
