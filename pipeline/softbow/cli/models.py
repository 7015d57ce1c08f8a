"""The commands that take a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common
from softbow.core.errors import InputError
from softbow.report import painter


@common.computing
def predict(
    where: common.Where,
    model: common.ModelDir,
    data: common.Sources,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The CSV file to write, or - for standard output. [default: predictions.csv]",
        ),
    ] = None,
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
    by_group: Annotated[
        bool, Option("--by-group", help="A row for each group of a table, or for each tiled image.")
    ] = False,
    network: common.Network = None,
) -> None:
    """Label new images with a model.

    The column flag marks what a person should look at: uncertain, unfamiliar, blank or unreadable.
    With - as DATA, it reads a path from each line of standard input, and prints its row at once.

    \b
    Example:
      softbow predict model new-photos one-more.jpg --out predictions.csv
      softbow predict model scene.tif --tile 256 --stride 128 --map maps
      find line -name '*.png' | softbow predict model -
    """
    if tile is None and (stride or maps):
        raise InputError(f"{'--map' if maps else '--stride'} needs --tile, the side of a tile.")
    if by_group and (maps or all_scores):
        raise InputError("--by-group cannot go with --map or --all-scores. Run each by itself.")
    if "-" in data:
        if data[1:] or maps or by_group or where.workers or where.cluster or where.scheduler:
            raise InputError(
                "Paths from standard input are labelled one by one, in this process. Leave out "
                "other DATA, --map, --by-group, --workers, --cluster and --scheduler."
            )
        from softbow.api.stream import stream

        return stream(where.open_model(model, network), out or Path("-"), all_scores, tile, stride)
    from softbow.api.predict import predict

    out = out or Path("predictions.csv")
    with where.open_model(model, network) as runner:
        summary = predict(
            runner,
            data,
            out,
            all_scores=all_scores,
            tile=tile,
            stride=stride,
            maps=maps,
            by_group=by_group,
        )
    if str(out) != "-":
        common.print_line(f"Predictions: {out} ({summary})")
        if maps:
            common.print_line(f"Maps: {maps}")


@common.computing
def evaluate(
    where: common.Where,
    model: common.ModelDir,
    data: common.Labelled,
    out: common.ReportDir = Path("softbow-evaluation"),
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A key of the dataset. May be repeated."),
    ] = None,
    network: common.Network = None,
) -> None:
    """Score a model on labelled images, and write a report.

    \b
    Example:
      softbow evaluate model checked-photos --out evaluation
    """
    painter.start()
    from softbow.api import evaluation

    with where.open_model(model, network) as runner:
        outcome = evaluation.evaluate(runner, data, overrides or [], out)
    common.print_model_results(outcome, out)


@common.computing
def explain(
    where: common.Where,
    model: common.ModelDir,
    data: common.Sources,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the page and the heat maps.")
    ] = Path("softbow-explanations"),
    network: common.Network = None,
) -> None:
    """Show why a model gives each image its label.

    The page has the likeliest classes, a heat map of the evidence, and similar training images.

    \b
    Example:
      softbow explain model new-photos --out why
    """
    from softbow.api.explain import explain

    with where.open_model(model, network) as runner:
        summary = explain(runner, data, out)
    common.print_line(f"Report: {out / 'report.html'} ({summary})")


@common.computing
def search(
    where: common.Where,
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
) -> None:
    """Find the images of a collection that are most like each query.

    \b
    Example:
      softbow search model photos one.jpg two.jpg --out matches.csv
    """
    from softbow.api.search import search

    with where.open_model(model, network) as runner:
        sheet = search(runner, collection, queries, out, top)
    common.print_line(f"Matches: {out} ({runner.summary})")
    common.print_line(f"Contact sheet: {sheet}")


@common.computing
def encode(
    where: common.Where,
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
) -> None:
    """Write the signature that a model gives each image.

    An image that cannot be read keeps its row, which is NaN.

    \b
    Example:
      softbow encode model photos --out signatures.zarr
    """
    from softbow.api.encode import encode

    with where.open_model(model, network) as runner:
        summary = encode(runner, data, out, dimensions)
    common.print_line(f"Signatures: {out} ({summary})")


def info(
    model: common.ModelDir, network: common.Network = None, plugin: common.Plugins = None
) -> None:
    """Show a model's classes, score, method and versions.

    \b
    Example:
      softbow info model
    """
    from softbow.api.model import load
    from softbow.report.headline import Headline

    facts = load(model, network).info()
    score = "none was saved. softbow evaluate measures one."
    if saved := facts["score"]:
        score = f"{Headline(*(saved[key] for key in Headline._fields))}, {saved['method']}"
    versions = (f"{name} {version}" for name, version in facts["versions"].items())
    for line in (
        f"Classes ({len(facts['classes']):,}): {', '.join(facts['classes'])}",
        f"Score: {score}",
        f"Probabilities: {'calibrated' if facts['calibrated'] else 'none'}",
        *(f"{name[0].upper()}{name[1:]}: {text}" for name, text in facts["rules"].items()),
        "Method:",
        *(f"  {step}: {text}" for step, text in facts["method"].items()),
        f"Versions: {', '.join(versions)}",
    ):
        common.print_line(line)
