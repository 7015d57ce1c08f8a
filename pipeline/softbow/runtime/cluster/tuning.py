"""Dask's settings for the schedulers and workers that we start ourselves."""

# Tasks are short and often wait for each other, so messages are hardly held back for batching.
BATCH_SECONDS = 0.0005

DASK_SETTINGS = {
    # Nothing samples, measures or serves pages: it costs CPU that the tasks can use.
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.diagnostics.nvml": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.active-memory-manager.start": False,
    # The first worker to arrive is handed every ready task, and the others must take some soon.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # A task fails with the second worker that dies under it. The runner then tries it alone.
    "distributed.scheduler.allowed-failures": 1,
    # Each worker has a scratch folder to itself.
    "distributed.worker.use-file-locking": False,
}
