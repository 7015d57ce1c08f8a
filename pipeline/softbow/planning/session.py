"""Computing the entries that a plan wants and the store lacks, and keeping count."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import Generic, TypeVar

from softbow.config.schema import SweepKeys
from softbow.core.errors import RunError, Unwritable
from softbow.runtime.executor import Executor
from softbow.runtime.retries import run_with_retries
from softbow.runtime.tasks import Results, Task
from softbow.storage.groups import Damaged
from softbow.storage.store import Entry, Stored, map_reads

MOST_REWRITES = 3

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class ResultsByKey(Generic[Key, Value]):
    """Calls a function at once on each distinct key, and keeps what it returned or raised.

    `values` has the successes, `errors` the failures, and `results` both. Looking up a key that
    failed raises again, so a failure reaches just the jobs that depend on it.
    """

    def __init__(self, keys: Iterable[Key], function: Callable[[Key], Value]) -> None:
        self.results: dict[Key, Value | Exception] = {}
        self.values: dict[Key, Value] = {}
        self.errors: dict[Key, Exception] = {}
        for key in dict.fromkeys(keys):
            try:
                self.results[key] = self.values[key] = function(key)
            except (Damaged, Unwritable):
                raise
            except Exception as error:
                self.results[key] = self.errors[key] = error

    def __iter__(self) -> Iterator[Value]:
        """Go through the values, passing over the failures."""
        return iter(self.values.values())

    def __getitem__(self, key: Key) -> Value:
        if key in self.errors:
            raise self.errors[key]
        return self.values[key]


class Session:
    """One run's use of the store: which entries it found, which it computed, and which failed."""

    is_dry = False
    """Whether it writes nothing."""

    def __init__(self, executor: Executor, limits: SweepKeys | None = None) -> None:
        self.executor, self.store, self.limits = executor, executor.store, limits or SweepKeys()
        self.notes: list[str] = []
        self.reused: set[Entry] = set()
        self.computed: set[Entry] = set()
        self._uncounted: set[Entry] = set()
        self._failures: dict[Entry, Exception] = {}
        self._written_as: dict[Entry, Entry] = {}
        """For each planned entry, the one that was written. A skipped item can change the key."""
        self._damages: Counter[Entry] = Counter()

    def note(self, *texts: str) -> None:
        """Tell the user, and keep the texts for the report."""
        self.notes = list(dict.fromkeys([*self.notes, *texts]))
        self.executor.progress.say(*texts)

    def missing(self, wanted: Iterable[Task | None]) -> list[Task]:
        """List the tasks that must run for the wanted entries to exist, each after those it reads.

        Tasks that write the same entry count as one. Those that cannot succeed are left out, and
        stored entries are counted as `reused`.
        """
        stored, todo = cache(self.stored_keys), dict[Entry, Task]()

        def visit(task: Task) -> Exception | None:
            entry = self._written_as.get(task.entry, task.entry)
            if not task.counted:
                self._uncounted.add(entry)
            if entry.key in stored(entry.stage):
                self.reused.add(task.entry)
            elif task.entry not in todo and task.entry not in self._failures:
                if error := next(filter(None, map(visit, task.after)), None):
                    self._failures[task.entry] = error
                else:
                    todo[task.entry] = task
            return self._failures.get(task.entry)

        for task in filter(None, wanted):
            visit(task)
        return list(todo.values())

    def compute(self, wanted: Iterable[Task | None]) -> None:
        """Run what is missing. A failure is kept for `read`, but a damaged input is raised."""
        self._record(run_with_retries(self.executor, self.missing(wanted)))

    def read(self, task: Task) -> Stored:
        """Read the attributes of a computed task's entry, or raise what made it fail."""
        self.check([task])
        return self._written_as.get(task.entry, task.entry).summary()

    def read_all(self, tasks: Iterable[Task]) -> Iterator[Stored]:
        return map_reads(self.store.root, self.read, tasks)

    def check(self, tasks: Iterable[Task]) -> None:
        """Raise what made any of these tasks fail."""
        for task in tasks:
            if task.entry in self._failures:
                raise self._failures[task.entry]

    def has_failed(self, tasks: Iterable[Task]) -> bool:
        return any(task.entry in self._failures for task in tasks)

    def fail(self, task: Task, error: Exception) -> None:
        """Record that a task cannot be computed, and why."""
        self._failures[task.entry] = error

    def tally(self, stage: str) -> tuple[int, int]:
        """Count the entries of a stage that were computed, and those that were reused."""
        computed, reused = self.computed - self._uncounted, self.reused - self._uncounted
        reused -= computed
        return sum(e.stage == stage for e in computed), sum(e.stage == stage for e in reused)

    def until_done(self, attempt: Callable[[], Value]) -> Value:
        """Call `attempt`, and again after discarding each entry that proves damaged or missing."""
        while True:
            try:
                return attempt()
            except Damaged as error:
                self._discard(error)

    def stored_keys(self, stage: str) -> set[str]:
        return self.store.keys(stage)

    def drop(self, entry: Entry) -> None:
        """Remove an entry that is wrong, or of no more use."""
        entry.discard()

    def _record(self, results: Results) -> None:
        damaged: dict[Entry, Damaged] = {}
        for task, result in results.items():
            if isinstance(result, Damaged):
                damaged[result.group] = result
            elif isinstance(result, Exception):
                self._failures[task.entry] = result
            else:
                # Dask returns an entry of nothing but texts as a plain tuple.
                written = {Entry(*planned): Entry(*e) for planned, e in (result or {}).items()}
                # A task may write another stage's entry on the way, as extract does thumbnails.
                self.computed |= {task.entry, *(e for e in written if e.stage != task.stage)}
                self._written_as[task.entry] = written.get(task.entry, task.entry)
        if damaged:
            first, *others = damaged.values()
            for error in others:
                self._discard(error)
            raise first

    def _discard(self, error: Damaged) -> None:
        self._damages[error.group] += 1
        if self._damages[error.group] > MOST_REWRITES:
            raise RunError(f"{error} It stays so after {MOST_REWRITES} rewrites. Check the disk.")
        try:
            error.group.arrays()  # It may be whole by now, or have been so on this host all along.
        except Damaged:
            if error.group.exists():
                self.note(f"{error} It is computed again.")
                error.group.discard()
