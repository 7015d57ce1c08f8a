"""Dask's scheduler, in a thread of the driver, for local workers and for jobs alike."""

import asyncio
import logging
import threading
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster, Scheduler, SchedulerPlugin

from softbow.core.errors import RunError, reason
from softbow.runtime.cluster import watchdog
from softbow.runtime.cluster.preflight import TOPIC, Preflight, Requirements

NOISY_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado.application")
SETTINGS = {
    # Each of these timers wakes the driver, whose CPU is what limits a large run.
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.cycle": "1h",
    "distributed.scheduler.active-memory-manager.start": False,
    # The first worker to arrive is handed every ready task, and the others must take some soon.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # A task is lost with the second worker that dies under it. `retries.py` takes it from there.
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.worker-ttl": None,  # `watchdog.py` does this, and spares busy workers.
}

_settings_lock = threading.Lock()


class Roster(SchedulerPlugin):
    """Which workers have passed their preflight. Supervisors read it from their own thread."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self.any_connected = False
        self.workers: dict[str, str] = {}
        """The job of each worker that is connected, by the worker's address."""
        self.arrived: dict[str, float] = {}
        """When each job's first worker arrived."""
        self.left: dict[str, float] = {}
        """How long after that a worker of the job last left."""
        self.notes: list[str] = []
        self.silent: set[str] = set()
        """The jobs whose nannies no longer send pulses. Their workers have been removed."""
        self.forked_pids: set[int] = set()
        """The workers that are forks of the driver, and so have no nanny to watch them."""
        self._missed: Counter[str] = Counter()
        self._replaced = 0

    async def start(self, scheduler: Scheduler) -> None:
        self._counting = asyncio.create_task(self._count_missed_pulses(scheduler))

    async def close(self) -> None:
        self._counting.cancel()

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == watchdog.PULSE:
            self._missed[msg["address"]] = 0
            if msg["killed"]:
                self._note("was frozen")
        elif topic == TOPIC and msg["problem"]:
            self.problem = msg["problem"]
        elif topic == TOPIC:
            job = self.workers[msg["worker"]] = msg["name"].partition(".")[0]
            self.arrived.setdefault(job, time.monotonic())

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.any_connected = True

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        if job := self.workers.pop(worker, None):
            self.left[job] = time.monotonic() - self.arrived[job]

    def check(self) -> None:
        """Raise RunError if a worker has failed its preflight."""
        if self.problem:
            raise RunError(self.problem)

    async def _count_missed_pulses(self, scheduler: Scheduler) -> None:
        checks = defaultdict[str, watchdog.FreezeCheck](watchdog.FreezeCheck)
        while True:
            await asyncio.sleep(watchdog.PULSE_SECONDS)
            for address, worker in list(scheduler.workers.items()):
                if worker.pid in self.forked_pids:
                    killed = checks[address].pulse(worker.pid)
                    self.log_event(watchdog.PULSE, {"address": address, "killed": killed})
                self._missed[address] += 1
                if self._missed[address] > watchdog.SILENT_PULSES:
                    self._note(f"on {worker.host} stopped answering")
                    await scheduler.remove_worker(address, stimulus_id="silent")
                    self.silent.add(str(worker.name).partition(".")[0])

    def _note(self, what: str) -> None:
        self._replaced += 1
        self.notes.append(f"A worker {what}, and is replaced ({self._replaced} so far).")


@contextmanager
def own_scheduler(
    required: Requirements, dashboard_address: str | None = None, **options: Any
) -> Iterator[tuple[Client, Roster]]:
    """Start a LocalCluster with these options and no workers, and yield a client of it."""
    roster, pages = Roster(), dashboard_address is not None
    options["scheduler_kwargs"] = {"plugins": [roster], "dashboard": pages}
    options["scheduler_sync_interval"] = 3600
    options["dashboard_address"] = dashboard_address or "127.0.0.1:0"
    settings = SETTINGS | ({} if pages else {"distributed.scheduler.http.routes": []})
    with ExitStack() as stack:
        stack.enter_context(silenced_logs())
        # Dask's settings are global, so ours last only while the scheduler reads them.
        with _settings_lock, dask.config.set(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")
            try:
                cluster = stack.enter_context(
                    LocalCluster(n_workers=0, silence_logs=False, **options)
                )
            except (OSError, RuntimeError, ValueError) as error:
                cause = reason(error.__cause__ or error)
                raise RunError(f"The Dask scheduler could not start: {cause}") from error
        if dashboard_address:
            host, port = dashboard_address.rpartition(":")[0], cluster.scheduler.http_server.port
            roster.notes.append(f"Dashboard: http://{host}:{port}/status")
        client = Client(cluster, set_as_default=False)
        stack.callback(client.close)
        client.register_plugin(Preflight(required))
        client.register_plugin(watchdog.Watchdog())
        yield client, roster


def requires_encryption() -> bool:
    """Tell whether the user's Dask settings forbid plain connections."""
    return bool(dask.config.get("distributed.comm.require-encryption", False))


@contextmanager
def silenced_logs() -> Iterator[None]:
    """Keep Dask off the terminal. Its failures reach the user as failed tasks or as a RunError."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, NOISY_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
