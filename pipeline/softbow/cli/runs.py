"""The commands that run a config, and the one that lists the shipped configs."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common
from softbow.config.shipped import find_config, shipped_configs
from softbow.core.errors import InputError
from softbow.report import painter

DEFAULT_CONFIG = "presets/accurate"
LISTING_KEY = re.compile(r"\s*dataset\.(kind|root|encoding|classes|exclude|\w+_column)\b")
"""The keys that say how to list the data, which the table that label.html saves does not need."""

Config = Annotated[
    str, Option(metavar="FILE|NAME", help="A YAML file, or the name of a shipped config.")
]


@common.computing
def demo(
    where: common.Where,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the images, the tables and the report.")
    ] = Path("softbow-demo"),
) -> None:
    """Compare kinds of assignment on sample images.

    \b
    Example:
      softbow demo
    """
    painter.start()
    from softbow.api.running import run_sweep
    from softbow.config.loading import load_config
    from softbow.datasets.demo import write_images
    from softbow.report.folder import check_out

    executor = where.executor()
    check_out(out)
    write_images(images := out / "demo-images")
    common.print_results(*run_sweep(load_config("demo", data=images), executor, out), out)


@common.computing
def suggest(
    where: common.Where,
    data: Annotated[
        str, Argument(metavar="DATA", help="A folder of images, or a table with some labels.")
    ],
    count: Annotated[
        int, Option(metavar="N", min=1, max=2000, help="How many images to suggest.")
    ] = 30,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the page and the table.")
    ] = Path("softbow-suggestions"),
    config: Config = DEFAULT_CONFIG,
    overrides: common.Overrides = None,
) -> None:
    """Choose the images to label next, and write a page to label them on.

    With no labels, they are typical images that cover the collection. With some, they are those
    that are unlike the labelled ones, or that a model is unsure of.

    \b
    Example:
      softbow suggest photos --count 30 --out round1 --config presets/deep
    """
    from softbow.api.suggest import PAGE, TABLE, suggest
    from softbow.config.loading import load_config
    from softbow.report.labelling import LABELS

    executor, sweep = where.executor(), load_config(config, data=data, overrides=overrides)
    if len(sweep.arms) > 1:
        raise InputError(f"{config} has {len(sweep.arms)} arms. Choose one with --set AXIS=LABEL.")
    # The commands must work in whatever folder the browser saves to.
    options = ["--config", os.path.abspath(config) if os.path.isfile(config) else config]
    options += (f"--set={text}" for text in overrides or () if not LISTING_KEY.match(text))
    options += (f"--plugin={file.absolute()}" for file in where.plugin or ())
    options += ["--store", str(executor.store.root)]
    steps = (
        ["train", LABELS, "--out", "model"],
        ["suggest", LABELS, f"--count={count}", "--out", str(out.absolute())],
    )
    commands = [shlex.join(["softbow", *step, *options]) for step in steps]
    written = suggest(sweep, executor, count, out, commands)
    _advise_deep(config)
    for line in (
        f"Suggestions: {out / TABLE} ({written:,})",
        f"Next: open {out / PAGE} in a browser, label the images, and save {LABELS}.",
        "In its folder, train a model or ask for more:",
        *(f"  {command}" for command in commands),
    ):
        common.print_line(line)


@common.computing
def train(
    where: common.Where,
    data: common.Labelled,
    out: Annotated[
        Path, Option(metavar="MODEL", help="The folder for the model and its report.")
    ] = Path("softbow-model"),
    config: Config = DEFAULT_CONFIG,
    arm: Annotated[
        str | None, Option(metavar="NAME", help="Which arm, if the config is a sweep.")
    ] = None,
    overrides: common.Overrides = None,
    include_test: Annotated[
        bool, Option("--include-test", help="After scoring, fit on the data's test part as well.")
    ] = False,
    dry_run: common.DryRun = False,
) -> None:
    """Score a method on your images, then fit it and save the model.

    The score is from the data's own test part if it has one, and otherwise from cross-validation.

    \b
    Example:
      softbow train photos --out model --config presets/fast
    """
    painter.start()
    from softbow.api import training
    from softbow.cli.dry_run import print_plan
    from softbow.planning.plan import Goal

    executor = where.executor()
    sweep = training.chosen_arm(config, arm, data, overrides or [])
    goal = Goal(model=True, include_test=include_test)
    if dry_run:
        print_plan(sweep, executor, goal, out)
        return
    outcome = training.train(sweep, executor, goal, out)
    _advise_deep(config)
    common.print_model_results(outcome, out)
    command = "predict" if sweep.arm(None).supervised else "encode"
    plugins = (f"--plugin={file}" for file in where.plugin or ())
    common.print_line(f"Model: {out}")
    common.print_line(f"Next: {shlex.join(['softbow', command, str(out), 'NEW-IMAGES', *plugins])}")


@common.computing
def run(
    where: common.Where,
    configs: Annotated[
        list[str], Argument(metavar="CONFIG...", help="YAML files, or names of shipped configs.")
    ],
    data: Annotated[str | None, Option(metavar="PATH", help="Replaces dataset.path.")] = None,
    overrides: common.Overrides = None,
    out: common.ReportDir = Path("softbow-results"),
    dry_run: common.DryRun = False,
) -> None:
    """Score every arm of a config, and write a report.

    Several configs are compared on the splits of the first.

    \b
    Example:
      softbow run liu2011/scene15 --data scene15 --set codebook.size=4000
      softbow run presets/fast presets/accurate presets/deep --data photos
    """
    painter.start()
    from softbow.api.running import run_sweep
    from softbow.cli.dry_run import print_plan
    from softbow.config.comparing import load_configs
    from softbow.planning.plan import Goal

    sweep = load_configs(configs, data, overrides or [])
    executor = where.executor()
    if dry_run:
        print_plan(sweep, executor, Goal(), out)
    else:
        common.print_results(*run_sweep(sweep, executor, out), out)


def _advise_deep(config: str) -> None:
    from softbow.descriptors.weights import INSTALL, is_installed

    if config == DEFAULT_CONFIG and not is_installed():
        advice = f"For photos, --config presets/deep is usually more accurate. It needs: {INSTALL}"
        print(advice, file=sys.stderr)


def configs(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this config.")] = None,
    plugin: common.Plugins = None,
) -> None:
    """List the shipped configs, or print one.

    To build on one, start your own file with a line such as: extends: liu2011/scene15

    \b
    Example:
      softbow configs liu2011/scene15
    """
    if name:
        print(find_config(name)[0].read_text(encoding="utf-8"), end="")
        return
    shipped = shipped_configs()
    for name, file in shipped.items():
        line = file.read_text(encoding="utf-8").partition("\n")[0]
        print(name.ljust(max(map(len, shipped))), line.removeprefix("#"))
