"""The labels and groups in a table's cells, and notes on what may have been meant otherwise."""

import ast
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from unicodedata import normalize

from softbow.core.errors import InputError
from softbow.core.text import counted, suggestion
from softbow.datasets.layouts.rows import heading_key

MISSING = ("", "na", "nan", "n/a", "#n/a", "null")
FLAGS = {
    **dict.fromkeys(("0", "0.0", "-1", "-1.0", "false", "no"), False),
    **dict.fromkeys(MISSING, False),
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
}
SEPARATOR = re.compile(r"[,;|/+&]| (?![,;|/+&])")
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
LITERAL = rf"{QUOTED}|-?\d++(?:\.\d*+)?"
LIST = re.compile(rf"\[\s*(?:(?:{LITERAL})[,\s]*)*\]|[({{](?:(?:{QUOTED})[,\s]*)+[)}}]")
PROTECTED = re.compile(r"^'(?=[=+@-])")
"""The apostrophe that keeps a spreadsheet from running a cell, as softbow writes it."""
PLACEHOLDER = re.compile(r"(?i)-1(\.0)?|-+|\?+|#?n/?a|nan|null|none|unknown|unlabell?ed|tbd")
GROUP_HEADING = re.compile(
    "(patient|subject|person|participant|lesion|case|study|slide|specimen|video|site|animal)"
    r"\.?(id|no|nr|num|number|name|code|barcode|uid|instanceuid|submitterid)?"
)
BOX_HEADINGS = re.compile(
    r"(?:b?box)?(?:(x|xmin|x[01]|left|xcenter|centerx|cx)|(w|width|xmax|x2|y1))|(bbox|boundingbox)"
)

Labels = tuple[str, ...] | None
Columns = dict[str, list[str]]
"""Under each heading, a text for each row."""
Place = Callable[[int], str]
"""Names a row in a message, such as "line 7"."""


def labels_in_cells(texts: list[str], separator: str | None, notes: list[str]) -> list[Labels]:
    """Read each row's labels from its label cell. An empty cell gives None."""
    distinct = [*filter(None, dict.fromkeys(texts))]
    if any(map(PROTECTED.match, distinct)):
        return labels_in_cells([PROTECTED.sub("", text) for text in texts], separator, notes)
    lists = {text: some for text in distinct if (some := _as_list(text)) is not None}
    if _are_indicators([*lists.values()]):
        notes.append(
            f"In a label cell such as {next(iter(lists))}, a 1 marks a class by its place."
        )
        lists = {t: [str(n) for n, v in enumerate(some) if FLAGS[v]] for t, some in lists.items()}
    elif lists:
        notes.append(f"A label cell such as {next(iter(lists))} is taken as a list.")
    pieces = {t: lists.get(t, t.split(separator) if separator else [t]) for t in distinct}
    spelling = _spellings({piece.strip() for some in pieces.values() for piece in some}, notes)
    labels = {
        text: tuple(sorted({spelling[piece.strip()] for piece in some} - {""}))
        for text, some in pieces.items()
    }
    return [*map(labels.get, texts)]


def groups_in_cells(texts: list[str], place: Place, notes: list[str]) -> list[str | None]:
    """Read each row's group. An empty cell gives None."""
    if 0 < (count := texts.count("")) < len(texts):
        notes.append(
            f"Rows with no group are each a group of their own: {count}, such as "
            f"{place(texts.index(''))}. If they belong to the group above, fill it in."
        )
    spelling = _spellings({*texts}, notes, "group")
    return [spelling[text] or None for text in texts]


def flag_columns(
    path: str, columns: Columns, place: Place, named: Sequence[str] | None, notes: list[str]
) -> list[str]:
    """Return the named columns, or else two or more columns of 0 and 1. A stray cell is refused."""
    by_key = {heading_key(heading): heading for heading in columns}
    for name in named or ():
        if heading_key(name) not in by_key:
            fix = suggestion(name, columns)
            raise InputError(f'dataset.label_column: {path} has no column "{name}". {fix}')
    flags = [by_key[heading_key(name)] for name in named or ()]
    for heading, texts in () if named else columns.items():
        filled = [text in FLAGS for text in map(str.lower, texts) if text not in MISSING]
        if filled and sum(filled) >= 0.75 * len(filled):
            flags.append(heading)
    if not named and len(flags) < 2:
        return []
    for heading in flags:
        for row, text in enumerate(columns[heading]):
            if text.lower() not in FLAGS:
                raise InputError(
                    f'{path}, {place(row)}: "{text}" stands in "{heading}", a column of 0 and 1. '
                    "Write one of those, or list other columns in dataset.label_column."
                )
    guess = f"Columns of 0 and 1 are taken as labels: {', '.join(flags)}."
    notes += [f"{guess} dataset.label_column takes a list of others."] * (not named)
    return flags


