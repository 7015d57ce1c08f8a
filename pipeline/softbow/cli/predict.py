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
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    plugin: common.Plugins = None,
) -> None:
    """Label new images with a model.

    An image that cannot be read keeps its row, with no label.

    \b
    Example:
      softbow predict model new-photos one-more.jpg --out predictions.csv
    """
    from softbow.api.predict import Prediction

    prediction = Prediction(model, data, common.make_executor(store, workers, cluster, scheduler))
    prediction.write_labels(out, all_scores=all_scores)
    if str(out) != "-":
        common.print_line(f"Predictions: {out} ({prediction.summary()})")
