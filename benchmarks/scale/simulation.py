"""Replaying recorded task graphs on any number of workers."""

import heapq
import time
from collections import defaultdict
from typing import NamedTuple

from benchmarks.scale.recording import Cost
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.merging import bundle
from softbow.runtime.on_dask import PackedTask
from softbow.runtime.tasks import Task, graph_of


class Cluster(NamedTuple):
    start_seconds: float
    """Until its first task has ended."""
    task_seconds: float
    """The CPU that the driver, with its scheduler, spends on a task that has no arguments."""
    link: float
    """The bytes a second that a worker can send, and that it can receive."""


class Replayed(NamedTuple):
    seconds: float
    tasks: int
    between_workers: float
    store_bytes: float


def measure_cluster(store, link):
    """Time the start of two real workers, and the driver's share of short tasks."""
    started = time.perf_counter()
    with Executor(store, Target(workers=2)) as executor:
        executor.run([Task("start", int)])
        start_seconds, cpu = time.perf_counter() - started, time.process_time()
        executor.run([Task("sleep", time.sleep, (0.01,)) for _ in range(600)])
        return Cluster(start_seconds, (time.process_time() - cpu) / 600, link)


def replay(recording, workers, cluster):
    """Add up the rounds and the driver's own work, during which every worker waits."""
    rounds = [
        _replay_round(wanted, recording.costs, workers, cluster) for wanted in recording.rounds
    ]
    seconds, *totals = map(sum, zip(*rounds, strict=True))
    return Replayed(cluster.start_seconds + recording.driver_seconds + seconds, *totals)


def _replay_round(wanted, costs, workers, cluster):
    """Give each task, once it is submitted and its inputs exist, to the first free worker.

    The driver packs and schedules one task at a time. Every input crosses the network, and waits
    until its holder has sent what it was asked for before.
    """
    bundles = bundle(wanted, workers)
    graph, driver, ready = graph_of(bundles), 0.0, {}
    cost_of = {task: _total([costs[one] for one in bundles.get(task, [task])]) for task in graph}
    dependents, waiting_for = defaultdict(list), {task: len(set(graph[task])) for task in graph}
    for task, earlier in graph.items():
        started = time.perf_counter()
        packed = len(PackedTask(task, ("", "")).packed)
        driver += time.perf_counter() - started + cluster.task_seconds + packed / cluster.link
        ready[task] = driver
        for other in set(earlier):
            dependents[other].append(task)

    order = {task: number for number, task in enumerate(graph)}
    queue = [(ready[task], order[task], task) for task in graph if not graph[task]]
    free, sending, holder = [(0.0, n) for n in range(workers)], [0.0] * workers, {}
    moved = last_end = 0.0
    while queue:
        _, _, task = heapq.heappop(queue)
        clock, holder[task] = heapq.heappop(free)
        clock, cost = max(clock, ready[task]), cost_of[task]
        asked = received = clock
        for other in (other for other in set(graph[task]) if holder[other] != holder[task]):
            size, sender = cost_of[other].result_bytes, holder[other]
            sending[sender] = max(asked, sending[sender]) + size / cluster.link
            received, moved = received + size / cluster.link, moved + size
            clock = max(clock, received, sending[sender])
        clock += cost.seconds + cost.store_bytes / cluster.link
        heapq.heappush(free, (clock, holder[task]))
        last_end = max(last_end, clock)
        for other in dependents[task]:
            ready[other] = max(ready[other], clock + cluster.task_seconds)
            waiting_for[other] -= 1
            if not waiting_for[other]:
                heapq.heappush(queue, (ready[other], order[other], other))
    return last_end, len(graph), moved, sum(cost.store_bytes for cost in cost_of.values())


def _total(costs):
    return Cost(*map(sum, zip(*(vars(cost).values() for cost in costs), strict=True)))
