"""Time the search for near copies among more and more images, on two workers.

SOFTBOW_DATA=... python -m benchmarks.copies [COUNT ...]

The images are squares of Flowers 17 and Scene-15 that do not overlap. One in a hundred is a copy of
another, cropped, mirrored and saved as a JPEG.
"""

import os
import sys
import tempfile
from itertools import chain, product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import timed
from softbow.neighbors.copies import SIDE, thumbnail
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.stages.copies import Thumbnails, plan_search
from softbow.storage.store import Store

BLOCK = 500


def squares(data):
    for file in sorted([*data.glob("flowers17/jpg/*.jpg"), *data.glob("scene15/*/*.jpg")]):
        image = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        for top, left in product(*(range(0, side - SIDE + 1, SIDE) for side in image.shape)):
            yield image[top : top + SIDE, left : left + SIDE]


def edited(image):
    saved = cv2.imencode(".jpg", cv2.resize(image[1:-2, 2:-1], (96, 96))[:, ::-1])[1]
    return thumbnail(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE) / np.float32(255))


def with_copies(images, count):
    """Draw `count` images, of which the last hundredth are copies of the first."""
    drawn = np.random.default_rng(0).permutation(images)[: count - count // 100]
    return np.concatenate([drawn, [*map(edited, drawn[: count // 100])]])


def search(executor, images):
    """Return the seconds that the search takes, and its pairs."""
    blocks = [range(len(images))[first : first + BLOCK] for first in range(0, len(images), BLOCK)]
    entries = [executor.store.entry("explain", len(images), block.start) for block in blocks]
    for entry, block in zip(entries, blocks, strict=True):
        entry.write({"thumbnails": images[block]})
    seconds, found = timed(lambda: results_of(executor, plan_search(Thumbnails(entries, blocks))))
    return seconds, {frozenset(pair) for *pair, _ in chain(*found)}


def main(*counts):
    images, first = np.array([*squares(Path(os.environ["SOFTBOW_DATA"]))]), None
    print("| images | time | over the first | planted copies found |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as folder, Executor(Store(Path(folder)), Target(2)) as on:
        search(on, images[:BLOCK])  # This starts the workers.
        for count in map(int, counts or (20_000, 200_000)):
            seconds, pairs = search(on, with_copies(images, count))
            planted, first = count // 100, first or seconds
            found = np.mean([{n, count - planted + n} in pairs for n in range(planted)])
            print(f"| {count:,} | {seconds:.0f} s | {seconds / first:.1f}x | {found:.1%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
