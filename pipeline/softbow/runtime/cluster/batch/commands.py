"""The commands of a batch system: test, submit, list and cancel."""

import getpass
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from softbow.core.errors import RunError, reason
from softbow.runtime.cluster.batch.systems import BatchSystem, Listed

COMMAND_SECONDS = 120


def submit(system: BatchSystem, job: Any) -> tuple[str, tuple[str, ...]]:
    """Submit a dask-jobqueue job. Return its id, and the flags with which to list or cancel it."""
    if not (submission := system.read_submission(answer := _hand_in(job, ()))):
        raise RunError(f'{job.submit_command} gave no job id. It printed "{answer.strip()}"')
    return submission


def try_submitting(system: BatchSystem, job: Any) -> None:
    """Ask whether the job would be accepted, where the system can say so without taking it."""
    if system.test_flags:
        _hand_in(job, system.test_flags)


def listing(system: BatchSystem, flags: Sequence[str]) -> dict[str, Listed]:
    """List the user's jobs, by id."""
    command = [word.replace("{user}", getpass.getuser()) for word in system.list_jobs]
    return system.read_listing(_call([*command, *flags]))


def cancel(job: Any, ids: Sequence[str], flags: Sequence[str]) -> None:
    _call([*shlex.split(job.cancel_command), *flags, *ids])


def _hand_in(job: Any, flags: Sequence[str]) -> str:
    command = [*shlex.split(job.submit_command), *flags]
    if getattr(job, "use_stdin", False):
        return _call(command, job.job_script())
    with tempfile.TemporaryDirectory(prefix="softbow-") as folder:
        script = Path(folder, "job.sh")
        script.write_text(job.job_script())
        return _call([*command, str(script)])


def _call(command: list[str], stdin: str = "") -> str:
    try:
        # In a session of its own, so that Ctrl-C cannot lose the id of a job just accepted.
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer in {COMMAND_SECONDS} s") from None
    except OSError as error:
        raise RunError(f"{command[0]}: {reason(error)}") from error
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()
        raise RunError("; ".join(lines) or f"{command[0]} exited with status {done.returncode}")
    return done.stdout
