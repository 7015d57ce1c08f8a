"""From YAML, dicts and `--set` to the validated arms of a sweep."""
