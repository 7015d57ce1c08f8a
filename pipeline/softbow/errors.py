"""The two failures that a user is told about in one line, with no traceback."""


class InputError(ValueError):
    """The config or the data is wrong. The command exits with status 2."""


class RunError(RuntimeError):
    """The input was fine, but the run could not finish. The command exits with status 1."""
