"""Wording for messages, and consoles on which a user's text stays text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

NAMED = 10
"""How many items of a kind the terminal names. The output files name them all."""


def console(*, stderr: bool = False) -> Console:
    """Make a console that reads no markup in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Make a table for the terminal. A cell is a count, a text, or a styled `Text`."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(header):
        # Fold, since an ellipsis would hide digits or what tells two rows apart.
        side: Any = "right" if number and name != "Parameters" else "left"
        table.add_column(Text(one_line(name)), justify=side, overflow="fold")
    for row in rows:
        cells = (f"{cell:,}" if isinstance(cell, int) else cell for cell in row)
        table.add_row(*(c if isinstance(c, Text) else Text(one_line(str(c))) for c in cells))
    return table


def one_line(text: str) -> str:
    """Replace control characters, which would end a row or drive a terminal, with spaces."""
    printable = text.encode(errors="backslashreplace").decode()
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", printable)


def counted(number: int, noun: str) -> str:
    """Put a number before a noun, such as "1 job", "1,000 items" or "2 classes"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def rough_time(seconds: float) -> str:
    """Give a time in whole seconds, minutes or hours, such as "40 s" or "12 min"."""
    unit, name = (1, "s") if seconds < 100 else (60, "min") if seconds < 6000 else (3600, "h")
    return f"{seconds / unit:,.0f} {name}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Say which of `choices` was probably meant, or else list them."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    close = close or [choice for choice in choices if choice.lower() == word.lower()]
    listed = ("; " if any("," in choice for choice in choices) else ", ").join(choices)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {listed}."


def last_line(log: str) -> str:
    """Return the end of a log or of a command's output, where the cause usually stands."""
    return log.strip().rpartition("\n")[2].strip()[:300]


def remark_lines(remarks: Iterable[tuple[str, str]]) -> list[str]:
    """Make one line of each distinct remark, from pairs of an item's name and a remark."""
    names = defaultdict(list)
    for name, text in remarks:
        names[text].append(name)
    return [
        f"{these[0]}{f' and {len(these) - 1:,} more' if these[1:] else ''}: {text}."
        for text, these in names.items()
    ]
