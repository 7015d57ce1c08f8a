"""The one policy for tasks that fail through no fault of their own."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from softbow.core.errors import InputError, RunError, reason
from softbow.runtime.executor import Executor
from softbow.runtime.isolation import find_crashers
from softbow.runtime.tasks import Results, Task, WorkerLost

PASS_BYTES = 512 * 2**20
"""The most memory that the tasks of one shared pass may take together."""
MOST_LOST_ALONE = 32
"""Once this many tasks have each killed a worker by themselves, the rest are not tried."""


def run_with_retries(executor: Executor, tasks: Sequence[Task]) -> Results:
    """Run tasks, which must each come after those that they wait for, until each has an outcome.

    A failing pass or a dying worker takes sound tasks with it. So each step below gives the tasks
    that are left more room, and only one that fails by itself is given up.
    """
    # 1. Tasks that share a pass run as one.
    passes = merge_passes(tasks)
    merged = executor.run(passes)
    results = {task: merged[one] for one, parts in passes.items() for task in parts}

    def failed(kind: type[Exception]) -> list[Task]:
        return [task for task in tasks if isinstance(results[task], kind)]

    # 2. They run apart, and lost tasks run again for as long as some of them succeed.
    split = any(len(passes[one]) > 1 and isinstance(merged[one], Exception) for one in passes)
    again = failed(Exception if split else WorkerLost)
    while again:
        results |= executor.run(again)
        again = lost if len(lost := failed(WorkerLost)) < len(again) else []

    # 3. A task that reads items runs without those that crash a process.
    lost = failed(WorkerLost)
    searches = {
        task: Task(task.stage, find_crashers, task.isolate) for task in lost if task.isolate
    }
    found = executor.run(searches.values())
    repaired = {
        task: replace(task, function=partial(task.function, crashers=found[search]))
        for task, search in searches.items()
        if not isinstance(found[search], Exception)
    }
    found = executor.run(repaired.values())
    results |= {task: found[again] for task, again in repaired.items()}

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
    for task in tasks:
        if isinstance(results[task], Exception):
            known = isinstance(error := results[task], InputError | RunError)
            raise error if known else RunError(reason(error)) from error.__cause__
    return [results[task] for task in tasks]


def merge_passes(tasks: Sequence[Task]) -> dict[Task, list[Task]]:
    """Merge the tasks that have the same `merge_key`, and map each task to run to its parts."""
    groups: list[list[Task]] = []
    latest: dict[Hashable, list[Task]] = {}
    memory: dict[Hashable, float] = defaultdict(float)
    for task in tasks:
        memory[key := task.merge_key or task] += task.estimate.memory
        if key not in latest or memory[key] > PASS_BYTES:
            latest[key], memory[key] = [], task.estimate.memory
            groups.append(latest[key])
        latest[key].append(task)
    return {_merged(parts): parts for parts in groups}


def _merged(parts: list[Task]) -> Task:
    if len(parts) == 1:
        return parts[0]
    outputs = [output for part in parts for output in part.args[0]]
    writes = tuple(part.entry for part in parts)
    return replace(parts[0], args=(outputs, *parts[0].args[1:]), writes=writes)
