"""`softbow demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from softbow.cli import common


def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the images, the tables and the report.")
    ] = Path("softbow-demo"),
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Compare kinds of assignment on sample images.

    \b
    Example:
      softbow demo
    """
    from softbow.api.running import run_sweep
    from softbow.config.loading import load_config
    from softbow.datasets.demo import write_images
    from softbow.report.folder import check_out

    executor = common.make_executor(store, workers, cluster, scheduler, dashboard)
    check_out(out)
    write_images(images := out / "demo-images")
    common.print_results(*run_sweep(load_config("demo", data=images), executor, out), out)
