"""Noticing a worker that is frozen, as opposed to busy.

Dask goes by heartbeats, which also stop while a task holds the interpreter's lock. A nanny can see
whether its worker's process runs at all. Its pulses tell the driver the same of the nanny.
"""

import asyncio
import sys
from contextlib import suppress

import cloudpickle
import psutil
from distributed import Nanny, NannyPlugin

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # A node may lack softbow.

PULSE = "softbow-pulse"
PULSE_SECONDS = 5.0
# Pulses are counted, and not seconds, so that a suspended machine wakes to no alarm.
FROZEN_PULSES = 6
SILENT_PULSES = 9


class FreezeCheck:
    """Watches one worker's process, and kills it once it has had no turn on a CPU for 30 s."""

    def __init__(self) -> None:
        self._last: object = None
        self._still = 0

    def pulse(self, pid: int | None) -> bool:
        """Look at the process, if there is one, and tell whether it has been killed now."""
        with suppress(psutil.Error):
            process = psutil.Process(pid or None)
            activity = process.cpu_times(), process.num_ctx_switches()
            self._still = self._still + 1 if activity == self._last and pid else 0
            self._last = activity
            if self._still == FROZEN_PULSES:
                process.kill()
                return True
        return False


class Watchdog(NannyPlugin):
    """Kills a frozen worker. Its nanny then starts another."""

    def __init__(self) -> None:
        self.seconds = PULSE_SECONDS

    def setup(self, nanny: Nanny) -> None:
        self.task = asyncio.create_task(self._watch(nanny))

    def teardown(self, nanny: Nanny) -> None:
        self.task.cancel()

    async def _watch(self, nanny: Nanny) -> None:
        check = FreezeCheck()
        while True:
            await asyncio.sleep(self.seconds)
            killed = check.pulse(nanny.pid)
            nanny.log_event(PULSE, {"address": nanny.worker_address, "killed": killed})
