"""Sending several tasks as one, to share their reading or the scheduler's cost."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from softbow.runtime.tasks import Estimate, Task, call

PASS_BYTES = 512 * 2**20
"""The most memory that the tasks of one shared pass may take together."""
MOST_BUNDLED = 16
BUNDLES_PER_WORKER = 6
"""Bundles shrink so that at least this many remain for each worker."""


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


def bundle(tasks: Sequence[Task], workers: int) -> dict[Task, list[Task]]:
    """Join the tasks of a stage that go through items and wait for nothing, if there are many.

    Map each task to run to its members. With several, it calls them in turn and lists their
    results. Bundles shrink toward a stage's end, so that the workers finish together.
    """
    free = {task for task in tasks if task.estimate.items and not (task.after or task.inputs())}
    left = Counter((task.stage, task.on_gpu) for task in free)
    groups, filling = [], dict[Hashable, list[Task]]()
    for task in tasks:
        if task not in free:
            groups.append([task])
            continue
        kind = task.stage, task.on_gpu
        length = min(left[kind] // (BUNDLES_PER_WORKER * workers), MOST_BUNDLED)
        if kind not in filling or len(filling[kind]) >= length:
            groups.append([])
            filling[kind] = groups[-1]
        filling[kind].append(task)
        left[kind] -= 1
    return {_bundled(members): members for members in groups}


def call_each(calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [call(*arguments) for arguments in calls]


def _merged(parts: list[Task]) -> Task:
    if len(parts) == 1:
        return parts[0]
    outputs = [output for part in parts for output in part.args[0]]
    writes, after = tuple(part.entry for part in parts), [t for part in parts for t in part.after]
    args, on_gpu = (outputs, *parts[0].args[1:]), any(part.on_gpu for part in parts)
    return replace(parts[0], args=args, writes=writes, after=after, on_gpu=on_gpu)


def _bundled(members: list[Task]) -> Task:
    if len(members) == 1:
        return members[0]
    calls = [(task.function, task.args, task.writes) for task in members]
    writes = tuple(entry for task in members for entry in task.writes)
    estimate = Estimate(items=sum(task.estimate.items for task in members))
    stage, on_gpu = members[0].stage, members[0].on_gpu
    return Task(stage, call_each, (calls,), writes=writes, estimate=estimate, on_gpu=on_gpu)
