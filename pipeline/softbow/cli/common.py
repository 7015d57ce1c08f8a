"""The options that several commands take, and what they do with them."""

from collections.abc import Callable
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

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
    str | None,
    Option(
        metavar="DIR|URL",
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
Labelled = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A folder with a folder for each class, a table, archives or shards. May be a URL.",
    ),
]
ReportDir = Annotated[Path, Option(metavar="DIR", help="The folder for the tables and the report.")]
Sources = Annotated[
    list[str],
    Argument(metavar="DATA", help="Files, folders, lists of paths, tables or shards. May be URLs."),
]


class Where(NamedTuple):
    """The options of every command that computes: where to keep work, and where to do it."""

    store: StoreDir = None
    workers: Workers = None
    cluster: Cluster = None
    scheduler: Scheduler = None
    dashboard: Dashboard = False
    plugin: Plugins = None

    def executor(self) -> "Executor":
        """Check the options, and make an executor that follows them."""
        from softbow.core.text import console
        from softbow.runtime.cluster.environment import use_one_heap
        from softbow.runtime.cluster.target import Target
        from softbow.runtime.executor import Executor
        from softbow.storage.store import open_store

        places, has_one_heap = (self.workers, self.cluster, self.scheduler), use_one_heap()
        target = Target(*places, dashboard=self.dashboard, may_fork=has_one_heap)
        return Executor(open_store(self.store), target, console(stderr=True))

    def open_model(self, model: Path, network: Path | None) -> "ModelRunner":
        """Open a model with such an executor."""
        from softbow.api.model_runner import ModelRunner

        return ModelRunner(model, self.executor(), network)


def computing(command: Callable[..., None]) -> Any:
    """Give a command the options of `Where`, which it receives as its first argument."""

    def with_options(**options: Any) -> None:
        command(Where(*map(options.pop, Where._fields)), **options)

    _, *own = signature(command).parameters.values()
    wrapper: Any = update_wrapper(with_options, command)
    wrapper.__signature__ = Signature([*own, *signature(Where).parameters.values()])
    return wrapper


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
