"""`softbow explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from softbow.cli import common


def explain(
    model: common.ModelDir,
    data: common.Sources,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the page and the heat maps.")
    ] = Path("softbow-explanations"),
    network: common.Network = None,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Show why a model gives each image its label.

    The page has the likeliest classes, a heat map of the evidence, and similar training images.

    \b
    Example:
      softbow explain model new-photos --out why
    """
    from softbow.api.explain import explain

    with common.open_model(model, network, store, workers, cluster, scheduler, dashboard) as runner:
        summary = explain(runner, data, out)
    common.print_line(f"Report: {out / 'report.html'} ({summary})")
