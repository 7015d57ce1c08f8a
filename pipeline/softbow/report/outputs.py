"""Every file that a run writes."""

from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path

from softbow.core import version
from softbow.report import painter
from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.figure_files import figure_files, table_files
from softbow.report.files import Content, csv_lines
from softbow.report.folder import publish, stamped
from softbow.report.headline import headline
from softbow.report.listings import listings, result_files
from softbow.report.markup import latex, markdown
from softbow.report.outcome import Outcome
from softbow.report.page import Page, compile_templates
from softbow.report.scores import rank
from softbow.report.significance import COLUMNS, compare
from softbow.report.tables import Tables, tabulate


def write_outputs(
    outcome: Outcome, out: Path, model: AbstractContextManager[None] | None = None
) -> Tables:
    """Write a run's tables, report, config and record to `out`, replacing an earlier run's."""
    import yaml

    tables, rankings, versions = tabulate(outcome), rank(outcome), version.versions()
    comparisons = compare(rankings, outcome.baseline)
    page = Page(outcome, rankings, comparisons)
    drawn = painter.submit(page.figures(), truetype=not outcome.is_of_model)
    paper = paper_table(outcome, rankings)
    readable = [paper] if paper else []
    readable += [arm_table(ranking, model=outcome.is_of_model) for ranking in rankings]
    readable += [comparison.table() for comparison in comparisons]
    notes = fit_on_meanings(outcome)
    best = [(ranking, ranking.best) for ranking in rankings if ranking.best]
    headlines = {ranking.name: headline(arm, ranking.metric) for ranking, arm in best}
    config = yaml.safe_dump(outcome.config, sort_keys=False, allow_unicode=True)
    compile_templates()  # The figures are still being drawn.
    figures, remarks = figure_files(page.figures(), rendered := drawn())
    svgs = {figure: svg for figure, (svg, _, _) in zip(page.figures(), rendered, strict=True)}
    outcome.notes += remarks
    files: dict[str, Content] = {
        "results.csv": csv_lines(tables.result_columns, map(dict.values, tables.result_rows)),
        "summary.csv": csv_lines(tables.summary_rows[0], map(dict.values, tables.summary_rows)),
        **listings(outcome.arms, rankings),
        "comparisons.csv": csv_lines(COLUMNS, (d for one in comparisons for d in one.differences)),
        "summary.md": [markdown(outcome.title, readable, notes)],
        "summary.tex": [latex(readable, notes)],
        "report.html": [page.html(svgs, headlines, config, versions)],
        "config.yaml": [stamped(config)],
        **result_files(outcome.arms),
        **figures,
        **table_files(readable + [one.precisions for one in page.details if one.precisions]),
    }
    record = {
        "versions": versions,
        "seconds": outcome.seconds,
        "stages": {name: asdict(tally) for name, tally in outcome.stages.items()},
        "notes": outcome.notes,
        "scores": {name: score._asdict() for name, score in headlines.items()},
        "store": outcome.store,
        "data": tables.origin["data"],
    }
    publish(out, files, record, model)
    return tables
