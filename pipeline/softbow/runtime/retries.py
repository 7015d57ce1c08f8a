"""The one policy for tasks that fail through no fault of their own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from softbow.core.errors import as_run_error
from softbow.runtime.executor import Executor
from softbow.runtime.isolation import find_crashers
from softbow.runtime.merging import bundle, merge_passes
from softbow.runtime.tasks import Results, Task, WorkerLost

MOST_LOST_ALONE = 32
"""Once this many tasks have each killed a worker by themselves, the rest are not tried."""


def run_with_retries(executor: Executor, tasks: Sequence[Task]) -> Results:
    """Run tasks, which must each come after those that they wait for, until each has an outcome.

    A failing pass or a dying worker takes sound tasks with it. So each step below gives the tasks
    that are left more room, and only one that fails by itself is given up.
    """
    # 1. Tasks that share a pass run as one, and so do runs of many small ones.
    passes = merge_passes(tasks)
    bundles = bundle(list(passes), executor.expected_workers())
    merged, results, split = executor.run(bundles), Results(), False
    for sent, members in bundles.items():
        has_failed = isinstance(merged[sent], Exception)
        has_list = len(members) > 1 and type(merged[sent]) is list
        for place, member in enumerate(members):
            result = merged[sent][place] if has_list else merged[sent]
            results |= dict.fromkeys(passes[member], result)
            split |= has_failed and len(members) + len(passes[member]) > 2

    def failed(kind: type[Exception]) -> list[Task]:
        return [task for task in tasks if isinstance(results[task], kind)]

    # 2. They run apart, and lost tasks run again for as long as some of them succeed.
    again = failed(Exception if split else WorkerLost)
    while again:
        results |= executor.run(again)
        again = lost if len(lost := failed(WorkerLost)) < len(again) else []

    # 3. A task that reads items runs without those that crash a process.
    lost = failed(WorkerLost)
    searches = {
        task: Task(task.stage, find_crashers, task.isolate) for task in lost if task.isolate
    }
    outcomes = executor.run(searches.values())
    repaired = {
        task: replace(task, function=partial(task.function, crashers=outcomes[search]))
        for task, search in searches.items()
        if not isinstance(outcomes[search], Exception)
    }
    outcomes = executor.run(repaired.values())
    results |= {task: outcomes[again] for task, again in repaired.items()}

    # 4. Each runs alone.
    by_entry, lost_alone = {entry: task for task in tasks for entry in task.writes}, 0
    for task in failed(WorkerLost):
        earlier = (results[by_entry[t.entry]] for t in task.after if t.entry in by_entry)
        if errors := [result for result in earlier if isinstance(result, Exception)]:
            results[task] = errors[0]
        elif lost_alone < MOST_LOST_ALONE:
            [results[task]] = executor.run([repaired.get(task, task)]).values()
            lost_alone += isinstance(results[task], WorkerLost)
    return results


def results_of(executor: Executor, tasks: Sequence[Task]) -> list[Any]:
    """Run tasks with retries and list their results, or raise the first failure."""
    results = run_with_retries(executor, tasks)
    return [checked(results[task]) for task in tasks]


def checked(result: Any) -> Any:
    """Return a task's result, or raise it if it is a failure."""
    if isinstance(result, Exception):
        raise as_run_error(result) from result.__cause__
    return result
