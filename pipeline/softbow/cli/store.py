"""`softbow store ls`, `verify` and `prune`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, confirm

from softbow.cli import common
from softbow.core.errors import InputError, RunError


def store_commands() -> None:
    """List, check or free what runs have stored.

    \b
    Example:
      softbow store ls
    """


def ls(store: common.StoreDir = None, plugin: common.Plugins = None) -> None:
    """Show what is stored, with its size and parameters.

    \b
    Example:
      softbow store ls --store /scratch/softbow-store
    """
    _show(store, [], None)


def verify(store: common.StoreDir = None, plugin: common.Plugins = None) -> None:
    """Check every entry against its checksums. Damage gives exit status 1.

    \b
    Example:
      softbow store verify
    """
    from softbow.storage import maintenance
    from softbow.storage.store import open_store

    checked = list(maintenance.verify(open_store(store)))
    damaged = [error for error in checked if error]
    fix = " A run that needs one computes it again." if damaged else ""
    for line in (*damaged, f"{len(checked):,} entries checked, {len(damaged):,} damaged.{fix}"):
        common.print_line(line)
    raise Exit(bool(damaged))


def prune(
    stage: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this stage, as ls names it. May be repeated."),
    ] = None,
    older_than: Annotated[
        float | None, Option(metavar="DAYS", help="Only entries written this long ago or more.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be deleted.")] = False,
    yes: Annotated[bool, Option("--yes", help="Delete without asking.")] = False,
    store: common.StoreDir = None,
    plugin: common.Plugins = None,
) -> None:
    """Delete entries to free space. A run that needs them computes them again.

    \b
    Example:
      softbow store prune --stage encode --older-than 30
    """
    if older_than is not None and not older_than >= 0:
        raise InputError(f"--older-than is {older_than:g}. Give a number of days, 0 or more.")
    if not (entries := _show(store, stage or [], older_than or 0)) or dry_run:
        return
    question = f"Delete these from {entries[0].root}? (--yes does not ask)"
    if not yes and not confirm(question, err=True):
        raise RunError("Nothing was deleted.")
    for entry in entries:
        entry.discard()
    print("Deleted.")


def _show(store: Path | None, stages: list[str], days: float | None) -> list[Any]:
    """Print a row for the entries that share a stage and parameters, and return the entries."""
    from rich.filesize import decimal

    from softbow.core.text import console, plain_table
    from softbow.storage.maintenance import DAY, list_entries
    from softbow.storage.store import open_store

    listed, groups = list_entries(open_store(store), stages), defaultdict(list)
    for entry in (found := [e for e in listed if days is None or e.is_older_than(days)]):
        groups[entry.entry.stage, entry.about].append(entry)
    rows = []
    for (stage, about), group in groups.items():
        size, age = sum(e.size for e in group), min(e.age for e in group)
        rows.append([stage, len(group), decimal(size), f"{age / DAY:.1f}", about])
    if rows:
        console().print(plain_table(["Stage", "Entries", "Size", "Days", "Parameters"], rows))
    print(f"{len(found):,} entries, {decimal(sum(listed.size for listed in found))}")
    return [listed.entry for listed in found]
