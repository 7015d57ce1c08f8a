"""Recording the task graphs of a `train`, with each task's seconds and bytes.

A run on photos is recorded as it happens. At ImageNet's size, the real planner makes the graphs.
Tasks that read photos then take their times from the first recording, and those of the classifier
and the scores are run at their real shapes, on repeated signatures.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np
from dask.sizeof import sizeof

from softbow.planning.dry_run import DryRun
from softbow.planning.execution import execute
from softbow.planning.fitting import fit_arms
from softbow.planning.plan import Goal, make_plan
from softbow.planning.scoring import review_arms, run_reductions, score_run
from softbow.planning.session import Session
from softbow.report.outputs import write_outputs
from softbow.runtime.executor import Executor
from softbow.runtime.retries import run_with_retries
from softbow.runtime.tasks import call, graph_of
from softbow.stages.samples import gather
from softbow.stages.score import plan_calibration
from softbow.storage.decision_blocks import Decisions
from softbow.storage.signature_blocks import JoinedSignatures
from softbow.storage.store import Entry

ON_PHOTOS = ("extract", "learn", "smooth", "encode")
RUN_ONCE = ("sum_block", "add_sums", "_try_ridge", "_solved", "decide_block", "_kernel", "_tuned")
"""One task of each of these kinds is run. The others take its result, and its time by size."""


@dataclass
class Cost:
    seconds: float
    result_bytes: float
    store_bytes: float = 0
    """What it reads of the images and the store, and writes."""


@dataclass
class Recording:
    """Lists of tasks that were run one after the other, and the seconds that the driver worked."""

    rounds: list = field(default_factory=list)
    costs: dict = field(default_factory=dict)
    driver_seconds: float = 0.0


def name_of(task):
    return getattr(task.function, "__name__", "part")


def kind_of(task):
    """Tell apart the tasks whose times differ by more than their size."""
    if task.stage in ("extract", "encode"):
        return name_of(task), *(output.about for output in task.args[0])
    if task.function is gather:
        return name_of(task), task.args[0][0].rows.extractor
    return name_of(task), repr(getattr(task.function, "__self__", ""))


def size_of(task):
    """Count a task's items, or else the results that it takes, or else give 1."""
    if task.function is gather:
        return sum(len(pick.names) for pick in task.args[0])
    if name_of(task) == "decide_block":
        return sum(len(output.indices) for output in task.args[0])
    if name_of(task) == "_kernel":
        return task.args[0][0].args[0].channels[0].width
    terms = name_of(task) in ("add_sums", "_solved")
    return len(task.args[0]) if terms else task.estimate.items or 1


class Recorder(Executor):
    """Runs tasks one by one in this process, none of them bundled, and records them."""

    def __init__(self, store):
        super().__init__(store, None)
        self.recording, self.task_seconds = Recording(), 0.0

    def expected_workers(self):
        return 10**9

    def count_workers(self):
        return 64

    def run(self, wanted):
        started, results = time.perf_counter(), {}
        self.recording.rounds += [wanted] if (wanted := list(wanted)) else []
        graph = graph_of(wanted)
        last_use = {other: task for task, earlier in graph.items() for other in earlier}
        for task, earlier in graph.items():
            results[task], self.recording.costs[task] = self.measure(task, results.get)
            for other in (o for o in earlier if last_use[o] is task and o.writes == ()):
                del results[other]
        self.task_seconds += time.perf_counter() - started
        return results

    def measure(self, task, result_of):
        started = time.perf_counter()
        result = call(task.function, task.arguments(result_of), task.writes)
        return result, Cost(time.perf_counter() - started, sizeof(result))


def record_photos(sweep, store, out):
    """Record a real `train`."""
    started, recorder = time.perf_counter(), Recorder(store)
    write_outputs(execute(sweep, recorder, Goal(model=True)).outcome, out)
    recorder.recording.driver_seconds = time.perf_counter() - started - recorder.task_seconds
    return recorder.recording


