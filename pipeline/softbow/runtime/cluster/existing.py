"""A Dask cluster that somebody else started. It is checked and watched, and left as it was."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from distributed import Client

from softbow.core.errors import RunError, reason
from softbow.core.text import last_line
from softbow.runtime.cluster.connection import GPU, Connection, wait_from_environment
from softbow.runtime.cluster.preflight import Requirements, problem
from softbow.runtime.cluster.scheduler import silenced_logs

CONNECT_SECONDS = 10


class ExistingConnection(Connection):
    """Checks each worker soon after it arrives, without leaving a plug-in on the cluster."""

    def __init__(self, client: Client, required: Requirements) -> None:
        super().__init__(client, wait_from_environment())
        self.required = required
        self.checked: set[str] = set()
        self._last_gpu = time.monotonic()
        self._last_answer = time.monotonic()

    def check(self) -> None:
        super().check()
        if time.monotonic() - self._last_answer > self.wait + CONNECT_SECONDS:
            raise RunError(
                f"The Dask cluster has not answered for {self.wait:g} s. "
                "SOFTBOW_WAIT sets the seconds to wait."
            )

    def count_workers(self) -> int:
        return len(self.checked)

    def supervise(self) -> None:
        try:
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
            present = set(workers)
            new = sorted(present - self.checked)
            answers = new and self.client.run(
                problem, self.required, workers=new, on_error="return"
            )
        except Exception as error:
            raise RunError(f"The Dask scheduler does not answer: {reason(error)}") from error
        for worker, answer in dict(answers).items():
            if isinstance(answer, OSError):  # it has just left, or is asked again next time
                present.discard(worker)
            elif answer:
                raise RunError(reason(answer) if isinstance(answer, Exception) else answer)
        self.checked = present
        self._last_answer = time.monotonic()
        if any(worker["resources"].get(GPU, 0) >= 1 for worker in workers.values()):
            self.has_gpus, self._last_gpu = True, self._last_answer
        elif self.has_gpus and self._last_answer - self._last_gpu > self.wait:
            raise RunError(f"No worker with a GPU for {self.wait:g} s. {self.explain_absence()}")

    def explain_absence(self) -> str:
        return "Start workers for the Dask scheduler, or set SOFTBOW_WAIT to more seconds."


@contextmanager
def existing_cluster(cluster: Client | str, required: Requirements) -> Iterator[Connection]:
    """Use a client, or make one from a scheduler's address or its JSON file."""
    with ExitStack() as stack:
        if isinstance(cluster, str):
            stack.enter_context(silenced_logs())
            cluster = _client_of(cluster, CONNECT_SECONDS)
            stack.callback(cluster.close)
        connection = ExistingConnection(cluster, required)
        connection.supervise()  # the workers already there are checked before any task
        yield stack.enter_context(connection.supervised(patience=1))


def memory_limits(cluster: Client | str) -> list[int]:
    """List the bytes for each thread of the workers that have a limit, if the cluster answers."""
    with ExitStack() as stack, suppress(RunError):  # Only a run with work to do needs it to answer.
        if isinstance(cluster, str):
            stack.enter_context(silenced_logs())
            cluster = _client_of(cluster, CONNECT_SECONDS / 4)
            stack.callback(cluster.close)
        workers = cluster.scheduler_info(n_workers=-1)["workers"].values()
        return [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
    return []


def _client_of(scheduler: str, seconds: float) -> Client:
    place = {"scheduler_file" if scheduler.endswith(".json") else "address": scheduler}
    try:
        return Client(**place, timeout=seconds, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise RunError(
            f"--scheduler {scheduler}: cannot connect ({last_line(reason(error))}). "
            "Check the address, and that the scheduler is running."
        ) from error
