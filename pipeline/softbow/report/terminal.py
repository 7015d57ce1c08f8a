"""The summary that ends a run in the terminal."""

from typing import TYPE_CHECKING

from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.markup import one_line
from softbow.report.outcome import Outcome
from softbow.report.scores import rank
from softbow.report.tables import Tables

if TYPE_CHECKING:
    from rich.console import Console


def print_summary(outcome: Outcome, tables: Tables, console: "Console") -> None:
    """Print the scores beside any published ones, which fit_on was used, and what failed."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    rankings = rank(outcome)
    paper = paper_table(outcome, rankings)
    for table in [paper] if paper else [arm_table(ranking, brief=True) for ranking in rankings]:
        view = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for number, name in enumerate(table.header):
            # Fold, since an ellipsis would hide digits or what tells two arms apart.
            view.add_column(
                Text(one_line(name)),
                justify="right" if number else "left",
                overflow="fold",
                style="dim" if name == "Published" else None,
            )
        for row in table.rows:
            view.add_row(*(Text(one_line(c.text), "bold green" if c.best else "") for c in row))
        console.print(Text(f"\n{one_line(table.title)}", "bold"))
        console.print(view)
    console.print()
    for meaning in fit_on_meanings(outcome):
        console.print(Text(meaning, "dim"))
    for summary in tables.summary_rows:
        if summary["status"] == "failed":
            line = one_line(f"{summary['arm']} failed: {summary['error']}")
            console.print(Text(line, "red"), soft_wrap=True)
