"""What a dataset holds, known before any of its files is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from unicodedata import normalize

import numpy as np

from softbow.core.arrays import BoolArray, FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import Item, Part, Split
from softbow.core.seeds import hashes, order_of
from softbow.core.text import counted, suggestion
from softbow.core.truth import Truth, class_sizes, sparse_truth
from softbow.datasets.files import File, item_stamp
from softbow.datasets.folds import unit_names
from softbow.datasets.readers.reader import Reader

PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SHOWN_CLASSES = 30


ResultFiles = Callable[[IntArray, FloatArray], dict[str, str]]
"""From test indices and their (test, classes) decision values to a challenge's files, by name."""


@dataclass(frozen=True, eq=False, repr=False)
class Listing:
    """A dataset's items, in a fixed order. Everything else refers to an item by its index here."""

    name: str
    items: list[Item]
    classes: list[str]
    stamps: list[str | None]
    """Per item, a text that changes whenever its file may have. None if that is missing."""
    sizes: IntArray
    """Per item, the bytes of its file, or its share of a Zarr array."""
    reader: Reader
    multilabel: bool = False
    given: list[Split] = field(default_factory=list)
    """The data's own splits."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told."""
    result_files: ResultFiles | None = None
    left_out: list[Item] = field(default_factory=list)
    """The items of classes that were not asked for, which a list file may still name."""
    passed_over: Mapping[str, int] = field(default_factory=dict)
    """How many files of each suffix are not items."""
    losses: Sequence[str] = ()
    """Those of the notes that tell of what was left out of shards. Every command says these."""
    is_tabular: bool = False
    """Whether its labels are from columns, so that a table's keys apply."""

    @classmethod
    def of(
        cls,
        name: str,
        items: list[Item],
        files: Sequence[File],
        reader: Reader,
        *,
        parts: Sequence[Part | None] = (),
        notes: Sequence[str] = (),
    ) -> "Listing":
        """Assemble a listing from each item's file and, if the data has a split, its part."""
        if any(file.member for file in files):
            items = list(map(File.holding, files, items))
        stamps = list(map(item_stamp, items, files))
        labellings = {item.labels for item in items if item.labels is not None}
        classes = sorted({label for labels in labellings for label in labels})
        multilabel = any(len(labels) != 1 for labels in labellings)
        sizes = np.array(
            [(i.member or f).size for i, f in zip(items, files, strict=True)], np.int64
        )
        listing = cls(name, items, classes, stamps, sizes, reader, multilabel, notes=list(notes))
        return listing._divided(parts) if any(parts) else listing

    @cached_property
    def truth(self) -> Truth:
        """Whether each item (row) has each class (column), as a sparse matrix."""
        column = {label: index for index, label in enumerate(self.classes)}
        labellings = [item.labels for item in self.items]
        columns = {
            labels: sorted({column[label] for label in labels or ()}) for labels in set(labellings)
        }
        by_item = [*map(columns.__getitem__, labellings)]
        counts = np.fromiter(map(len, by_item), int)
        return sparse_truth(counts, np.fromiter(chain.from_iterable(by_item), int), len(column))

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @cached_property
    def loose_names(self) -> list[str]:
        return [item.loose_name for item in self.items] if self.is_packed else self.names

    @cached_property
    def is_packed(self) -> bool:
        """Whether any item is in a shard or in a bucket."""
        return any(item.member for item in self.items)

    @cached_property
    def loose_places(self) -> IntArray | None:
        """Each item's place among loose files, or None if the items are in that order already."""
        if not any(i.member and i.member.shard.unpacked_in is not None for i in self.items[:2]):
            return None
        return np.argsort(sorted(range(len(self.items)), key=self.loose_names.__getitem__))

    @cached_property
    def groups(self) -> IntArray:
        """A number for each item's group, or 0 if it has none."""
        numbers: dict[str | None, int] = {None: 0}
        return np.array([numbers.setdefault(item.group, len(numbers)) for item in self.items])

    @cached_property
    def labelled(self) -> BoolArray:
        return np.array([item.labels is not None for item in self.items], bool)

    def ranking(self, indices: IntArray, *salt: object) -> IntArray:
        """Do what `core.seeds.ranking` does for these items' loose names, hashing each once."""
        if salt not in self._name_hashes:
            self._name_hashes[salt] = hashes(self.loose_names, *salt)
        return order_of(self._name_hashes[salt][indices])

    @cached_property
    def _name_hashes(self) -> dict[tuple[object, ...], IntArray]:
        return {}

    def unit_hashes(self, *salt: object) -> IntArray:
        """Hash the name of what each item moves with: its group, or else itself."""
        return hashes(unit_names(self.items), *salt)

    def about(self, content: str) -> str:
        """Describe an entry of the store. The dataset's name is what precedes the first comma."""
        return f"{self.name.replace(', ', ' ')}, {content}"

    def overview(self) -> list[str]:
        """Say what was found: the classes with their counts, the split, and other files."""
        counts = [
            f"{c} ({n:,})" for c, n in zip(self.classes, class_sizes(self.truth), strict=True)
        ]
        shown = ", ".join(counts[:SHOWN_CLASSES] + ["..."] * (len(counts) > SHOWN_CLASSES))
        items = counted(len(self.items), "array" if self.reader.arrays else "image")
        classes = f"in {counted(len(counts), 'class')}: {shown}" if counts else "with no labels"
        lines = [f"{self.name}: {items} {classes}"]
        for split in self.given[:1]:
            sizes = (f"{len(indices):,} {part}" for part, indices in vars(split).items())
            lines.append(f"Its own split: {', '.join(sizes)}")
        if files := [f"{n:,} {kind or 'without suffix'}" for kind, n in self.passed_over.items()]:
            lines.append(f"Other files, passed over: {', '.join(files[:SHOWN_CLASSES])}")
        return lines

    def of_classes(self, classes: Sequence[str]) -> "Listing":
        """Drop other classes' items; where items have several labels, drop just those labels."""
        # macOS names folders with decomposed accents, and editors type composed ones.
        spellings = {normalize("NFC", label): label for label in self.classes}
        classes = [spellings.get(normalize("NFC", label), label) for label in classes]
        for label in classes:
            if label not in self.classes:
                fix = suggestion(label, self.classes) if self.classes else "It has no labels."
                raise InputError(f'dataset.classes: {self.name} has no class "{label}". {fix}')
        wanted = set(classes)
        if self.multilabel:
            items = [
                item._replace(labels=item.labels and tuple(sorted(wanted & set(item.labels))))
                for item in self.items
            ]
            return replace(self, items=items, classes=sorted(wanted))
        keep = np.array([not item.labels or item.labels[0] in wanted for item in self.items])
        return replace(self.only(keep), classes=sorted(wanted))

    def as_normal_and_other(self, classes: list[str]) -> "Listing":
        """Give the second of two classes to every labelled item that does not have the first."""
        normal, other = ((name,) for name in classes)
        items = [
            i._replace(labels=other) if i.labels and i.labels != normal else i for i in self.items
        ]
        return replace(self, items=items, classes=classes)

    def only(self, keep: BoolArray) -> "Listing":
        """Keep the items that are marked, and the classes that still have any."""
        kept, moved = np.flatnonzero(keep), np.cumsum(keep) - 1
        return replace(
            self,
            items=[self.items[index] for index in kept],
            left_out=self.left_out + [self.items[index] for index in np.flatnonzero(~keep)],
            classes=list(compress(self.classes, class_sizes(self.truth[kept]).tolist())),
            stamps=[self.stamps[index] for index in kept],
            sizes=self.sizes[kept],
            given=[
                Split(*(moved[part[keep[part]]] for part in (split.train, split.val, split.test)))
                for split in self.given
            ],
        )

    def _divided(self, parts: Sequence[Part | None]) -> "Listing":
        names = np.array([part or "" for part in parts])
        train, val, test = (
            np.flatnonzero((names == part) & self.labelled) for part in ("train", "val", "test")
        )
        items = [
            item._replace(held_out=True) if part in ("val", "test") and not item.labels else item
            for item, part in zip(self.items, parts, strict=True)
        ]
        self = replace(self, items=items)
        if len(train) and len(test):
            return replace(self, given=[Split(train, val, test)])
        if len(train) and len(val):
            note = "No test item has a label, so the validation items are the test."
            return replace(self, given=[Split(train, test, val)], notes=[*self.notes, note])
        note = "The data's own split is not used: it lacks labelled training or test items."
        return replace(self, notes=[*self.notes, note]) if self.classes else self
