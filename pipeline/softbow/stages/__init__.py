"""The pipeline: what to compute for a sweep, and the tasks that compute it."""
