"""What a sweep would do: the runner's own plan, with nothing computed and nothing written."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from softbow.config.arm import Sweep
from softbow.config.schema import SweepKeys
from softbow.planning.jobs import JobPlan
from softbow.planning.scoring import ArmRun, checked_arms, run_arms
from softbow.planning.session import Session
from softbow.runtime.executor import Executor
from softbow.runtime.retries import merge_passes
from softbow.runtime.tasks import Task, graph_of
from softbow.stages import copies, explain
from softbow.storage.groups import Damaged
from softbow.storage.store import Entry, Stored

PROCESS_BYTES = 350 * 2**20
"""The memory of a worker with its libraries loaded."""
TASK_SECONDS, OPERATIONS = 0.005, 6e10
"""What a task costs by itself, and the operations that a core of today does in a second."""
HEADER_BYTES = 1000
"""About what the JSON of a group or of an array takes."""


class DryRun(Session):
    """A session that counts tasks instead of running them, and reads their estimates as results."""

    def __init__(self, executor: Executor, limits: SweepKeys) -> None:
        super().__init__(executor, limits)
        self.planned: dict[Entry, Task] = {}
        self.stages: dict[str, Counter[str]] = defaultdict(Counter)
        """For each stage: the entries, tasks, files and disk to come, and a process's memory."""
        self.seconds: dict[str, float] = defaultdict(float)
        """For each stage, roughly the time that one core would take."""

    def compute(self, wanted: Iterable[Task | None]) -> None:
        self._find_inputs(wanted := [*wanted])
        tasks = [task for task in self.missing(wanted) if task.entry not in self.planned]
        for task in graph_of(merge_passes(tasks)):
            self.stages[task.stage]["tasks"] += 1 + task.estimate.subtasks
        for merged, parts in merge_passes(tasks).items():
            counts, memory = self.stages[merged.stage], sum(t.estimate.memory for t in parts)
            memory += PROCESS_BYTES + merged.estimate.resident
            counts["memory"] = max(counts["memory"], int(memory))
            # Descriptors that share a pass, such as a network's layers, pay for it once.
            total = max if merged.stage == "extract" else sum
            operations = total([part.estimate.operations for part in parts])
            self.seconds[merged.stage] += TASK_SECONDS * len(parts) + operations / OPERATIONS
        for task in tasks:
            self.planned[task.entry], (disk, _, arrays, *_) = task, task.estimate
            self.stages[task.stage].update(
                entries=1, files=1 + 2 * arrays, disk=int(disk) + HEADER_BYTES * (1 + arrays)
            )

    def _find_inputs(self, tasks: Iterable[Task | None]) -> None:
        """Count as found the stored entries that these tasks read, even if they need not run."""
        stored, seen = cache(self.stored_keys), set[Task]()
        while tasks := {other for task in filter(None, tasks) for other in task.after} - seen:
            seen |= tasks
        self.found |= {task.entry for task in seen if task.entry.key in stored(task.entry.stage)}

    def read(self, task: Task) -> Stored:
        if task.entry in self.planned:
            return Stored(task.entry, dict(task.estimate.attrs), task.entry.key)
        return super().read(task)

    def is_stored(self, plan: JobPlan | Exception) -> bool:
        """Tell whether a job has nothing left to compute."""
        return isinstance(plan, JobPlan) and all(t.entry not in self.planned for t in plan.results)

    def stored_keys(self, stage: str) -> set[str]:
        damaged = {entry.key for entry in self._damages}
        return (super().stored_keys(stage) - damaged) | {
            e.key for e in self.planned if e.stage == stage
        }

    def drop(self, entry: Entry) -> None:
        self._damages[entry] += 1

    def _discard(self, error: Damaged) -> None:
        self.drop(error.group)


def dry_run(sweep: Sweep, executor: Executor) -> tuple[DryRun, list[ArmRun]]:
    """Plan a sweep. The report's pictures depend on the scores, so the most of them are counted."""
    session = DryRun(executor, sweep.limits)
    arms = checked_arms(session, sweep)
    runs = session.until_done(lambda: run_arms(session, sweep, arms))
    pictured = set()
    for bound, dataset, plans in runs:
        if isinstance(plans[0], JobPlan) and not bound.listing.reader.arrays:
            if len(dataset.items) <= copies.MOST_ITEMS:
                descriptors = plans[0].channels[0].encoding.descriptors
                session.compute(copies.plan_copies(session.store, descriptors))
            if bound.supervised and not all(map(session.is_stored, plans)):
                pictured.add(id(dataset))
    for _ in pictured:
        session.stages["explain"].update(entries=4, tasks=4, files=16, disk=explain.MOST_BYTES)
    return session, runs
