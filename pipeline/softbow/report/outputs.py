"""Every file that a run writes."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path

from softbow.core import version
from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.files import csv_lines
from softbow.report.folder import publish, stamped
from softbow.report.headline import headline
from softbow.report.listings import listings, result_files
from softbow.report.markup import latex, markdown
from softbow.report.outcome import Outcome
from softbow.report.page import page
from softbow.report.review import review
from softbow.report.scores import rank
from softbow.report.tables import Tables, tabulate


def write_outputs(
    outcome: Outcome, out: Path, model: AbstractContextManager[None] | None = None
) -> Tables:
    """Write a run's tables, report, config and record to `out`, replacing an earlier run's."""
    import yaml

    tables, rankings, versions = tabulate(outcome), rank(outcome), version.versions()
    paper = paper_table(outcome, rankings)
    readable = ([paper] if paper else []) + [
        arm_table(r, model=bool(outcome.method)) for r in rankings
    ]
    notes = fit_on_meanings(outcome)
    best = [(ranking, ranking.best) for ranking in rankings if ranking.best]
    reviews = {ranking.name: review(arm) for ranking, arm in best}
    headlines = {ranking.name: headline(arm, ranking.metric) for ranking, arm in best}
    config = yaml.safe_dump(outcome.config, sort_keys=False, allow_unicode=True)
    files: dict[str, Iterable[str]] = {
        "results.csv": csv_lines(tables.result_columns, map(dict.values, tables.result_rows)),
        "summary.csv": csv_lines(tables.summary_rows[0], map(dict.values, tables.summary_rows)),
        **listings(outcome.arms, rankings, reviews),
        "summary.md": [markdown(outcome.title, readable, notes)],
        "summary.tex": [latex(readable, notes)],
        "report.html": [page(outcome, rankings, headlines, reviews, config, versions)],
        "config.yaml": [stamped(config)],
        **result_files(outcome.arms),
    }
    record = {
        "versions": versions,
        "seconds": outcome.seconds,
        "stages": {name: asdict(tally) for name, tally in outcome.stages.items()},
        "notes": outcome.notes,
        "scores": {name: score._asdict() for name, score in headlines.items()},
    }
    publish(out, files, record, model)
    return tables
