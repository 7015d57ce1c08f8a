"""`softbow evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common


def evaluate(
    model: common.ModelDir,
    data: Annotated[
        str, Argument(metavar="DATA", help="A folder with a folder for each class, or a CSV table.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the tables and the report.")
    ] = Path("softbow-evaluation"),
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A key of the dataset. May be repeated."),
    ] = None,
    network: common.Network = None,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Score a model on labelled images, and write a report.

    \b
    Example:
      softbow evaluate model checked-photos --out evaluation
    """
    from softbow.api import evaluation

    with common.open_model(model, network, store, workers, cluster, scheduler, dashboard) as runner:
        outcome = evaluation.evaluate(runner, data, overrides or [], out)
    common.print_model_results(outcome, out)
