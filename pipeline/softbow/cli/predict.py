"""`softbow predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from softbow.cli import common


def predict(
    model: common.ModelDir,
    data: common.Sources,
    out: Annotated[
        Path, Option(metavar="FILE", help="The CSV file to write, or - for standard output.")
    ] = Path("predictions.csv"),
    all_scores: Annotated[
        bool, Option("--all-scores", help="Add a column score.<class> for every class.")
    ] = False,
    tile: Annotated[
        int | None, Option(metavar="N", min=1, help="Label each image in tiles of N by N pixels.")
    ] = None,
    stride: Annotated[
        int | None, Option(metavar="N", min=1, help="The step between tiles. [default: their side]")
    ] = None,
    maps: Annotated[
        Path | None,
        Option("--map", metavar="DIR", help="Write a picture and rasters of the tiles."),
    ] = None,
    network: common.Network = None,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Label new images with a model.

    The column flag marks what a person should look at: uncertain, unfamiliar, blank or unreadable.

    \b
    Example:
      softbow predict model new-photos one-more.jpg --out predictions.csv
      softbow predict model scene.tif --tile 256 --stride 128 --map maps
    """
    from softbow.api.predict import predict

    with common.open_model(model, network, store, workers, cluster, scheduler, dashboard) as runner:
        summary = predict(
            runner, data, out, all_scores=all_scores, tile=tile, stride=stride, maps=maps
        )
    if str(out) != "-":
        common.print_line(f"Predictions: {out} ({summary})")
        if maps:
            common.print_line(f"Maps: {maps}")
