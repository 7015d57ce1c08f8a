"""Where tasks run: local processes, jobs of a batch system, or a Dask cluster that exists.

Importing this package does not import Dask, so a run with nothing to compute stays quick.
"""

from softbow.core.threads import one_thread
from softbow.runtime.cluster.connection import Connection
from softbow.runtime.cluster.target import Target, connect

__all__ = ["Connection", "Target", "connect", "one_thread"]
