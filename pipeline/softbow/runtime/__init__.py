"""Running tasks: the executor, retries, crash isolation and progress."""
