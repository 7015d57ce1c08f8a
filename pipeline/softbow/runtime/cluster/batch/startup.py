"""Workers in the jobs of a batch system: what is set up before the first job, and undone after."""

import os
import shlex
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from distributed import Security

from softbow.core.errors import InputError, RunError, reason
from softbow.runtime.cluster.batch import commands
from softbow.runtime.cluster.batch.cluster_file import UNQUOTABLE, ClusterFile
from softbow.runtime.cluster.batch.supervisor import JobConnection
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.cluster.preflight import Requirements
from softbow.runtime.cluster.scheduler import own_scheduler
from softbow.runtime.cluster.tls import write_key


@contextmanager
def job_cluster(
    file: ClusterFile, required: Requirements, logs: Path, dashboard: str | None
) -> Iterator[Connection]:
    """Start a scheduler and keep the file's jobs in the queue, until the block ends."""
    wanted = file.supervision
    _try_job(file, logs)
    with ExitStack() as stack:
        stack.enter_context(_signals_unwind())
        # A folder for this run alone. It stays, since PBS and LSF copy a log after its job ends.
        logs = _new_folder(_expanded(wanted.log_directory or logs), time.strftime("%Y%m%d-%H%M%S-"))
        security = key = None
        if wanted.security:
            security = Security.temporary()
            shared = _expanded(wanted.shared_temp_directory or logs)
            key = stack.enter_context(_key_folder(security, shared))
        options = _listening(file)
        dashboard = options.pop("dashboard_address", None) or dashboard
        scheduler = own_scheduler(required, dashboard, security=security, **options)
        client, roster = stack.enter_context(scheduler)
        address = wanted.scheduler_options.get("contact_address") or client.scheduler.address
        make_job = partial(file.job, address, key=key)
        yield stack.enter_context(JobConnection(client, file, roster, make_job, logs).supervised())


def _try_job(file: ClusterFile, logs: Path) -> None:
    """Refuse a cluster file that this machine's batch system would refuse."""
    if UNQUOTABLE.search(str(logs := _expanded(file.supervision.log_directory or logs))):
        raise InputError(
            f"{logs}: a batch system cannot be given a log folder with a quote, a backslash, a $ "
            f"or a control character in its path. Set log_directory in {file.path}."
        )
    job = file.job("tcp://127.0.0.1:0", "trial", logs / "trial.log", None)
    for program in (shlex.split(job.submit_command)[0], file.system.list_jobs[0]):
        if not shutil.which(program):
            raise InputError(
                f"{file.path}: kind is {file.supervision.kind}, but {program} is not on the PATH. "
                "Run from a machine that can submit jobs."
            )
    try:
        commands.try_submitting(file.system, job)
    except RunError as error:
        if "Unable to contact" in str(error) or "did not answer" in str(error):
            raise
        raise InputError(f"{file.path}: the job would be refused: {error}") from None


def _listening(file: ClusterFile) -> dict[str, Any]:
    """Turn the file's options into those of LocalCluster. A dashboard defaults to loopback."""
    options = dict(file.supervision.scheduler_options)
    options["protocol"] = "tls" if file.supervision.security else "tcp"
    options["scheduler_port"] = options.pop("port", 0)
    options.pop("contact_address", None)
    if "host" not in options and not options.setdefault("interface", file.option("interface")):
        options["host"] = ""  # Every interface.
    if options.get("dashboard_address") is not None:
        host, _, port = str(options["dashboard_address"]).rpartition(":")
        options["dashboard_address"] = f"{host or '127.0.0.1'}:{port}"
    return options


def _expanded(path: Path) -> Path:
    return Path(os.path.expandvars(path)).expanduser().absolute()


def _new_folder(parent: Path, prefix: str) -> Path:
    """Make a folder that only this user can open."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    except OSError as error:
        raise RunError(
            f"{parent}: cannot write the jobs' files ({reason(error)}). "
            "Set log_directory in the cluster file."
        ) from error


@contextmanager
def _key_folder(security: Security, parent: Path) -> Iterator[Path]:
    folder = _new_folder(parent, ".tls-")
    try:
        write_key(security, folder)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _signals_unwind() -> Iterator[None]:
    """Let SIGTERM and a closed terminal unwind the stack, and so cancel the jobs, as Ctrl-C does.

    A handler that the program has set itself is left alone.
    """

    def unwind(number: int, frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, unwind))
        yield
