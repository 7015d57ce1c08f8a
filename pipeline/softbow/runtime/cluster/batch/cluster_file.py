"""A cluster file: a few keys of ours, and the options that pass through to dask-jobqueue."""

import inspect
import pkgutil
import random
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import click
import dask
import distributed  # noqa: F401 (before the patch in _job_class, to keep that brief)
from dask.utils import parse_bytes, parse_timedelta
from pydantic import BeforeValidator, Field, ValidationError

from softbow.config.reading import read_yaml
from softbow.core.errors import InputError
from softbow.core.section import Section, suggestion
from softbow.runtime.cluster.batch.systems import SYSTEMS, BatchSystem
from softbow.runtime.cluster.connection import counted
from softbow.runtime.cluster.workers import WORKER_OPTIONS, parse_arguments

# YAML would read 1:30:00 as a number of seconds and an account 0123 as octal.
TEXT_OPTIONS = ("walltime", "account", "project", "queue", "job_name")
LIST_OPTIONS = ("job_script_prologue", "job_directives_skip", "worker_extra_args")
# Job options that softbow sets itself, or that dask-jobqueue has renamed.
CLOSED_OPTIONS = (
    *("self", "scheduler", "name", "nanny", "protocol", "worker_command", "base_class_kwargs"),
    *("extra", "job_extra", "env_extra", "header_skip"),
)
SCHEDULER_OPTIONS = ("host", "port", "interface", "contact_address", "dashboard_address")
LEAST_WORKER_MEMORY = 100 * 10**6


def _seconds(text: Any) -> float:
    try:
        return float(parse_timedelta(str(text)))
    except (IndexError, KeyError, ValueError):
        raise ValueError(f'"{text}" is not a duration. Write it as "30 minutes".') from None


class Supervision(Section):
    """The keys of a cluster file that softbow reads itself."""

    kind: str = Field("slurm", description="The batch system.")
    jobs: int = Field(1, ge=1, description="How many jobs to keep in the queue.")
    wait: Annotated[float, BeforeValidator(_seconds)] = Field(
        3600.0, gt=0, description="How long to go without any worker before stopping."
    )
    replacements: int = Field(10, ge=0, description="How many lost jobs to replace.")
    security: bool = Field(True, description="Whether to use TLS, with a key made for the run.")
    log_directory: Path | None = Field(None, description="Where jobs write their logs.")
    shared_temp_directory: Path | None = Field(None, description="Where jobs find the TLS key.")
    scheduler_options: dict[str, Any] = Field({}, description="Where the scheduler listens.")


@dataclass(frozen=True)
class ClusterFile:
    path: Path
    supervision: Supervision
    options: dict[str, Any]

    @property
    def system(self) -> BatchSystem:
        return SYSTEMS[self.supervision.kind]

    def option(self, name: str) -> Any:
        """The file's value, or else the one in the user's or the site's Dask configuration."""
        section = self.options.get("config_name") or self.supervision.kind
        return self.options.get(name, dask.config.get(f"jobqueue.{section}.{name}", None))

    def processes(self) -> int:
        return int(self.option("processes") or self.option("cores"))

    def memory_per_worker(self) -> int:
        return int(parse_bytes(self.option("memory"))) // self.processes()

    def lifetime(self) -> float | None:
        """Seconds until a job's workers retire: a tenth of the walltime early, 15 minutes at most.

        Jobs differ by a random part of that, so that those that leave can hand over to the rest.
        """
        walltime = self.system.walltime_seconds(str(self.option("walltime") or 0))
        margin = min(max(walltime / 10, 15), 900, walltime / 3)
        return walltime - margin * random.uniform(1, 1.5) if walltime else None

    def job(self, address: str, name: str, log: Path, key: Path | None) -> Any:
        """The dask-jobqueue job that starts the crew `name`. `key` is the folder of TLS files."""
        arguments = ["--nworkers", str(self.processes())]
        if lifetime := self.lifetime():
            arguments += ["--lifetime", f"{lifetime:.0f}s"]
        if key is not None:
            for flag, file in (("ca-file", "cert"), ("cert", "cert"), ("key", "key")):
                arguments += [f"--tls-{flag}", shlex.quote(str(key / f"{file}.pem"))]
        ours: Any = self.system.log_directives(log)
        theirs = self.option("job_extra_directives") or type(ours)()
        settings = {
            "job_name": "softbow",
            **self.options,
            "processes": self.processes(),
            "python": self.option("python") or shlex.quote(sys.executable),
            "worker_command": "softbow.runtime.cluster.workers",
            "worker_extra_args": arguments + list(map(str, self.option("worker_extra_args") or ())),
            "job_extra_directives": ours | theirs if isinstance(ours, dict) else ours + theirs,
        }
        return _job_class(self.system)(address, name=name, **settings)

    def describe(self) -> str:
        secure = self.supervision.security
        address = f"{'tls' if secure else 'tcp'}://DRIVER:PORT"
        job = self.job(address, "job-1", Path("LOGS/job-1.log"), Path("KEY") if secure else None)
        jobs, workers = counted(self.supervision.jobs, "job"), counted(self.processes(), "worker")
        return f"{jobs} of {workers}, submitted with {job.submit_command}:\n\n{job.job_script()}"


