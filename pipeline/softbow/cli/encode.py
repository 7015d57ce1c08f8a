"""`softbow encode`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from softbow.cli import common
from softbow.cli.common import (
    Cluster,
    ModelDir,
    Plugins,
    Scheduler,
    Sources,
    StoreDir,
    Workers,
)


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
    plugin: Plugins = None,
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
    print(f"Signatures: {out} ({prediction.summary()})")
