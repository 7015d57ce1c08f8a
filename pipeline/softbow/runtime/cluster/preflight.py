"""What a worker must have before it is given tasks: this version, the data and the store.

This module is sent to workers by value, and imports nothing of softbow at its top, so that it can
report on a worker that has another version or none.
"""

import asyncio
import os
import re
import socket
import sys
import tempfile
import time
from typing import TypedDict

import cloudpickle
from distributed import Worker, WorkerPlugin

cloudpickle.register_pickle_by_value(sys.modules[__name__])

TOPIC = "softbow-preflight"


class Requirements(TypedDict):
    """What the driver asks of each worker."""

    version: str
    visible: list[list[str]]
    """Groups of paths. Half of each will do, since a file may be deleted at any time."""
    store: str
    token: str
    """A file in the store. It tells the driver's store from a node's own folder of that name."""


def problem(required: Requirements) -> str | None:
    """Say what this process lacks, if anything. It runs on the worker."""
    worker, store = f"A worker on {socket.gethostname()}", required["store"]
    share = "Put it on a file system that every node mounts at the same path."
    version, install = required["version"], "Install the same version on every node."
    try:
        from softbow.core.version import __version__
    except ImportError as error:
        return f"{worker} cannot run softbow {version} ({error}). {install}"
    if version != __version__:
        return f"{worker} has softbow {__version__}, but the driver has {version}. {install}"
    from softbow.core import buckets
    from softbow.core.errors import InputError

    try:
        for url in filter(buckets.is_url, [store, *(g[0] for g in required["visible"] if g)]):
            if not buckets.contact(required["token"] if url == store else url) and url == store:
                return f"{worker} reaches another server than the driver's for {store}."
    except InputError as error:
        return f"{worker} cannot use {error}"
    for group in required["visible"]:
        unreadable = [p for p in group if not (buckets.is_url(p) or os.access(p, os.R_OK))]
        if 2 * len(unreadable) > len(group):
            return f"{worker} cannot read {unreadable[0]}. {share}"
    if buckets.is_url(store):
        return None
    if not os.path.isdir(store):
        return f"{worker} does not see the store {store}. {share}"
    try:
        # Writing first also refreshes what an NFS client remembers of the folder.
        tempfile.TemporaryFile(dir=store).close()
    except OSError as error:
        return f"{worker} cannot write to the store {store} ({error.strerror}). {share}"
    if not os.path.exists(required["token"]):
        return f"{worker} sees another folder than the driver's at {store}. {share}"
    return None


def near_lifetime(seconds: float, lifetime: float | None) -> bool:
    """Tell whether a worker that leaves this long after it arrived has reached its `--lifetime`.

    Dask counts the lifetime from a little before the worker arrives.
    """
    return bool(lifetime and seconds > 0.9 * lifetime - 5)


class Preflight(WorkerPlugin):
    """Checks and numbers each worker that softbow starts, and ends its process when it closes."""

    def __init__(self, required: Requirements) -> None:
        self.required = required

    async def setup(self, worker: Worker) -> None:
        self.arrival = time.monotonic()
        # `dask worker --nworkers` numbers its workers, and a network picks its GPU by that number.
        if number := re.search(r"-(\d+)$", str(worker.name)):
            os.environ["SOFTBOW_WORKER_NUMBER"] = number[1]
        lack = problem(self.required)
        worker.log_event(TOPIC, {"name": str(worker.name), "problem": lack})
        if lack:
            await asyncio.Event().wait()  # A worker takes no task until its plug-ins are set up.

    async def teardown(self, worker: Worker) -> None:
        if near_lifetime(time.monotonic() - self.arrival, worker.lifetime):
            await asyncio.wrap_future(worker.executor.submit(int))  # The running task finishes.
        sys.stdout.flush()
        os._exit(0)  # Dask would wait 30 s for a task whose result nobody can receive.
