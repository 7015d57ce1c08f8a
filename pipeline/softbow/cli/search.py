"""`softbow search`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common


def search(
    model: common.ModelDir,
    collection: Annotated[
        str, Argument(metavar="COLLECTION", help="A folder or a table, or what encode wrote.")
    ],
    queries: Annotated[list[str], Argument(metavar="QUERY", help="Files, folders or tables.")],
    out: Annotated[
        Path, Option(metavar="FILE", help="The CSV file to write. A page is written beside it.")
    ] = Path("matches.csv"),
    top: Annotated[int, Option(metavar="N", min=1, help="How many to find for each query.")] = 5,
    network: common.Network = None,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Find the images of a collection that are most like each query.

    \b
    Example:
      softbow search model photos one.jpg two.jpg --out matches.csv
    """
    from softbow.api.search import search

    with common.open_model(model, network, store, workers, cluster, scheduler, dashboard) as runner:
        sheet = search(runner, collection, queries, out, top)
    common.print_line(f"Matches: {out} ({runner.summary})")
    common.print_line(f"Contact sheet: {sheet}")
