"""Measure how softbow scales, on the datasets of $SOFTBOW_DATA. Use an idle machine.

python -m benchmarks.scale WORK [train] [solvers] [driver] [imagenet] [wide] [tuning] [estimates]
                               [workers] [mosaic] [search] [shards] [bucket] [sharded]

WORK is a folder for the crops, which are kept for the next time. Part `driver` compares with the
checkout of an earlier softbow that $EARLIER names. Part `bucket` needs `minio` on the PATH.
"""

import gc
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import softbow
from benchmarks.scale.data import repeat_rows, write_crops, write_mosaic, write_photos, write_shards
from benchmarks.scale.recording import record_at_size, record_photos
from benchmarks.scale.simulation import measure_cluster, replay
from benchmarks.scale.watch import watched
from softbow.config.loading import load_config
from softbow.planning.dry_run import dry_run
from softbow.planning.memory import driver_memory
from softbow.planning.plan import Goal, splits_by_arm
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.storage.store import Store
from tests import s3

SCENE15 = Path(os.environ.get("SOFTBOW_DATA", "."), "scene15").resolve()
SCENES = sorted(SCENE15.glob("*/*.jpg"))
MILLION, IMAGENET = 10**6, int(os.environ.get("IMAGENET", 1_280_000))
SMALL = {
    "dataset": {"splits": {"folds": 5}, "copies": "ignore"},  # The crops of a scene overlap.
    "codebook": {"size": 256, "fit_on": "all"},
    "coding": {"kind": "soft", "beta": 10},
    "pooling": {"kind": "max", "pyramid": [1]},
    "classifier": "ridge",
}
TEN_GIGABITS = 1.25e9


def fisher(gaussians, per_class):
    """A config of 128 dimensions for each Gaussian, and one split."""
    return {
        "dataset": {"splits": {"train": per_class, "repeats": 1}},
        "descriptor": {"step": 4},
        "transform": {"root": True, "pca": 64},
        "codebook": {"kind": "gmm", "size": gaussians, "fit_on": "all"},
        "coding": "fisher",
        "pooling": {"kind": "average", "pyramid": [1]},
        "classifier": "ridge",
    }


def saved(config, scratch):
    (file := scratch / "config.yaml").write_text(json.dumps(config))
    return file


def thousand_classes(work, count, side=32):
    return write_crops(SCENES, work / f"classes-{count}-{side}", count, side, 1000)


def train_anew(images, scratch, *options, **checkout):
    """Watch `train` from an empty store."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    places = "--store", folder / "store", "--out", folder / "model"
    return watched("train", images, *places, *options, **checkout), folder


def trained(images, scratch, *options):
    """Return the cells of time, driver, worker and store, and the model."""
    cost, folder = train_anew(images, scratch, *options)
    sizes = [file.stat().st_blocks for file in (folder / "store").rglob("*") if file.is_file()]
    return f"{cost} | {512 * sum(sizes) / 1e9:.1f} GB in {len(sizes):,} files", folder / "model"


def train(work, scratch):
    """The default `train`: images, time, driver, worker, store."""
    for count, images in zip(counts := (2000, 20000), crops(work, counts, 64), strict=True):
        yield f"{count:,} | {trained(images, scratch)[0]}"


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


def driver(work, scratch):
    """The driver of `train` in 1,000 classes: softbow, CPU for one more item, memory at 30,000."""
    options = "--config", saved(SMALL, scratch)
    for name, checkout in ("now", {}), ("earlier", {"checkout": os.environ["EARLIER"]}):
        few, many = (
            train_anew(thousand_classes(work, count), scratch, *options, **checkout)[0]
            for count in (10_000, 30_000)
        )
        microseconds = (many.driver_cpu - few.driver_cpu) / 20_000 * 1e6
        yield f"{name} | {microseconds:.0f} µs | {many.driver / 1e9:.2f} GB"


def imagenet(work, scratch):
    """1,000 classes: command, crops, the driver's CPU, time, driver, worker."""
    images = thousand_classes(work, IMAGENET)
    cost, folder = train_anew(images, scratch, "--config", saved(SMALL, scratch))
    yield f"train | {IMAGENET:,} | {cost.driver_cpu:.0f} s | {cost}"
    for command, count in ("predict", IMAGENET), ("evaluate", 30_000), ("encode", 30_000):
        images = thousand_classes(work, count)
        cost = watched(command, folder / "model", images, "--out", scratch / command)
        yield f"{command} | {count:,} | {cost.driver_cpu:.0f} s | {cost}"


