"""What a sweep's tasks allow on more workers, from how long each took and what it waited for."""

import heapq
import time
from collections import defaultdict

from softbow.planning.scoring import score
from softbow.runtime.executor import Executor
from softbow.runtime.tasks import graph_of


class Recorder(Executor):
    """Runs tasks one by one in this process, and keeps each graph with its tasks' seconds."""

    def __init__(self, store):
        super().__init__(store, None)
        self.graphs, self.durations = [], {}

    def run(self, wanted):
        graph, seconds = graph_of(wanted := list(wanted)), []
        last = [time.perf_counter()]

        def advance(_):
            seconds.append(time.perf_counter() - last[0])
            last[0] = time.perf_counter()

        self.progress.advance = advance
        results = super().run(wanted)
        self.graphs.append(graph)
        self.durations |= dict(zip(graph, seconds, strict=True))
        return results


def makespan(graph, durations, workers):
    """The seconds that a graph takes if each task, in order, goes to the first free worker."""
    free, ends = [0.0] * workers, {}
    for task, earlier in graph.items():
        start = max([heapq.heappop(free), *(ends.get(other, 0) for other in earlier)])
        ends[task] = start + durations[task]
        heapq.heappush(free, ends[task])
    return max(ends.values())


def project(sweep, store):
    """Yield each stage with its seconds on 1, 16 and 256 workers, and on as many as it can use."""
    started = time.perf_counter()
    with Recorder(store) as recorder:
        score(sweep, recorder)
    driver, seconds = time.perf_counter() - started, defaultdict(lambda: [0.0] * 4)
    for graph in recorder.graphs:
        for stage in dict.fromkeys(task.stage for task in graph):
            own = {task: earlier for task, earlier in graph.items() if task.stage == stage}
            for place, workers in enumerate([1, 16, 256, len(own)]):
                seconds[stage][place] += makespan(own, recorder.durations, workers)
    seconds["the driver"] = [driver - sum(recorder.durations.values())] * 4
    yield from seconds.items()
    yield "all", [sum(column) for column in zip(*seconds.values(), strict=True)]
