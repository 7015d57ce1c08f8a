"""From the assignments of an arm to its validated sections: the override rule's second half."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from softbow.config.arm import Arm, Channel
from softbow.config.assignments import Address, Assignment, kinds_with
from softbow.config.conflicts import conflict, unused_settings
from softbow.config.schema import ALTERNATIVE_KEYS, CHANNEL_SECTIONS, FAMILIES, ArmKeys, ChannelKeys
from softbow.core.buckets import absolute
from softbow.core.errors import InputError
from softbow.core.registry import kind_of
from softbow.core.section import Section, is_null, validated
from softbow.core.text import suggestion
from softbow.pooling.operators import Average

Assignments = tuple[Assignment, ...]


class Resolver:
    """Makes the arms of one sweep, and remembers which assignments were of use to none."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.used: set[Assignment] = set()
        self.passed_over: dict[Assignment, str] = {}
        self.notes: dict[str, None] = {}
        """What the arms so far have ignored or replaced, in order."""
        # Most sections are the same in many arms.
        self.section = cache(self._section)
        self.settings = cache(Section.settings)

    def arm(
        self,
        name: str,
        axes: dict[str, str],
        assignments: Sequence[Assignment],
        published: str | None,
    ) -> Arm:
        groups: dict[Address, list[Assignment]] = {}
        names: list[str] = []
        for one in assignments:
            if one.resets:
                groups = {key: group for key, group in groups.items() if not one.covers(key)}
            if one.address == ("channels",):
                names = one.value
            else:
                groups.setdefault(one.address if one.resets else one.address[:-1], []).append(one)

        def under(*address: str) -> Assignments:
            return tuple(groups.get(address, ()))

        for address, group in groups.items():
            if address[:1] == ("channels",) and address[1] not in names:
                fix = suggestion(address[1], names) if names else "List it under channels."
                self.passed_over |= dict.fromkeys(group, f"no channel has this name. {fix}")

        splits = under("dataset", "splits")
        given = any(not one.resets for one in splits)
        protocol = self.section("splits", splits) if given else None
        dataset = self.section("dataset", under("dataset"), (("splits", protocol),))
        classifier = self.section("classifier", under("classifier"))
        seed = self._keys(ArmKeys, under()).seed
        shared = self._sections({key: under(key) for key in CHANNEL_SECTIONS}, not names)
        settings: dict[str, Any] = {"dataset": self.settings(dataset)}
        settings |= {key: self.settings(section) for key, section in shared.items()}

        channels = []
        for channel_name in names or [""]:
            own = {key: under("channels", channel_name, key) for key in CHANNEL_SECTIONS}
            keys = self._keys(ChannelKeys, under("channels", channel_name))
            sections = shared
            if names:
                sections = self._sections({key: under(key) + own[key] for key in own}, True)
                entry = {"name": channel_name, **self.settings(keys)}
                for key, section in sections.items():
                    if changes := _changes(settings[key], self.settings(section), own[key]):
                        entry[key] = changes
                settings.setdefault("channels", []).append(entry)
            kernel = keys.kernel or classifier.default_kernel()
            channel = Channel(channel_name, **sections, kernel=kernel, only=keys.only)
            if reason := conflict(channel, classifier, own_kernel=keys.kernel is not None):
                where = [self.place, *[f'arm "{name}"'] * bool(axes)]
                where += [f'channel "{channel_name}"'] * bool(names)
                raise InputError(": ".join([*where, reason]))
            channels.append(channel)
        settings |= {"classifier": self.settings(classifier), "seed": seed}
        settings = copy.deepcopy(settings)
        notes = *self.notes, *unused_settings(channels, classifier)
        methods = dataset, tuple(channels), classifier
        return Arm(name, axes, *methods, seed, published, settings, notes)

    def refuse_unused(self, *, narrowed: bool) -> None:
        """Refuse a key that no arm used, unless it is of a config that is only extended.

        `narrowed` says that `--set` left out arms, which may have used a swept key.
        """
        for one, reason in self.passed_over.items():
            excused = (narrowed and one.source.role != "set") or one.source.generation < 0
            if one not in self.used and not excused:
                raise InputError(f"{one.place}: {reason}")

    def _keys(self, method: type[Section], assignments: Assignments) -> Any:
        self.used.update(assignments)
        last = {one.address[-1]: one for one in assignments}
        values = {key: one.value for key, one in last.items()}
        return validated(method, values, lambda key: last[key].place)

    def _sections(self, given: Mapping[str, Assignments], runs: bool) -> dict[str, Any]:
        """A channel's sections. Those that channels only inherit from do not run."""
        coding = self.section("coding", given["coding"], (), runs)
        defaults = {"codebook": tuple(coding.default_codebook.items())}
        sections = {
            key: self.section(key, given[key], defaults.get(key, ()), runs) for key in given
        }
        pooling = sections["pooling"]
        aggregates = coding.aggregates and sections["codebook"].has_words
        if aggregates and pooling.replaceable_by_aggregation:
            sections["pooling"] = Average(**{key: v for key, v in pooling if key != "kind"})
            written = any(one.address[-1] == "kind" for one in given["pooling"])
            if runs and written and pooling != sections["pooling"]:
                note = f"pooling.kind: {pooling.kind} is replaced by average for {coding.kind}."
                self.notes[note] = None
        return sections

    def _section(
        self,
        name: str,
        assignments: Assignments,
        defaults: tuple[tuple[str, Any], ...] = (),
        runs: bool = True,
    ) -> Any:
        """`defaults` that name a kind hold only if no assignment does."""
        family, last = FAMILIES[name], self._latest(assignments)
        values = {} if "kind" in last and "kind" in dict(defaults) else dict(defaults)
        method = family.method(values | {key: one.value for key, one in last.items()})
        types = method.key_types()
        kind_was_set = "kind" in last and last["kind"].source.role == "set"
        for key, one in list(last.items()):
            # A key of another type means something else, as `sigma` does for soft and llc.
            if key not in types or (one.owner and one.owner.key_types()[key] != types[key]):
                del last[key]
                inherited = one.owner or (kind_was_set and one.source.role != "set")
                if not inherited:
                    reason = f"unknown key for kind {kind_of(method)}. {kinds_with(family, key)}"
                    self.passed_over.setdefault(one, reason)
                if runs and one.source.role != "base" and not kind_was_set:
                    self.notes[f"{name}.{key} has no effect with kind {kind_of(method)}."] = None
        self.used.update(one for one in last.values() if runs or one.source.role != "set")
        alternatives = [
            one for key, one in last.items() if key in ALTERNATIVE_KEYS and not is_null(one.value)
        ]
        if len(alternatives) == 2 and not method.plugin and not _side_by_side(*alternatives):
            del last[alternatives[0].address[-1]]
        values |= {key: one.value for key, one in last.items()}
        for key in getattr(method, "paths", ()):
            if key in last and isinstance(values[key], str) and not is_null(values[key]):
                values[key] = _absolute(last[key])
        for key in last.keys() & getattr(method, "paths_or_names", ()):
            if isinstance(text := values[key], str) and not is_null(text):
                path = _absolute(last[key])
                is_path = text.startswith((".", "/", "~", "$")) or os.path.isdir(path)
                values[key] = path if is_path else text
        if name == "dataset" and is_null(values.get("path")):
            raise InputError(f"{self.place}: dataset.path: is missing. Write it, or give --data.")
        title = "dataset.splits" if name == "splits" else name
        return validated(
            method, values, lambda k: last[k].place if k in last else f"{self.place}: {title}.{k}"
        )

    def _latest(self, assignments: Assignments) -> dict[str, Assignment]:
        """The assignment in force for each key, the oldest first."""
        last: dict[str, Assignment] = {}
        for one in assignments:
            for key in list(last) if one.resets else [one.address[-1]]:
                lost = last.pop(key, None)
                if lost and lost.source.role == "set" and lost.address[0] != one.address[0]:
                    self.passed_over[lost] = (
                        "has no effect, since the channels set their own. "
                        f"Write channels.{one.address[1]}.{'.'.join(lost.address)}."
                    )
            if not one.resets:
                last[one.address[-1]] = one
        return last


