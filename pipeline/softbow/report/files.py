"""Files that appear whole or not at all, and CSV in which text stays text."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path

from softbow.core.arrays import Array
from softbow.core.atomic import atomic_write, check_writable
from softbow.core.errors import InputError

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Spreadsheets in many locales split at a semicolon or a tab, and a formula could start there.
SEPARATOR = re.compile(r'[,;"\t\r\n]')
NOT_PLAIN = re.compile(rf"{SEPARATOR.pattern}|\0[=+@-]")


Content = Iterable[str] | bytes


@contextmanager
def staged(path: Path, content: Content) -> Iterator[Path]:
    """Write `content` beside `path` on entry, and rename it to `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give the name of a file to write.")
    with atomic_write(path) as new:
        # A file name that is not valid UTF-8 reaches us with surrogates in it.
        with new.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if isinstance(content, bytes):
                file.buffer.write(content)
            else:
                file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        yield new


def write_file(path: Path, content: Content) -> None:
    """Stream `content` into a file, which replaces `path` only once it is whole."""
    with staged(path, content):
        pass


def check_table_out(
    out: Path,
    sources: Iterable[str],
    content: str,
    is_ours: Callable[[list[str]], bool],
    flag: str = "--out",
) -> None:
    """Let only an earlier table of the same `content` be replaced, which its columns tell."""
    if out.is_dir():
        raise InputError(f"{flag}: {out} is a folder. Give a file, such as {out}/{content}.csv.")
    check_writable(out.parent, flag)
    if not out.is_file() or not out.stat().st_size:
        return
    if any(os.path.realpath(out) == os.path.realpath(source) for source in sources):
        raise InputError(f"{flag}: {out} is also an input. Choose another {flag}.")
    with out.open(encoding="utf-8", errors="replace", newline="") as file, suppress(csv.Error):
        rows = csv.reader(file)
        # A column that was added without a heading shows in the rows alone.
        if is_ours(header := next(rows)) and all(len(row) <= len(header) for row in rows):
            return
    raise InputError(
        f"{flag}: {out} does not hold {content} as softbow writes them, and would be replaced. "
        f"Move it, or choose another {flag}."
    )


def csv_lines(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Give the lines of a CSV file, in which None and NaN are empty fields."""
    return map(csv_line, chain([header], rows))


def csv_line(row: Iterable[object]) -> str:
    values = ("" if value is None or value != value else value for value in row)
    return ",".join(text_field(v) if isinstance(v, str) else str(v) for v in values) + "\n"


def csv_block(*columns: str | Array | list[str]) -> str:
    """Join columns of finished fields into lines. A lone text is the field of every line."""
    rows = zip(*(repeat(c) if isinstance(c, str) else c for c in columns), strict=False)
    return "\n".join([*map(",".join, rows), ""])


def text_fields(texts: list[str]) -> list[str]:
    """Apply `text_field` to many texts. Most lists need no change, which one search shows."""
    is_plain = not NOT_PLAIN.search("\0" + "\0".join(texts))
    return texts if is_plain else [*map(text_field, texts)]


def text_field(text: str) -> str:
    """Quote a text if it must be, and put an apostrophe before what a spreadsheet would run."""
    if text.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if SEPARATOR.search(text) else text
