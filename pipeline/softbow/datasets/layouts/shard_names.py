"""The file names of shards: which a pattern matches, and what they say of gaps and of splits."""

import fnmatch
import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse

from braceexpand import braceexpand

from softbow.core import buckets
from softbow.core.errors import InputError
from softbow.datasets.files import (
    SHARDS,
    is_pattern,
    pattern_root,
    refuse_containers,
    suffix,
)
from softbow.datasets.layouts.class_folders import (
    part_named,
)

SHARD_NAME = re.compile(r"(.*?)(\d{3,})((?:-of-(\d+))?\D*)", re.DOTALL)
"""What comes before a shard's number, that number, what follows, and any count of the shards."""


def find_shards(path: str) -> tuple[str, list[str]]:
    """Give the folder that names start from, and the shards that a path or a pattern names."""
    if not is_pattern(path):
        return os.path.dirname(path), [path]
    root, paths = pattern_root(path), list[str]()
    present = [one.url for one in buckets.list_objects(root)] if buckets.is_url(root) else None
    try:
        patterns = [root + rest for rest in braceexpand(path[len(root) :])]
    except ValueError:
        raise InputError(f"{path} does not exist, and its braces do not pair up.") from None
    for pattern in patterns:
        if not re.search(r"[*?\[]", pattern[len(root) :]):
            paths.append(pattern)
        elif present is None:
            paths += glob.glob(glob.escape(root) + pattern[len(root) :], recursive=True)
        else:
            depth = None if "**" in pattern else pattern.count("/")
            matches = fnmatch.filter(
                present, glob.escape(root) + pattern[len(root) :].replace("**/", "*")
            )
            paths += [url for url in matches if depth in (None, url.count("/"))]
    refuse_containers(paths)
    if not (shards := [one for one in paths if suffix(one) in SHARDS]):
        raise InputError(
            f"{path} does not exist, and as a pattern it matches no .tar, .zip or .parquet file."
        )
    return root, shards


def numbered_series(names: Iterable[str]) -> dict[tuple[str, str, int], set[int]]:
    """Group the numbers of the shards whose names differ in nothing else.

    A key is what comes before the number, what follows it, and its digits. Numbers that fill less
    than half of their range, as ImageNet's classes do, are no series, unless the names count them.
    """
    found, counted_ones = defaultdict[tuple[str, str, int], set[int]](set), set()
    for match in filter(None, map(SHARD_NAME.fullmatch, names)):
        found[key := (match[1], match[3], len(match[2]))].add(int(match[2]))
        counted_ones |= {key} if match[4] else set()
    return {
        key: numbers
        for key, numbers in found.items()
        if key in counted_ones or 0 < max(numbers) - min(numbers) < 2 * len(numbers)
    }


def missing_shard_notes(names: list[str]) -> list[str]:
    """Name the gaps among numbered shards, up to the count that a name such as -of-00003 gives."""
    notes = []
    for (before, after, digits), numbers in numbered_series(names).items():
        first, stop = min(numbers), max(numbers) + 1
        if total := re.match(r"-of-(\d+)", after):
            first = int(stop > int(total[1]))  # Some programs count from 1.
            stop = first + int(total[1])
        if (count := stop - first - len(numbers)) > 0:
            absent = next(number for number in range(first, stop) if number not in numbers)
            notes.append(
                f"Shards are missing, to judge by the others' numbers: {count:,}, such as "
                f"{before}{absent:0{digits}}{after}."
            )
    return notes


def unpaired_part_notes(names: list[str], classes: set[str]) -> list[str]:
    """Notice shards that are named for training beside others whose names give no part."""
    stems = {name: posixpath.splitext(posixpath.basename(name))[0] for name in names}
    trained = [
        n for n, stem in stems.items() if part_named(stem) == "train" and stem not in classes
    ]
    if not trained or not (others := sorted(stems.keys() - trained)):
        return []
    return [
        f"{trained[0]} and {others[0]} are taken as one set. For a split, have the others' "
        "names say val or test."
    ]


def merged_config_notes(names: list[str]) -> list[str]:
    """Notice Parquet files in several folders, as Hugging Face keeps a dataset's configs."""
    folders = ("/".join(filterfalse(part_named, name.split("/")[:-1])) for name in names)
    if len(configs := sorted({*folders} - {""})) < 2:
        return []
    return [
        f"{configs[0]} and {configs[1]} are taken as one set. If they are configs of a dataset, "
        "give just one of these folders."
    ]