def _side_by_side(first: Assignment, second: Assignment) -> bool:
    """Whether neither overrides the other."""
    same_level = first.dots == second.dots and first.address[:-1] == second.address[:-1]
    return first.source is second.source and same_level


def _changes(shared: dict[str, Any], section: dict[str, Any], own: Assignments) -> dict[str, Any]:
    """What a channel must say to get its section, so that it goes on inheriting the rest."""
    if section.get("kind") != shared.get("kind") or any(one.resets for one in own):
        return section
    written = {one.address[-1] for one in own} - {"kind"}
    return {key: value for key, value in section.items() if key in written or value != shared[key]}


def _absolute(one: Assignment) -> str:
    path: str = one.value
    if one.source.folder is None:
        return path
    if "\0" in path:
        raise InputError(f"{one.place}: has a null character. Put backslashes in single quotes.")
    # A folder that really has a $ in its name is taken as it is.
    if not os.path.lexists(os.path.join(one.source.folder, path)) or path.startswith("~"):
        for variable in re.findall(r"\$\{([^}]*)\}", path):
            if not os.environ.get(variable):
                other = "give --data" if one.address == ("dataset", "path") else "write the path"
                raise InputError(
                    f"{one.place}: the variable {variable} is not set. Set it, or {other}."
                )
        expanded = os.path.expanduser(os.path.expandvars(path))
        # A variable was set in the shell, so a relative one starts from the working folder.
        if path.startswith("$") and expanded != path:
            return absolute(expanded)
        path = expanded
    return absolute(path, one.source.folder)
