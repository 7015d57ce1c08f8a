"""A cluster file: a few keys of ours, and the options that pass through to dask-jobqueue."""

import inspect
import os
import random
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import click
import dask
from dask.utils import parse_bytes, parse_timedelta
from pydantic import BeforeValidator, Field

from softbow.config.reading import read_yaml
from softbow.core.errors import InputError
from softbow.core.section import Section, validated
from softbow.core.text import counted, suggestion
from softbow.runtime.cluster.batch.dask_internals import import_jobqueue, parse_worker_arguments
from softbow.runtime.cluster.batch.systems import SYSTEMS, BatchSystem
from softbow.runtime.cluster.environment import WORKER_ARGUMENTS, WORKER_ENVIRONMENT
from softbow.runtime.cluster.tls import tls_arguments

# YAML would read 1:30:00 as a number of seconds and an account 0123 as octal.
TEXT_OPTIONS = ("walltime", "account", "project", "queue", "job_name")
LIST_OPTIONS = ("job_script_prologue", "job_directives_skip", "worker_extra_args")
# Job options that softbow sets itself, or that dask-jobqueue has renamed.
CLOSED_OPTIONS = (
    *("self", "scheduler", "name", "nanny", "protocol", "worker_command", "base_class_kwargs"),
    *("extra", "job_extra", "env_extra", "header_skip"),
)
SCHEDULER_OPTIONS = ("host", "port", "interface", "contact_address", "dashboard_address")
WORKER_OPTIONS = (
    *("contact_address", "death_timeout", "host", "interface", "lifetime", "local_directory"),
    *("nanny_port", "preload", "tls_ca_file", "tls_cert", "tls_key", "worker_port"),
)
UNQUOTABLE = re.compile(r'["`$\\\x00-\x1f\x7f]')
"""What has no spelling that the directives of all batch systems read as text."""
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
    """A checked cluster file. `options` are the keys that go to dask-jobqueue."""

    path: Path
    supervision: Supervision
    options: dict[str, Any]

    @property
    def system(self) -> BatchSystem:
        return SYSTEMS[self.supervision.kind]

    @property
    def job_class(self) -> Any:
        return getattr(import_jobqueue(), self.system.cluster_class).job_cls

    def option(self, name: str) -> Any:
        """Return the file's value, or else that of the user's or the site's Dask settings."""
        section = self.options.get("config_name") or self.supervision.kind
        return self.options.get(name, dask.config.get(f"jobqueue.{section}.{name}", None))

    def processes(self) -> int:
        return int(self.option("processes") or self.option("cores"))

    def memory_per_worker(self) -> int:
        return int(parse_bytes(self.option("memory"))) // self.processes()

    @cached_property
    def worker_arguments(self) -> dict[str, Any]:
        """The options of `dask worker` in `worker_extra_args`, by name."""
        try:
            words = shlex.split(" ".join(map(str, self.option("worker_extra_args") or ())))
            return parse_worker_arguments(words)
        except click.ClickException as error:
            raise ValueError(f"worker_extra_args: {error.format_message()}") from None

    @cached_property
    def lifetime(self) -> float | None:
        """Seconds until workers retire: a tenth of the walltime early, and 15 minutes at most."""
        if "lifetime" in self.worker_arguments:
            return _seconds(self.worker_arguments["lifetime"])
        walltime = self.system.walltime_seconds(str(self.option("walltime") or 0))
        return walltime - min(max(walltime / 10, 15), 900, walltime / 3) if walltime else None

    def job(self, address: str, name: str, log: Path, key: Path | None) -> Any:
        """Make the dask-jobqueue job of this name. `key` is the folder of the TLS files."""
        arguments = [WORKER_ARGUMENTS, *map(str, self.option("worker_extra_args") or ())]
        if self.lifetime:  # Jobs differ a little, so that one can hand over to the rest.
            early = random.uniform(0, min(self.lifetime / 18, 450))
            arguments += ["--lifetime", f"{self.lifetime - early:.1f}s"]
        if "contact_address" in (given := self.worker_arguments):  # Dask then wants this form.
            listen = f"{given.get('host', '0.0.0.0')}:{given.get('worker_port', 0)}"
            arguments += [f"--host= --worker-port= --listen-address {address[:3]}://{listen}"]
        if key is not None:
            arguments += map(shlex.quote, tls_arguments(key))
        ours: Any = self.system.directives(log)
        theirs = self.option("job_extra_directives") or type(ours)()
        exports = "export " + " ".join(
            f"{k}={shlex.quote(v)}" for k, v in WORKER_ENVIRONMENT.items()
        )
        settings = {
            "job_name": "softbow",
            **self.options,
            "processes": self.processes(),
            **self._quoted(),
            "job_script_prologue": [*(self.option("job_script_prologue") or ()), exports],
            "worker_extra_args": arguments,
            "job_extra_directives": ours | theirs if isinstance(ours, dict) else ours + theirs,
        }
        return self.job_class(address, name=f"{name}.worker", **settings)

    def _quoted(self) -> dict[str, str]:
        """Quote the options that dask-jobqueue would paste into the script as they are."""
        python = str(self.option("python") or sys.executable)  # It may also be a command line.
        quoted = {"python": shlex.quote(python) if os.path.exists(python) else python}
        for key in ("local_directory", "interface"):
            if value := self.option(key):  # In double quotes, $TMPDIR is still the node's own.
                text = re.sub(r'["`\\]|\$(?=\()', r"\\\g<0>", re.sub("^~/", "$HOME/", str(value)))
                quoted[key] = f'"{text}"' if re.search(r"[^\w./:-]", text) else text
        for key in TEXT_OPTIONS:
            if UNQUOTABLE.search(text := str(self.options.get(key, ""))):
                raise ValueError(f"{key}: remove its quotes, backslashes, $ or control characters.")
            if re.search(r"[\s#]", text):
                quoted[key] = f'"{text}"'
        if walltime := self.option("walltime"):
            quoted["walltime"] = self.system.written_walltime(str(walltime))
        return quoted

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
    own = {key: given.pop(key) for key in Supervision.key_types() if key in given}
    file = ClusterFile(path, validated(Supervision, own, lambda key: f"{path}: {key}"), given)
    try:
        _check_keys(file)
        _check_resources(file)
        file.describe()
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    return file


