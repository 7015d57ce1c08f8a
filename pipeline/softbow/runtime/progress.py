"""A progress bar for each stage, or a plain line now and then where there is no terminal."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

LINE_SECONDS = 30


class ProgressBars:
    def __init__(self, console: "Console | None") -> None:
        self.console = console
        self.expected: Counter[str] = Counter()
        self.finished: Counter[str] = Counter()
        self.status = ""
        self._progress: Progress | None = None
        self._bars: dict[str, TaskID] = {}
        self._ended: set[str] = set()
        self._last_line = time.monotonic()

    def expect(self, counts: Mapping[str, int]) -> None:
        self.expected.update(counts)
        for stage in counts:
            self._draw(stage)

    def advance(self, stage: str) -> None:
        self.finished[stage] += 1
        self._draw(stage)

    def show_status(self, status: str) -> None:
        if status != self.status:
            self.status = status
            if self._progress is not None:
                for stage in self._bars:
                    self._draw(stage)
            elif self.console is not None and "job" in status:
                self.console.print(status, markup=False, highlight=False)

    def close(self) -> None:
        if self._progress is not None:
            self._progress.stop()
        else:
            self._print_ended(None)

    def _draw(self, stage: str) -> None:
        if self.console is None:
            return
        finished, expected = self.finished[stage], self.expected[stage]
        if self.console.is_terminal or self.console.is_jupyter:
            progress = self._progress = self._progress or _start(self.console)
            if stage not in self._bars:
                self._bars[stage] = progress.add_task(stage, status="")
            status = self.status if finished < expected else ""
            progress.update(self._bars[stage], completed=finished, total=expected, status=status)
        elif finished:
            self._print_ended(stage)
            if time.monotonic() - self._last_line > LINE_SECONDS:
                self._print(stage)

    def _print_ended(self, current: str | None) -> None:
        """A stage may get more tasks, so its last line waits until a later stage is under way."""
        for stage, expected in self.expected.items():
            if stage == current or self.finished[stage] < expected:
                return
            if stage not in self._ended:
                self._ended.add(stage)
                self._print(stage)

    def _print(self, stage: str) -> None:
        self._last_line = time.monotonic()
        if self.console is not None:
            line = f"{stage}: {self.finished[stage]} of {self.expected[stage]} tasks"
            self.console.print(line, highlight=False)


def _start(console: "Console") -> "Progress":
    from rich import progress

    bars = progress.Progress(
        progress.TextColumn("{task.description:>8}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[status]}", style="dim", markup=False),
        console=console,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    bars.start()
    return bars
