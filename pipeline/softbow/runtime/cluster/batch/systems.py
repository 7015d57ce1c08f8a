"""What differs between batch systems, beyond the job script that dask-jobqueue writes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple


class Listed(NamedTuple):
    """A job in the queue, with the batch system's own words for its state."""

    phase: Literal["pending", "running", "ended"]
    words: str


@dataclass(frozen=True)
class BatchSystem:
    """One batch system. To add another, add it to `SYSTEMS` and give it a file in `deploy/`.

    `cluster_class` names its class in dask-jobqueue, and `directives` gives ours for a log's path.
    The pattern `accepted` finds the id in what submitting prints, and any other cluster that took
    the job. The command `list_jobs` prints the jobs of `{user}`, the pattern `row` finds each one's
    id and state in that, and `running` and `ended` list states. With `test_flags`, submitting only
    says whether the job would be accepted.
    """

    cluster_class: str
    directives: Callable[[Path], list[str] | dict[str, str]]
    accepted: str
    list_jobs: tuple[str, ...]
    row: str
    running: tuple[str, ...]
    ended: tuple[str, ...]
    # The seconds in each field of a walltime, by the number of fields.
    walltime_units: tuple[tuple[int, ...], ...] = ((1,), (60, 1), (3600, 60, 1))
    test_flags: tuple[str, ...] = ()
    walltime_has_seconds: bool = True

    def read_submission(self, answer: str) -> tuple[str, tuple[str, ...]] | None:
        """Find a job's id among a site's banners, and the flags that later commands need."""
        # A bare number, as from `--parsable` or `-terse`, counts only where there is no sentence.
        for pattern in (self.accepted, r"^(?P<id>\d+)(;(?P<cluster>\S+))? *$"):
            for match in list(re.finditer(pattern, answer, re.MULTILINE))[-1:]:
                cluster = match.groupdict().get("cluster")
                return match["id"], (f"--clusters={cluster}",) if cluster else ()
        return None

    def written_walltime(self, walltime: str) -> str:
        """Spell a walltime so that the batch system takes it."""
        if self.walltime_has_seconds or re.fullmatch(r"\d+(:\d+)?", walltime):
            return walltime
        return "{}:{:02}".format(*divmod(-(-self.walltime_seconds(walltime) // 60), 60))

    def read_listing(self, listing: str) -> dict[str, Listed]:
        jobs = {}
        for row in re.finditer(self.row, listing, re.MULTILINE):
            state, reason = row["state"], row.groupdict().get("reason")
            words = state if reason in (None, "", "None", "undefined") else f"{state}, {reason}"
            if state in self.ended:
                jobs[row["id"]] = Listed("ended", words)
            else:
                jobs[row["id"]] = Listed("running" if state in self.running else "pending", words)
        return jobs

    def walltime_seconds(self, walltime: str) -> int:
        """Read a walltime as the batch system does. Zero means no limit."""
        if walltime.upper() in ("INFINITE", "UNLIMITED"):
            return 0
        parts = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", walltime)
        if not parts:
            raise ValueError(f'"{walltime}" is not a time. Write it as "01:30:00".')
        days, fields = parts[1], parts[2].split(":")
        units = (3600, 60, 1) if days else self.walltime_units[len(fields) - 1]
        return int(days or 0) * 86400 + sum(int(n) * u for n, u in zip(fields, units, strict=False))


SYSTEMS = {
    "slurm": BatchSystem(
        cluster_class="SLURMCluster",
        directives=lambda log: [f'-o "{str(log).replace("%", "%%")}"'],
        accepted=r"Submitted batch job (?P<id>\d+)( on cluster (?P<cluster>\S+))?",
        list_jobs=("squeue", "--all", "--noheader", "--user={user}", "--format=%i %T %r"),
        row=r"^(?P<id>\d+) (?P<state>\S+) (?P<reason>.*)",
        running=("RUNNING",),
        ended=("COMPLETING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "SPECIAL_EXIT"),
        walltime_units=((60,), (60, 1), (3600, 60, 1)),
        test_flags=("--test-only",),
    ),
    "pbs": BatchSystem(
        cluster_class="PBSCluster",
        directives=lambda log: ["-j oe", f'-o "{log}"'],
        accepted=r"^(?P<id>\d+)\.[A-Za-z]\S* *$",
        list_jobs=("qstat", "-u", "{user}"),
        row=r"^(?P<id>\d+)\S* .* (?P<state>[A-Z]) +\S+ *$",
        running=("R",),
        ended=("C", "E", "F"),
    ),
    "sge": BatchSystem(
        cluster_class="SGECluster",
        directives=lambda log: ["-S /bin/bash", f'-o "{log}"'],  # It ignores the shebang.
        accepted=r"Your job (?P<id>\d+)",
        list_jobs=("qstat", "-u", "{user}"),
        row=r"^ *(?P<id>\d+) +\S+ +\S+ +\S+ +(?P<state>\w+)",
        running=("r", "t", "Rr"),
        ended=("Eqw", "dr", "dt"),
    ),
    "lsf": BatchSystem(
        cluster_class="LSFCluster",
        directives=lambda log: [f'-o "{log}"'],
        accepted=r"Job <(?P<id>\d+)> is submitted",
        list_jobs=("bjobs", "-a", "-noheader", "-o", "jobid stat"),
        row=r"^(?P<id>\d+) +(?P<state>\w+)",
        running=("RUN",),
        ended=("DONE", "EXIT", "ZOMBI"),
        walltime_units=((60,), (3600, 60), (3600, 60, 1)),
        walltime_has_seconds=False,
    ),
    "htcondor": BatchSystem(
        cluster_class="HTCondorCluster",
        directives=lambda log: {"Error": str(log), "Stream_Error": "True"},
        accepted=r"submitted to cluster (?P<id>\d+)",
        list_jobs=("condor_q", "{user}", "-af:j", "JobStatus", "HoldReason"),
        row=r"^(?P<id>\d+)\.\d+ +(?P<state>\d) *(?P<reason>.*)",
        running=("2",),
        ended=("3", "4", "5"),  # removed, completed, held
    ),
}
