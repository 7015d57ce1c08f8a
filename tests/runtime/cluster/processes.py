from contextlib import suppress

import psutil


def alive(process):
    """Tell whether a psutil process, or the one with this id, still runs."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.status() != psutil.STATUS_ZOMBIE
    return False