def wide(work, scratch):
    """`train` with 32,768 dimensions in 1,000 classes: time, driver, worker, store."""
    images = thousand_classes(work, 8000, 64)
    yield trained(images, scratch, "--config", saved(fisher(256, 6), scratch))[0]


def tuning(work, scratch):
    """1,000 classes: dimensions, items a class, the tuned ridge, its score, and fixed ridges."""
    ridges = [100, 10, 3, 1, 0.3, 0.1, 0.01]
    small = SMALL | {"dataset": {"splits": {"train": 20, "repeats": 1}}}
    yield " | ".join(["", "", "auto", "", *map(str, ridges)])
    for config in small, fisher(16, 20), fisher(64, 6):
        config["dataset"]["splits"]["test"] = 10
        config["sweep"] = {"classifier.ridge": ["auto", *ridges]}
        summary = softbow.run(
            config, data=thousand_classes(work, 30_000, 64), store=scratch
        ).summary
        cells = summary.dimensions[0], config["dataset"]["splits"]["train"], summary.ridge[0]
        scores = (f"{100 * score:.2f}" for score in summary.balanced_accuracy_mean)
        yield " | ".join([*map(str, cells), *scores])


def estimates(work, scratch):
    """A dry run over a real `train`: config, images, and the ratios of time, driver and worker."""
    for name, config, datasets in [
        ("256 words", saved(SMALL, scratch), [thousand_classes(work, n) for n in (10_000, 30_000)]),
        ("presets/fast", "presets/fast", crops(work, (1500, 6000), 192)),
        ("presets/accurate", "presets/accurate", crops(work, (2000, 6000), 64)),
    ]:
        for images in datasets:
            executor = Executor(Store(scratch / "unused"), Target())
            session, run = dry_run(load_config(config, data=images), executor, Goal(model=True))
            guesses = (
                session.duration(executor.expected_workers()),
                driver_memory(splits_by_arm(arm.plan for arm in run.arms), with_model=True),
                max(counts["memory"] for counts in session.stages.values()),
            )
            cost, _ = train_anew(images, scratch, "--config", config)
            ratios = (f"{guess / real:.2f}" for guess, real in zip(guesses, cost, strict=False))
            yield " | ".join([name, f"{len(run.arms[0].dataset.items):,}", *ratios])


def crops(work, counts, side):
    return [write_crops(SCENES, work / f"crops-{count}-{side}", count, side) for count in counts]


