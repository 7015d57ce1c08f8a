"""Tasks, and the graph that they form by naming each other."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from softbow.core.errors import RunError
from softbow.runtime.cluster import one_thread


class WorkerLost(RunError):
    """A task's worker died under it, perhaps through no fault of the task."""


class Task:
    """A call to make once. An argument that is a task, or a list of tasks, stands for its result.

    A task may run twice, so it must do the same each time. It reads the entries of `after`.
    It runs beside its inputs, unless it is `roaming`: then they follow it to any free worker.
    """

    def __init__(
        self,
        stage: str,
        function: Callable[..., Any],
        *args: Any,
        after: Iterable["Task"] = (),
        roaming: bool = False,
    ) -> None:
        self.stage, self.function, self.args, self.after = stage, function, args, list(after)
        self.roaming = roaming

    def inputs(self) -> Iterator["Task"]:
        for arg in self.args:
            yield from [arg] if isinstance(arg, Task) else arg if is_task_list(arg) else ()
        yield from self.after

    def arguments(self, results: Mapping["Task", Any]) -> list[Any]:
        def filled(arg: Any) -> Any:
            if is_task_list(arg):
                return [results[task] for task in arg]
            return results[arg] if isinstance(arg, Task) else arg

        return [filled(arg) for arg in self.args]


def is_task_list(arg: Any) -> bool:
    return type(arg) is list and len(arg) > 0 and isinstance(arg[0], Task)


def in_order(wanted: Iterable[Task]) -> list[Task]:
    """The wanted tasks and all that they need, each after its inputs."""
    ordered: dict[Task, None] = {}
    stack = [(task, False) for task in reversed(list(wanted))]
    while stack:
        task, ready = stack.pop()
        if ready:
            ordered[task] = None
        elif task not in ordered:
            stack.append((task, True))
            stack += [(needed, False) for needed in reversed(list(task.inputs()))]
    return list(ordered)


def call(function: Callable[..., Any], args: list[Any], *_after: Any) -> Any:
    with one_thread():
        return function(*args)
