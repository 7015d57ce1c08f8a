"""Running tasks, on workers or in this process."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from softbow.runtime.cluster import Connection, Target, connect, resources
from softbow.runtime.progress import ProgressBars
from softbow.runtime.tasks import Task, call, in_order
from softbow.storage.store import Store, Unwritable

if TYPE_CHECKING:
    from rich.console import Console

Results = dict[Task, Any]


class Executor:
    """Starts its cluster at the first task, so that a run with nothing to compute starts none.

    With no `where`, tasks run one by one in this process. With no `console`, nothing is shown.
    """

    def __init__(
        self,
        where: Target | None,
        *,
        store: Path,
        logs: Path,
        visible: Sequence[Path] = (),
        console: "Console | None" = None,
    ) -> None:
        self.where, self.store, self.logs, self.visible = where, store, logs, list(visible)
        self.console = console
        self.seconds: dict[str, float] = {}
        """The time that passed until each task was done, added up by stage."""
        self.bars = ProgressBars(console)
        self._stack = ExitStack()
        self._connection: Connection | None = None
        self._prepared = False
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.bars.close()
        self._stack.__exit__(*exception)

    def say(self, text: str) -> None:
        """Tell the user, once."""
        if self.console is not None and text not in self._said:
            self._said.add(text)
            self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def memory(self) -> int:
        """The bytes that one task may count on."""
        return self.where.memory_per_worker() if self.where else resources.memory_share(1)

    def size(self) -> int:
        return max(self._connection.count_workers(), 1) if self._connection else 1

    def run(self, wanted: Iterable[Task]) -> Results:
        """Give each task's result, or the exception that it or one of its inputs raised."""
        wanted = list(dict.fromkeys(wanted))
        if not wanted:
            return {}
        if not self._prepared:
            Store(self.store).prepare()
            self._prepared = True
        tasks = in_order(wanted)
        self.bars.expect(Counter(task.stage for task in tasks))
        last = time.perf_counter()

        def done(task: Task, error: BaseException | None) -> None:
            nonlocal last
            if isinstance(error, Unwritable):
                raise error
            now = time.perf_counter()
            self.seconds[task.stage] = self.seconds.get(task.stage, 0.0) + now - last
            last = now
            self.bars.advance(task.stage)

        if self.where is None:
            return _run_here(tasks, wanted, done)
        if self._connection is None:
            cluster = connect(self.where, visible=self.visible, store=self.store, logs=self.logs)
            self._connection = self._stack.enter_context(cluster)
        from softbow.runtime.on_dask import run_on

        return run_on(self._connection, tasks, wanted, done, self.bars.show_status)


def _run_here(
    tasks: list[Task], wanted: list[Task], done: Callable[[Task, BaseException | None], None]
) -> Results:
    uses = Counter([*wanted, *(needed for task in tasks for needed in task.inputs())])
    results: Results = {}
    for task in tasks:
        inputs = list(task.inputs())
        failed = (results[needed] for needed in inputs if isinstance(results[needed], Exception))
        error = next(failed, None)
        try:
            results[task] = error or call(task.function, task.arguments(results))
        except Exception as raised:
            results[task] = error = raised
        done(task, error)
        uses.subtract(inputs)
        for needed in inputs:
            if not uses[needed]:
                results.pop(needed, None)
    return results
