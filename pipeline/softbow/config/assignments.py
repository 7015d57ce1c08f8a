"""A config, a label of a sweep or `--set`, flattened to a list of assignments.

This is the first half of the override rule. A mapping with `kind` becomes a reset of its section
followed by its keys, one without becomes just its keys, and dotted keys are put last.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from softbow.config.schema import ARM_KEYS, CHANNEL_SECTIONS, FAMILIES, SWEEP_KEYS, ChannelKeys
from softbow.core.errors import InputError
from softbow.core.registry import Registry
from softbow.core.section import Section, flow, is_null
from softbow.core.text import suggestion

Address = tuple[str, ...]
PLUGGABLE = ("descriptor", "coding", "pooling", "classifier")


@dataclass(frozen=True, eq=False)
class Source:
    """One set of overrides, and where it was written."""

    name: str
    """What a message about it starts with."""
    folder: str | None
    """What its paths are relative to. With None, they are taken as they are written."""
    role: Literal["base", "extension", "sweep", "arm", "set"]
    """An "extension" is a config that extends another. An "arm" is an entry of `arms`."""
    generation: int = 0
    """-1 for the config that the given one extends, -2 for the one that this extends, and so on."""


@dataclass(frozen=True, eq=False)
class Assignment:
    address: Address
    value: Any
    source: Source
    dots: int
    """In the key that it was written under. More dots apply later."""
    resets: bool = False
    """Whether it discards what was assigned under its address."""
    owner: type[Section] | None = None
    """The method that it was written for, if that is known."""

    @property
    def place(self) -> str:
        return f"{self.source.name}: {'.'.join(self.address)}"

    def covers(self, address: Address) -> bool:
        return self.resets and address[: len(self.address)] == self.address


def flatten(overrides: Mapping[str, Any], source: Source) -> list[Assignment]:
    """Check the name of every key, and list the assignments in the order that they apply."""
    assignments: list[Assignment] = []
    for key, value in overrides.items():
        address = tuple(key.split("."))
        assignments += _Walk(source, len(address) - 1).descend((), address, value)
    return in_order(assignments)


def in_order(assignments: Iterable[Assignment]) -> list[Assignment]:
    """Sort by config, with each one's keys before its sweep and its `arms`, and then by dots."""
    turns = {"sweep": 1, "arm": 2}
    return sorted(
        assignments, key=lambda a: (a.source.generation, turns.get(a.source.role, 0), a.dots)
    )


def family_at(address: Address) -> Registry | None:
    """The methods that may fill the section at this address, if it is that of a section."""
    match address:
        case ("dataset", "splits"):
            return FAMILIES["splits"]
        case (name,) | ("channels", _, name):
            return FAMILIES.get(name)
    return None


