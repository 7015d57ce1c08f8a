"""What one run knows about the store: what it found, what it computed, and what failed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from softbow.errors import RunError
from softbow.outcome import StageTally
from softbow.stages.graph import Task, WorkerLost
from softbow.stages.pool import Pool, Results
from softbow.storage.entries import Damaged, Entry, Store
from softbow.storage.upkeep import STAGES

ATTEMPTS = 3

Result = TypeVar("Result")


class Replan(Exception):
    """The plan no longer fits the store."""


class NotStored(Exception):
    """What a dry run gets in place of a result."""


class Session:
    """Stages `plan` the tasks for the entries that are `missing`, and then `compute` them together.

    With no pool, nothing is computed or changed: this is a dry run.
    """

    def __init__(self, store: Store, pool: Pool | None) -> None:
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
        self._fruitless = 0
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
        errors = {e: results[t] for e, t in planned.items() if isinstance(results[t], Exception)}
        self.computed.update(planned.keys() - errors.keys())
        lost = any(isinstance(error, WorkerLost) for error in errors.values())
        self._fruitless = self._fruitless + 1 if lost and len(errors) == len(planned) else 0
        damaged = {error.path: error for error in errors.values() if isinstance(error, Damaged)}
        for error in damaged.values():
            self._drop(error)
        if damaged or (lost and self._fruitless < ATTEMPTS):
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
