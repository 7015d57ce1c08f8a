"""A progress bar for each stage, or a plain line now and then where there is no terminal."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich import progress
from rich.console import Console

from softbow.core.text import one_line, rough_time

LINE_SECONDS = 30
CLOCK_THREAD = "softbow-progress"


@dataclass
class StageProgress:
    """How many tasks a stage has, and how many items they go through."""

    tasks: int = 0
    items: int = 0
    tasks_done: int = 0
    items_done: int = 0
    announced_items: int = 0
    earlier_seconds: float = 0.0
    """The time that it took until it last had nothing to do."""
    resumed: float = field(default_factory=time.monotonic)

    @property
    def is_running(self) -> bool:
        return self.tasks_done < self.tasks

    def pace(self) -> list[str]:
        """Say how many items it does in a second and how long it still needs, as far as known."""
        seconds = self.earlier_seconds + (time.monotonic() - self.resumed) * self.is_running
        items = max(self.items, self.announced_items)
        share = self.tasks_done / max(self.tasks, 1)
        share = self.items_done / items if self.items_done < items else share
        rate = self.items_done / max(seconds, 1e-3)
        parts = [f"{rate:,.{0 if rate >= 10 else 2}f} items a second"] if rate else []
        return parts + ([f"{rough_time(seconds * (1 / share - 1))} left"] if share else [])


class Progress:
    """Shows notes, and how far each stage is. With no console it is silent."""

    def __init__(self, console: Console | None) -> None:
        self.console = console or Console(quiet=True, force_terminal=False, force_jupyter=False)
        self.stages: dict[str, StageProgress] = defaultdict(StageProgress)
        self._activities: list[str] = []
        self._status, self._last_line = "", time.monotonic()
        self._said: set[str] = set()
        self._ended: set[str] = set()
        self._bar_of: dict[str, progress.TaskID] = {}
        self._live = self.console.is_terminal or self.console.is_jupyter
        self._bars = progress.Progress(
            progress.TextColumn("{task.description:>8}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", style="dim", markup=False),
            console=self.console,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Name what the driver is doing, and meanwhile print a line after each long silence."""
        self._activities.append(activity)
        ended = threading.Event()
        if len(self._activities) == 1 and not self.console.quiet:
            threading.Thread(None, self._keep_time, CLOCK_THREAD, (ended,), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self._activities.pop()

    def say(self, *texts: str) -> None:
        """Tell the user each text that has not been said yet."""
        for text in (text for text in texts if text not in self._said):
            self._said.add(text)
            self.console.print(one_line(text), soft_wrap=True)

    def expect(self, tasks: Iterable[tuple[str, int]]) -> None:
        """Count in some tasks, each given by its stage and its number of items."""
        for name, items in tasks:
            if name in self._ended:  # It takes another turn, after the stages so far.
                self._ended.remove(name)
                self.stages[name] = self.stages.pop(name)
            if not (stage := self.stages[name]).is_running:
                stage.resumed = time.monotonic()
            stage.tasks += 1
            stage.items += items
        self._draw()

    def announce(self, name: str, items: int) -> None:
        """Say how many more items a stage will go through, if its tasks come in several lots."""
        self.stages[name].announced_items = self.stages[name].items + items

    def advance(self, name: str, items: int) -> None:
        """Count one task of a stage as done."""
        stage = self.stages[name]
        stage.tasks_done += 1
        stage.items_done += items
        if not stage.is_running:
            stage.earlier_seconds += time.monotonic() - stage.resumed
        self._draw()
        if not self._live:
            self._print_ended(name)

    def show_status(self, status: str) -> None:
        """Show a few words about the workers. Without bars, only those about batch jobs."""
        if status != self._status:
            self._status = status
            self._draw()
            if not self._live and "job" in status:
                self._print(status)

    def finish(self) -> None:
        """Show how the stages ended."""
        if self._bar_of:
            self._bars.stop()
        else:
            self._print_ended(None)

    def _keep_time(self, ended: threading.Event) -> None:
        while not ended.wait(self._last_line + LINE_SECONDS - time.monotonic()):
            if time.monotonic() - self._last_line < LINE_SECONDS:
                continue
            running = [name for name, stage in [*self.stages.items()] if stage.is_running]
            if not running:
                for activity in self._activities[-1:]:
                    self._print(f"still {activity}")
            elif not self._live:
                for name in [n for n in running if self.stages[n].tasks_done] or running[:1]:
                    self._print_stage(name)
            self._last_line = time.monotonic()

    def _draw(self) -> None:
        for name, stage in self.stages.items() if self._live else ():
            if name not in self._bar_of:
                self._bars.start()
                self._bar_of[name] = self._bars.add_task(name, status="")
            status = ", ".join(filter(None, [self._status, *stage.pace()])) * stage.is_running
            bar = self._bar_of[name]
            self._bars.update(bar, completed=stage.tasks_done, total=stage.tasks, status=status)

    def _print_ended(self, current: str | None) -> None:
        """Print the stages before the current one. Until it began, they could get more tasks."""
        for name, stage in self.stages.items():
            if name == current or stage.is_running:
                return
            if name not in self._ended and stage.tasks:
                self._ended.add(name)
                self._print_stage(name)

    def _print_stage(self, name: str) -> None:
        stage = self.stages[name]
        count = f"{name}: {stage.tasks_done} of {stage.tasks} tasks"
        self._print(", ".join([count, *stage.pace()]))

    def _print(self, text: str) -> None:
        self._last_line = time.monotonic()
        self.console.print(f"{time.strftime('%H:%M:%S')} {text}", soft_wrap=True)
