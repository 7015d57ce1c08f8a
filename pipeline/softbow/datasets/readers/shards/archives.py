"""What tar and zip share: which members are items, and what WebDataset's other members say."""

import json
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from softbow.core.errors import InputError
from softbow.datasets.files import IMAGES, UNDECODED, is_hidden, suffix
from softbow.datasets.readers.shards.index import Index, cell_text

ITEMS = IMAGES | UNDECODED | {".npy", ".npz"}
TEXTS = (".cls", ".txt", ".json")
LONGEST_TEXT, MOST_FIELDS = 2**20, 1000


class IndexBuilder:
    """Collects an archive's members. Of two with one name the later counts, as in unpacking."""

    def __init__(self) -> None:
        self.members: dict[str, tuple[str, int, int, Any]] = {}
        self._cells: dict[str, dict[str, str]] = defaultdict(dict)
        """For each sample's key, its text under each heading."""
        self._others: Counter[str] = Counter()
        self._repeated: list[str] = []
        self._unreadable: list[str] = []

    def add(
        self, name: str, start: int, size: int, details: Any, read: Callable[[], bytes]
    ) -> None:
        """Add a file. `read` gives its bytes, and is called only for a WebDataset's texts."""
        name = normalized(name)
        if is_hidden(name):
            return
        if (ending := suffix(name)) in ITEMS:
            self._repeated += [name] * bool(self.members.pop(name, None))
            self.members[name] = name, start, size, details
            return
        self._others[os.path.splitext(name)[1]] += 1
        if ending in TEXTS:
            try:
                self._add_text(name[: -len(ending)], ending[1:], read().decode("utf-8-sig"))
            except (InputError, ValueError, RecursionError):
                self._unreadable.append(name)

    def finish(self) -> Index:
        index = Index(list(self.members.values()), others=dict(self._others))
        if repeated := self._repeated:
            index.notes.append(
                f"Of members with one name, the last is used: {len(repeated):,}, "
                f"such as {repeated[0]}."
            )
        if texts := self._unreadable:
            index.notes.append(
                f"Texts that are too long, not UTF-8 or not JSON give no labels: {len(texts):,}, "
                f"such as {texts[0]}."
            )
        if not self._cells:
            return index
        # A text that matches no image belongs to the sample that is named up to its first dot.
        for key in sorted(self._cells.keys() - map(self._key_of, self.members)):
            folder, name = posixpath.split(key)
            if "." in name:
                sample = posixpath.join(folder, name.partition(".")[0])
                self._cells[sample] = self._cells.pop(key) | self._cells[sample]
        keys, places = [*map(self._key_of, self.members)], defaultdict(list)
        for place, key in enumerate(keys):
            places[key].append(place)
        cells = [self._cells.get(key, {}) for key in keys]
        headings = [*{heading: None for row in cells for heading in row}][:MOST_FIELDS]
        index.columns = {heading: [row.get(heading, "") for row in cells] for heading in headings}
        index.samples = [same for key, same in places.items() if same[1:] and key in self._cells]
        index.without_image = [key for key in self._cells if key not in places]
        return index

    def _add_text(self, key: str, heading: str, text: str) -> None:
        value = json.loads(text) if heading == "json" else text
        fields = value if isinstance(value, dict) else {heading: value}
        cells = {k: cell_text(v) for k, v in fields.items() if type(v) is not dict}
        # A .cls file counts for more than a field "cls" of a .json.
        self._cells[key] = cells | self._cells[key] if fields is value else self._cells[key] | cells

    def _key_of(self, name: str) -> str:
        """Strip endings from an image's name until it matches the key of a label's file."""
        key = name
        while "." in posixpath.basename(key) and key not in self._cells:
            key = key.rpartition(".")[0]
        return key


def normalized(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")
