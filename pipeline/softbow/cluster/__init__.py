"""Where tasks run: local processes, jobs of a batch system, or a Dask cluster that exists.

Importing this package does not import Dask, so a run with nothing to compute stays quick.
"""

from softbow.cluster.connection import Connection
from softbow.cluster.threads import one_thread
from softbow.cluster.where import Where, connect

__all__ = ["Connection", "Where", "connect", "one_thread"]
