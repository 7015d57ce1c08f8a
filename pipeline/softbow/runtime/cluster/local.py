"""Workers on this machine: `dask worker` commands, reachable on loopback only.

LocalCluster's own workers would run a script that has no `__main__` guard again. SubprocessCluster
puts the scheduler in another process too, and gives no say over the workers' output or signals.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from softbow.core.errors import RunError, reason
from softbow.core.interrupts import uninterrupted
from softbow.core.text import last_line
from softbow.runtime.cluster.connection import GPU, Connection, wait_from_environment
from softbow.runtime.cluster.environment import WORKER_ARGUMENTS, WORKER_ENVIRONMENT, python_path
from softbow.runtime.cluster.resources import DRIVER_MEMORY
from softbow.runtime.forks import can_fork

if TYPE_CHECKING:
    from distributed import Client

    from softbow.runtime.cluster.preflight import Requirements
    from softbow.runtime.cluster.scheduler import Roster

LOOPBACK = "127.0.0.1"
RESTARTS = 10


class LocalWorkers:
    """`dask worker` processes, which are started again when they end.

    A new process has nannies, which replace its workers as they die. If `gpus` of the workers are
    to have a GPU each, those come from a process of their own. With `may_fork`, the first workers
    are forks instead, with no nanny, if that is safe and the driver holds little memory.
    """

    def __init__(self, count: int, gpus: int, may_fork: bool, scratch: Path, logs: Path) -> None:
        self.scheduler_file, self.output = scratch / "scheduler.json", scratch / "output"
        self.log, self.gpus = logs / f"workers-{os.getpid()}.log", min(gpus, count)
        self.arguments = [
            *(*WORKER_ARGUMENTS.split(), "--host", LOOPBACK, "--death-timeout", "120"),
            *("--scheduler-file", str(self.scheduler_file), "--local-directory", str(scratch)),
        ]
        self.output.touch()  # `save_log` may read it before a fork has opened it.
        self.starts = Counter[int]()
        """How often each of the processes was started, not counting a fork."""
        self.forked_pids: set[int] = set()
        holds_little = psutil.Process().memory_info().rss < DRIVER_MEMORY
        if may_fork and can_fork() and holds_little and not gpus:
            from softbow.runtime.cluster.forked import fork_worker

            self.options = [["--nworkers", "1"]] * count
            self.processes = [fork_worker(self.arguments, self.output) for _ in range(count)]
            self.forked_pids = {process.pid for process in self.processes}
            return
        sizes = {("--name", "gpu", "--resources", f"{GPU}=1"): self.gpus, (): count - self.gpus}
        self.options = [[*options, "--nworkers", str(n)] for options, n in sizes.items() if n]
        self.processes = [self._start(number) for number in range(len(self.options))]

    def ended(self) -> list[int]:
        """List the numbers of the processes that have ended."""
        _, alive = psutil.wait_procs(self.processes, timeout=0)
        return [number for number, process in enumerate(self.processes) if process not in alive]

    def restart(self) -> None:
        """Start each process that has ended again."""
        for number in self.ended():
            self.forked_pids.discard(self.processes[number].pid)
            self.processes[number] = self._start(number)

    def _start(self, number: int) -> psutil.Process:
        self.starts[number] += 1
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker"]
        with self.output.open("ab") as output:
            return psutil.Popen(
                [*command, *self.arguments, *self.options[number]],
                env=python_path() | WORKER_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the driver, which then stops them.
            )

    def stop(self) -> None:
        children = []
        for process in self.processes:
            with suppress(psutil.Error):
                children += process.children()
                if process.pid in self.forked_pids:
                    process.kill()
                else:
                    process.terminate()
        _, alive = psutil.wait_procs(self.processes, timeout=5)
        for process in (*alive, *children):  # A frozen one would stay for ever.
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(alive)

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
    """Starts a `dask worker` process again if it ends."""

    interval = 0.2

    def __init__(self, client: "Client", roster: "Roster", workers: LocalWorkers) -> None:
        super().__init__(client, wait_from_environment())
        self.roster, self.workers, self.notes = roster, workers, roster.notes
        self.has_gpus = bool(workers.gpus)
        roster.forked_pids = workers.forked_pids

    def count_workers(self) -> int:
        return len(self.roster.workers)

    def supervise(self) -> None:
        self.roster.check()
        if self.roster.silent:
            self.roster.silent.clear()
            self.workers.stop()
        if not (ended := self.workers.ended()):
            return
        if not self.roster.any_connected:  # A crash in its first task can end a nanny too.
            raise RunError(f"The workers could not start. {self.workers.save_log()}")
        if (starts := max(self.workers.starts[number] for number in ended)) > RESTARTS:
            raise RunError(
                f"Workers were lost {starts} times. {self.workers.save_log()} "
                "If memory is short, lower --workers."
            )
        self.workers.restart()

    def explain_absence(self) -> str:
        return f"{self.workers.save_log()} SOFTBOW_WAIT sets the seconds to wait."

    def release(self) -> None:
        self.workers.save_log()
        self.workers.stop()


@contextmanager
def local_cluster(
    count: int,
    gpus: int,
    may_fork: bool,
    required: "Requirements",
    logs: Path,
    dashboard: str | None,
) -> Iterator[Connection]:
    """Start a scheduler and `count` workers, `gpus` of them with a GPU, until the block ends."""
    with ExitStack() as stack:
        try:
            scratch = tempfile.TemporaryDirectory(prefix="softbow-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(scratch))
            with uninterrupted():  # No worker may start that would not be stopped.
                workers = LocalWorkers(count, gpus, may_fork, folder, logs)
                stack.callback(workers.stop)
        except OSError as error:
            raise RunError(f"The workers could not start: {reason(error)}.") from error

        # Dask is imported only now, so that the imports of new processes run meanwhile.
        from distributed import Security

        from softbow.runtime.cluster import tls
        from softbow.runtime.cluster.scheduler import own_scheduler, requires_encryption

        options: dict[str, Any] = {"host": LOOPBACK, "protocol": "tcp"}
        if requires_encryption():
            options |= {"protocol": "tls", "security": Security.temporary()}
            tls.write_key(options["security"], folder)
            workers.stop()
            workers.arguments += ["--protocol", "tls", *tls.tls_arguments(folder)]
            workers.restart()
        client, roster = stack.enter_context(own_scheduler(required, dashboard, **options))
        client.write_scheduler_file(workers.scheduler_file)
        yield stack.enter_context(LocalConnection(client, roster, workers).supervised())
