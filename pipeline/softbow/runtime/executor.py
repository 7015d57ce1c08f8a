"""Running a graph of tasks once, on workers or in this process."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from softbow.core.errors import InputError, Unwritable
from softbow.core.jit import is_cache_empty
from softbow.descriptors.base import Descriptor
from softbow.runtime.cluster import resources
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.cluster.target import Target, connect
from softbow.runtime.compiling import compile_later_kernels
from softbow.runtime.forks import Forks, can_fork, in_background
from softbow.runtime.progress import Progress
from softbow.runtime.tasks import Results, Task, graph_of, run_here
from softbow.storage.store import Store

COMPILING = "Compiling for this kind of CPU, which takes some seconds the first time."


class Executor:
    """Runs tasks, and shows their progress. Use it as a context manager.

    The cluster starts with the first task, so a run with nothing to compute starts none. With no
    `target`, tasks run one by one in this process. With no `console`, nothing is shown.
    """

    def __init__(self, store: Store, target: Target | None, console: Console | None = None) -> None:
        self.store, self.target = store, target
        self.visible: list[Sequence[Path | str]] = []
        """Groups of paths or URLs. Every worker must be able to read at least half of each."""
        self.seconds: dict[str, float] = defaultdict(float)
        """The time that passed until each task was done, added up by stage."""
        self.progress = Progress(console)
        self._stack, self._cluster = ExitStack(), ExitStack()
        self._connection: Connection | None = None
        self._fork_count = 0
        """How many forks to use in place of a cluster."""
        self._forks: Forks | None = None
        if target is not None:
            target.validate()

    def __enter__(self) -> Self:
        self._stack.enter_context(self.progress.doing("planning"))
        return self

    def __exit__(self, *exception: Any) -> None:
        self.progress.finish()
        with self._stack:
            self._cluster.__exit__(*exception)

    @property
    def is_local(self) -> bool:
        """Whether all tasks run on this machine."""
        return self.target is None or self.target.is_local

    def scratch(self) -> Path:
        """Make a temporary folder on this machine, which lasts as long as the executor."""
        folder = tempfile.TemporaryDirectory(prefix="softbow-", ignore_cleanup_errors=True)
        return Path(self._stack.enter_context(folder))

    def reserve_for(self, descriptors: Iterable[Descriptor]) -> None:
        """Reserve memory on each worker for what these descriptors load, such as a network."""
        passes = {descriptor.shared_pass() for descriptor in descriptors}
        if memory := max((descriptor.resource_bytes() for descriptor in passes), default=0):
            gpus = filter(None, (descriptor.most_workers() for descriptor in passes))
            self.reserve(memory, min(gpus, default=0))

    def reserve(self, memory: int, gpus: int) -> None:
        """Plan for workers that each keep this many bytes loaded, and for this machine's GPUs.

        Refuse if the bytes are too many.
        """
        if self.target and self.target.is_local:
            target = replace(self.target, gpus=gpus)
            workers = resources.default_workers(memory)
            if target == Target() and workers < resources.default_workers():
                target = replace(target, workers=workers)
            if vars(target) != vars(self.target):
                self._cluster.close()  # Other workers may have been started, to index shards.
                self.target, self._connection = target, None
        if memory > (available := self.memory_per_worker()):
            raise InputError(
                f"The network needs {memory / 1e9:.1f} GB, and a worker has {available / 1e9:.1f} "
                "GB. Use fewer workers, give each more memory, or choose a smaller network."
            )

    def prefer_forks(self) -> None:
        """Spare a small run the start of a cluster, unless the user has named one.

        If a fork dies, the rest is done on a local cluster after all. On a new machine one more
        fork compiles ahead, even if the tasks then run in this process.
        """
        if self.target and self.target.is_local and not self.target.dashboard:
            self._fork_count = self.target.expected_workers()

    def memory_per_worker(self) -> int:
        """Return the bytes that one task may count on."""
        return self.target.memory_per_worker() if self.target else resources.memory_share(1)

    def count_workers(self) -> int:
        """Return how many workers are connected, or 1 if none is."""
        return max(self._connection.count_workers(), 1) if self._connection else 1

    def expected_workers(self) -> int:
        """Return how many workers there are, or will be once all that were asked for have come."""
        return max(self.count_workers(), self.target.expected_workers() if self.target else 1)

    def run(self, wanted: Iterable[Task]) -> Results:
        """Run these tasks, with no retry, and return the result or the exception of each.

        `Unwritable` alone is raised, since no other task could succeed.
        """
        if not (wanted := list(dict.fromkeys(wanted))):
            return {}
        graph, last_done = graph_of(wanted), time.perf_counter()
        if not self.seconds:
            self._prepare()
        pool = self._forks if self._forks and not self._forks.broken else None
        # A cluster starts before the progress bar, whose thread would rule out forked workers.
        connection = self._connected(self.target) if self.target and not pool else None
        self.progress.expect((task.stage, task.estimate.items) for task in graph)

        def done(task: Task, result: Any) -> None:
            nonlocal last_done
            if isinstance(result, Unwritable):
                raise result
            before, last_done = last_done, time.perf_counter()
            self.seconds[task.stage] += last_done - before
            self.progress.advance(task.stage, task.estimate.items)

        if connection is None:
            return pool.run(graph, done) if pool else run_here(graph, wanted, done)
        from softbow.runtime.on_dask import run_on_dask

        return run_on_dask(connection, graph, wanted, done, self.progress)

    def _prepare(self) -> None:
        """Make the store, and start any forks, before the first task."""
        self.store.prepare()
        forks = self._fork_count if can_fork() else 0
        if is_cache_empty():
            self.progress.say(COMPILING)
            if forks > 1:
                self._stack.enter_context(in_background(compile_later_kernels))
        if self.target and forks:
            self._forks = Forks(forks)
            self._stack.callback(self._forks.close)

    def _connected(self, target: Target) -> Connection:
        if self._connection is None:
            cluster = connect(target, [] if target.is_local else self.visible, self.store.root)
            self._connection = self._cluster.enter_context(cluster)
        return self._connection
