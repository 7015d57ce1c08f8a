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
    dimensions: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=3072, help="Write compact signatures of N values, to search."
        ),
    ] = None,
    network: common.Network = None,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Write the signature that a model gives each image.

    An image that cannot be read keeps its row, which is NaN.

    \b
    Example:
      softbow encode model photos --out signatures.zarr
    """
    from softbow.api.encode import encode

    with common.open_model(model, network, store, workers, cluster, scheduler, dashboard) as runner:
        summary = encode(runner, data, out, dimensions)
    common.print_line(f"Signatures: {out} ({summary})")
