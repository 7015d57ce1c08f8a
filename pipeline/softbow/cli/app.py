"""The `softbow` command. Each subcommand imports what it needs, so `--help` appears at once."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, confirm

from softbow.core.errors import InputError, RunError
from softbow.core.version import __version__

if TYPE_CHECKING:
    from softbow.api.workspace import Workspace
    from softbow.report import Tables
    from softbow.report.outcome import Outcome

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # Typer imports pydantic to check a group's unset flag, which doubles the wait for help.
        "default_map": {"help": False, "store": {"help": False}},
    },
)
store_app = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(store_app, name="store")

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
ModelDir = Annotated[Path, Argument(metavar="MODEL", help="The folder that train wrote.")]
Sources = Annotated[
    list[str], Argument(metavar="DATA", help="Files, folders, lists of paths or CSV tables.")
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
def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the images, the tables and the report.")
    ] = Path("softbow-demo"),
    store: StoreDir = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare three kinds of assignment on sample images.

    \b
    Example:
      softbow demo
    """
    from softbow.api.running import run_sweep
    from softbow.config.loading import load_config
    from softbow.datasets.demo import write_images
    from softbow.report import check_out

    workspace = _workspace(store, workers, cluster, scheduler)
    check_out(out)
    write_images(images := out / "demo-images")
    _conclude(*run_sweep(load_config("demo", data=images), workspace, out), out)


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
    from softbow.api.running import run_sweep
    from softbow.config.loading import load_config

    sweep = load_config(config, data=data, overrides=overrides)
    workspace = _workspace(store, workers, cluster, scheduler)
    if dry_run:
        from softbow.core.text import console
        from softbow.planning.dry_run import print_plan
        from softbow.report import check_out

        assert workspace.where is not None
        check_out(out, sweep.file)
        print_plan(sweep, workspace.store, workspace.where, console())
    else:
        _conclude(*run_sweep(sweep, workspace, out), out)


@app.command()
def train(
    data: Annotated[
        str, Argument(metavar="DATA", help="A folder with a folder for each class, or a CSV table.")
    ],
    out: Annotated[
        Path, Option(metavar="MODEL", help="The folder for the model and its report.")
    ] = Path("softbow-model"),
    config: Annotated[
        str, Option(metavar="FILE|NAME", help="A YAML file, or the name of a shipped config.")
    ] = "presets/accurate",
    arm: Annotated[
        str | None, Option(metavar="NAME", help="Which arm, if the config is a sweep.")
    ] = None,
    overrides: Overrides = None,
    include_test: Annotated[
        bool, Option("--include-test", help="After scoring, fit on the data's test part as well.")
    ] = False,
    store: StoreDir = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
) -> None:
    """Score a method on your images, then fit it and save the model.

    The score is from the data's own test part if it has one, and otherwise from cross-validation.

    \b
    Example:
      softbow train photos --out model --config presets/fast
    """
    from softbow.api import training

    workspace = _workspace(store, workers, cluster, scheduler)
    sweep = training.chosen_arm(config, arm, data, overrides or [])
    keep_splits = any(text.startswith("dataset.splits") for text in overrides or [])
    scored = training.train(
        sweep, workspace, out, include_test=include_test, keep_splits=keep_splits
    )
    _conclude(*scored, out)
    print(f"Model: {out}")


@app.command()
def predict(
    model: ModelDir,
    data: Sources,
    out: Annotated[
        Path, Option(metavar="FILE", help="The CSV file to write: path, label, score.")
    ] = Path("predictions.csv"),
    all_scores: Annotated[
        bool, Option("--all-scores", help="Add a column score.<class> for every class.")
    ] = False,
    store: StoreDir = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
) -> None:
    """Label new images with a model.

    An image that cannot be read keeps its row, with no label.

    \b
    Example:
      softbow predict model new-photos one-more.jpg --out predictions.csv
    """
    from softbow.api import predict as applying

    workspace = _workspace(store, workers, cluster, scheduler)
    tally = applying.predict(model, data, out, workspace, all_scores=all_scores)
    print(f"Predictions: {out} ({tally})")


@app.command()
def encode(
    model: ModelDir,
    data: Sources,
    out: Annotated[
        Path, Option(metavar="DIR", help="The Zarr group to write: signatures, paths, labels.")
    ] = Path("signatures.zarr"),
    store: StoreDir = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
) -> None:
    """Write the signature that a model gives each image.

    An image that cannot be read keeps its row, which is NaN.

    \b
    Example:
      softbow encode model photos --out signatures.zarr
    """
    from softbow.api import predict as applying

    tally = applying.encode(model, data, out, _workspace(store, workers, cluster, scheduler))
    print(f"Signatures: {out} ({tally})")


@store_app.callback()
def store_commands() -> None:
    """List, check or free what runs have stored.

    \b
    Example:
      softbow store ls
    """


@store_app.command()
def ls(store: StoreDir = None) -> None:
    """Show what is stored, with its size and parameters.

    \b
    Example:
      softbow store ls --store /scratch/softbow-store
    """
    from softbow.core.text import console
    from softbow.storage.maintenance import list_entries
    from softbow.storage.store import default_store

    list_entries(default_store(store), console())


@store_app.command()
def verify(store: StoreDir = None) -> None:
    """Check every entry against its checksums. Damage gives exit status 1.

    \b
    Example:
      softbow store verify
    """
    from softbow.core.text import console
    from softbow.storage import maintenance
    from softbow.storage.store import default_store

    if maintenance.verify(default_store(store), console()):
        raise Exit(1)


@store_app.command()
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
    store: StoreDir = None,
) -> None:
    """Delete entries to free space. A run that needs them computes them again.

    \b
    Example:
      softbow store prune --stage encode --older-than 30
    """
    from softbow.core.text import console
    from softbow.storage import maintenance
    from softbow.storage.store import default_store

    if older_than is not None and not older_than >= 0:
        raise InputError(f"--older-than is {older_than:g}. Give a number of days, 0 or more.")
    opened = default_store(store)
    selection = maintenance.select(opened, stage or [], older_than)
    maintenance.describe(selection, console())
    if dry_run or not selection:
        return
    if not yes and not confirm(f"Delete these from {opened.root}? (--yes does not ask)", err=True):
        raise RunError("Nothing was deleted.")
    maintenance.delete(opened, selection)
    print("Deleted.")


def _workspace(
    store: Path | None, workers: int | None, cluster: Path | None, scheduler: str | None
) -> "Workspace":
    from softbow.api.workspace import Workspace
    from softbow.core.text import console
    from softbow.runtime.cluster import Target
    from softbow.storage.store import default_store

    where = Target(workers=workers, cluster=cluster, scheduler=scheduler)
    return Workspace(default_store(store), where, console(stderr=True))


def _conclude(outcome: "Outcome", tables: "Tables", out: Path) -> None:
    from softbow.core.text import console
    from softbow.report import print_summary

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
