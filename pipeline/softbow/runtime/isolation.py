"""Calls that may crash a process, made in one that can be spared."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple

from softbow.core.errors import RunError
from softbow.runtime.cluster import one_thread

Function = Callable[[Any], Any]
Child = tuple[IO[bytes], Callable[[], int]]
"""Its answers, and a call that waits for its exit status."""


class Crash(NamedTuple):
    status: int

    def __str__(self) -> str:
        status = self.status
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"it crashes the process that reads it ({cause})"


def answers_apart(function: Function, items: Sequence[Any]) -> Generator[Any, None, None]:
    """Like `map`, in a child process. An item that kills the child gets a Crash."""
    # A fork spares the imports, but would copy whatever locks other threads hold.
    start = _forked if sys.platform == "linux" and threading.active_count() == 1 else _spawned
    first = 0
    while first < len(items):
        with start(function, items[first:]) as (pipe, wait):
            if not pipe.read(1):
                raise RunError(f"A process to read items in did not start: exit status {wait()}.")
            answer = None
            while first < len(items) and not isinstance(answer, Crash):
                try:
                    answer = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    answer = Crash(wait())
                first += 1
                yield answer


def find_crashers(function: Function, items: Sequence[Any]) -> dict[int, str]:
    """Call `function` on each item. An item must crash it twice, once alone."""
    attempt, crashers = partial(_attempt, function), {}
    with closing(answers_apart(attempt, items)) as answers:
        for place, answer in enumerate(answers):
            if answer is not None:
                [alone] = answers_apart(attempt, [items[place]])
                if alone is not None:
                    crashers[place] = str(alone)
    return crashers


def _attempt(function: Function, item: Any) -> None:
    with suppress(Exception):
        function(item)


@contextmanager
def _forked(function: Function, items: Sequence[Any]) -> Iterator[Child]:
    reading, writing = os.pipe()
    with one_thread():
        if not (pid := os.fork()):
            try:
                os.close(reading)
                _answer(function, items, writing)
            finally:
                os._exit(1)
    os.close(writing)
    statuses: list[int] = []

    def wait() -> int:
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        return statuses[0]

    try:
        with open(reading, "rb") as pipe:
            yield pipe, wait
    finally:
        if not statuses:
            os.kill(pid, signal.SIGKILL)
            wait()


@contextmanager
def _spawned(function: Function, items: Sequence[Any]) -> Iterator[Child]:
    import cloudpickle

    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            with suppress(BrokenPipeError), child.stdin:
                cloudpickle.dump((function, list(items)), child.stdin)
            yield child.stdout, child.wait
        finally:
            child.kill()


def _answer(function: Function, items: Sequence[Any], descriptor: int) -> None:
    with open(descriptor, "wb", buffering=0) as pipe:
        pipe.write(b".")
        for item in items:
            pickle.dump(function(item), pipe)


if __name__ == "__main__":
    _answers = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    _function, _items = pickle.load(sys.stdin.buffer)
    _answer(_function, _items, _answers)