@dataclass(frozen=True)
class _Walk:
    source: Source
    dots: int

    def refuse(self, address: Address, reason: str) -> InputError:
        return InputError(f"{self.source.name}: {'.'.join(address)}: {reason}")

    def assign(self, address: Address, value: Any = None, **more: Any) -> Assignment:
        return Assignment(address, value, self.source, self.dots, **more)

    def descend(self, parent: Address, keys: Address, value: Any) -> Iterator[Assignment]:
        for key in keys:
            self.check(parent, key)
            parent = (*parent, key)
        if family := family_at(parent):
            yield from self.section(parent, family, value)
        elif parent == ("channels",) and not isinstance(value, dict):
            yield from self.channels(value)
        elif parent[0] == "channels" and len(parent) < 3:
            if not isinstance(value, dict):
                raise self.refuse(parent, "expected a mapping such as {codebook: {size: 256}}.")
            yield from self.merge(parent, value)
        else:
            if parent[-1] == "kind":
                self.kind(parent[:-1], value)
            yield self.assign(parent, value)

    def merge(self, parent: Address, mapping: Mapping[str, Any]) -> Iterator[Assignment]:
        for key in sorted(mapping, key=lambda key: key.count(".")):
            yield from self.descend(parent, tuple(key.split(".")), mapping[key])

    def check(self, parent: Address, key: str, method: type[Section] | None = None) -> None:
        family = family_at(parent)
        if parent == ("channels",):
            return
        if family:
            known = [*method.key_types()] if method else family.keys
        elif not parent:
            known = [*ARM_KEYS]
        elif parent[0] == "channels" and len(parent) == 2:
            known = [*CHANNEL_SECTIONS, *ChannelKeys.key_types()]
        else:
            raise self.refuse((*parent, key), f"unknown key. {parent[-1]} has no keys of its own.")
        if key in known:
            return
        if not parent and self.source.role not in ("sweep", "arm"):
            known += [*SWEEP_KEYS, *["extends"] * (self.source.role != "set")]
        homes = [n for n in ARM_KEYS if n in FAMILIES and key in FAMILIES[n].keys]
        homes += ["dataset.splits"] * (key in FAMILIES["splits"].keys)
        fix = suggestion(key, known)
        if family and key in family.keys:
            fix = kinds_with(family, key)
        elif len(homes) == 1:
            fix = f'Did you mean "{homes[0]}.{key}"?'
        elif key.isdigit():
            fix = "Inside braces a comma ends a value, so write numbers as 1000 or 0.5."
        elif "\xa0" in key:
            fix = "Replace the non-breaking spaces with plain ones."
        elif ":" in key or "=" in key:
            fix = "Write a key and its value as `key: value`, with a space after the colon."
        raise self.refuse((*parent, key), f"unknown key. {fix}")

    def kind(self, section: Address, given: Any) -> type[Section]:
        family = family_at(section)
        assert family is not None
        if (kind := flow(given)) not in family.kinds:
            reason = f'unknown kind "{kind}". {suggestion(kind, family.kinds)}'
            if section[-1] in PLUGGABLE and not reason.endswith("?"):
                reason += " A plug-in's file goes after --plugin, or in Python is imported first."
            if section == ("dataset",) and "/" in kind:
                reason = f'unknown kind "{kind}". A path goes under dataset.path.'
            raise self.refuse((*section, "kind"), reason)
        return family.kinds[kind]

    def section(self, address: Address, family: Registry, value: Any) -> Iterator[Assignment]:
        if is_null(value):
            yield self.assign(address, resets=True)
            return
        if isinstance(value, str) and family.kinds:
            value = {"kind": value}
        if not isinstance(value, dict):
            raise self.refuse(
                address,
                f"expected a mapping of keys such as {', '.join(family.keys[:3])}."
                + " To try several, list them under sweep." * isinstance(value, list),
            )
        owner = None
        if "kind" in value and family.kinds:
            owner = self.kind(address, value["kind"])
            for key in value:
                self.check(address, key.partition(".")[0], owner)
            yield self.assign(address, resets=True)
        for assignment in self.merge(address, value):
            if assignment.address[:-1] != address or assignment.resets:
                yield assignment
                continue
            method = owner or (family.method(value) if self.source.role == "base" else None)
            if method and assignment.address[-1] not in method.key_types():
                method = None
            yield self.assign(assignment.address, assignment.value, owner=method)

    def channels(self, value: Any) -> Iterator[Assignment]:
        entries = [] if is_null(value) else value
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise self.refuse(("channels",), "expected a list such as [{name: a}, {name: b}].")
        names: list[str] = []
        for number, entry in enumerate(entries, 1):
            name = entry.get("name")
            if not isinstance(name, str) or not name or "." in name:
                reason = f"channel {number} needs a name, with no dot in it, such as name: color."
                raise self.refuse(("channels",), reason)
            if name in names:
                raise self.refuse(("channels",), f'two channels are named "{name}". Rename one.')
            names.append(name)
        yield self.assign(("channels",), names, resets=True)
        for name, entry in zip(names, entries, strict=True):
            yield from self.merge(("channels", name), {k: entry[k] for k in entry if k != "name"})


def kinds_with(family: Registry, key: str) -> str:
    """Say which kinds of a family have this key."""
    kinds = [kind for kind, method in family.kinds.items() if key in method.key_types()]
    return f"It belongs to kind {' or '.join(kinds)}."
