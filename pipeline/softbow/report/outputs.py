"""Every file that a run writes."""

import platform
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path

from softbow.core.version import __version__
from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.files import csv_lines
from softbow.report.folder import publish, stamped
from softbow.report.listings import listings, result_files
from softbow.report.markup import latex, markdown
from softbow.report.outcome import Outcome
from softbow.report.page import page
from softbow.report.scores import rank
from softbow.report.tables import Tables, tabulate

LIBRARIES = (
    "dask",
    "distributed",
    "numba",
    "numpy",
    "opencv-python-headless",
    "scikit-learn",
    "scipy",
    "zarr",
)


def write_outputs(
    outcome: Outcome, out: Path, model: AbstractContextManager[None] | None = None
) -> Tables:
    """Write a run's tables, report, config and record to `out`, replacing an earlier run's."""
    import yaml

    tables, rankings, versions = tabulate(outcome), rank(outcome), _versions()
    paper = paper_table(outcome, rankings)
    readable = ([paper] if paper else []) + [arm_table(ranking) for ranking in rankings]
    notes = fit_on_meanings(outcome)
    config = yaml.safe_dump(outcome.config, sort_keys=False, allow_unicode=True)
    files: dict[str, Iterable[str]] = {
        "results.csv": csv_lines(tables.result_columns, map(dict.values, tables.result_rows)),
        "summary.csv": csv_lines(tables.summary_rows[0], map(dict.values, tables.summary_rows)),
        **listings(outcome.arms, rankings),
        "summary.md": [markdown(outcome.title, readable, notes)],
        "summary.tex": [latex(readable, notes)],
        "report.html": [page(outcome, rankings, config, versions)],
        "config.yaml": [stamped(config)],
        **result_files(outcome.arms),
    }
    record = {
        "versions": versions,
        "seconds": outcome.seconds,
        "stages": {name: asdict(tally) for name, tally in outcome.stages.items()},
        "notes": outcome.notes,
    }
    publish(out, files, record, model)
    return tables


def _versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {"softbow": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # conda and opencv-python name some differently.
            versions[name] = version(name)
    return versions
