"""Keeping the wanted number of jobs in a batch system's queue, and knowing when to give up."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client

from softbow.core.errors import RunError
from softbow.core.text import counted, last_line
from softbow.runtime.cluster.batch import commands
from softbow.runtime.cluster.batch.cluster_file import ClusterFile
from softbow.runtime.cluster.batch.systems import Listed
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.cluster.preflight import near_lifetime
from softbow.runtime.cluster.scheduler import Roster

# The queue is listed only while some job has no worker: soon after a change, then ever less often.
FIRST_POLL_SECONDS = 1.0
LAST_POLL_SECONDS = 30.0
# This many jobs that end before any worker has ever arrived mean that none will.
FALSE_STARTS = 3

logger = logging.getLogger("softbow")


@dataclass
class Submitted:
    id: str
    flags: tuple[str, ...]
    """What the commands need to find it, if it is on another cluster."""
    spec: Any
    listed: Listed = Listed("pending", "submitted")  # noqa: RUF009
    times_gone: int = 0


class JobConnection(Connection):
    """Submits, watches and cancels jobs. A job's name is also that of its workers and its log."""

    def __init__(
        self,
        client: Client,
        file: ClusterFile,
        roster: Roster,
        make_job: Callable[[str, Path], Any],
        logs: Path,
    ) -> None:
        super().__init__(client, file.supervision.wait)
        self.file, self.roster, self.make_job, self.logs = file, roster, make_job, logs
        self.jobs: dict[str, Submitted] = {}
        self.submissions, self.losses, self.notes = 0, 0, roster.notes
        self._last_trouble = ""
        self._staffed: set[str] = set()
        self._last_change = self._next_poll = self._next_submission = time.monotonic()

    def count_workers(self) -> int:
        return len(self.roster.workers)

    def status(self) -> str:
        jobs, staffed = self.jobs.copy(), set(self.roster.workers.copy().values())
        running = sum(
            name in staffed or job.listed.phase == "running" for name, job in jobs.items()
        )
        pending = sum(
            name not in self.roster.arrived and job.listed.phase == "pending"
            for name, job in jobs.items()
        )
        return f"{counted(running, 'job')} running, {pending} pending"

    def supervise(self) -> None:
        self.roster.check()
        for name in self.roster.silent.copy() & self.jobs.keys():
            self._drop(name)
        now = time.monotonic()
        staffed = set(self.roster.workers.copy().values())
        if self._staffed - staffed:
            self._last_change = self._next_poll = now
        self._staffed = staffed
        if now >= self._next_poll and (idle := self.jobs.keys() - staffed):
            self._poll(sorted(idle))
            pause = (now - self._last_change) / 5
            self._next_poll = now + min(max(pause, FIRST_POLL_SECONDS), LAST_POLL_SECONDS)
        self._fill_queue()

    def explain_absence(self) -> str:
        fix = f"Raise wait in {self.file.path}, or ask for less."
        if not self.jobs:
            return f"{self._last_trouble} {fix}"
        name, job = min(self.jobs.items(), key=lambda entry: entry[1].listed.phase != "running")
        if job.listed.phase == "running":
            fix = f"Can the nodes reach this machine? Set interface in {self.file.path}."
            return f"Job {job.id} runs, but has not connected. {self._log_of(name)} {fix}"
        return f"Job {job.id} is still in the queue ({job.listed.words}). {fix}"

    def release(self) -> None:
        jobs, self.jobs = list(self.jobs.values()), {}
        for flags in {job.flags for job in jobs}:
            ids = [job.id for job in jobs if job.flags == flags]
            try:
                commands.cancel(jobs[0].spec, ids, flags)
            except RunError as error:
                # Cancelling also fails for a job that has just ended, which is no cause for alarm.
                with suppress(RunError):
                    queue = commands.listing(self.file.system, flags)
                    ids = [each for each in ids if each in queue and queue[each].phase != "ended"]
                if ids:
                    command = " ".join([jobs[0].spec.cancel_command, *flags, *ids])
                    logger.warning("Jobs may be left in the queue (%s). Run: %s", error, command)

    def _is_retiring(self, name: str) -> bool:
        """Tell whether the job's workers have begun to leave because their lifetime is over."""
        seconds = self.roster.left.get(name)
        return seconds is not None and near_lifetime(seconds, self.file.lifetime)

    def _poll(self, idle: list[str]) -> None:
        """Find out what has become of the jobs that have no worker."""
        try:
            clusters = {self.jobs[name].flags for name in idle}
            queues = {flags: commands.listing(self.file.system, flags) for flags in clusters}
        except RunError as error:  # a busy controller often fails one call and answers the next
            for name in idle:
                self.jobs[name].listed = self.jobs[name].listed._replace(words=str(error))
            return
        for name in idle:
            job = self.jobs[name]
            job.listed = queues[job.flags].get(job.id, Listed("ended", ""))
            job.times_gone = job.times_gone + 1 if job.listed.phase == "ended" else 0
            # Twice, because a new job may be missing from a listing that the site caches.
            if job.times_gone >= 2 and name not in self.roster.workers.copy().values():
                self._drop(name)

    def _drop(self, name: str) -> None:
        job = self.jobs.pop(name)
        with suppress(RunError):  # one that is held, or in an error state, would stay queued
            commands.cancel(job.spec, [job.id], job.flags)
        if not self._is_retiring(name):
            self.losses += 1
            how = "ended" if name in self.roster.arrived else "ended before a worker connected"
            words = f" ({job.listed.words})" if job.listed.words else ""
            self._last_trouble = f"Job {job.id} {how}{words}. {self._log_of(name)}"

    def _fill_queue(self) -> None:
        """Submit what is missing. A retiring job is succeeded at once, and is not a loss."""
        wanted = self.file.supervision
        if not self.roster.arrived and self.losses >= FALSE_STARTS:
            if not any(job.listed.phase == "running" for job in self.jobs.values()):
                raise RunError(f"No job could start a worker. {self._last_trouble}")
            return
        target = wanted.jobs - max(0, self.losses - wanted.replacements)
        if target <= 0 and not self.jobs:
            raise RunError(
                f"Lost {counted(self.losses, 'job')}, and replacements is {wanted.replacements} "
                f"in {self.file.path}. {self._last_trouble}"
            )
        while (
            sum(not self._is_retiring(name) for name in self.jobs) < target
            and time.monotonic() >= self._next_submission
            and not self.closing.is_set()
        ):
            self._submit()

    def _submit(self) -> None:
        name = f"job-{self.submissions + 1}"
        spec = self.make_job(name, self.logs / f"{name}.log")
        self.submissions += 1
        try:
            self.jobs[name] = Submitted(*commands.submit(self.file.system, spec), spec)
        except RunError as error:
            self._last_trouble = f"{self.file.path}: the job was refused: {error}."
            if self.submissions == 1:
                raise RunError(self._last_trouble) from None
            # Perhaps the site limits each user's jobs. The run goes on with those it has.
            self._next_submission = time.monotonic() + LAST_POLL_SECONDS
        else:
            self._last_change = time.monotonic()
            self._next_poll = self._last_change + FIRST_POLL_SECONDS

    def _log_of(self, name: str) -> str:
        log = self.logs / f"{name}.log"
        try:
            ending = last_line(log.read_text(errors="replace"))
        except OSError:
            return f"It wrote no log at {log}, a path that the nodes must share."
        return f'{log} ends with "{ending}".' if ending else f"{log} is empty."
