"""Handing a graph of tasks to a Dask cluster, and waiting for it without ever hanging."""

import os
import zlib
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from dask.task_spec import DataNode, List, TaskRef
from dask.task_spec import Task as DaskTask
from distributed import KilledWorker

from softbow.core.errors import RunError
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.progress import Progress
from softbow.runtime.tasks import Graph, Results, Task, WorkerLost, call, is_task_list

CHECK_SECONDS = 0.2
LONG_LIST = 64
"""Longer lists travel as bytes, so that the scheduler never holds a second copy of every item."""


def run_on_dask(
    connection: Connection,
    graph: Graph,
    wanted: list[Task],
    done: Callable[[Task, Any], None],
    progress: Progress,
) -> Results:
    """Run a graph, calling `done` after each task. Only the `wanted` results reach the driver."""
    token = os.urandom(6).hex()
    keys = {task: (f"{task.stage}-{token}", number) for number, task in enumerate(graph)}
    nodes = {keys[task]: _node(task, earlier, keys) for task, earlier in graph.items()}
    client = connection.client
    futures = dict(zip(graph, client.get(nodes, list(nodes), sync=False), strict=True))
    finished: SimpleQueue[Task] = SimpleQueue()
    for task, future in futures.items():
        future.add_done_callback(lambda _, task=task: finished.put(task))
    results, kept = {}, set(wanted)
    try:
        while futures:
            connection.check()
            progress.say(*connection.notes)
            progress.show_status(connection.status())
            try:
                task = finished.get(timeout=CHECK_SECONDS)
            except Empty:
                continue
            future = futures.pop(task)
            # Most tasks return None, and the news of their end says so.
            fetch = task in kept and future.type is not type(None)
            result = _outcome(connection, future, fetch=fetch)
            future.release()
            if task in kept:
                results[task] = result
            done(task, result)
    finally:
        if futures and client.status == "running":
            client.cancel(list(futures.values()))
    return results


def _node(task: Task, earlier: list[Task], keys: dict[Task, Any]) -> DaskTask:
    def spec(arg: Any) -> Any:
        if is_task_list(arg):
            return List(*map(spec, arg))
        if isinstance(arg, list) and len(arg) > LONG_LIST:
            packed = DataNode(None, zlib.compress(cloudpickle.dumps(arg), 1))
            return DaskTask(None, unpacked, packed)
        return TaskRef(keys[arg]) if isinstance(arg, Task) else DataNode(None, arg)

    arguments, writes = List(*map(spec, task.args)), spec(task.writes)
    return DaskTask(keys[task], call, task.function, arguments, writes, *map(spec, earlier))


def unpacked(packed: bytes) -> Any:
    return cloudpickle.loads(zlib.decompress(packed))


def _outcome(connection: Connection, future: Any, *, fetch: bool) -> Any:
    # A result can be lost with its worker after the news of it came. It is then computed again.
    while True:
        if future.status == "cancelled":
            connection.check()
            raise RunError("The scheduler cancelled a task. Run again: what is stored is kept.")
        try:
            return future.result(timeout=5) if fetch or future.status == "error" else None
        except KilledWorker:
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
