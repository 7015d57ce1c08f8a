"""A progress bar for each stage, or a plain line now and then where there is no terminal."""

import time
from collections import Counter
from collections.abc import Mapping

from rich import progress
from rich.console import Console

from softbow.core.text import one_line

LINE_SECONDS = 30


class Progress:
    """Shows notes, and how many tasks of each stage are done. With no console it is silent."""

    def __init__(self, console: Console | None) -> None:
        self.console = console or Console(quiet=True, force_terminal=False, force_jupyter=False)
        self.expected: Counter[str] = Counter()
        self.finished: Counter[str] = Counter()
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

    def say(self, *texts: str) -> None:
        """Tell the user each text that has not been said yet."""
        for text in (text for text in texts if text not in self._said):
            self._said.add(text)
            self.console.print(one_line(text), soft_wrap=True)

    def expect(self, counts: Mapping[str, int]) -> None:
        """Add this many tasks to each stage."""
        self.expected.update(counts)
        self._draw()

    def advance(self, stage: str) -> None:
        """Count one task as done."""
        self.finished[stage] += 1
        self._draw()
        if not self._live:
            self._print_ended(stage)
            if time.monotonic() - self._last_line > LINE_SECONDS:
                self._print(stage)

    def show_status(self, status: str) -> None:
        """Show a few words about the workers. Without bars, only those about batch jobs."""
        if status != self._status:
            self._status = status
            self._draw()
            if not self._live and "job" in status:
                self.console.print(status)

    def close(self) -> None:
        if self._bar_of:
            self._bars.stop()
        else:
            self._print_ended(None)

    def _draw(self) -> None:
        for stage, total in self.expected.items() if self._live else ():
            if stage not in self._bar_of:
                self._bars.start()
                self._bar_of[stage] = self._bars.add_task(stage, status="")
            done = self.finished[stage]
            status = self._status if done < total else ""
            self._bars.update(self._bar_of[stage], completed=done, total=total, status=status)

    def _print_ended(self, current: str | None) -> None:
        """Print the stages before the current one. Until it began, they could get more tasks."""
        for stage, expected in self.expected.items():
            if stage == current or self.finished[stage] < expected:
                return
            if stage not in self._ended:
                self._ended.add(stage)
                self._print(stage)

    def _print(self, stage: str) -> None:
        self._last_line = time.monotonic()
        self.console.print(f"{stage}: {self.finished[stage]} of {self.expected[stage]} tasks")
