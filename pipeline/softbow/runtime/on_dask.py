"""Handing a graph of tasks to a Dask cluster, and waiting for it without ever hanging."""

import os
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from dask.task_spec import DataNode, List, TaskRef
from dask.task_spec import Task as DaskTask
from distributed import KilledWorker

from softbow.core.errors import RunError
from softbow.runtime.cluster import Connection
from softbow.runtime.tasks import Task, WorkerLost, call, is_task_list

CHECK_SECONDS = 0.2


def run_on(
    connection: Connection,
    tasks: list[Task],
    wanted: list[Task],
    done: Callable[[Task, BaseException | None], None],
    show_status: Callable[[str], None],
) -> dict[Task, Any]:
    """Only the `wanted` results come back. Each other one is freed once its users have run."""
    token = os.urandom(6).hex()
    keys = {task: (f"{task.function.__name__}-{token}", n) for n, task in enumerate(tasks)}
    graph = {key: _node(task, keys) for task, key in keys.items()}
    client = connection.client
    futures = dict(zip(tasks, client.get(graph, list(graph), sync=False), strict=True))
    finished: SimpleQueue[Task] = SimpleQueue()
    for task, future in futures.items():
        future.add_done_callback(lambda _, task=task: finished.put(task))
    results, kept = {}, set(wanted)
    try:
        while futures:
            connection.check()
            show_status(connection.status())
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
            done(task, result if isinstance(result, Exception) else None)
    finally:
        if futures and client.status == "running":
            client.cancel(list(futures.values()))
    return results


def _node(task: Task, keys: dict[Task, Any]) -> DaskTask:
    def spec(arg: Any) -> Any:
        if is_task_list(arg):
            return List(*map(spec, arg))
        return TaskRef(keys[arg]) if isinstance(arg, Task) else DataNode(None, arg)

    return DaskTask(
        keys[task],
        call,
        task.function,
        List(*map(spec, task.args)),
        *map(spec, task.after),
        _data_producer=task.roaming,
    )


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
