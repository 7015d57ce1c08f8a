"""Running a small run's graph in forks of this process, which start at once and need no imports."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

import cloudpickle

from softbow.core import buckets
from softbow.core.interrupts import uninterrupted
from softbow.core.jit import start_compiler
from softbow.core.threads import one_thread
from softbow.runtime.progress import CLOCK_THREAD
from softbow.runtime.tasks import Graph, Results, Task, WorkerLost, call


def can_fork() -> bool:
    """Tell whether a fork is safe. It would copy whatever locks other threads hold.

    The thread that prints progress holds only the console's, which no fork uses.
    """
    others = [thread for thread in threading.enumerate() if thread.name != CLOCK_THREAD]
    return sys.platform == "linux" and len(others) == 1 and not buckets.has_clients()


class Forks:
    """A pool of processes. Once one has died it is `broken`, and all its tasks are lost."""

    def __init__(self, count: int) -> None:
        context, before = multiprocessing.get_context("fork"), multiprocessing.active_children()
        self.count, self.broken = count, False
        self._pool = ProcessPoolExecutor(count, context, _follow_parent)
        self._processes = set[BaseProcess]()
        try:
            with one_thread(), uninterrupted():
                start_compiler()  # Once here, and not in every fork and then here again.
                # They all start now, before a progress bar has a thread.
                self._pool.submit(int)
                self._processes = {*multiprocessing.active_children()} - {*before}
        except KeyboardInterrupt:
            self.close()
            raise

    def run(self, graph: Graph, done: Callable[[Task, Any], None]) -> Results:
        """Run every task, and call `done` with each one's result or exception."""

        def run_task(task: Task) -> Any:
            earlier = {other: futures[other].result() for other in graph[task]}
            work = cloudpickle.dumps((task.function, task.arguments(earlier.get), task.writes))
            try:
                return self._pool.submit(_call_pickled, work).result()
            except BrokenProcessPool:
                self.broken = True
                raise WorkerLost("its worker died") from None

        # Tasks start in the graph's order, so none waits for one that has yet to start.
        waiters, futures = ThreadPoolExecutor(2 * self.count), dict[Task, Future[Any]]()
        try:
            for task in graph:
                futures[task] = waiters.submit(run_task, task)
            for task, future in futures.items():
                done(task, future.exception() or future.result())
        finally:
            waiters.shutdown(wait=False, cancel_futures=True)
        return {task: future.exception() or future.result() for task, future in futures.items()}

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._pool.shutdown()


@contextmanager
def in_background(work: Callable[[], object]) -> Iterator[None]:
    """Do some work that nothing depends on in a fork, until the block ends."""

    def run() -> None:
        _follow_parent()
        work()

    with ExitStack() as stack:
        with one_thread(), uninterrupted():
            start_compiler()
            (process := multiprocessing.get_context("fork").Process(target=run)).start()
            stack.callback(process.join)
            stack.callback(process.kill)
        yield


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when that does."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _call_pickled(work: bytes) -> Any:
    return call(*pickle.loads(work))
