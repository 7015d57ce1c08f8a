"""The failures that a user is told about in one line, with no traceback."""

import os
import re


class InputError(ValueError):
    """The config or the data is wrong. The command exits with status 2."""


class TooManyFolds(InputError):
    """The items can be split, but into no more than `folds` folds."""

    def __init__(self, asked: int, cause: str, fix: str, folds: int) -> None:
        super().__init__(asked, cause, fix, folds)
        self.asked, self.cause, self.fix, self.folds = asked, cause, fix, folds

    def __str__(self) -> str:
        return f"dataset.splits.folds is {self.asked}, but {self.cause}. {self.fix}"


def refuse_url(flag: str, path: str | os.PathLike[str]) -> None:
    """`Path` has folded the two slashes of a URL into one by now."""
    if re.match(r"[a-z][a-z0-9+]+:/", os.fspath(path)):
        raise InputError(f"{flag}: {path} looks like a URL. Give a path on a file system.")


class RunError(RuntimeError):
    """The input was fine, but the run could not finish. The command exits with status 1."""
