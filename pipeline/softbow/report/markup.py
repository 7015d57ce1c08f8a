"""Tables as Markdown and LaTeX."""

import re

from softbow.core.text import one_line
from softbow.report.comparison import Cell, Table

LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # After a row's \\, LaTeX would read a bare [ or * as an argument.
    | {character: "{" + character + "}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def markdown(title: str, tables: list[Table], notes: list[str]) -> str:
    lines = [f"# {_markdown(title)}"]
    for table in tables:
        rows = [
            [f"**{_markdown(cell.text)}**" if cell.best else _markdown(cell.text) for cell in row]
            for row in [[*map(Cell, table.header)], *table.rows]
        ]
        rows.insert(1, [":--", *["--:"] * (len(table.header) - 1)])
        lines += ["", f"## {_markdown(table.title)}", ""]
        lines += [f"| {' | '.join(row)} |" for row in rows]
    return "\n\n".join(["\n".join(lines), *map(_markdown, notes)]) + "\n"


def latex(tables: list[Table], notes: list[str]) -> str:
    """A tabular for each table, to \\input into a document. They need no package."""
    lines = [f"% {one_line(note)}" for note in notes]
    for table in tables:
        header, *rows = [
            " & ".join(rf"\textbf{{{_latex(c.text)}}}" if c.best else _latex(c.text) for c in row)
            + r" \\"
            for row in [[*map(Cell, table.header)], *table.rows]
        ]
        lines += [
            "",
            f"% {_latex(table.title)}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *[r"\hline", header, r"\hline", *rows, r"\hline"],
            r"\end{tabular}",
        ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    # An underscore between letters or digits is not emphasis.
    return re.sub(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _latex(text: str) -> str:
    escaped = one_line(text).translate(LATEX).replace("--", "-{}-")
    return re.sub(r"^-(?=\d)", "$-$", escaped)
