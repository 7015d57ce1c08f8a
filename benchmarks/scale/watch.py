"""Running the `softbow` command while watching its processes. Linux only."""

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

    def __str__(self):
        return f"{self.seconds:,.0f} s | {self.driver / 1e9:.2f} GB | {self.worker / 1e9:.2f} GB"


def watched(*args):
    command = [sys.executable, "-m", "softbow", *map(str, args)]
    started, own, others = time.perf_counter(), 0, 0
    with psutil.Popen(command, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                own = max(own, _peak(driver))
                others = max([others, *map(_peak, driver.children(recursive=True))])
            time.sleep(0.5)
    if driver.returncode:
        sys.exit(f"{subprocess.list2cmdline(command)} ended with status {driver.returncode}.")
    return Cost(time.perf_counter() - started, own, others)


def _peak(process):
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0