class StandIn(Recorder):
    """Gives tasks the times of their kinds in a recording on photos, or runs them on stand-ins."""

    def __init__(self, store, photos, photo_bytes):
        super().__init__(store)
        self.rates, self.results, self.photo_bytes = {}, {}, photo_bytes
        kinds = defaultdict(list)
        for task in (task for task in photos.costs if task.stage in ON_PHOTOS):
            kinds[kind_of(task)].append(task)
        for kind, tasks in kinds.items():
            costs, size = [photos.costs[task] for task in tasks], sum(map(size_of, tasks))
            result_bytes = np.mean([cost.result_bytes for cost in costs])
            self.rates[kind] = Cost(sum(cost.seconds for cost in costs) / size, result_bytes)

        [fit, *_] = (task for task in photos.costs if name_of(task) == "train")
        started, data = time.perf_counter(), fit.args[2]
        self.signatures = data.signatures(np.arange(len(data.split.train)))
        self.read_seconds = (time.perf_counter() - started) / self.signatures.nbytes
        self.bytes_read, self.plane, self.decisions = 0, None, None

    def measure(self, task, result_of):
        kind, size = kind_of(task), size_of(task)
        if task.stage in ON_PHOTOS:
            rate, reads_photos = self.rates[kind], task.estimate.items or task.function is gather
            moved = task.estimate.disk + size * self.photo_bytes * bool(reads_photos)
            return None, Cost(size * rate.seconds, rate.result_bytes, moved)
        if kind not in self.rates:
            self.bytes_read = 0
            result, cost = super().measure(task, result_of)
            cost.seconds += self.bytes_read * self.read_seconds
            cost.store_bytes = self.bytes_read + task.estimate.disk * len(task.writes)
            if name_of(task) not in RUN_ONCE:
                return result, cost
            self.results[kind] = (
                result if name_of(task) != "add_sums" else result_of(task.args[0][0])
            )
            self.rates[kind] = Cost(cost.seconds / size, cost.result_bytes, cost.store_bytes / size)
        rate = self.rates[kind]
        return self.results[kind], Cost(
            size * rate.seconds, rate.result_bytes, size * rate.store_bytes
        )

    def read_signatures(self, joined, indices):
        """Stand in for the store, and count the bytes of the entries that would be read whole."""
        for channel in joined.channels:
            rows = np.diff(channel.starts).mean() if len(channel.starts) > 1 else len(indices)
            self.bytes_read += (
                4 * len(channel.holders(indices)) * rows * channel.parts * channel.width
            )
        width = sum(channel.parts * channel.width for channel in joined.channels)
        return self.signatures[indices % len(self.signatures), :width]

    def read_decisions(self, decisions):
        self.bytes_read += 4 * self.decisions.shape[1] * sum(len(b.items) for b in decisions.blocks)
        return self.decisions[decisions.items % len(self.decisions)]


class Rehearsal(DryRun):
    """A dry run that also hands its tasks to the executor."""

    def compute(self, wanted):
        tasks = Session.missing(self, wanted)
        run_with_retries(self.executor, tasks)
        self.planned |= {task.entry: task for task in tasks}

    def read(self, task):
        stored = super().read(task)
        return stored._replace(attrs={"error": 0.0} | stored.attrs)


def _ignore(*args, **keys):
    """Unlike a mock, keep no arguments."""


def record_at_size(sweep, store, out, photos, paths):
    """Record `train` on the items that a sweep lists, as if they were the photos at these paths."""
    started = time.perf_counter()
    listing = sweep.arm(None).dataset.listing()
    listing_seconds = time.perf_counter() - started
    items = [item._replace(path=str(paths[n % len(paths)])) for n, item in enumerate(listing.items)]
    listing, classes = replace(listing, items=items), len(listing.classes)
    executor = StandIn(store, photos, np.mean([path.stat().st_size for path in paths]))
    rng, dimensions = np.random.default_rng(0), executor.signatures.shape[1]
    executor.decisions = rng.standard_normal((4099, classes), np.float32)
    plane = {"plane": rng.standard_normal((dimensions + 1, classes), np.float32)}

    # The driver reads each block's entry once. A rehearsal has none, so they are timed apart.
    extracted = [task for task in photos.costs if task.stage == "extract"]
    started = time.perf_counter()
    for task in extracted:
        task.entry.summary()
    entry_seconds = (time.perf_counter() - started) / sum(map(size_of, extracted))

    with (
        mock.patch.object(JoinedSignatures, "read", lambda *args: executor.read_signatures(*args)),
        mock.patch.object(Decisions, "read", lambda *args: executor.read_decisions(*args)),
        mock.patch.object(Entry, "write", _ignore),
        mock.patch.object(Entry, "arrays", return_value=plane),
    ):
        started, session = time.perf_counter(), Rehearsal(executor, sweep.limits)
        run = fit_arms(session, make_plan(session, sweep, Goal(model=True), listing))
        [arm] = (outcome := score_run(session, run)).arms
        run_reductions(executor, [plan_calibration(arm.held_out(), arm.dataset)])
        review_arms(executor, outcome)
        write_outputs(outcome, out)
    recording = executor.recording
    for task in (task for task in recording.costs if name_of(task) == "<lambda>"):
        task.function = Decisions.read  # The stand-ins above cannot be packed.
    read = sum(size_of(task) for task in recording.costs if task.stage == "extract") * entry_seconds
    planning = time.perf_counter() - started - executor.task_seconds
    recording.driver_seconds = listing_seconds + read + planning
    pictures = [task for task in photos.rounds[-1] if name_of(task).startswith("draw")]
    recording.rounds.append(pictures)
    recording.costs |= {task: photos.costs[task] for task in pictures}
    return recording
