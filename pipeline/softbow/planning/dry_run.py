"""What a plan would take: it is run by a session that computes nothing and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from softbow.config.arm import Sweep
from softbow.config.schema import SweepKeys
from softbow.planning.fitting import PlanOrError, Run, fit_arms
from softbow.planning.jobs import JobPlan
from softbow.planning.memory import check_memory
from softbow.planning.plan import Goal, Plan, make_plan, splits_by_arm
from softbow.planning.session import Session
from softbow.runtime.executor import Executor
from softbow.runtime.merging import bundle, merge_passes
from softbow.runtime.tasks import Task, graph_of
from softbow.stages import explain, score
from softbow.storage.groups import Damaged
from softbow.storage.store import Entry, Stored

PROCESS_BYTES = 250 * 10**6
"""The memory of a worker with its libraries loaded."""
TASK_SECONDS, OPERATIONS = 0.005, 6e10
"""What a task costs by itself, and the operations that a core of today does in a second."""
START_SECONDS, ITEM_SECONDS = 5.0, 4e-5
"""What a run costs the driver by itself, and for each item that is listed and reported."""
HEADER_BYTES = 1000
"""About what the JSON of a group or of an array takes."""


class DryRun(Session):
    """A session that counts tasks instead of running them, and reads their estimates as results."""

    is_dry = True

    def __init__(self, executor: Executor, limits: SweepKeys) -> None:
        super().__init__(executor, limits)
        self.planned: dict[Entry, Task] = {}
        self.stages: dict[str, Counter[str]] = defaultdict(Counter)
        """For each stage: the entries, tasks, files and disk to come, and a process's memory."""
        self.seconds: dict[str, float] = defaultdict(float)
        """For each stage, roughly the time that one core would take."""
        self.driver_seconds = START_SECONDS
        """Roughly the time that workers wait for the driver."""

    def compute(self, wanted: Iterable[Task | None]) -> None:
        self._find_inputs(wanted := [*wanted])
        new = [task for task in self.missing(wanted) if task.entry not in self.planned]
        passes = merge_passes(new)
        for task in graph_of(bundle(list(passes), self.executor.expected_workers())):
            self.stages[task.stage]["tasks"] += 1
            self.seconds[task.stage] += TASK_SECONDS
        for merged, parts in passes.items():
            counts, memory = self.stages[merged.stage], sum(t.estimate.memory for t in parts)
            memory += PROCESS_BYTES + merged.estimate.resident
            counts["memory"] = max(counts["memory"], int(memory))
            # Descriptors that share a pass, such as a network's layers, pay for it once.
            total = max if merged.stage == "extract" else sum
            self.seconds[merged.stage] += total([p.estimate.operations for p in parts]) / OPERATIONS
            for task in parts:
                self.planned[task.entry] = task
                self.stages[task.stage].update(_stored_size(task))

    def duration(self, workers: int) -> float:
        """Estimate the seconds of the whole run on so many workers."""
        return self.driver_seconds + sum(self.seconds.values()) / workers

    def _find_inputs(self, tasks: Iterable[Task | None]) -> None:
        """Count as reused the stored entries that these tasks read, even if they need not run."""
        stored, seen = cache(self.stored_keys), set[Task]()
        while tasks := {other for task in filter(None, tasks) for other in task.after} - seen:
            seen |= tasks
        self.reused |= {task.entry for task in seen if task.entry.key in stored(task.entry.stage)}

    def read(self, task: Task) -> Stored:
        if task.entry in self.planned:
            return Stored(task.entry, dict(task.estimate.attrs), task.entry.key)
        return super().read(task)

    def is_stored(self, fit: PlanOrError) -> bool:
        """Tell whether a job has nothing left to compute."""
        return isinstance(fit, JobPlan) and all(t.entry not in self.planned for t in fit.results)

    def stored_keys(self, stage: str) -> set[str]:
        damaged = {entry.key for entry in self._damages}
        planned = {entry.key for entry in self.planned if entry.stage == stage}
        return (super().stored_keys(stage) - damaged) | planned

    def drop(self, entry: Entry) -> None:
        if task := self.planned.pop(entry, None):
            self.stages[task.stage].subtract(_stored_size(task))
        self._damages[entry] += 1

    def _discard(self, error: Damaged) -> None:
        self.drop(error.group)


def dry_run(sweep: Sweep, executor: Executor, goal: Goal) -> tuple[DryRun, Run]:
    """Estimate a sweep's cost without running it, assuming the most pictures in its report."""
    session = DryRun(executor, sweep.limits)
    plan = make_plan(session, sweep, goal)
    check_memory(splits_by_arm(plan.arms), executor.memory_per_worker(), with_model=goal.model)
    run, pictured = session.until_done(lambda: fit_arms(session, plan)), set()
    for arm, dataset, fits, *_ in run.arms:
        if arm.bound.supervised:
            values = len(dataset.classes) * sum(len(split.test) for split in arm.splits)
            session.seconds["classify"] += values * score.OPERATIONS / OPERATIONS
            if not (arm.bound.listing.reader.arrays or all(map(session.is_stored, fits))):
                pictured.add(id(dataset))
    items = sum(len(listing.items) for listing in {arm.plan.bound.listing for arm in run.arms})
    session.driver_seconds += ITEM_SECONDS * items
    for _ in pictured:
        session.stages["explain"].update(entries=4, tasks=4, files=16, disk=explain.MOST_BYTES)
    return session, run


def check_resources(executor: Executor, plan: Plan) -> None:
    """Raise InputError if a plan needs too much memory or disk.

    The disk is checked by a dry run, and only if a rough bound exceeds what is free.
    """
    splits, disk_bound = splits_by_arm(plan.arms), 0
    check_memory(splits, executor.memory_per_worker(), with_model=plan.goal.model)
    for bound, own in splits.items():
        items, classes = len(bound.listing.items), len(bound.listing.classes)
        dimensions = bound.base_kernels()[-1].columns.stop
        rows = items + 50 * classes  # Float32 signatures and decisions, and a solver's states.
        disk_bound += 4 * len(own) * rows * (dimensions + classes)
    if disk_bound > executor.store.free_bytes():
        session = DryRun(executor, plan.sweep.limits)
        session.until_done(lambda: fit_arms(session, plan))


def _stored_size(task: Task) -> dict[str, int]:
    disk, _, arrays, *_ = task.estimate
    return {"entries": 1, "files": 1 + 2 * arrays, "disk": int(disk) + HEADER_BYTES * (1 + arrays)}
