"""The options that several commands take, and what they do with them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from softbow.core.errors import RunError

if TYPE_CHECKING:
    from softbow.api.model_runner import ModelRunner
    from softbow.report.outcome import Outcome
    from softbow.report.tables import Tables
    from softbow.runtime.executor import Executor


def _load_plugins(files: list[Path] | None) -> list[Path]:
    for file in files or ():
        from softbow.core.plugins import load_file

        load_file(file)
    return files or []


Plugins = Annotated[
    list[Path] | None,
    Option(metavar="FILE", callback=_load_plugins, help="Your own methods. May be repeated."),
]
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
DryRun = Annotated[
    bool, Option("--dry-run", help="Say what is stored, and the time, disk and memory needed.")
]
Dashboard = Annotated[
    bool, Option("--dashboard", help="Serve Dask's dashboard on this machine while workers run.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the config. May be repeated."),
]
ModelDir = Annotated[Path, Argument(metavar="MODEL", help="The folder that train wrote.")]
Network = Annotated[
    Path | None, Option(metavar="DIR", help="Where the model's network is now, if it has moved.")
]
Sources = Annotated[
    list[str], Argument(metavar="DATA", help="Files, folders, lists of paths or CSV tables.")
]


def make_executor(
    store: Path | None,
    workers: int | None,
    cluster: Path | None,
    scheduler: str | None,
    dashboard: bool,
) -> "Executor":
    """Check the options that say where to keep work and where to compute."""
    from softbow.core.text import console
    from softbow.runtime.cluster.target import Target
    from softbow.runtime.executor import Executor
    from softbow.storage.store import open_store

    return Executor(
        open_store(store),
        Target(workers, cluster, scheduler, dashboard=dashboard),
        console(stderr=True),
    )


def print_line(text: object) -> None:
    """Print a line in which a user's names cannot drive the terminal."""
    from softbow.core.text import one_line

    print(one_line(str(text)))


def print_results(outcome: "Outcome", tables: "Tables", out: Path) -> None:
    """Print a run's scores and where its report is. A failed arm gives exit status 1."""
    from softbow.core.text import console
    from softbow.report.terminal import print_summary

    print_summary(outcome, tables, console())
    print_line(f"Report: {out / 'report.html'}")
    if failed := sum(row["status"] == "failed" for row in tables.summary_rows):
        raise RunError(f"{failed} of {len(tables.summary_rows)} arms failed. See the report.")


def print_model_results(outcome: "Outcome", out: Path) -> None:
    """Print one model's score, what there is to review, and where its report is."""
    from softbow.report.terminal import model_summary

    for line in ("", *model_summary(outcome, out), f"Report: {out / 'report.html'}"):
        print_line(line)


def open_model(model: Path, network: Path | None, *where: Any) -> "ModelRunner":
    """Open a model with the executor that `make_executor` makes."""
    from softbow.api.model_runner import ModelRunner

    return ModelRunner(model, make_executor(*where), network)
