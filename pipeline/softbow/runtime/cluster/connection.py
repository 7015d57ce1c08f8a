"""The base class of clusters in use: a Dask client, and a thread that watches the workers."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from softbow.core.errors import InputError, RunError
from softbow.core.text import counted

if TYPE_CHECKING:
    from distributed import Client

DEFAULT_WAIT_SECONDS = 300.0
GPU = "GPU"
"""The Dask resource that a worker with a GPU declares."""


class Connection(ABC):
    """A client of a cluster, whose workers a thread supervises.

    Dask waits in silence for workers that will never come. So whoever waits for a task calls
    `check`, which raises what the thread has found. `wait` is how many seconds may pass with no
    worker at all.
    """

    interval = 0.5
    has_gpus = False
    """Whether some workers declare a GPU. If none does, any worker runs a network."""

    def __init__(self, client: "Client", wait: float) -> None:
        self.client = client
        self.wait = wait
        self.notes: list[str] = []
        """What the user should be told of the workers."""
        self.closing = threading.Event()
        self._failure: Exception | None = None
        self._last_worker = time.monotonic()

    def check(self) -> None:
        """Raise RunError if the tasks that are waiting would never finish."""
        if self._failure is not None:
            raise self._failure
        if self.client.status != "running":
            raise RunError(
                "The connection to the Dask scheduler was lost. "
                "Run the command again: what is stored is kept."
            )

    def wait_for_worker(self) -> None:
        """Return once a worker is connected, or raise RunError if none will be."""
        while not self.count_workers():
            self.check()
            time.sleep(self.interval)

    def status(self) -> str:
        """Describe the workers in a few words, for the progress display."""
        workers = self.count_workers()
        return counted(workers, "worker") if workers else "waiting for workers"

    @abstractmethod
    def count_workers(self) -> int:
        """Return how many workers are connected, as last seen."""

    @abstractmethod
    def supervise(self) -> None:
        """Look at the workers once, replace any that are lost, and raise RunError if hopeless."""

    @abstractmethod
    def explain_absence(self) -> str:
        """Say why there may be no worker, and what to do about it."""

    def release(self) -> None:  # noqa: B027
        """Stop whatever `supervise` started."""

    @contextmanager
    def supervised(self, *, patience: float | None = None) -> Iterator[Self]:
        """Supervise until the block ends, then wait up to `patience` seconds for the release.

        Signals interrupt only the main thread. So no Ctrl-C falls between starting a job and
        noting its id, and a second one does not cut the release short.
        """
        thread = threading.Thread(
            target=self._watch, name="softbow-cluster", daemon=patience is not None
        )
        try:
            thread.start()
            yield self
        finally:
            self.closing.set()
            if thread.is_alive():
                thread.join(patience)

    def _watch(self) -> None:
        try:
            while not self.closing.is_set():
                self.supervise()
                if self.count_workers():
                    self._last_worker = time.monotonic()
                elif time.monotonic() - self._last_worker > self.wait:
                    raise RunError(f"No worker for {self.wait:g} s. {self.explain_absence()}")
                self.closing.wait(self.interval)
        except Exception as error:
            self._failure = error
        finally:
            self.release()


def wait_from_environment() -> float:
    """Return how many seconds to go without a worker, where no cluster file says."""
    text = os.environ.get("SOFTBOW_WAIT") or str(DEFAULT_WAIT_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise InputError(f'SOFTBOW_WAIT is "{text}". Set it to a number of seconds, such as 600.')
    return float(text)
