"""Where tasks run: local processes, jobs of a batch system, or a Dask cluster that exists.

`target.py` chooses among them, and imports no Dask, so a run with nothing to compute stays quick.
"""
