"""The `suggest` command: which items to label next, as a table and as a page to label them on."""

from pathlib import Path

from softbow.config.arm import Sweep
from softbow.planning.suggesting import suggest_items
from softbow.report.files import csv_lines, write_file
from softbow.report.folder import claim, record_checksums
from softbow.report.labelling import write_label_page
from softbow.runtime.executor import Executor

TABLE, PAGE = "suggestions.csv", "label.html"


def suggest(sweep: Sweep, executor: Executor, count: int, out: Path, commands: list[str]) -> int:
    """Write the table and the page, which shows `commands`. Return how many items they have."""
    claim(out, [TABLE, PAGE], "--out", check_only=True)
    with executor:
        listing, suggestions = suggest_items(sweep, executor, count)
    with executor.progress.doing("writing the page"):
        claim(out, [TABLE, PAGE], "--out")
        write_label_page(out / PAGE, listing, suggestions, commands)
    rows = ((listing.names[index], guess, round(sure, 6)) for index, guess, sure in suggestions)
    write_file(out / TABLE, csv_lines(["path", "guess", "probability"], rows))
    record_checksums(out, [TABLE, PAGE])
    return len(suggestions)
