"""One worker process of a crew: admitted, single-threaded, and orderly when it must leave."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, NoReturn

import dask
from distributed import Security, Worker
from distributed.core import Status, rpc

from softbow.runtime.cluster.preflight import problem
from softbow.runtime.cluster.tuning import BATCH_SECONDS, DASK_SETTINGS

HANDOVER_SECONDS = 20


class PagelessWorker(Worker):
    """Dask's worker serves HTTP even with its dashboard off, and without authentication."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


def work(crew: str, options: dict[str, Any], deadline: float | None, joined: Any) -> None:
    """Compute until told to stop or until the `deadline`. Exit status 0 asks for no successor."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    dask.config.set(DASK_SETTINGS)
    asyncio.run(_serve(crew, dict(options), deadline, lambda: joined.send(True)))


async def _serve(
    crew: str, options: dict[str, Any], deadline: float | None, on_joining: Callable[[], None]
) -> None:
    address = options.pop("scheduler")
    files = {
        "tls_ca_file": options.pop("tls_ca_file", None),
        "tls_worker_cert": options.pop("tls_cert", None),
        "tls_worker_key": options.pop("tls_key", None),
    }
    security = Security(require_encryption=address.startswith("tls://"), **files)
    async with rpc(address, connection_args=security.get_connection_args("worker")) as scheduler:
        if text := problem(await scheduler.softbow_needs()):
            print(text, file=sys.stderr)
            await scheduler.softbow_complain(text=text)
            _exit()

    # With no memory limit a worker neither spills nor pauses. Tasks are sized to fit.
    options.update(name=f"{crew}/{os.getpid()}", nthreads=1, memory_limit=0)
    worker = await PagelessWorker(address, security=security, **options)
    worker.batched_stream.interval = BATCH_SECONDS
    on_joining()

    terminated = asyncio.Event()
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    ends = [terminated.wait(), worker.finished()]
    if deadline is not None:
        ends.append(_retire(worker, crew, deadline))
    await asyncio.wait(map(asyncio.create_task, ends), return_when=asyncio.FIRST_COMPLETED)
    if worker.status != Status.closed:
        # An expected departure does not count against the tasks that the worker held.
        with suppress(OSError):
            farewell = worker.scheduler.unregister(
                address=worker.address, expected=True, close=False, stimulus_id="softbow-leave"
            )
            await asyncio.wait_for(farewell, 2)
    _exit(1 if terminated.is_set() else 0)


async def _retire(worker: Worker, crew: str, deadline: float) -> None:
    """At the deadline, ask for a successor, finish the running task and hand over the results."""
    await asyncio.sleep(deadline - time.time())
    worker.status = Status.paused
    await worker.scheduler.softbow_retire(crew=crew)
    while worker.state.executing_count:
        await asyncio.sleep(0.05)
    with suppress(TimeoutError):
        handover = worker.scheduler.retire_workers(workers=[worker.address], remove=False)
        await asyncio.wait_for(handover, HANDOVER_SECONDS)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    _exit()


def _exit(status: int = 0) -> NoReturn:
    """Leave without waiting for the running task. It is idempotent and will run again."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
