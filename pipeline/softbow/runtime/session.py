"""What one run knows about the store: what it found, what it computed, and what failed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from softbow.core.errors import RunError
from softbow.report.outcome import StageTally
from softbow.runtime.executor import Executor, Results
from softbow.runtime.tasks import Task, WorkerLost, in_order
from softbow.storage.maintenance import STAGES
from softbow.storage.store import Damaged, Entry, Store

ATTEMPTS = 3
MOST_LOST_ALONE = 32
"""Once this many tasks have each killed their workers, the rest are not tried."""

Result = TypeVar("Result")


class Replan(Exception):
    """The plan no longer fits the store."""


class NotStored(Exception):
    """What a dry run gets in place of a result."""


class Session:
    """Stages `plan` the tasks for the entries that are `missing`, and then `compute` them together.

    With no pool, nothing is computed or changed: this is a dry run.
    """

    def __init__(self, store: Store, pool: Executor | None) -> None:
        self.store, self.pool = store, pool
        self.notes: list[str] = []
        self.computed: set[Entry] = set()
        self.failures: dict[Entry, Exception] = {}
        self.set_aside: dict[Entry, dict[int, str]] = {}
        """For each block, the items that this run alone does without, and why."""
        self.share_passes = True
        self._found: set[Entry] = set()
        self._planned: dict[Entry, Task] = {}
        self._damages: Counter[Path] = Counter()
        self._seconds_before = dict(pool.seconds) if pool else {}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            if self.pool is not None:
                self.pool.say(text)

    def found(self, entry: Entry) -> bool:
        if exists := entry.exists():
            self._found.add(entry)
        return exists

    def missing(self, entry: Entry) -> bool:
        """Whether the entry still needs a task."""
        self.check(entry)
        return entry not in self._planned and not self.found(entry)

    def check(self, *entries: Entry) -> None:
        """Raise what kept any of these entries from being computed."""
        for entry in entries:
            if entry in self.failures:
                raise self.failures[entry]

    def plan(self, task: Task, *entries: Entry) -> None:
        self._planned.update(dict.fromkeys(entries, task))

    def want(
        self, entry: Entry, function: Callable[..., Any], *args: Any, reads: Iterable[Entry] = ()
    ) -> None:
        """Plan `function(entry, *args)` if the entry is missing. What it `reads` may be planned."""
        if self.missing(entry):
            self.plan(Task(entry.stage, function, entry, *args, after=self.writers(reads)), entry)

    def writers(self, entries: Iterable[Entry]) -> list[Task]:
        """The planned tasks that a reader of these entries must wait for."""
        return list({self._planned[e]: None for e in entries if e in self._planned})

    def run(self, tasks: Iterable[Task]) -> Results:
        if self.pool is None:
            return dict.fromkeys(tasks, NotStored())
        return self.pool.run(tasks)

    def compute(self, entries: Iterable[Entry] | None = None) -> None:
        """Run what is planned, or just these entries. Raise Replan if that is worth a try."""
        chosen = list(self._planned if entries is None else entries)
        planned = {entry: self._planned.pop(entry) for entry in chosen}
        results = self.run(planned.values())
        lost = any(isinstance(result, WorkerLost) for result in results.values())
        if stuck := lost and all(isinstance(result, Exception) for result in results.values()):
            self._try_alone(results)
        errors = {e: results[t] for e, t in planned.items() if isinstance(results[t], Exception)}
        self.computed.update(planned.keys() - errors.keys())
        damaged = {error.path: error for error in errors.values() if isinstance(error, Damaged)}
        for error in damaged.values():
            self._drop(error)
        if damaged or (lost and not stuck):
            raise Replan
        self.failures.update(errors)

    def until_done(self, attempt: Callable[[], Result]) -> Result:
        """Plan, compute what is missing, drop what proves damaged, and plan again."""
        while True:
            self._planned.clear()
            try:
                return attempt()
            except Damaged as error:
                self._drop(error)
            except Replan:
                pass

    def tallies(self) -> dict[str, StageTally]:
        tallies = defaultdict(StageTally, {stage: StageTally() for stage in STAGES})
        for entry in self.computed:
            tallies[entry.stage].computed += 1
        for entry in self._found - self.computed:
            tallies[entry.stage].reused += 1
        for stage, seconds in (self.pool.seconds if self.pool else {}).items():
            tallies[stage].seconds = seconds - self._seconds_before.get(stage, 0.0)
        return dict(tallies)

    def _try_alone(self, results: Results) -> None:
        """A dying worker takes innocent tasks with it, so run the lost ones one after another."""
        guilty = 0
        for task in in_order(results):
            if isinstance(results.get(task), WorkerLost) and guilty < MOST_LOST_ALONE:
                if errors := [results[t] for t in task.after if isinstance(results[t], Exception)]:
                    results[task] = errors[0]
                else:
                    alone = Task(task.stage, task.function, *task.args)
                    results[task] = self.run([alone])[alone]
                    guilty += isinstance(results[task], WorkerLost)

    def _drop(self, error: Damaged) -> None:
        path = error.path
        if self.pool is None:
            self.failures[Entry(self.store.root, path.parent.name, path.name)] = NotStored()
            return
        self._damages[path] += 1
        if self._damages[path] > ATTEMPTS:
            raise RunError(f"{error} So it was each time it was written. Check the disk.")
        if path.exists():
            self.note(f"{error} It is computed again.")
            self.store.discard(path)
