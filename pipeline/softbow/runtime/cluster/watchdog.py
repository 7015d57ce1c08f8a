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


class Watchdog(NannyPlugin):
    """Kills a worker that gets no turn on a CPU for 30 s. Its nanny then starts another."""

    def __init__(self) -> None:
        self.seconds = PULSE_SECONDS

    def setup(self, nanny: Nanny) -> None:
        self.task = asyncio.create_task(self._watch(nanny))

    def teardown(self, nanny: Nanny) -> None:
        self.task.cancel()

    async def _watch(self, nanny: Nanny) -> None:
        last, still = None, 0
        while True:
            await asyncio.sleep(self.seconds)
            with suppress(psutil.Error):
                process = psutil.Process(nanny.pid or None)
                activity = process.cpu_times(), process.num_ctx_switches()
                last, still = activity, still + 1 if activity == last and nanny.pid else 0
                if still == FROZEN_PULSES:
                    process.kill()
            killed = still == FROZEN_PULSES
            nanny.log_event(PULSE, {"address": nanny.worker_address, "killed": killed})
