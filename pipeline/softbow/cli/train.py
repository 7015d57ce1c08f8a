"""`softbow train`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softbow.cli import common

DEFAULT_CONFIG = "presets/accurate"


def train(
    data: Annotated[
        str, Argument(metavar="DATA", help="A folder with a folder for each class, or a CSV table.")
    ],
    out: Annotated[
        Path, Option(metavar="MODEL", help="The folder for the model and its report.")
    ] = Path("softbow-model"),
    config: Annotated[
        str, Option(metavar="FILE|NAME", help="A YAML file, or the name of a shipped config.")
    ] = DEFAULT_CONFIG,
    arm: Annotated[
        str | None, Option(metavar="NAME", help="Which arm, if the config is a sweep.")
    ] = None,
    overrides: common.Overrides = None,
    include_test: Annotated[
        bool, Option("--include-test", help="After scoring, fit on the data's test part as well.")
    ] = False,
    dry_run: common.DryRun = False,
    store: common.StoreDir = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    scheduler: common.Scheduler = None,
    dashboard: common.Dashboard = False,
    plugin: common.Plugins = None,
) -> None:
    """Score a method on your images, then fit it and save the model.

    The score is from the data's own test part if it has one, and otherwise from cross-validation.

    \b
    Example:
      softbow train photos --out model --config presets/fast
    """
    from softbow.api import training
    from softbow.cli.dry_run import print_plan
    from softbow.descriptors.weights import INSTALL, is_installed
    from softbow.planning.plan import Goal

    executor = common.make_executor(store, workers, cluster, scheduler, dashboard)
    sweep = training.chosen_arm(config, arm, data, overrides or [])
    keep_splits = any(text.startswith("dataset.splits") for text in overrides or [])
    goal = Goal(model=True, include_test=include_test, keep_splits=keep_splits)
    if dry_run:
        print_plan(sweep, executor, goal, out)
        return
    outcome = training.train(sweep, executor, goal, out)
    if config == DEFAULT_CONFIG and not is_installed():
        advice = f"For photos, --config presets/deep is usually more accurate. It needs: {INSTALL}"
        print(advice, file=sys.stderr)
    common.print_model_results(outcome, out)
    command = "encode" if sweep.arm(None).classifier.needs == "nothing" else "predict"
    plugins = (f"--plugin={file}" for file in plugin or ())
    common.print_line(f"Model: {out}")
    common.print_line(f"Next: {shlex.join(['softbow', command, str(out), 'NEW-IMAGES', *plugins])}")