def read_cluster_file(path: Path) -> ClusterFile:
    """Read and check a cluster file, as far as can be done without the batch system."""
    if not path.is_file():
        raise InputError(f"{path}: no such cluster file. Copy one from softbow's deploy/ folder.")
    text, typed = read_yaml(path), read_yaml(path, typed=True)
    if not isinstance(typed, Mapping):
        raise InputError(f"{path}: expected keys such as kind, jobs, cores and memory.")
    given = {}
    for (key, written), value in zip(text.items(), typed.values(), strict=True):
        name = key.replace("-", "_")
        if value is not None:
            given[name] = written if name in TEXT_OPTIONS else value
    try:
        own = {key: given.pop(key) for key in Supervision.keys() if key in given}  # noqa: SIM118
        file = ClusterFile(path, Supervision.model_validate(own), given)
        _check_keys(file)
        _check_resources(file)
        _check_worker_arguments(file.option("worker_extra_args") or ())
        file.describe()
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else first.get("ctx", {}).get("key")
        raise InputError(f"{path}: {key}: {first['msg'].removeprefix('Value error, ')}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    return file


def _job_class(system: BatchSystem) -> Any:
    if "dask_jobqueue" not in sys.modules:
        # Its import makes Ctrl-C exit with status 0, and so fails outside the main thread.
        with mock.patch("signal.signal"):
            import dask_jobqueue  # noqa: F401
    return pkgutil.resolve_name(f"dask_jobqueue.{system.job_class}")


def _check_keys(file: ClusterFile) -> None:
    kind = file.supervision.kind
    if kind not in SYSTEMS:
        raise ValueError(f'kind: unknown batch system "{kind}". {suggestion(kind, SYSTEMS)}')
    job_class = _job_class(file.system)
    known = [*inspect.signature(job_class).parameters]
    known += inspect.signature(job_class.__base__).parameters
    known = sorted({*known, *Supervision.keys()} - {*CLOSED_OPTIONS})
    for key, value in file.options.items():
        if key not in known:
            raise ValueError(f"{key}: unknown key for {kind}. {suggestion(key, known)}")
        if key in LIST_OPTIONS and not isinstance(value, list):
            raise ValueError(f'{key}: expected a list. Write it as ["{value}"].')
    shape = type(file.system.log_directives(Path()))
    if not isinstance(file.options.get("job_extra_directives", shape()), shape):
        raise ValueError(
            f"job_extra_directives: expected a {'list' if shape is list else 'mapping'} for {kind}."
        )
    for key in file.supervision.scheduler_options:
        if key not in SCHEDULER_OPTIONS:
            fix = suggestion(key, SCHEDULER_OPTIONS)
            raise ValueError(f"scheduler_options.{key}: unknown key. {fix}")


def _check_resources(file: ClusterFile) -> None:
    cores, memory = file.option("cores"), file.option("memory")
    if cores is None or memory is None:
        raise ValueError("give each job's cores and memory, such as cores: 8 and memory: 16GB.")
    for key in ("cores", "processes"):
        count = file.option(key)
        if count is not None and (type(count) is not int or count < 1):
            raise ValueError(f"{key} is {count}. Give a whole number of at least 1.")
    if file.processes() > cores:
        raise ValueError(f"processes is {file.processes()}, but cores is {cores}. Lower it.")
    try:
        enough = file.memory_per_worker() >= LEAST_WORKER_MEMORY
    except (TypeError, ValueError):
        enough = False
    if not enough:
        raise ValueError(
            f'memory is "{memory}". Give the whole job\'s with a unit, such as {2 * cores}GB.'
        )
    try:
        file.lifetime()
    except ValueError as error:
        raise ValueError(f"walltime: {error}") from None


def _check_worker_arguments(arguments: Sequence[Any]) -> None:
    try:
        given = parse_arguments(["address", *shlex.split(" ".join(map(str, arguments)))])
    except click.ClickException as error:
        raise ValueError(f"worker_extra_args: {error.format_message()}") from None
    honored = [*WORKER_OPTIONS, "lifetime"]
    for name, default in parse_arguments(["address"]).items():
        if given[name] != default and name not in honored:
            flags = ", ".join(f"--{flag.replace('_', '-')}" for flag in honored[1:])
            raise ValueError(f"worker_extra_args: workers take no {name}. Choose from: {flags}.")
