"""Workers on this machine: `dask worker` commands, reachable on loopback only.

LocalCluster's own workers would run a script that has no `__main__` guard again. SubprocessCluster
puts the scheduler in another process too, and gives no say over the workers' output or signals.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softbow.core.errors import RunError, reason
from softbow.core.text import last_line
from softbow.runtime.cluster.connection import GPU, Connection, wait_from_environment
from softbow.runtime.cluster.environment import WORKER_ARGUMENTS, WORKER_ENVIRONMENT, python_path

if TYPE_CHECKING:
    from distributed import Client

    from softbow.runtime.cluster.preflight import Requirements
    from softbow.runtime.cluster.scheduler import Roster

LOOPBACK = "127.0.0.1"
RESTARTS = 10


class LocalWorkers:
    """A `dask worker` process, whose nannies replace each worker that dies.

    If `gpus` of the workers are to have a GPU each, those come from another such process.
    """

    def __init__(self, count: int, gpus: int, scratch: Path, logs: Path) -> None:
        self.scheduler_file, self.output = scratch / "scheduler.json", scratch / "output"
        self.log, self.starts = logs / f"workers-{os.getpid()}.log", 0
        self.command = [
            *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", *WORKER_ARGUMENTS.split()),
            *("--host", LOOPBACK, "--death-timeout", "120"),
            *("--scheduler-file", str(self.scheduler_file), "--local-directory", str(scratch)),
        ]
        self.gpus = min(gpus, count)
        sizes = {("--name", "gpu", "--resources", f"{GPU}=1"): self.gpus, (): count - self.gpus}
        self.kinds = [[*options, "--nworkers", str(n)] for options, n in sizes.items() if n]
        self.start()

    def start(self) -> None:
        self.starts += 1
        with self.output.open("ab") as output:
            self.processes = [
                subprocess.Popen(
                    self.command + options,
                    env=python_path() | WORKER_ENVIRONMENT,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # Ctrl-C is for the driver, which then stops them.
                )
                for options in self.kinds
            ]

    def stop(self) -> None:
        import psutil

        for parent in self.processes:
            family = psutil.Process(parent.pid).children() if parent.poll() is None else []
            parent.terminate()
            with suppress(subprocess.TimeoutExpired):
                parent.wait(5)
            for process in (parent, *family):  # A frozen one would stay for ever.
                with suppress(psutil.Error):
                    process.kill()
            parent.wait()

    def save_log(self) -> str:
        """Save what the workers printed, if anything, and say how it ends and where it is."""
        if not (output := self.output.read_bytes()):
            return "The workers printed nothing."
        ending = last_line(output.decode(errors="replace"))
        with suppress(OSError):
            self.log.parent.mkdir(parents=True, exist_ok=True)
            self.log.write_bytes(output)
            return f'{self.log} ends with "{ending}".'
        return f'Their output ends with "{ending}".'


class LocalConnection(Connection):
    """Starts the `dask worker` processes again if one ends."""

    def __init__(self, client: "Client", roster: "Roster", workers: LocalWorkers) -> None:
        super().__init__(client, wait_from_environment())
        self.roster, self.workers, self.notes = roster, workers, roster.notes
        self.has_gpus = bool(workers.gpus)

    def count_workers(self) -> int:
        return len(self.roster.workers)

    def supervise(self) -> None:
        self.roster.check()
        if self.roster.silent:
            self.roster.silent.clear()
            self.workers.stop()
        if all(process.poll() is None for process in self.workers.processes):
            return
        self.workers.stop()
        if not self.roster.any_connected:  # A crash in its first task can end a nanny too.
            raise RunError(f"The workers could not start. {self.workers.save_log()}")
        if self.workers.starts > RESTARTS:
            raise RunError(
                f"All workers were lost {self.workers.starts} times. {self.workers.save_log()} "
                "If memory is short, lower --workers."
            )
        self.workers.start()

    def explain_absence(self) -> str:
        return f"{self.workers.save_log()} SOFTBOW_WAIT sets the seconds to wait."

    def release(self) -> None:
        self.workers.save_log()
        self.workers.stop()


@contextmanager
def local_cluster(
    count: int, gpus: int, required: "Requirements", logs: Path, dashboard: str | None
) -> Iterator[Connection]:
    """Start a scheduler and `count` workers, `gpus` of them with a GPU, until the block ends."""
    with ExitStack() as stack:
        try:
            scratch = tempfile.TemporaryDirectory(prefix="softbow-", ignore_cleanup_errors=True)
            workers = LocalWorkers(count, gpus, Path(stack.enter_context(scratch)), logs)
        except OSError as error:
            raise RunError(f"The workers could not start: {reason(error)}.") from error
        stack.callback(workers.stop)

        # Dask is imported only now, so that the workers' imports run meanwhile.
        from distributed import Security

        from softbow.runtime.cluster import tls
        from softbow.runtime.cluster.scheduler import own_scheduler, requires_encryption

        options: dict[str, Any] = {"host": LOOPBACK, "protocol": "tcp"}
        if requires_encryption():
            options |= {"protocol": "tls", "security": Security.temporary()}
            tls.write_key(options["security"], folder := workers.scheduler_file.parent)
            workers.stop()
            workers.command += ["--protocol", "tls", *tls.tls_arguments(folder)]
            workers.start()
        client, roster = stack.enter_context(own_scheduler(required, dashboard, **options))
        client.write_scheduler_file(workers.scheduler_file)
        yield stack.enter_context(LocalConnection(client, roster, workers).supervised())
