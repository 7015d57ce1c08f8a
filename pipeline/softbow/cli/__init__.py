"""The `softbow` command."""

from softbow.cli.app import main

__all__ = ["main"]
