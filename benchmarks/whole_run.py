"""The whole command on Scene-15, from process start to exit, beside the peer script."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import psutil

from benchmarks.timing import Row

POLL_SECONDS = 0.25
TURNS = 3


class Finished(NamedTuple):
    seconds: float
    largest: int
    """The most resident bytes seen in any one of its processes."""
    processes: int
    output: str


def run_module(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    start, largest, seen = time.perf_counter(), 0, set()
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while True:
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                seen.add(member.pid)
                largest = max(largest, member.memory_info().rss)
        with suppress(subprocess.TimeoutExpired):
            output, errors = process.communicate(timeout=POLL_SECONDS)
            break
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{errors}")
    return Finished(time.perf_counter() - start, largest, len(seen), output)


def run_softbow(data, scratch, *settings):
    places = "--data", data, "--store", scratch / "store", "--out", scratch / "out"
    overrides = [f"--set={setting}" for setting in ("dataset.splits.repeats=1", *settings)]
    return run_module("softbow", "run", "liu2011/scene15", "--workers", 2, *places, *overrides)


def miniature(folder, copy):
    for source in sorted(path for path in folder.iterdir() if path.is_dir())[:3]:
        (copy / source.name).mkdir(parents=True)
        for path in sorted(source.glob("*.jpg"))[:16]:
            (copy / source.name / path.name).write_bytes(path.read_bytes())
    return copy


def whole(work):
    with tempfile.TemporaryDirectory() as name:
        scratch, size = Path(name), work.size(1000, 200)
        small = miniature(work.folder, scratch / "data")
        few = "dataset.splits.train=8", "codebook.size=200"
        run_softbow(small, scratch / "warm-up", *few)  # Kernels compile once for an install.

        data, settings = work.size((work.folder, ()), (small, few))
        turns = []
        for turn in range(work.size(TURNS, 1)):
            place = scratch / str(turn)
            first = run_softbow(data, place, *settings)
            script = run_module("benchmarks.peer_pipeline", data, place / "out/splits.csv", size)
            turns.append((first, script, run_softbow(data, place, *settings)))
        ours, theirs, again = map(median_high, zip(*turns, strict=True))
        with open(place / "out/results.csv", encoding="utf-8-sig") as file:
            accuracy = float(next(csv.DictReader(file))["balanced_accuracy"])
        stages = json.loads((place / "out/run.json").read_text())["stages"]

    peer = "VLFeat, faiss and scikit-learn, 2 processes"
    notes = (
        f"accuracy {accuracy:.2%} and {float(theirs.output):.2%}; largest process "
        f"{ours.largest / 1e9:.2f} and {theirs.largest / 1e9:.2f} GB"
    )
    yield Row(
        "Scene-15, one split, empty store, 2 workers", ours.seconds, peer, theirs.seconds, notes
    )
    computed = sum(stage["computed"] for stage in stages.values())
    notes = f"{computed} entries computed, {again.processes - 1} other processes seen"
    yield Row("the same command again", again.seconds, "the same script", theirs.seconds, notes)
