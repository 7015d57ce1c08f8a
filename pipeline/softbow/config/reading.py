"""YAML files, `--set` values and Python objects, each as a tree of dicts, lists and text."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from softbow.core.errors import InputError, reason
from softbow.core.section import Section

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
TAG = "tag:yaml.org,2002:"
LIMITS = {
    "SOFTBOW_MAX_YAML_BYTES": (10_000_000, "bytes"),
    "SOFTBOW_MAX_YAML_DEPTH": (50, "levels of nesting"),
    "SOFTBOW_MAX_YAML_VALUES": (500_000, "values, with every alias written out"),
}
# Marks on or just before a line that YAML stumbles over, and what to do about each.
FIXES = {
    "\xa0": "Replace the non-breaking spaces with plain ones.",
    "```": "Remove the Markdown fence.",
    "\t": "Indent with spaces, not tabs.",
    "${": 'Inside braces or brackets, put a path with a variable in quotes: "${DATA}/scenes".',
    "\\": "Put a path with backslashes in single quotes, or write it with /.",
}


def read_yaml(path: str | os.PathLike[str], *, typed: bool = False) -> Any:
    """Read one YAML document. Every scalar is text, or with `typed` of YAML's own type."""
    try:
        with open(path, "rb") as file:
            content = file.read(_limit("SOFTBOW_MAX_YAML_BYTES") + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {reason(error)}.") from None
    _hold(str(path), "SOFTBOW_MAX_YAML_BYTES", len(content))
    return _parse(content, str(path), typed)


def read_value(text: str, place: str) -> Any:
    """Read the VALUE of `--set`: a list, a mapping or quoted text in YAML, or else plain text."""
    text = text.strip() or text  # A space is a label_separator.
    if text.startswith(("[", "{", '"', "'")):
        return _parse(text.encode(errors="surrogateescape"), place, typed=False)
    return text


def as_text(given: Any, place: str, depth: int = 0) -> Any:
    """Turn Python objects into what reading them from YAML would give. None stays None."""
    if given is None or isinstance(given, str):
        return given and str(given)
    if isinstance(given, bytes | os.PathLike):
        return os.fsdecode(given)
    if isinstance(given, Section):
        given = given.settings()
    if not isinstance(given, Iterable) or getattr(given, "ndim", None) == 0:
        text = str(given)  # NumPy prints a float32 with just the digits that were meant.
        return text.lower() if text in ("True", "False") else text
    _hold(place, "SOFTBOW_MAX_YAML_DEPTH", depth + 1)
    if isinstance(given, Mapping):
        return {str(as_text(k, place)): as_text(v, place, depth + 1) for k, v in given.items()}
    values = [as_text(value, place, depth + 1) for value in given]
    return sorted(values, key=str) if isinstance(given, set | frozenset) else values


def _limit(name: str) -> int:
    text = os.environ.get(name) or str(LIMITS[name][0])
    if not text.isdecimal():
        raise InputError(f'{name} is "{text}". Give a whole number.')
    return int(text)


def _hold(place: str, name: str, amount: int) -> None:
    if amount > (limit := _limit(name)):
        raise InputError(
            f"{place}: has more than {limit:,} {LIMITS[name][1]}. If that is meant, raise {name}."
        )


def _parse(content: bytes, place: str, typed: bool) -> Any:
    try:
        _measure(content, place)
        root = yaml.compose(content, Loader)
        if root is None:
            raise InputError(f"{place}: is empty. Write its keys as lines of `key: value`.")
        return _build(root, place, yaml.SafeLoader("") if typed else None)
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{place}: is not UTF-8 text, at byte {error.position}. Save it as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{place}: {_explain(error, content)}") from None


def _measure(content: bytes, place: str) -> None:
    """Hold the limits on the stream of events, before anything is built or an alias expanded."""
    deepest, most = _limit("SOFTBOW_MAX_YAML_DEPTH"), _limit("SOFTBOW_MAX_YAML_VALUES")
    anchors: dict[str | None, tuple[int, int]] = {}  # The count and the height of each.
    opened: list[list[Any]] = [[None, 0, 0]]  # Anchor, the count before it, its tallest child.
    count = 0
    for event in yaml.parse(content, Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, count, 0])
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, tallest = opened.pop()
            height = tallest + 1
            anchors[anchor] = (count - before, height)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (1, 0)
            count += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(
                    f"{place}: line {event.start_mark.line + 1}: the alias *{event.anchor} needs "  # type: ignore[union-attr]
                    f"an &{event.anchor} that ends before it. If it is text, put it in quotes."
                )
            size, height = anchors[event.anchor]
            count += size
        opened[-1][2] = max(opened[-1][2], height)
        if (depth := len(opened) - 1 + height) > deepest or count > most:
            _hold(place, "SOFTBOW_MAX_YAML_DEPTH", depth)
            _hold(place, "SOFTBOW_MAX_YAML_VALUES", count)


def _build(node: yaml.Node, place: str, types: yaml.SafeLoader | None) -> Any:
    def refuse(at: yaml.Node, cause: str) -> InputError:
        return InputError(f"{place}: line {at.start_mark.line + 1}: {cause}")

    if node.tag not in yaml.SafeLoader.yaml_constructors and node.tag != f"{TAG}value":
        raise refuse(node, f"the tag {node.tag.replace(TAG, '!!')} is not read. Remove it.")
    if isinstance(node, yaml.ScalarNode):
        try:
            return node.value if types is None else types.construct_object(node)
        except (AttributeError, KeyError, ValueError):
            raise refuse(node, f"{node.value} is not a valid value. Put it in quotes.") from None
    if isinstance(node, yaml.SequenceNode):
        return [_build(child, place, types) for child in node.value]
    mapping: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key, child in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise refuse(key, "a key must be plain text. Put it in quotes.")
        if key.value in lines:
            first = lines[key.value]
            raise refuse(key, f'"{key.value}" is given twice, first on line {first}. Keep one.')
        lines[key.value] = key.start_mark.line + 1
        value = _build(child, place, types)
        if key.tag != f"{TAG}merge":
            mapping[key.value] = value
            continue
        for merged in value if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                raise refuse(key, "<< merges mappings. Give it an alias of one, such as *base.")
            mapping |= {name: merged[name] for name in merged if name not in mapping}
    return mapping


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    # Without its null bytes, UTF-16 shows the marks as well.
    lines = content.replace(b"\0", b"").splitlines()
    near = b"".join(lines[max(number - 1, 0) : number + 1]).decode(errors="replace")
    fixes = [fix for mark, fix in FIXES.items() if mark in near]
    cause = error.problem
    if error.context and error.context_mark:
        cause = f"{cause} ({error.context}, from line {error.context_mark.line + 1})"
    fix = fixes[0] if fixes else "Check the indentation, brackets and quotes."
    return f"line {number + 1}: not valid YAML: {cause}. {fix}"
