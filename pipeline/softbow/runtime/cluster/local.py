"""Workers on this machine, reachable on loopback only."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from softbow.core.errors import RunError
from softbow.core.threads import ONE_THREAD
from softbow.runtime.cluster.connection import Connection, last_line, wait_from_environment
from softbow.runtime.cluster.preflight import Needs

if TYPE_CHECKING:
    from distributed import Client

    from softbow.runtime.cluster.scheduler import Roster

LOOPBACK = "127.0.0.1"
RESTARTS = 10


class LocalCrew:
    """The process that keeps the workers. What they print is saved only if there is any."""

    def __init__(self, workers: int, logs: Path) -> None:
        self.workers = workers
        self.log = logs / f"workers-{os.getpid()}.log"
        self.starts = 0
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.start()

    @property
    def name(self) -> str:
        return f"local-{self.starts}"

    def start(self) -> None:
        self.starts += 1
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "softbow.runtime.cluster.workers"],
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,  # Ctrl-C is for the driver, which then stops the crew
        )

    def send_to(self, address: str) -> None:
        options = {"scheduler": address, "host": LOOPBACK}
        orders = json.dumps({"name": self.name, "workers": self.workers, "options": options})
        assert self.process.stdin is not None
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            pipe.write(orders.encode() + b"\n")

    def last_words(self) -> str:
        """Save the log, and say how it ends and where it is."""
        self._output.seek(0)
        if not (output := self._output.read()):
            return "The workers printed nothing."
        ending = last_line(output.decode(errors="replace"))
        with suppress(OSError):
            self.log.parent.mkdir(parents=True, exist_ok=True)
            self.log.write_bytes(output)
            return f'{self.log} ends with "{ending}".'
        return f'Their output ends with "{ending}".'

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.stop()
        self.last_words()
        assert self.process.stdin is not None
        self.process.stdin.close()
        self._output.close()


class LocalConnection(Connection):
    """The crew replaces its own workers. This replaces the crew."""

    def __init__(self, client: "Client", crew: LocalCrew, roster: "Roster") -> None:
        super().__init__(client, wait_from_environment())
        self.crew = crew
        self.roster = roster
        self.address = client.scheduler.address
        crew.send_to(self.address)

    def count_workers(self) -> int:
        return self.roster.count()

    def supervise(self) -> None:
        ended = self.crew.process.poll() is not None
        self.roster.check()
        if not ended:
            return
        if not self.roster.arrived:
            raise RunError(f"The workers could not start. {self.crew.last_words()}")
        if self.crew.starts > RESTARTS:
            raise RunError(
                f"All workers were lost {self.crew.starts} times. {self.crew.last_words()} "
                "If memory is short, lower --workers."
            )
        self.crew.start()
        self.crew.send_to(self.address)

    def explain_absence(self) -> str:
        return f"{self.crew.last_words()} SOFTBOW_WAIT sets the seconds to wait."

    def release(self) -> None:
        self.crew.stop()


@contextmanager
def local_cluster(workers: int, needs: Needs, logs: Path) -> Iterator[Connection]:
    with ExitStack() as stack:
        try:
            crew = LocalCrew(workers, logs)
        except OSError as error:
            raise RunError(f"The workers could not start: {error}") from error
        stack.callback(crew.close)

        # Imported here so that the crew's imports run meanwhile.
        from softbow.runtime.cluster.scheduler import Roster, own_scheduler

        roster = Roster(needs)
        client = stack.enter_context(own_scheduler(roster, host=LOOPBACK, protocol="tcp"))
        yield stack.enter_context(LocalConnection(client, crew, roster).supervised())
