"""Running the `softbow` command while watching its processes. Linux only."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROLES = ("driver", "crew", "worker")
"""By depth below the command. The crew is the workers' parent."""


class Cost(NamedTuple):
    seconds: float
    peaks: dict[str, int]
    """For each role, the most resident bytes of any one process."""


def watched(*args: object, quiet: bool = True) -> Cost:
    command = [sys.executable, "-m", "softbow", *map(str, args)]
    started, peaks = time.perf_counter(), dict.fromkeys(ROLES, 0)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                level = [psutil.Process(driver.pid)]
                for role in ROLES:
                    peaks[role] = max([peaks[role], *map(_peak, level)])
                    level = [child for process in level for child in process.children()]
            with suppress(subprocess.TimeoutExpired):
                driver.wait(0.5)
    if driver.returncode:
        sys.exit(f"{' '.join(command)} ended with status {driver.returncode}.")
    return Cost(time.perf_counter() - started, peaks)


def _peak(process: psutil.Process) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0
