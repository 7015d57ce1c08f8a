"""The CPUs and memory that this process is allowed, which may be far less than the machine has.

Dask's own figures miss a limit on a parent control group, which is where Slurm and systemd put it.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

WORKER_MEMORY = 1536 * 2**20
DRIVER_MEMORY = 512 * 2**20


def cpus(root: Path = Path("/")) -> int:
    """The smallest of the affinity mask and the CPU quotas, rounded up."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for group in _control_groups("cpu", root):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limit or 1 for limit in limits)


def memory(root: Path = Path("/")) -> int:
    """The smallest of the machine's memory and the memory limits, in bytes."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for group in _control_groups("memory", root):
        limits += _numbers(
            group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes"
        )
    return min(limits)


def default_workers(resident: int = 0) -> int:
    """One worker for each CPU, or as many as the memory holds if each keeps `resident` bytes."""
    return max(1, min(cpus(), (memory() - DRIVER_MEMORY) // (WORKER_MEMORY + resident)))


def memory_share(workers: int) -> int:
    """The bytes left for each of `workers` processes once the driver has its part."""
    total = memory()
    return max(total - DRIVER_MEMORY, total // 2) // workers


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, in versions 1 and 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                for folder in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder


def _numbers(*files: Path) -> list[int]:
    """The limits in those of `files` that exist. "max" and -1 stand for no limit."""
    words: list[str] = []
    for file in files:
        with suppress(OSError):
            words += file.read_text().split()
    return [int(word) for word in words if word.isdigit()]
