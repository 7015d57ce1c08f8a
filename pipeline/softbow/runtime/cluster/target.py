"""The user's choice of where to compute, and the way from that choice to a connection."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softbow.core import buckets
from softbow.core.atomic import unwritable
from softbow.core.errors import InputError, RunError
from softbow.core.text import counted
from softbow.core.version import __version__
from softbow.runtime.cluster import resources
from softbow.runtime.cluster.connection import Connection, wait_from_environment
from softbow.runtime.cluster.local import local_cluster

if TYPE_CHECKING:
    from softbow.runtime.cluster.batch.cluster_file import ClusterFile
    from softbow.runtime.cluster.preflight import Requirements

UNKNOWN_WORKERS, UNKNOWN_WORKER_MEMORY = 256, 4 * 2**30
DASHBOARD = "127.0.0.1:8787"
"""If the port is taken, Dask picks another."""

Visible = Sequence[Sequence[Path | str]]


@dataclass(frozen=True)
class Target:
    """At most one of: a number of local workers, a cluster file, a scheduler, a Dask client."""

    workers: int | None = None
    cluster: Path | None = None
    scheduler: str | None = None
    client: Any = None
    dashboard: bool = field(default=False, compare=False)
    gpus: int = field(default=0, compare=False)
    """How many of the local workers have a GPU each."""
    may_fork: bool = field(default=False, compare=False)
    """Whether they may be forks of this process. Those of a call from Python never are."""

    @property
    def is_local(self) -> bool:
        return self.cluster is None and self.scheduler is None and self.client is None

    def validate(self) -> None:
        """Raise InputError for whatever can be seen to be wrong without starting anything."""
        places = ("workers", "cluster", "scheduler", "client")
        chosen = [name for name in places if getattr(self, name) is not None]
        if len(chosen) > 1:
            raise InputError(f"{' and '.join(chosen)} each say where to compute. Give only one.")
        if self.workers is not None and not re.fullmatch(r"[1-9]\d*", str(self.workers)):
            raise InputError(f"workers is {self.workers}. Give a whole number of at least 1.")
        wait_from_environment()
        if self.cluster is not None:
            self._cluster_file()
        if self.scheduler is not None:
            _validate_scheduler(self.scheduler)
        if self.client is not None:
            _validate_client(self.client)

    def describe(self) -> str:
        """Say what a run would start or use. Nothing is submitted."""
        if self.cluster is not None:
            return self._cluster_file().describe()
        if self.scheduler is not None:
            return f"The workers of the Dask scheduler at {self.scheduler}"
        workers = counted(self._local_workers(), "worker")
        return f"{workers} on this machine, with {self.memory_per_worker() / 1e9:.1f} GB each"

    def memory_per_worker(self) -> int:
        """Return the bytes that one task may count on."""
        if self.cluster is not None:
            return self._cluster_file().memory_per_worker()
        share = resources.memory_share(self._local_workers())
        if self.is_local:
            return share
        from softbow.runtime.cluster.existing import memory_limits

        limits = memory_limits(self.scheduler or self.client)
        return min(limits, default=max(share, UNKNOWN_WORKER_MEMORY))

    def expected_workers(self) -> int:
        """Return how many workers were asked for. Somebody else's cluster may have any number."""
        if self.cluster is not None:
            return self._cluster_file().supervision.jobs * self._cluster_file().processes()
        return self._local_workers() if self.is_local else UNKNOWN_WORKERS

    def _local_workers(self) -> int:
        return int(self.workers or resources.default_workers())

    def _cluster_file(self) -> "ClusterFile":
        from softbow.runtime.cluster.batch.cluster_file import read_cluster_file

        assert self.cluster is not None
        return read_cluster_file(Path(self.cluster))


@contextmanager
def connect(target: Target, visible: Visible, store: Path | str) -> Iterator[Connection]:
    """Start or join a cluster. Tasks may be submitted at once; they wait for the workers.

    Every worker must be able to read `visible` and write `store`. Their output is saved in its
    folder `logs`, or in the working folder if it is in a bucket. Leaving the block stops all that
    was started here, and nothing else.
    """
    logs = (Path("softbow-logs") if buckets.is_url(store) else Path(store, "logs")).absolute()
    dashboard = DASHBOARD if target.dashboard else None
    with requirements(visible, store) as required:
        if target.cluster is not None:
            from softbow.runtime.cluster.batch.startup import job_cluster

            cluster = job_cluster(target._cluster_file(), required, logs, dashboard)
        elif target.client is not None or target.scheduler is not None:
            from softbow.runtime.cluster.existing import existing_cluster

            cluster = existing_cluster(target.scheduler or target.client, required)
        else:
            workers = target._local_workers(), target.gpus, target.may_fork
            cluster = local_cluster(*workers, required, logs, dashboard)
        with cluster as connection:
            if dashboard and target.scheduler:
                connection.notes.append(f"Its dashboard: {connection.client.dashboard_link}")
            yield connection


@contextmanager
def requirements(visible: Visible, store: Path | str) -> Iterator["Requirements"]:
    """Yield what workers are checked against, and keep its token in the store meanwhile."""
    root = buckets.absolute(os.fspath(store))
    paths = [[buckets.absolute(os.fspath(path)) for path in group] for group in visible]
    token = os.path.join(root, f".driver-{os.urandom(8).hex()}")
    try:
        if buckets.is_url(root):
            buckets.put(token, b"")
        else:
            os.makedirs(root, exist_ok=True)
            Path(token).touch()
    except OSError as error:
        raise unwritable(error, Path(root), store=True) from error
    try:
        yield {"version": __version__, "visible": paths, "store": root, "token": token}
    finally:
        with suppress(OSError, RunError):
            buckets.delete([token]) if buckets.is_url(root) else os.unlink(token)


def _validate_scheduler(scheduler: str) -> None:
    if scheduler.endswith(".json"):
        if not Path(scheduler).is_file():
            raise InputError(f"--scheduler {scheduler}: no such file. Start the scheduler first.")
    elif not re.fullmatch(r"(\w+://)?[^\s/]+:\d+", scheduler):
        raise InputError(
            f'--scheduler "{scheduler}" is not an address. '
            "Give one such as tcp://node1:8786, or the scheduler's .json file."
        )


def _validate_client(client: Any) -> None:
    from distributed import Client

    if not isinstance(client, Client) or client.asynchronous:
        raise InputError("client must be a blocking distributed.Client, such as Client(cluster).")
    if client.status != "running":
        raise InputError(f"client is {client.status}. Pass one that is connected.")
