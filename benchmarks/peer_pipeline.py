"""Liu's Scene-15 protocol as one would script it from VLFeat, faiss and scikit-learn.

    python -m benchmarks.peer_pipeline FOLDER SPLITS_CSV WORDS

It uses two processes, takes the split that softbow wrote, and prints its balanced accuracy.
Two choices favor its time: C is given and not tuned, and k-means stops at 10 iterations of 25.
"""

import csv
import sys
import tempfile
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import vlfeat

PROCESSES = 2
BLOCK = 64
MAX_SIDE, NEIGHBORS, BETA, COST, ITERATIONS = 300, 5, 10, 10, 10
SAMPLE_PER_WORD = 256
LEAST_CONTRAST = 0.005
"""As in VLFeat's `vl_phow`."""


def tune_faiss():
    """By default it avoids BLAS for one image's descriptors, and its blocks outgrow the cache."""
    faiss.cvar.distance_compute_blas_threshold = 1
    faiss.cvar.distance_compute_blas_query_bs = 1024


def one_thread():
    tune_faiss()
    threadpool_limits(1)
    cv2.setNumThreads(1)


def extract(paths, file, sample):
    """Save a block's descriptors as bytes, and return `sample` of each image's."""
    rng, values, cells, drawn = np.random.default_rng(0), [], [], []
    for path in paths:
        image = cv2.imread(path, cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255
        if (scale := MAX_SIDE / max(image.shape)) < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        found, frames = vlfeat.dense_sift(image)
        found[frames[:, 3] < LEAST_CONTRAST] = 0
        drawn.append(found[rng.permutation(len(found))[:sample]])
        values.append(np.minimum(512 * found, 255).astype(np.uint8))
        cells.append((4 * frames[:, :2] / image.shape[::-1]).astype(int) @ [1, 4])
    owners = np.repeat(np.arange(len(paths)), [len(found) for found in values])
    np.savez(
        file, values=np.vstack(values), cells=16 * owners + np.concatenate(cells), count=len(paths)
    )
    return np.vstack(drawn)


def encode(words, file):
    with np.load(file) as block:
        values, cells, count = block["values"], block["cells"], int(block["count"])
    distances, nearest = faiss.knn(values / np.float32(512), words, NEIGHBORS)
    weights = np.exp(-BETA * (distances - distances[:, :1]))
    weights /= weights.sum(axis=1, keepdims=True)
    finest = np.zeros((count, 2, 2, 2, 2, len(words)), np.float32)
    places = cells[:, None] * len(words) + nearest
    np.maximum.at(finest.reshape(-1), places.ravel(), weights.ravel())
    quarters = finest.max(axis=(2, 4))
    levels = quarters.max(axis=(1, 2)), quarters, finest
    signatures = np.hstack([level.reshape(count, -1) for level in levels])
    return signatures / np.linalg.norm(signatures, axis=1, keepdims=True)


def balanced_accuracy(signatures, labels, count):
    """The first `count` items are for training."""
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC

    train, test = signatures[:count], signatures[count:]
    svm = OneVsRestClassifier(SVC(C=COST, kernel="precomputed")).fit(
        train @ train.T, labels[:count]
    )
    return balanced_accuracy_score(labels[count:], svm.predict(test @ train.T))


def main(folder, splits, size):
    tune_faiss()
    with open(splits, encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["part"] != "train")
    paths = [str(Path(folder, row["path"])) for row in rows]
    blocks = [paths[first : first + BLOCK] for first in range(0, len(paths), BLOCK)]
    sample = -(-SAMPLE_PER_WORD * size // len(paths))
    pool = get_context("spawn").Pool(PROCESSES, one_thread)
    with pool, tempfile.TemporaryDirectory() as scratch, threadpool_limits(PROCESSES):
        files = [Path(scratch, f"{number}.npz") for number in range(len(blocks))]
        drawn = pool.starmap(partial(extract, sample=sample), zip(blocks, files, strict=True), 1)
        kmeans = faiss.Kmeans(128, size, niter=ITERATIONS)
        kmeans.train(np.vstack(drawn))
        signatures = np.vstack(pool.map(partial(encode, kmeans.centroids), files, 1))
        labels = [Path(path).parent.name for path in paths]
        print(balanced_accuracy(signatures, labels, sum(row["part"] == "train" for row in rows)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
