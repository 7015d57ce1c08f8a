"""The axes of a sweep, and what `--set` does to them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from softbow.config.assignments import Assignment, Source, flatten
from softbow.config.schema import ALTERNATIVE_KEYS
from softbow.core.errors import InputError
from softbow.core.section import flow, is_null
from softbow.core.text import suggestion


@dataclass(frozen=True)
class Axis:
    """One axis of a sweep."""

    labels: dict[str, list[Assignment]]
    given: dict[str, Any]
    """Each label's value or overrides, as they were written."""
    listed: bool
    """Whether it lists the values of one key, and so is named by that key."""

    def only(self, chosen: Collection[str]) -> "Axis":
        """Keep the chosen labels."""
        return replace(self, labels={k: v for k, v in self.labels.items() if k in chosen})


def arm_name(labels: Mapping[str, str]) -> str:
    """Name an arm from its label on each axis, such as "Soft, codebook.size=1000"."""
    parts = [
        f"{axis}={label}" if "." in axis or axis == "seed" else label
        for axis, label in labels.items()
    ]
    return ", ".join(parts) or "default"


def read_axes(sweep: Any, source: Source) -> dict[str, Axis]:
    if is_null(sweep):
        return {}
    if not isinstance(sweep, dict):
        raise InputError(
            f"{source.name}: sweep: expected a mapping such as {{codebook.size: [256, 1000]}}."
        )
    return {name: _read_axis(name, given, source) for name, given in sweep.items()}


def check_alternatives(axes: Mapping[str, Axis], place: str) -> None:
    for name, axis in axes.items():
        if axis.listed and (other := _alternative(name)) in axes and axes[other].listed:
            raise InputError(
                f"{place}: sweep: has both {name} and {other}. They say the same, so keep one."
            )


def choose_labels(axes: dict[str, Axis], overrides: dict[str, Any], place: str) -> None:
    """Narrow each named axis that `overrides` names, and take that override out."""
    for name, axis in axes.items():
        if axis.listed or name not in overrides or isinstance(overrides[name], dict):
            continue
        given = overrides[name]
        chosen = [flow(label) for label in given] if isinstance(given, list) else [flow(given)]
        chosen = [flow(given)] if flow(given) in axis.labels else chosen
        unknown = [label for label in chosen if label not in axis.labels] if chosen else ["[]"]
        if not unknown:
            axes[name] = axis.only(chosen)
            del overrides[name]
        elif "." in name:
            axes[name] = replace(axis, listed=True)
        else:
            fix = suggestion(unknown[0], axis.labels)
            raise InputError(f'{place}: {name}: the axis has no label "{unknown[0]}". {fix}')


def pin(axes: dict[str, Axis], overrides: Mapping[str, Any], assigned: list[Assignment]) -> None:
    """Leave one value on each listed axis that is set, and drop those left with no effect."""
    values = {".".join(one.address): one.value for one in assigned if not one.resets}
    values |= {key: v for key, v in overrides.items() if not isinstance(v, dict) or "kind" in v}
    for name in [name for name, axis in axes.items() if axis.listed]:
        is_reset = any(one.covers(tuple(name.split("."))) for one in assigned)
        if name in values:
            label = flow(values[name])
            axes[name] = Axis({label: []}, {label: values[name]}, listed=True)
        elif is_reset or not is_null(values.get(_alternative(name))):
            del axes[name]


def refuse_set_twice(added: Mapping[str, Axis], assigned: list[Assignment]) -> None:
    """Refuse a key that `--set` sweeps and sets again, since one would have no effect."""
    fixed = {one.address: one for one in assigned}
    for name, axis in added.items():
        for swept in (one for label in axis.labels.values() for one in label):
            if one := fixed.get(swept.address):
                raise InputError(f"{one.place}: sweep.{name} sets this too. Leave out one of them.")
        # A key that every label of this axis sets is fixed for the axes after it.
        first, *others = ({one.address: one for one in label} for label in axis.labels.values())
        fixed |= {key: one for key, one in first.items() if all(key in label for label in others)}


def _alternative(key: str) -> str:
    section, _, last = key.rpartition(".")
    return f"{section}.{ALTERNATIVE_KEYS.get(last)}"


def _read_axis(name: str, given: Any, source: Source) -> Axis:
    place = f"{source.name}: sweep.{name}"
    if not isinstance(given, list | dict) or not given:
        example = flow([given]) if isinstance(given, str) and given else "[1, 2]"
        raise InputError(
            f"{place}: expected a list of values, such as {example}, "
            "or a mapping from labels to overrides."
        )
    labels: dict[str, list[Assignment]] = {}
    if isinstance(given, list):
        listing = replace(source, name=f"{source.name}: sweep", role="sweep")
        for value in given:
            if (label := flow(value) or "null") in labels:
                raise InputError(f"{place}: {label} is listed twice. Keep one.")
            labels[label] = flatten({name: value}, listing)
        return Axis(labels, dict(zip(labels, given, strict=True)), listed=True)
    for label, overrides in given.items():
        if not label:
            raise InputError(f"{place}: a label is empty. Give it a name.")
        if not isinstance(overrides, dict) and not is_null(overrides):
            raise InputError(
                f"{place}.{label}: a label takes overrides, such as {{codebook.size: 256}}. "
                f"To sweep a key, write it with dots: {name}.{label}: [...]."
            )
        labels[label] = flatten(
            overrides if isinstance(overrides, dict) else {},
            replace(source, name=f"{place}.{label}", role="sweep"),
        )
    return Axis(labels, given, listed=False)
