"""Measure how softbow scales, on $SOFTBOW_DATA/scene15. Use an idle machine.

python -m benchmarks.scale WORK [train] [solvers] [million] [stages] [scheduler]
                               [mosaic] [search]

WORK is a folder for the crops, which are kept for the next time.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import softbow
from benchmarks.scale.data import repeat_rows, write_crops, write_mosaic
from benchmarks.scale.stream import project
from benchmarks.scale.watch import watched
from softbow.config.loading import load_config
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.tasks import Task
from softbow.storage.store import Store

SCENE15 = Path(os.environ.get("SOFTBOW_DATA", "."), "scene15").resolve()
SCENES = sorted(SCENE15.glob("*/*.jpg"))
MILLION = int(os.environ.get("MILLION", 10**6))
SMALL = {
    "dataset": {"splits": {"kind": "per_class", "train": MILLION // 25, "repeats": 1}},
    "codebook": {"size": 256, "fit_on": "all"},
    "coding": {"kind": "soft", "beta": 10},
    "pooling": {"kind": "max", "pyramid": [1]},
    "classifier": "ridge",
}


def trained(images, scratch, *options):
    cost = watched(
        "train", images, "--store", scratch / "store", "--out", scratch / "model", *options
    )
    sizes = [file.stat().st_blocks for file in (scratch / "store").rglob("*") if file.is_file()]
    return f"{cost} | {512 * sum(sizes) / 1e9:.1f} GB in {len(sizes):,} files"


def train(work, scratch):
    """The default `train`: images, time, driver, worker, store."""
    for count in (2000, 20000):
        images = write_crops(SCENES, work / f"crops-{count}", count, 64)
        yield f"{count:,} | {trained(images, scratch / str(count))}"


def solvers(work, scratch):
    """Five folds, with a kernel matrix and without: preset, dataset, and the two scores."""
    sweep = {"dataset.splits": {"folds": 5}, "sweep": {"classifier.kernel_items": [4000, 1]}}
    for preset, name in [
        ("fast", "scene15"),
        ("fast", "caltech101-part"),
        ("accurate", "flowers17"),
    ]:
        data = SCENE15.with_name(name)
        tables = softbow.run(f"presets/{preset}", data=data, overrides=sweep, store=scratch)
        scores = (f"{100 * score:.2f}" for score in tables.summary.balanced_accuracy_mean)
        yield " | ".join([preset, name, *scores])


def million(work, scratch):
    """A million images of 32 pixels: command, time, driver, worker, store."""
    images = write_crops(SCENES, work / f"tiny-{MILLION}", MILLION, 32)
    (config := scratch / "small.yaml").write_text(json.dumps(SMALL))
    yield f"train | {trained(images, scratch, '--config', config)}"
    yield f"predict | {watched('predict', scratch / 'model', images, '--out', scratch / 'p.csv')}"


def small_model(work, scratch):
    images = write_crops(SCENES, work / "crops-500", 500, 192)
    trained(images, scratch, "--config", "presets/fast")
    return images, scratch / "model"


def mosaic(work, scratch):
    """A tiled TIFF of 30,000 x 30,000 pixels, in tiles of 256: time, driver, worker."""
    _, model = small_model(work, scratch)
    write_mosaic(SCENES, file := scratch / "mosaic.tif", 30_000)
    yield watched(
        "predict", model, file, "--tile=256", "--map", scratch, "--out", scratch / "p.csv"
    )


def search(work, scratch):
    """500 queries among a million copies of their compact signatures: time, driver, worker."""
    images, model = small_model(work, scratch)
    watched("encode", model, images, "--dimensions=512", "--out", export := scratch / "all.zarr")
    repeat_rows(export, MILLION)
    yield watched("search", model, export, images, "--out", scratch / "matches.csv")


def stages(work, scratch):
    """A projection: stage, seconds on one worker, serial share, speed-up at 16 and 256 workers."""
    overrides = {"method": ["Localized soft", "Soft", "LLC", "Hard"]}
    sweep = load_config("liu2011/scene15-codings", data=SCENE15, overrides=overrides)
    for stage, (one, few, many, most) in project(sweep, Store(scratch)):
        yield f"{stage} | {one:.1f} s | {most / one:.1%} | {one / few:.1f}x | {one / many:.1f}x"


def scheduler(work, scratch):
    """Sixteen workers on tasks that only sleep: a task's length, tasks a second, workers busy."""
    with Executor(Store(scratch), Target(workers=16)) as executor:
        while executor.count_workers() < 16:
            executor.run([Task("start", time.sleep, (0.1,))])
        executor.run([Task("start", time.sleep, (0.5,)) for _ in range(32)])
        for pause in (0, 0.05, 0.2):
            started = time.perf_counter()
            executor.run([Task("sleep", time.sleep, (pause,)) for _ in range(1600)])
            rate = 1600 / (time.perf_counter() - started)
            yield f"{1e3 * pause:g} ms | {rate:.0f} | {rate * pause / 16:.0%}"


PARTS = {
    part.__name__: part for part in (train, solvers, million, stages, scheduler, mosaic, search)
}


def main(work=None, *names):
    if not (work and SCENES and set(names) <= PARTS.keys()):
        sys.exit(__doc__)
    (work := Path(work).resolve()).mkdir(parents=True, exist_ok=True)
    for name in names or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            for row in PARTS[name](work, Path(scratch)):
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
