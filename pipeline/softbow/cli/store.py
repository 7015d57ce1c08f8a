"""`softbow store ls`, `verify` and `prune`."""

from collections import defaultdict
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


def ls(
    everything: Annotated[
        bool, Option("--all", help="List the entries by their parameters, and not as totals.")
    ] = False,
    store: common.StoreDir = None,
    plugin: common.Plugins = None,
) -> None:
    """Show how much is stored for each dataset and stage.

    \b
    Example:
      softbow store ls --store /scratch/softbow-store
    """
    _show(store, [], None, [], everything)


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
    dataset: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this dataset, as ls names it. May be repeated."),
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
    if not (entries := _show(store, stage or [], older_than or 0, dataset or [], False)) or dry_run:
        return
    question = f"Delete these from {entries[0].root}? (--yes does not ask)"
    if not yes and not confirm(question, err=True):
        raise RunError("Nothing was deleted.")
    from softbow.storage.store import discard

    discard(entries)
    print("Deleted.")


def _show(
    store: str | None, stages: list[str], days: float | None, datasets: list[str], detailed: bool
) -> list[Any]:
    """Print a row for each dataset and stage, or for each set of parameters. Return the entries."""
    from rich.filesize import decimal

    from softbow.core.text import console, plain_table, suggestion
    from softbow.storage.maintenance import DAY, list_entries
    from softbow.storage.store import open_store

    listed, groups = list(list_entries(open_store(store), stages)), defaultdict(list)
    known = sorted({e.dataset for e in listed} - {""})
    wanted = [d.replace(", ", " ") for d in datasets]
    for name in (name for name in wanted if name not in known):
        fix = suggestion(name, known) if known else "See softbow store ls."
        raise InputError(f'--dataset: nothing is stored for "{name}". {fix}')
    listed = [e for e in listed if e.dataset in wanted or not wanted]
    chosen = [e for e in listed if days is None or e.is_older_than(days)]
    for e in sorted(chosen, key=lambda e: e.dataset):
        groups[e.dataset or "(none)", e.entry.stage, *[e.about] * detailed].append(e)
    rows = []
    for (name, stage, *about), group in groups.items():
        size, age = sum(e.size for e in group), min(e.age for e in group)
        rows.append([name, stage, len(group), decimal(size), f"{age / DAY:.1f}", *about])
    if rows:
        header = ["Dataset", "Stage", "Entries", "Size", "Days", *["Parameters"] * detailed]
        console().print(plain_table(header, rows))
    print(f"{len(chosen):,} entries, {decimal(sum(listed.size for listed in chosen))}")
    return [listed.entry for listed in chosen]
