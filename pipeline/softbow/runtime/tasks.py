"""Tasks, and the graph that they form by naming each other."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from softbow.core.errors import RunError
from softbow.core.threads import one_thread
from softbow.storage.store import Entry


class WorkerLost(RunError):
    """A task's worker died under it, perhaps through no fault of the task."""


class Estimate(NamedTuple):
    """What a task is expected to take and to write. A dry run adds these up."""

    disk: float = 0
    memory: float = 0
    arrays: int = 0
    attrs: Mapping[str, Any] = {}
    """Stand-ins for the attributes that later planning reads from its entry."""
    items: int = 0
    """How many items it goes through, for the progress display."""
    resident: int = 0
    """The bytes of what its worker loads once, such as a network."""
    operations: float = 0
    """Its time, as that of so many multiplications and additions in a matrix product."""


@dataclass(eq=False)
class Task:
    """A call of `function(*args)`. It may run twice, so it must do the same each time.

    An argument that is a task, or a list of tasks, stands for its result.
    """

    stage: str
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    _: KW_ONLY
    writes: tuple[Entry, ...] = ()
    """Its entries. If their keys can change, it returns {planned entry: written entry}."""
    after: Sequence["Task"] = ()
    """The tasks whose entries it reads."""
    estimate: Estimate = Estimate()  # noqa: RUF009
    merge_key: Hashable = None
    """Tasks with an equal one differ only in their first argument, a list, and can be merged."""
    isolate: tuple[Callable[[Any], object], Sequence[Any]] | None = None
    """A function and the items to try it on, to find those that crash the task's process.
    `function` is then called with `crashers=`, which maps their places to the reasons."""
    on_gpu: bool = False
    """Whether it waits for a worker that has a GPU, if the cluster has any."""
    counted: bool = True
    """Whether a run's tally counts its entry. Of one fit's entries, it counts just one."""

    @classmethod
    def writing(cls, entry: Entry, function: Callable[..., Any], *args: Any, **keys: Any) -> "Task":
        """Make the task that calls `function(entry, *args)`, which writes that entry."""
        return cls(entry.stage, function, (entry, *args), writes=(entry,), **keys)

    @classmethod
    def sharing(
        cls, entry: Entry, function: Callable[..., Any], output: Any, *args: Any, **keys: Any
    ) -> "Task":
        """Make the task that calls `function([output], *args)`, in a pass that others may share."""
        keys.setdefault("merge_key", args)
        return cls(entry.stage, function, ([output], *args), writes=(entry,), **keys)

    @property
    def entry(self) -> Entry:
        """The entry of a task that writes one."""
        return self.writes[0]

    def inputs(self) -> dict[int, Any]:
        """Map the place of each argument that is a task, or a list of tasks, to that."""
        return {n: a for n, a in enumerate(self.args) if isinstance(a, Task) or is_task_list(a)}

    def arguments(self, result_of: Callable[["Task"], Any]) -> list[Any]:
        """Return `args`, with each task in them replaced by its result."""

        def filled(arg: Any) -> Any:
            if is_task_list(arg):
                return [result_of(task) for task in arg]
            return result_of(arg) if isinstance(arg, Task) else arg

        return [filled(arg) for arg in self.args]


Graph = dict[Task, list[Task]]
"""Each task with those that must finish before it, which come earlier in the dict."""
Results = dict[Task, Any]
"""Each task's return value, or the exception that it or an earlier task raised."""


def is_task_list(arg: Any) -> bool:
    return type(arg) is list and len(arg) > 0 and isinstance(arg[0], Task)


def graph_of(wanted: Iterable[Task]) -> Graph:
    """Order the wanted tasks, and the tasks in their arguments.

    A task of `after` is waited for only if its entry is written by one of the wanted ones.
    """
    wanted = list(wanted)
    writers = {entry: task for task in wanted for entry in task.writes}
    graph: Graph = {}
    stack: list[tuple[Task, list[Task] | None]] = [(task, None) for task in reversed(wanted)]
    while stack:
        task, earlier = stack.pop()
        if earlier is not None:
            graph[task] = earlier
        elif task not in graph:
            earlier = [*{writers[t.entry]: None for t in task.after if t.entry in writers}]
            task.arguments(earlier.append)
            stack += [(task, earlier), *((other, None) for other in reversed(earlier))]
    return graph


def call(function: Callable[..., Any], args: list[Any], writes: Sequence[Entry]) -> Any:
    """Run a task on one thread, unless a worker that has since left got as far as writing it."""
    if writes and all(entry.exists() for entry in writes):
        return None
    with one_thread():
        return function(*args)


def run_here(
    graph: Graph, wanted: Sequence[Task], done: Callable[[Task, Any], None] = lambda *_: None
) -> Results:
    """Run a graph in this process, calling `done` after each task. Return the wanted results."""
    uses = Counter([*wanted, *(other for earlier in graph.values() for other in earlier)])
    results: Results = {}
    for task, earlier in graph.items():
        errors = [results[other] for other in earlier if isinstance(results[other], Exception)]
        try:
            arguments = task.arguments(results.get)
            results[task] = errors[0] if errors else call(task.function, arguments, task.writes)
        except Exception as error:
            results[task] = error
        done(task, results[task])
        uses.subtract(earlier)
        for other in earlier:
            if not uses[other]:
                results.pop(other, None)
    return results


def plan_total(stage: str, add: Callable[[list[Any]], Any], terms: Sequence[Task | None]) -> Task:
    """Plan to add up the tasks' results in fours, so that no worker holds them all.

    A None keeps its place in the tree, so the order of the sums does not depend on which are there.
    """
    while len(terms) > 1:
        groups = ([*filter(None, terms[n : n + 4])] for n in range(0, len(terms), 4))
        terms = [Task(stage, add, (g,)) if g[1:] else next(iter(g), None) for g in groups]
    assert terms[0] is not None
    return terms[0]