def _check_keys(file: ClusterFile) -> None:
    kind = file.supervision.kind
    if kind not in SYSTEMS:
        raise ValueError(f'kind: unknown batch system "{kind}". {suggestion(kind, SYSTEMS)}')
    job_class = file.job_class
    known = [*inspect.signature(job_class).parameters]
    known += inspect.signature(job_class.__base__).parameters
    known = sorted({*known, *Supervision.key_types()} - {*CLOSED_OPTIONS})
    for key, value in file.options.items():
        if key not in known:
            raise ValueError(f"{key}: unknown key for {kind}. {suggestion(key, known)}")
        if key in LIST_OPTIONS and not isinstance(value, list):
            raise ValueError(f'{key}: expected a list. Write it as ["{value}"].')
    shape = type(file.system.directives(Path()))
    if not isinstance(file.options.get("job_extra_directives", shape()), shape):
        raise ValueError(
            f"job_extra_directives: expected a {'list' if shape is list else 'mapping'} for {kind}."
        )
    for key in file.supervision.scheduler_options:
        if key not in SCHEDULER_OPTIONS:
            fix = suggestion(key, SCHEDULER_OPTIONS)
            raise ValueError(f"scheduler_options.{key}: unknown key. {fix}")
    for name in file.worker_arguments.keys() - {*WORKER_OPTIONS}:
        flags = ", ".join(f"--{flag.replace('_', '-')}" for flag in WORKER_OPTIONS)
        raise ValueError(f"worker_extra_args: workers take no {name}. Choose from: {flags}.")


def _check_resources(file: ClusterFile) -> None:
    cores, memory = file.option("cores"), file.option("memory")
    if cores is None or memory is None:
        raise ValueError("give each job's cores and memory, such as cores: 8 and memory: 16GB.")
    for key in ("cores", "processes"):
        count = file.option(key)
        if count is not None and (type(count) is not int or count < 1):
            raise ValueError(f"{key} is {count!r}. Give a whole number of at least 1, unquoted.")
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
        file.system.walltime_seconds(str(file.option("walltime") or 0))
    except ValueError as error:
        raise ValueError(f"walltime: {error}") from None
