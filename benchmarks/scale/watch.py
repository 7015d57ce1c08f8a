"""Running the `softbow` command while watching its processes. Linux only."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    driver: int
    """The most resident bytes of the command's own process."""
    worker: int
    """The same, of any process that it started."""
    driver_cpu: float
    """The seconds of CPU of the command's own process, which has the scheduler."""

    def __str__(self):
        return f"{self.seconds:,.0f} s | {self.driver / 1e9:.2f} GB | {self.worker / 1e9:.2f} GB"


def watched(*args, checkout=Path(__file__).parents[2]):
    command = [sys.executable, "-m", "softbow", *map(str, args)]
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "pipeline").resolve())}
    started, own, others = time.perf_counter(), 0, 0
    with psutil.Popen(command, stdout=sys.stderr, env=environment) as driver:
        # It is reaped only once its times have been read.
        while not os.waitid(os.P_PID, driver.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(psutil.Error, OSError):
                own = max(own, _peak(driver))
                others = max([others, *map(_peak, driver.children(recursive=True))])
            time.sleep(0.25)
        seconds, cpu = time.perf_counter() - started, sum(driver.cpu_times()[:2])
    if driver.returncode:
        sys.exit(f"{subprocess.list2cmdline(command)} ended with status {driver.returncode}.")
    return Cost(seconds, own, others, cpu)


def _peak(process):
    match = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(match[1]) if match else 0
