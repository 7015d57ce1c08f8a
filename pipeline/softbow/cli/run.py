"""`softbow run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common


def run(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A YAML file, or the name of a shipped config.")
    ],
    data: Annotated[str | None, Option(metavar="PATH", help="Replaces dataset.path.")] = None,
    overrides: common.Overrides = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the tables and the report.")
    ] = Path("softbow-results"),
    dry_run: common.DryRun = False,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Score every arm of a config, and write a report.

    \b
    Example:
      softbow run liu2011/scene15 --data scene15 --set codebook.size=4000
    """
    from softbow.api.running import run_sweep
    from softbow.cli.dry_run import print_plan
    from softbow.config.loading import load_config
    from softbow.planning.plan import Goal

    sweep = load_config(config, data=data, overrides=overrides)
    executor = common.make_executor(store, workers, cluster, scheduler, dashboard)
    if dry_run:
        print_plan(sweep, executor, Goal(), out)
    else:
        common.print_results(*run_sweep(sweep, executor, out), out)
