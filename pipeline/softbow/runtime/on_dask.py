"""Handing a graph of tasks to a Dask cluster, and waiting for it without ever hanging."""

import os
from collections import Counter
from collections.abc import Callable
from itertools import groupby, islice
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import dask
from dask.task_spec import List, TaskRef
from dask.task_spec import Task as DaskTask
from distributed import KilledWorker

from softbow.core.errors import RunError
from softbow.runtime.cluster.connection import GPU, Connection
from softbow.runtime.progress import Progress
from softbow.runtime.tasks import Graph, Results, Task, WorkerLost, call

CHECK_SECONDS = 0.5
SUBMITTED_TOGETHER = 256
MOST_PENDING, PENDING_PER_WORKER = 1024, 8
"""The scheduler is given more tasks whenever it has fewer than this many that are not done."""
NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1TB"}
"""Tasks carry their items' names, so a million are large, and Dask's advice does not apply."""

Key = tuple[str, str]


def run_on_dask(
    connection: Connection,
    graph: Graph,
    wanted: list[Task],
    done: Callable[[Task, Any], None],
    progress: Progress,
) -> Results:
    """Run a graph, calling `done` after each task. Only the `wanted` results reach the driver.

    Tasks are submitted in order, as earlier ones end. So workers start at once, and the scheduler
    never holds a large graph.
    """
    client, keys, kept = connection.client, _keys(graph), set(wanted)
    # A future is held until its task has ended and all that wait for it have been submitted.
    holds = Counter([*graph, *(other for earlier in graph.values() for other in earlier)])
    unsubmitted, futures, waiting, results = iter(graph), dict[Task, Any](), 0, {}
    finished: SimpleQueue[Task] = SimpleQueue()

    def release(task: Task) -> None:
        holds[task] -= 1
        if not holds[task]:
            futures.pop(task).release()

    def submit(tasks: list[Task], on_gpu: bool) -> None:
        resources = {GPU: 1} if on_gpu else None
        nodes = {keys[task]: _node(task, graph[task], keys) for task in tasks}
        with dask.config.set(NO_SIZE_WARNING):
            submitted = client.get(
                nodes, list(nodes), resources=resources, sync=False, fifo_timeout=0
            )
        futures.update(zip(tasks, submitted, strict=True))
        for task in tasks:
            futures[task].add_done_callback(lambda _, task=task: finished.put(task))
            for other in graph[task]:
                release(other)

    try:
        left = len(graph)
        while left:
            connection.check()
            progress.say(*connection.notes)
            progress.show_status(connection.status())
            room = MOST_PENDING + PENDING_PER_WORKER * connection.count_workers() - waiting
            if room > 0 and (tasks := list(islice(unsubmitted, SUBMITTED_TOGETHER))):
                for on_gpu, some in groupby(tasks, lambda t: t.on_gpu and connection.has_gpus):
                    submit(list(some), on_gpu)
                waiting += len(tasks)
                continue
            try:
                task = finished.get(timeout=CHECK_SECONDS)
            except Empty:
                continue
            # Most tasks return None, and the news of their end says so.
            fetch = task in kept and futures[task].type is not type(None)
            result = _outcome(connection, futures[task], fetch=fetch)
            release(task)
            waiting, left = waiting - 1, left - 1
            if task in kept:
                results[task] = result
            done(task, result)
    finally:
        if futures and client.status == "running":
            client.cancel(list(futures.values()))
    return results


class PackedTask:
    """A task as bytes, which the scheduler passes on without unpacking or hashing every item."""

    def __init__(self, task: Task, key: Key) -> None:
        inputs = task.inputs()
        args = [None if place in inputs else arg for place, arg in enumerate(task.args)]
        self.key = key
        self.packed = cloudpickle.dumps((task.function, args, task.writes, [*inputs]))

    def __dask_tokenize__(self) -> Key:
        return self.key

    def __call__(self, *results: Any) -> Any:
        """Run the task, given the results of its inputs and then of all that it waits for."""
        function, args, writes, places = cloudpickle.loads(self.packed)
        for place, result in zip(places, results, strict=False):
            args[place] = result
        return call(function, args, writes)


def _keys(graph: Graph) -> dict[Task, Key]:
    """Name each task by its kind, of which Dask learns how long it takes, and by a countdown.

    Of the tasks that it is free to order, Dask starts with the highest key.
    """
    token, keys = os.urandom(6).hex(), {}
    for number, task in enumerate(graph):
        kind = "items" if task.estimate.items else getattr(task.function, "__name__", "part")
        keys[task] = f"{task.stage}-{kind.strip('_')}-{token}", f"{len(graph) - number:09}"
    return keys


def _node(task: Task, earlier: list[Task], keys: dict[Task, Key]) -> DaskTask:
    def reference(arg: Any) -> Any:
        return TaskRef(keys[arg]) if isinstance(arg, Task) else List(*map(reference, arg))

    references = map(reference, [*task.inputs().values(), *earlier])
    return DaskTask(keys[task], PackedTask(task, keys[task]), *references)


def _outcome(connection: Connection, future: Any, *, fetch: bool) -> Any:
    # A result can be lost with its worker after the news of it came. It is then computed again.
    while True:
        if future.status == "cancelled":
            connection.check()
            raise RunError("The scheduler cancelled a task. Run again: what is stored is kept.")
        try:
            return future.result(timeout=5) if fetch or future.status == "error" else None
        except KilledWorker:
            connection.wait_for_worker()  # If none comes, the cluster failed and not the task.
            return WorkerLost(
                "a worker died while computing this, perhaps for lack of memory. "
                "Use fewer workers, or give each more memory"
            )
        except TimeoutError as error:
            if future.status == "error":
                return error
            connection.check()
        except Exception as error:
            return error
