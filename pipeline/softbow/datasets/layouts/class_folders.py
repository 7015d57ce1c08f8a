"""Reading classes and a split from the folders in the names of a dataset's files."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from pathlib import PurePosixPath

from softbow.core.errors import InputError
from softbow.core.items import Part
from softbow.core.text import counted
from softbow.datasets.base import Dataset
from softbow.datasets.files import ARRAYS, suffix
from softbow.datasets.layouts.labels import Labels
from softbow.datasets.listing import PARTS

WORDS = "masks?|seg|segmentations?|labels?|gt|ground[_ -]?truth|annotations?"
MASK = re.compile(rf"(?i)[_\-. ]({WORDS})(?=[._]\w+$)|(?<![^/])(({WORDS})/|mask[_-])")
MASK_RANK = {".bmp": 1, ".png": 2, ".gif": 3}
"""Of files with one stem, that of the highest rank is the likeliest mask. Other types rank 0."""
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
PART_WORD = re.compile(rf"({'|'.join(PARTS)})(val)?(?:set|data|dataset|images|imgs)?")


def choose_items(
    dataset: Dataset, names: list[str], arrays: bool | None, notes: list[str]
) -> tuple[list[bool], bool]:
    """Mark the names that are items, and say whether those are arrays.

    With `arrays=None`, they are images or arrays, whichever `exclude` leaves more of.
    """
    keep, is_array = dataset.kept(names, notes).tolist(), [suffix(n) in ARRAYS for n in names]
    count = sum(compress(is_array, keep))
    if arrays is None:
        arrays = 2 * count > sum(keep)
        if 0 < count < sum(keep):
            used, other = ("arrays", "folders") if arrays else ("images", "arrays")
            notes.append(f"Of images and arrays, the {used} are used; dataset.kind={other} swaps.")
    if not any(keep := [kept and own == arrays for kept, own in zip(keep, is_array, strict=True)]):
        raise InputError(
            f"{dataset.path} holds no {'arrays' if arrays else 'images'}. Check the path."
        )
    return keep, arrays


def read_folders(
    names: list[str], others: list[str], notes: list[str]
) -> tuple[list[Labels], list[Part | None]]:
    """Give each item its labels and its part of the data's own split. `others` are no items."""
    # All files of a folder have one class and one part, so one of them stands for the rest.
    folder_of = [name.rpartition("/")[0] for name in names]
    examples = dict(zip(folder_of, names, strict=True))
    places = dict(
        zip(examples, _classes_and_parts([*examples.values()], others, notes), strict=True)
    )
    labels: list[Labels] = [places[folder][1] for folder in folder_of]
    if 0 < (count := labels.count(None)) < len(labels):
        first = names[labels.index(None)]
        notes.append(f"Outside the class folders, so unlabelled: {count}, such as {first}.")
    notes += mask_notes(names) + (_same_stems(names) if len({*map(suffix, names)}) > 1 else [])
    return labels, [places[folder][0] for folder in folder_of]


def sidecar_notes(passed_over: Mapping[str, int]) -> list[str]:
    """Say that masks beside images are not used, which is so in shards and in buckets."""
    return ["The .msk files are not used here. Store each mask in its TIFF."] * (
        ".msk" in passed_over
    )


def _classes_and_parts(
    names: list[str], others: list[str], notes: list[str]
) -> list[tuple[Part | None, tuple[str] | None]]:
    """Give each name its part of the data's own split and its labels, and note what is guessed."""
    wrapper = _wrapper(names, [top for top in _folders(names) if top.lower() in PARTS])
    if wrapper:
        notes.append(f"The folders of the classes are taken to be those in {wrapper}")
    places = _places([name.removeprefix(wrapper) if "/" in name else name for name in names])
    parents = {
        name[: f"/{name}".find(f"/{label}/")]
        for name, (part, label) in zip(names, places, strict=True)
        if part and label
    }
    for parent in sorted({wrapper, *parents}) if others else ():
        notes += _empty_folders(names, others, parent)
    if not parents:
        notes += _split_as_classes([name.removeprefix(wrapper) for name in names])
    return [(part, (label,) if label else None) for part, label in places]


def _folders(names: Iterable[str]) -> set[str]:
    """Return the first folder of each name that has one."""
    return {name.partition("/")[0] for name in names if "/" in name}


def _wrapper(names: list[str], classes: Collection[str] = ()) -> str:
    """Find the folders that only wrap the dataset, as `a/b/` does in `a/b/cat/1.jpg`."""
    if len(tops := _folders(names)) == 1 and (top := min(tops)) not in classes:
        inner = [name.partition("/")[2] for name in names if "/" in name]
        if _folders(inner):
            return f"{top}/{_wrapper(inner, classes)}"
    return ""