def labels_in_flags(flags: Columns, notes: list[str]) -> list[Labels]:
    """Give each row the headings of those columns that have a 1."""
    unsure = Counter(text.removesuffix(".0") for texts in flags.values() for text in texts)
    for text, count in sorted(unsure.items()):
        if text.lower() in (*MISSING, "-1"):
            which = f"{counted(count, 'cell')} of {text}" if text else counted(count, "empty cell")
            notes.append(f"In the columns of the labels, 0 is assumed for {which}.")
    rows = zip(*flags.values(), strict=True)
    return [tuple(sorted(compress(flags, (FLAGS[text.lower()] for text in row)))) for row in rows]


def label_notes(labels: list[str], separator: str | None) -> list[str]:
    """Notice classes that may be one class, no class, or several."""
    notes, spellings = [], Counter(label.casefold() for label in labels)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        notes.append(f"These differ only in case, but are separate classes: {', '.join(alike)}.")
    for label in filter(PLACEHOLDER.fullmatch, labels if len(labels) > 2 else ()):
        notes.append(
            f'"{label}" is a class of its own. If it means that an item has no label, empty those '
            "cells, or list the other classes in dataset.classes."
        )
    for label in [label for label in labels if re.fullmatch(r"\[[^\d]*,.*\]", label)][:1]:
        notes.append(f'"{label}" is one class. For several, write a list as ["a", "b"].')
    for label in () if separator else labels:
        match = SEPARATOR.search(label)
        if match and {piece.strip() for piece in label.split(match[0])} <= {*labels}:
            notes.append(
                f'"{label}" is a class of its own, though it is made of other labels. '
                f"""For several labels an item: --set 'dataset.label_separator="{match[0]}"'"""
            )
            break
    return notes


def column_notes(unused: list[str], *, has_groups: bool, has_boxes: bool) -> list[str]:
    """Name the columns that are not used, and those of them that look like groups or boxes."""
    if not unused:
        return []
    notes, keys = [f"Columns that are not used: {', '.join(unused)}."], [*map(heading_key, unused)]
    groups = [h for h, key in zip(unused, keys, strict=True) if GROUP_HEADING.fullmatch(key)]
    kinds = {match.lastindex for match in map(BOX_HEADINGS.fullmatch, keys) if match}
    if not has_boxes and (kinds >= {1, 2} or 3 in kinds):
        notes.append(
            "Some of those look like boxes, but whole images are used. Give boxes in pixels, as "
            "the columns left, top, right and bottom."
        )
    if groups and not has_groups:
        notes.append(
            f'If the items of one "{groups[0]}" are alike, the score is too high. To keep them on '
            f"one side of every split: --set {shlex.quote(f'dataset.group_column={groups[0]}')}"
        )
    elif len(notes) == 1 and not has_groups:
        notes[0] += " dataset.group_column names one that keeps items together."
    return notes


def _as_list(text: str) -> list[str] | None:
    """Read a list as Python, NumPy or JSON writes it, or give None."""
    if not LIST.fullmatch(text):
        return None
    with suppress(ValueError, SyntaxError):
        return [str(ast.literal_eval(value)) for value in re.findall(LITERAL, text)]
    return None


def _are_indicators(lists: list[list[str]]) -> bool:
    """Tell whether lists are one-hot or multi-hot: all of 0 and 1, and of one length above 1."""
    values, lengths = {value for some in lists for value in some}, {*map(len, lists)}
    is_binary = values <= {"0", "1", "0.0", "1.0"}
    return is_binary and len(lists) > 1 and len(lengths) == 1 and min(lengths) > 1


def _spellings(labels: set[str], notes: list[str], noun: str = "class") -> dict[str, str]:
    """Give one spelling to labels that differ only in their accents' encoding, or in a .0."""
    spelling = {}
    for label in sorted(labels):
        whole = re.sub(r"^(-?\d+)\.0+$", r"\1", label)
        spelling[label] = next(s for s in (normalize("NFC", whole), whole, label) if s in labels)
        if whole != label and whole in labels:
            notes.append(f'"{label}" and "{whole}" are taken as one {noun}.')
    return spelling
