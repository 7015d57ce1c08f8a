"""The `softbow` command. Each subcommand imports what it needs, so `--help` appears at once."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, confirm

from softbow.errors import InputError, RunError
from softbow.version import __version__

if TYPE_CHECKING:
    from softbow.outcome import Outcome
    from softbow.report import Tables
    from softbow.workspace import Workspace

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
store_app = Typer(no_args_is_help=True, rich_markup_mode=None)

StoreDir = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Where finished work is kept. [default: $SOFTBOW_STORE, else softbow-store]",
    ),
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Local worker processes. [default: one for each CPU]")
]
Cluster = Annotated[
    Path | None, Option(metavar="FILE", help="Run the workers as the batch jobs of this file.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use the Dask cluster at this address.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the config. May be repeated."),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"softbow {__version__}")
        raise Exit


@app.callback()
def softbow(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Classify images with bags of visual words.

    \b
    Example:
      softbow train photos --out model
      softbow predict model new-photos --out predictions.csv
    """


@app.command()
def run(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A YAML file, or the name of a shipped config.")
    ],
    data: Annotated[str | None, Option(metavar="PATH", help="Replaces dataset.path.")] = None,
    overrides: Overrides = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the tables and the report.")
    ] = Path("softbow-results"),
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the arms, what is stored and what is needed.")
    ] = False,
    store: StoreDir = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
) -> None:
    """Score every arm of a config, and write a report.

    \b
    Example:
      softbow run liu2011/scene15 --data scene15 --set codebook.size=4000
    """
    from softbow.api import run_sweep
    from softbow.config.loading import load_config

    sweep = load_config(config, data=data, overrides=overrides)
    workspace = _workspace(store, workers, cluster, scheduler)
    if dry_run:
        from softbow.report import check_out
        from softbow.stages.dry_run import print_plan
        from softbow.terminal import console

        assert workspace.where is not None
        check_out(out, sweep.file)
        print_plan(sweep, workspace.store, workspace.where, console())
    else:
        _conclude(*run_sweep(sweep, workspace, out), out)


def _workspace(
    store: Path | None, workers: int | None, cluster: Path | None, scheduler: str | None
) -> "Workspace":
    from softbow.cluster import Where
    from softbow.storage.entries import default_store
    from softbow.terminal import console
    from softbow.workspace import Workspace

    where = Where(workers=workers, cluster=cluster, scheduler=scheduler)
    return Workspace(default_store(store), where, console(stderr=True))


def _conclude(outcome: "Outcome", tables: "Tables", out: Path) -> None:
    from softbow.report import print_summary
    from softbow.terminal import console

    print_summary(outcome, tables, console())
    print(f"Report: {out / 'report.html'}")
    if failed := sum(row["status"] == "failed" for row in tables.summary_rows):
        raise RunError(f"{failed} of {len(tables.summary_rows)} arms failed. See the report.")


def main() -> None:
    # A batch system ends a job with SIGTERM. Unwinding as from Ctrl-C cancels our own jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="softbow")
    except (InputError, RunError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