def workers(work, scratch):
    """`train` with presets/fast: photos, workers, simulated time, and real time or efficiency."""
    gc.set_threshold(100_000)  # As the command does.
    flowers = sorted(SCENE15.with_name("flowers17").glob("jpg/*.jpg"))
    paths, settings = (
        write_photos(flowers, work / "photos"),
        ["descriptor_disk=0", "dataset.name=x"],
    )

    def sweep(images):
        return load_config("presets/fast", data=images, overrides=settings)

    photos = record_photos(sweep(work / "photos"), Store(scratch / "photos"), scratch / "small")
    local = measure_cluster(Store(scratch / "empty"), float("inf"))
    for count in 1, 2:
        options = "--config=presets/fast", f"--workers={count}", *(f"--set={s}" for s in settings)
        real = train_anew(work / "photos", scratch, *options)[0].seconds
        simulated = replay(photos, count, local).seconds
        yield f"{len(paths):,} | {count} | {simulated:.0f} s | {real:.0f} s"
    large = sweep(thousand_classes(work, IMAGENET))
    recording = record_at_size(large, Store(scratch / "empty"), scratch / "large", photos, paths)
    alone = replay(recording, 1, local).seconds
    yield f"{IMAGENET:,} | 1 | {alone:,.0f} s | driver {recording.driver_seconds:.0f} s"
    for count in 16, 64, 256:
        seconds, tasks, sent, stored = replay(recording, count, local._replace(link=TEN_GIGABITS))
        moved = f"{tasks:,} tasks, {sent / 1e9:.0f} GB sent, {stored / 1e9:,.0f} GB read or written"
        yield f"{IMAGENET:,} | {count} | {seconds:,.0f} s | {alone / count / seconds:.0%} | {moved}"


def small_model(work, scratch):
    images = crops(work, [500], 192)[0]
    return images, trained(images, scratch, "--config", "presets/fast")[1]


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


def shards(work, scratch):
    """`train` on Scene-15, in turns: preset, loose files, tar shards, and the ratio of speed."""
    packed = write_shards(SCENES, work / "scene15-shards", 500)
    for preset in "presets/fast", "presets/accurate":
        seconds = [[], []]
        for _ in range(3):
            for times, images in zip(seconds, (SCENE15, packed), strict=True):
                cost, folder = train_anew(images, scratch, "--config", preset)
                times.append(cost.seconds)
                shutil.rmtree(folder)
        loose, tar = map(median, seconds)
        yield f"{preset} | {loose:.1f} s | {tar:.1f} s | {loose / tar:.2f}x"


def bucket(work, scratch):
    """`train` on Scene-15, 30 ms a request: data, store, time, over local, transfer, requests."""
    packed = write_shards(SCENES, work / "scene15-shards", 500)
    server, preset = s3.Server(scratch / "server"), os.environ.get("PRESET", "presets/accurate")
    try:
        with s3.Proxy(server.address, delay=0.03) as proxy:
            os.environ.update(s3.environment(proxy.address))
            local = train_anew(packed, scratch, "--config", preset)[0].seconds
            yield f"local shards | local | {local:.0f} s"
            for name, folder, store in [
                ("shards", packed, scratch / "one"),
                ("loose", SCENE15, scratch / "two"),
                ("shards", packed, "s3://bucket/store"),
            ]:
                url, options = server.upload(folder, name), ("--config", preset, "--store", store)
                proxy.requests.clear()
                seconds = watched("train", url, *options, "--out", scratch / "model").seconds
                size = sum(file.stat().st_size for file in folder.rglob("*.*"))
                methods = dict(Counter(request.method for request in proxy.requests))
                times = f"{seconds:.0f} s | {seconds / local:.2f}x"
                yield f"{url} | {store} | {times} | {proxy.received(name) / size:.2f}x | {methods}"
    finally:
        server.stop()


def sharded(work, scratch):
    """As `imagenet`, in tar shards: command, crops, the driver's CPU, time, driver, worker."""
    if not (packed := work / f"shards-{IMAGENET}").exists():
        write_shards(sorted(thousand_classes(work, IMAGENET).glob("*/*")), packed, 10_000)
    cost, folder = train_anew(packed, scratch, "--config", saved(SMALL, scratch))
    yield f"train | {IMAGENET:,} | {cost.driver_cpu:.0f} s | {cost}"
    places = "--store", folder / "store", "--out", scratch / "predictions.csv"
    cost = watched("predict", folder / "model", packed, *places)
    yield f"predict | {IMAGENET:,} | {cost.driver_cpu:.0f} s | {cost}"


PARTS = {
    part.__name__: part
    for part in (
        *(train, solvers, driver, imagenet, wide, tuning, estimates, workers, mosaic, search),
        *(shards, bucket, sharded),
    )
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
