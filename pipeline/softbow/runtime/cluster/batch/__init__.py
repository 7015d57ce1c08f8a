"""Workers in the jobs of a batch system. Each system is an entry in `systems.py`."""
