"""A progress bar for each stage, or a plain line now and then where there is no terminal."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

LINE_SECONDS = 30


class Bars:
    def __init__(self, console: "Console | None") -> None:
        self.console = console
        self.expected: Counter[str] = Counter()
        self.finished: Counter[str] = Counter()
        self.status = ""
        self._progress: Progress | None = None
        self._bars: dict[str, TaskID] = {}
        self._printed: dict[str, float] = {}
        self._ended: set[str] = set()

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
            now = time.monotonic()
            first_end = finished == expected and stage not in self._ended
            if first_end or now - self._printed.setdefault(stage, now) > LINE_SECONDS:
                self.console.print(f"{stage}: {finished} of {expected} tasks", highlight=False)
                self._printed[stage] = now
            if first_end:
                self._ended.add(stage)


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
