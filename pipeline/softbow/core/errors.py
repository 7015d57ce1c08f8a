"""The failures that a user is told about in one line, with no traceback."""

import errno

FILE_ERRORS = {
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EIO),
}
"""What the system says of one bad path or file."""


class InputError(ValueError):
    """The config or the data is wrong. The command exits with status 2."""


class MissingExtra(InputError):
    """Something can be read only once an optional library is installed."""


class RunError(RuntimeError):
    """The input was fine, but the run could not finish. The command exits with status 1."""


class Unwritable(RunError):
    """The store or an output cannot be written. This ends the run, and not just one arm."""


def reason(error: BaseException) -> str:
    """Say why something failed, in words that can follow the name of a file or an arm."""
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, MemoryError):
        return "it does not fit in memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def is_items_fault(error: BaseException) -> bool:
    """Tell whether a failure to read an item lies with its file, and not with the machine."""
    return isinstance(error, InputError) or getattr(error, "errno", None) in FILE_ERRORS


def as_run_error(error: Exception) -> Exception:
    """Return an error of softbow's own as it is, and any other as a RunError with its reason."""
    return error if isinstance(error, InputError | RunError) else RunError(reason(error))
