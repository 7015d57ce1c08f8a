"""A Dask scheduler in a thread of the driver, for local workers and for jobs alike."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, Scheduler, SchedulerPlugin, Security
from distributed.scheduler import DEFAULT_EXTENSIONS
from distributed.utils import LoopRunner, sync

from softbow.core.errors import RunError
from softbow.runtime.cluster.preflight import Needs
from softbow.runtime.cluster.tuning import BATCH_SECONDS, DASK_SETTINGS

NOISY_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado.application")
CLOSE_SECONDS = 10

_settings_lock = threading.Lock()


class Roster(SchedulerPlugin):
    """What the scheduler has heard from each crew. Supervisors read it from their own thread."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.problem: str | None = None
        self.workers: Counter[str] = Counter()
        self.arrived: set[str] = set()
        self.retiring: set[str] = set()
        self._crew_of: dict[str, str] = {}

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.handlers.update(
            softbow_needs=lambda: self.needs,
            softbow_complain=lambda text: setattr(self, "problem", text),
            softbow_retire=lambda crew: self.retiring.add(crew),
        )

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.stream_comms[worker].interval = BATCH_SECONDS
        crew = self._crew_of[worker] = str(scheduler.workers[worker].name).rpartition("/")[0]
        self.workers[crew] += 1
        self.arrived.add(crew)

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self.workers[self._crew_of.pop(worker)] -= 1

    def count(self) -> int:
        return len(self._crew_of)

    def check(self) -> None:
        if self.problem:
            raise RunError(self.problem)


class PagelessScheduler(Scheduler):
    """Dask's scheduler serves HTTP even with its dashboard off, and without authentication."""

    def start_http_server(
        self, routes: Any, dashboard_address: Any, *args: Any, **kwargs: Any
    ) -> None:
        if dashboard_address is not None:
            super().start_http_server(routes, dashboard_address, *args, **kwargs)


@contextmanager
def own_scheduler(
    roster: Roster, *, security: Security | None = None, **options: Any
) -> Iterator[Client]:
    """Start a scheduler with `options`, and give a client of it."""

    async def start() -> Scheduler:
        extensions = {name: kind for name, kind in DEFAULT_EXTENSIONS.items() if name != "shuffle"}
        return await PagelessScheduler(
            plugins=[roster], extensions=extensions, security=security, **{"port": 0, **options}
        )

    with ExitStack() as stack:
        stack.enter_context(silenced_logs())
        runner = LoopRunner(asynchronous=False)
        runner.start()
        stack.callback(runner.stop)
        # Dask's settings are global, so ours last only while these two objects read them.
        with _settings_lock, dask.config.set(DASK_SETTINGS):
            try:
                scheduler = sync(runner.loop, start)
            except (OSError, RuntimeError, ValueError) as error:
                cause = error.__cause__ or error
                raise RunError(f"The Dask scheduler could not start: {cause}") from error
            stack.callback(sync, runner.loop, scheduler.close, callback_timeout=CLOSE_SECONDS)
            client = Client(
                scheduler.address, loop=runner.loop, security=security, set_as_default=False
            )
            stack.callback(client.close, CLOSE_SECONDS)
        for stream in (client.scheduler_comm, scheduler.client_comms[client.id]):
            stream.interval = BATCH_SECONDS
        yield client


@contextmanager
def silenced_logs() -> Iterator[None]:
    """Keep Dask off the terminal. Its failures reach the user as failed tasks or as a RunError."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, NOISY_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
