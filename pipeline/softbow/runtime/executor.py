"""Running a graph of tasks once, on workers or in this process."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from softbow.core.errors import InputError, Unwritable
from softbow.core.jit import is_cache_empty
from softbow.core.threads import one_thread
from softbow.runtime.cluster import resources
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.cluster.target import Target, connect
from softbow.runtime.forks import Forks, can_fork
from softbow.runtime.progress import Progress
from softbow.runtime.tasks import Graph, Results, Task, call, graph_of
from softbow.storage.store import Store

COMPILING = "Compiling for this kind of CPU, which takes some seconds the first time."
MOST_STEERED, STEERED_BYTES = 16, 1.5 * 2**30
"""How many fits the driver steers at once, and how much memory they may take together."""


class Executor:
    """Runs tasks, and shows their progress. Use it as a context manager.

    The cluster starts with the first task, so a run with nothing to compute starts none. With no
    `target`, tasks run one by one in this process. With no `console`, nothing is shown.
    """

    def __init__(self, store: Store, target: Target | None, console: Console | None = None) -> None:
        self.store, self.target = store, target
        self.visible: list[list[Path]] = []
        """Groups of paths. Every worker must be able to read at least half of each."""
        self.seconds: dict[str, float] = defaultdict(float)
        """The time that passed until each task was done, added up by stage."""
        self.progress = Progress(console)
        self._stack = ExitStack()
        self._connection: Connection | None = None
        self._is_light, self._lock, self._last_done = False, threading.Lock(), 0.0
        self._forks: Forks | None = None
        if target is not None:
            target.validate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.progress.close()
        self._stack.__exit__(*exception)

    def reserve(self, memory: int, most_workers: int | None) -> None:
        """Plan for workers that each keep this many bytes loaded. Refuse if that is too much."""
        if self.target and self.target == Target():
            workers = min(resources.default_workers(memory), most_workers or 10**6)
            self.target = (
                replace(self.target, workers=workers)
                if workers < resources.default_workers()
                else self.target
            )
        if memory > (available := self.memory_per_worker()):
            raise InputError(
                f"The network needs {memory / 1e9:.1f} GB, and a worker has {available / 1e9:.1f} "
                "GB. Use fewer workers, give each more memory, or choose a smaller network."
            )

    def prefer_forks(self) -> None:
        """Spare light work the start of a cluster, unless the user has named one.

        If a fork dies, the rest is done on a local cluster after all.
        """
        self._is_light = bool(self.target and self.target.is_local and not self.target.dashboard)

    def memory_per_worker(self) -> int:
        """Return the bytes that one task may count on."""
        return self.target.memory_per_worker() if self.target else resources.memory_share(1)

    def count_workers(self) -> int:
        """Return how many workers are connected, or 1 if none is."""
        return max(self._connection.count_workers(), 1) if self._connection else 1

    def run(self, wanted: Iterable[Task]) -> Results:
        """Run these tasks, with no retry, and return the result or the exception of each.

        `Unwritable` alone is raised, since no other task could succeed.
        """
        if not (wanted := list(dict.fromkeys(wanted))):
            return {}
        if is_first := not self.seconds:
            self.store.prepare()
            if is_cache_empty():
                self.progress.say(COMPILING)
        graph, started = graph_of(wanted), time.perf_counter()
        if self.target and self._is_light and is_first and can_fork():
            self._forks = Forks(int(self.target.workers or resources.default_workers()))
            self._stack.callback(self._forks.close)
        with self._lock:
            self.progress.expect(Counter(task.stage for task in graph))

        def done(task: Task, result: Any) -> None:
            if isinstance(result, Unwritable):
                raise result
            with self._lock:
                before, self._last_done = max(started, self._last_done), time.perf_counter()
                self.seconds[task.stage] += self._last_done - before
                self.progress.advance(task.stage)

        if self.target is None:
            return _run_here(graph, wanted, done)
        if self._forks and not self._forks.broken:
            return self._forks.run(graph, done)
        connection = self._connected(self.target)  # Workers start while Dask is imported.
        from softbow.runtime.on_dask import run_on_dask

        return run_on_dask(connection, graph, wanted, done, self.progress)

    def steer(self, tasks: Sequence[Task]) -> Results:
        """Run tasks of the driver, which start tasks on the workers, as many at once as fit."""

        def attempt(task: Task) -> Any:
            try:
                with one_thread():
                    return task.function(*task.args, self)
            except Unwritable:
                raise
            except Exception as error:
                return error

        most = max((task.estimate.memory for task in tasks), default=0)
        count = min(len(tasks), MOST_STEERED, int(STEERED_BYTES // max(most, 1)))
        if count < 2 or self.target is None or self._is_light:
            return {task: attempt(task) for task in tasks}
        self.store.prepare()
        self._connected(self.target)  # Here, since only the main thread may handle signals.
        threads = ThreadPoolExecutor(count)
        try:
            return dict(zip(tasks, threads.map(attempt, tasks), strict=True))
        finally:  # After Ctrl-C, each thread ends when its connection has closed.
            threads.shutdown(wait=False, cancel_futures=True)

    def _connected(self, target: Target) -> Connection:
        if self._connection is None:
            cluster = connect(target, [] if target.is_local else self.visible, self.store.root)
            self._connection = self._stack.enter_context(cluster)
        return self._connection


def _run_here(graph: Graph, wanted: list[Task], done: Callable[[Task, Any], None]) -> Results:
    uses = Counter([*wanted, *(other for earlier in graph.values() for other in earlier)])
    results: Results = {}
    for task, earlier in graph.items():
        errors = [results[other] for other in earlier if isinstance(results[other], Exception)]
        try:
            arguments = task.arguments(results.get)
            results[task] = errors[0] if errors else call(task.function, arguments, task.writes)
        except Exception as error:
            results[task] = error
        done(task, results[task])
        uses.subtract(earlier)
        for other in earlier:
            if not uses[other]:
                results.pop(other, None)
    return results
