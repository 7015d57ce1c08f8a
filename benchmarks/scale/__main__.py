"""Measure how softbow scales, on crops of $SOFTBOW_DATA/scene15. Use an idle machine.

size       ten times the images: time, and the peak memory of each process
workers    two workers against one, on the larger set
scheduler  sixteen workers on tasks that only sleep, so that two CPUs suffice
million    a dry run for a million images
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks.scale.data import CROP, write_crops, write_links
from benchmarks.scale.watch import ROLES, Cost, watched
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.tasks import Task
from softbow.storage.store import STAGES, Store

TIMES = 10
TRAINING_SHARE = 0.8
CONFIG = {
    "descriptor": {"kind": "dense_sift", "patch": 16, "step": 8},
    "codebook": {"kind": "kmeans", "size": 500},
    "coding": {"kind": "soft", "neighbors": 5, "beta": 10},
    "pooling": {"kind": "max", "pyramid": [1, 2]},
    "classifier": {"kind": "linear", "C": 10, "steps": 10},
}


class Run(NamedTuple):
    images: int
    cost: Cost
    stage_seconds: dict[str, float]
    stage_bytes: dict[str, int]


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options, self.work = options, work
        self.scenes = sorted(options.data.glob("*/*.jpg"))[:: options.thin]
        self.run = cache(self._run)

    def size(self) -> None:
        small, large = self.run(1, 2), self.run(TIMES, 2)
        row("2 workers", f"{small.images:,} images", f"{large.images:,} images", "ratio", "limit")
        compare("seconds", small.cost.seconds, large.cost.seconds, 11)
        for role in ROLES:
            compare(f"{role}, peak MB", *(r.cost.peaks[role] / 1e6 for r in (small, large)), 1.5)
        print("\nEach stage, with the cost of one more image from the difference of the two runs")
        row("", "seconds, small", "seconds, large", "ms an image", "kB an image")
        more = large.images - small.images
        for stage in STAGES:
            before, after = (run.stage_seconds[stage] for run in (small, large))
            grown = large.stage_bytes[stage] - small.stage_bytes[stage]
            row(stage, before, after, 1e3 * (after - before) / more, grown / 1e3 / more)

    def workers(self) -> None:
        one, two = self.run(TIMES, 1), self.run(TIMES, 2)
        row(f"{one.images:,} images", "2 workers", "1 worker", "ratio", "least")
        compare("seconds", two.cost.seconds, one.cost.seconds, 1.7)

    def scheduler(self) -> None:
        count = 1600 // self.options.thin
        row(f"16 workers, {count} tasks", "tasks a second", "workers busy, %", "driver CPU, %")
        with Executor(Store(self.work / "idle"), Target(workers=16)) as executor:
            while executor.count_workers() < 16:
                executor.run([Task("start", time.sleep, (0.1,))])
            executor.run([Task("start", time.sleep, (0.5,)) for _ in range(32)])
            for pause in (0, 0.05, 0.2):
                tasks = [Task("sleep", time.sleep, (pause,)) for _ in range(count)]
                started, cpu = time.perf_counter(), time.process_time()
                executor.run(tasks)
                seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
                rate = len(tasks) / seconds
                row(f"of {1e3 * pause:g} ms", rate, 100 * rate * pause / 16, 100 * cpu / seconds)

    def million(self) -> None:
        count = 1_000_000 // self.options.thin
        if not (folder := self.work / f"links-{count}").exists():
            write_links(self.scenes, folder, count)
        train = int(TRAINING_SHARE * count / len(os.listdir(folder)))
        settings = ["classifier=linear", f"dataset.splits={{train: {train}, repeats: 1}}"]
        print("liu2011/scene15 with", " and ".join(settings), flush=True)
        cost = watched(
            *("run", "liu2011/scene15", "--data", folder, *(f"--set={s}" for s in settings)),
            *("--store", self.work / "unused", "--out", self.work / "unused-out", "--dry-run"),
            quiet=False,
        )
        print(f"{cost.seconds:.1f} s (limit 60), {cost.peaks['driver'] / 1e6:,.0f} MB")

    def _run(self, times: int, workers: int) -> Run:
        """From an empty store."""
        thin = self.options.thin
        folders = {n: self.work / f"crops-{thin}-{n}" for n in (1, TIMES)}
        if not folders[1].exists():
            write_crops(self.scenes, folders[1], folders[TIMES], TIMES)
        if not self.run.cache_info().currsize:
            self._once(folders[1], workers, warm_up=True)
        return self._once(folders[times], workers)

    def _once(self, folder: Path, workers: int, *, warm_up: bool = False) -> Run:
        """A warm-up on two classes has the kernels compiled before anything is timed."""
        counts = [len(os.listdir(label)) for label in sorted(folder.iterdir())]
        train = int(TRAINING_SHARE * min(counts))
        dataset = {"path": str(folder), "splits": {"train": train, "repeats": 1}}
        if warm_up:
            dataset["classes"] = sorted(os.listdir(folder))[:2]
        with tempfile.TemporaryDirectory(dir=self.work) as name:
            config, store, out = (Path(name, part) for part in ("config.yaml", "store", "out"))
            config.write_text(yaml.safe_dump(CONFIG | {"dataset": dataset}))
            settings = (f"--set={setting}" for setting in self.options.set)
            where = ("--store", store, "--out", out, "--workers", workers)
            cost = watched("run", config, *settings, *where)
            stages = json.loads((out / "run.json").read_text())["stages"]
            sizes = {
                stage: sum(file.stat().st_size for file in (store / stage).rglob("c*"))
                for stage in STAGES
            }
        return Run(sum(counts), cost, {stage: stages[stage]["seconds"] for stage in STAGES}, sizes)


def row(name: str, *cells: object) -> None:
    texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{name:<24}", *(f"{text:>16}" for text in texts), flush=True)


def compare(name: str, first: float, second: float, bound: float) -> None:
    row(name, first, second, second / first, float(bound))


def main() -> None:
    parts = ["size", "workers", "scheduler", "million"]
    parser = argparse.ArgumentParser(
        "python -m benchmarks.scale",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--data", type=Path, default=Path(os.environ.get("SOFTBOW_DATA", "."), "scene15"))
    add("--work", type=Path, help="keep the generated images here, for the next time")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change the config")
    add("--thin", type=int, default=1, metavar="N", help="use one image in N, as a quick check")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder. Set SOFTBOW_DATA, or give --data.")
    work = (options.work or Path(tempfile.mkdtemp(prefix="softbow-scale-"))).absolute()
    work.mkdir(parents=True, exist_ok=True)
    print(yaml.safe_dump(CONFIG, sort_keys=False, default_flow_style=None), *options.set, sep="")
    print(
        f"Crops are {CROP} pixels square. One split trains on as many images of each class as "
        f"{TRAINING_SHARE:.0%} of the smallest. Each run starts from an empty store."
    )
    try:
        bench = Bench(options, work)
        for part in options.parts:
            print(f"\n== {part}", flush=True)
            getattr(bench, part)()
    finally:
        if options.work is None:
            shutil.rmtree(work)


if __name__ == "__main__":
    main()
