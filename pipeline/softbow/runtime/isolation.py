"""Reading items in a child process, since a damaged file can crash a decoder."""

import io
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle

from softbow.core.errors import RunError
from softbow.core.interrupts import uninterrupted
from softbow.core.threads import one_thread
from softbow.runtime.cluster.environment import python_path
from softbow.runtime.forks import can_fork

Function = Callable[[Any], Any]


class Crash(NamedTuple):
    """The exit status of a child process that an item killed."""

    status: int

    def __str__(self) -> str:
        cause = signal.strsignal(-self.status) if self.status < 0 else f"exit status {self.status}"
        return f"it crashes the process that reads it ({cause})"


def map_isolated(function: Function, items: Sequence[Any]) -> list[Any]:
    """Call `function` on each item in a child process. An item that kills it gets a Crash."""
    start = _forked if can_fork() else _spawned
    answers: list[Any] = []
    while len(answers) < len(items):
        output, status = start(function, items[len(answers) :])
        if not (stream := io.BytesIO(output)).read(1):
            raise RunError(f"A process to read items in did not start: exit status {status}.")
        try:
            while len(answers) < len(items):
                answers.append(pickle.load(stream))
        except (EOFError, pickle.UnpicklingError):
            answers.append(Crash(status))
    return answers


def find_crashers(function: Function, items: Sequence[Any]) -> dict[int, str]:
    """Map the place of each item that crashes `function` twice, once alone, to the reason."""
    attempt = partial(_attempt, function)
    candidates = [place for place, crash in enumerate(map_isolated(attempt, items)) if crash]
    alone = {place: map_isolated(attempt, [items[place]])[0] for place in candidates}
    return {place: str(crash) for place, crash in alone.items() if crash}


def _attempt(function: Function, item: Any) -> None:
    with suppress(Exception):
        function(item)


def _forked(function: Function, items: Sequence[Any]) -> tuple[bytes, int]:
    reading, writing = os.pipe()
    with one_thread(), uninterrupted():
        if not (pid := os.fork()):
            try:
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, signal.SIG_DFL)
                os.close(reading)
                _answer(function, items, writing)
            finally:
                os._exit(1)
    os.close(writing)
    with open(reading, "rb") as pipe:
        return pipe.read(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _spawned(function: Function, items: Sequence[Any]) -> tuple[bytes, int]:
    command, work = [sys.executable, "-P", "-m", __name__], cloudpickle.dumps((function, items))
    ended = subprocess.run(command, input=work, stdout=subprocess.PIPE, env=python_path())
    return ended.stdout, ended.returncode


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
