"""`softbow encode`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from softbow.cli import common


def encode(
    model: common.ModelDir,
    data: common.Sources,
    out: Annotated[
        Path, Option(metavar="DIR", help="The Zarr group to write: signatures, paths, labels.")
    ] = Path("signatures.zarr"),
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    plugin: common.Plugins = None,
) -> None:
    """Write the signature that a model gives each image.

    An image that cannot be read keeps its row, which is NaN.

    \b
    Example:
      softbow encode model photos --out signatures.zarr
    """
    from softbow.api.predict import Prediction

    prediction = Prediction(model, data, common.make_executor(store, workers, cluster, scheduler))
    prediction.write_signatures(out)
    common.print_line(f"Signatures: {out} ({prediction.summary()})")