def _places(names: list[str]) -> list[tuple[Part | None, str]]:
    """Read the part and the class from each name, as train and cat from `train/cat/1.jpg`."""
    beneath = defaultdict(list)
    for top, _, rest in (name.partition("/") for name in names if "/" in name):
        beneath[top].append(rest)
    parts = {top: part for top in beneath if (part := part_named(top))}
    starts, classes = {}, dict[str, set[str]]()
    trained: set[str] = set()
    for top in sorted(parts, key=lambda top: parts[top] != "train"):
        start = starts[top] = _wrapper(beneath[top], trained)
        classes[top] = _folders(name.removeprefix(start) for name in beneath[top])
        if parts[top] == "train":
            trained |= classes[top]
        elif trained and len(classes[top]) == 1 and not classes[top] <= trained:
            classes[top] = set()  # Such as test/images.
    if not _is_split(parts, classes, trained, len(beneath)):
        parts = {top: PARTS[top.lower()] for top in parts if top.lower() in PARTS}
        if not _is_split(parts, classes, trained, len(beneath)):
            return [(None, name.partition("/")[0] if "/" in name else "") for name in names]
    places = []
    for top, _, rest in (name.partition("/") for name in names):
        label, slash, _ = rest.removeprefix(starts.get(top, "")).partition("/")
        known = slash and top in parts and label in classes[top]
        places.append((parts.get(top), label if known else ""))
    return places


def part_named(folder: str) -> Part | None:
    """Return the one part that whole words of a folder's name give, as in seg_train or TestSet."""
    words = [word.lower() for word in WORD.findall(folder)]
    if {"no", "non", "not", "dont"} & {*words}:
        return None
    matches = map(PART_WORD.fullmatch, words)
    parts = {PARTS[name] for match in matches if match for name in match.groups() if name}
    if parts == {"train", "val"}:  # As in trainval.
        return "train"
    return parts.pop() if len(parts) == 1 else None


def _is_split(
    parts: dict[str, Part], classes: dict[str, set[str]], trained: set[str], folders: int
) -> bool:
    """Tell whether these top folders are a split's parts. Beside "car", "train" is a class."""
    with_others = {"train"} < set(parts.values())
    if all(top.lower() in PARTS for top in parts):
        return bool(parts) and (len(parts) == folders or with_others)
    return with_others and len(trained) > 1 and all(classes[top] <= trained for top in parts)


def _split_as_classes(names: list[str]) -> list[str]:
    """Notice classes that look like folds or a split's parts: the same folders lie in them."""
    pairs = {tuple(name.split("/", 2)[:2]) for name in names if name.count("/") > 1}
    counts = Counter(inner for _, inner in pairs)
    shared = sorted(inner for inner, count in counts.items() if count > 1)
    tops = sorted({top for top, inner in pairs if inner in shared})
    if len(shared) < 2:
        return []
    return [
        f'"{tops[0]}" and "{tops[1]}" are taken as classes, though "{shared[0]}" and "{shared[1]}" '
        "are folders in more than one. If those are the classes, name the folders above them "
        "train, val or test, or list the images in a table."
    ]


def _empty_folders(names: list[str], others: list[str], parent: str) -> list[str]:
    """Name the folders in `parent` that have files, but none that is an item."""
    used = _folders(name.removeprefix(parent) for name in names if name.startswith(parent))
    kinds = defaultdict(list)
    for name in others:
        top, _, rest = name.removeprefix(parent).partition("/")
        if name.startswith(parent) and rest and top not in used:
            kinds[parent + top].append(rest)
    return [
        f'The folder "{top}" is passed over: none of its {counted(len(files), "file")}, such as '
        f"{files[0]}, has the suffix of an image."
        for top, files in kinds.items()
    ]


def mask_notes(names: list[str]) -> list[str]:
    """Notice files that are named like the masks of others."""
    text = "\n".join(names).lower()  # Most datasets have none of the words, which is soon seen.
    if not any(word in text for word in ("mask", "seg", "label", "gt", "truth", "annotation")):
        return []
    suspects = {name: match for name in names if (match := MASK.search(name))}
    if not suspects:
        return []
    stems = {PurePosixPath(name).stem for name in names if name not in suspects}
    globs = Counter(
        f"*{match[0]}*"
        for name, match in suspects.items()
        if PurePosixPath(MASK.sub("", name)).stem in stems
    )
    return [
        f"Named like the masks of other images, but used as images: {counted(count, 'file')}. "
        f"""To leave them out: --set 'dataset.exclude=["{glob}"]'"""
        for glob, count in globs.items()
    ]


def _same_stems(names: list[str]) -> list[str]:
    """Notice files such as 0.png beside 0.jpg, which are often masks or other forms of them."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[name.rpartition(".")[0]].append(name)
    shared = [same for same in by_stem.values() if len(same) > 1]
    if not shared:
        return []
    *_, image, mask = sorted(shared[0], key=lambda name: MASK_RANK.get(suffix(name), 0))
    return [
        f"Files with the same stem, such as {image} and {mask}, are all used as images: "
        f"{counted(len(shared), 'stem')}. If some are masks, leave them out: "
        f"""--set 'dataset.exclude=["*.{mask.rpartition(".")[2]}"]'"""
    ]
