"""The summary that ends a run in the terminal."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from softbow.core.text import counted, one_line, plain_table
from softbow.report import operating_points
from softbow.report.classes import class_scores, confusions
from softbow.report.comparison import arm_table, fit_on_meanings, paper_table
from softbow.report.headline import group_headline, headline, without_leaks
from softbow.report.listings import duplicates_summary
from softbow.report.outcome import Outcome
from softbow.report.scores import at_full_size, mean, rank
from softbow.report.significance import compare
from softbow.report.tables import Tables

HEADLINES, WEAKEST, DIFFERENCES = 6, 3, 12


def print_summary(outcome: Outcome, tables: Tables, console: Console) -> None:
    """Print the scores beside any published ones, which fit_on was used, and what failed."""
    rankings = rank(outcome)
    paper = paper_table(outcome, rankings)
    shown = [paper] if paper else [arm_table(ranking, brief=True) for ranking in rankings]
    differences = [comparison.table() for comparison in compare(rankings, outcome.baseline)]
    for table in shown + differences * (sum(len(t.rows) for t in differences) <= DIFFERENCES):
        rows = [[Text(one_line(c.text), "bold green" * c.best) for c in row] for row in table.rows]
        console.print(Text(f"\n{one_line(table.title)}", "bold"))
        console.print(plain_table(table.header, rows))
    console.print()
    for ranking in (ranking for ranking in at_full_size(rankings)[:HEADLINES] if ranking.best):
        assert ranking.best is not None
        whose = ranking.name + f", {ranking.best.name}" * (len(ranking.arms) > 1)
        line = f"{whose}: {headline(ranking.best, ranking.metric)}. {without_leaks(ranking.best)}"
        console.print(one_line(line.rstrip()), soft_wrap=True)
    for meaning in fit_on_meanings(outcome):
        console.print(Text(meaning, "dim"))
    for summary in tables.summary_rows:
        if summary["status"] == "failed":
            line = one_line(f"{summary['arm']} failed: {summary['error']}")
            console.print(Text(line, "red"), soft_wrap=True)


def model_summary(outcome: Outcome, out: Path) -> list[str]:
    """Say how one model scored, which classes are weakest, and what there is to review."""
    [ranking] = rank(outcome)
    lines, issues, dataset = [], [], ranking.dataset
    if arm := ranking.best:
        lines.append(f"{headline(arm, ranking.metric)}, {outcome.scored_by}.")
        lines += filter(None, [without_leaks(arm)])
        if arm.recalled or arm.is_one_class:
            lines += (operating_points.sentence(arm, label) for label in arm.key_classes())
        if arm.groups:
            lines.append(f"{group_headline(arm.groups)} See {out / 'groups.csv'}")
        if (top5 := mean(arm, "top5_accuracy")) is not None:
            lines.append(f"Top-5 accuracy {100 * top5:.1f}%.")
        scores = class_scores(arm, confusions(arm))[:WEAKEST]
        values = {s.name: s.average_precision if dataset.multilabel else s.recall for s in scores}
        weakest = [f"{name} ({value:.0%})" for name, value in values.items() if value < 1]
        if weakest and not arm.is_one_class:
            lines.append(f"Weakest classes: {', '.join(weakest)}")
        if arm.review and (doubted := int(arm.review.doubtful.sum())):
            issues.append(f"{counted(doubted, 'doubtful label')}, in {out / 'label_issues.csv'}")
    lines += outcome.caveats
    if dataset.duplicates:
        issues.append(f"{duplicates_summary(dataset)}, in {out / 'duplicates.csv'}")
    if dataset.skipped:
        issues.append(f"{counted(len(dataset.skipped), 'skipped item')}, in {out / 'skipped.csv'}")
    return lines + [f"To review: {issue}" for issue in issues or ["nothing stands out"]]
