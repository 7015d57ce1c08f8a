"""The summary that ends a run in the terminal."""

from rich.console import Console
from rich.text import Text

from softbow.core.text import one_line, plain_table
from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.outcome import Outcome
from softbow.report.scores import rank
from softbow.report.tables import Tables


def print_summary(outcome: Outcome, tables: Tables, console: Console) -> None:
    """Print the scores beside any published ones, which fit_on was used, and what failed."""
    rankings = rank(outcome)
    paper = paper_table(outcome, rankings)
    for table in [paper] if paper else [arm_table(ranking, brief=True) for ranking in rankings]:
        rows = [[Text(one_line(c.text), "bold green" * c.best) for c in row] for row in table.rows]
        console.print(Text(f"\n{one_line(table.title)}", "bold"))
        console.print(plain_table(table.header, rows))
    console.print()
    for meaning in fit_on_meanings(outcome):
        console.print(Text(meaning, "dim"))
    for summary in tables.summary_rows:
        if summary["status"] == "failed":
            line = one_line(f"{summary['arm']} failed: {summary['error']}")
            console.print(Text(line, "red"), soft_wrap=True)
