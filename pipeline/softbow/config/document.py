"""Arms written back as a config, with every default.

Filling in the defaults of the config as it was written would not do: a default may depend on
another section, and `--set` overrides every label. So the document is derived from the arms.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from softbow.config.reading import as_text
from softbow.config.schema import ARM_KEYS, SweepKeys, flow

if TYPE_CHECKING:
    from softbow.config.arm import Arm


def document_of(
    arms: Sequence["Arm"], listed: Collection[str], rest: Mapping[str, Any]
) -> dict[str, Any]:
    """`listed` names the axes that list one key's values, and `rest` holds for the whole sweep.

    The first arm is the base. A section that varies goes under the labels of the named axis that
    explains most of it, and what no axis explains goes under `arms`.
    """
    sweep: dict[str, Any] = {}
    for axis in arms[0].axes:
        values = _values(arms, axis) if axis in listed else None
        sweep[axis] = values or {arm.axes[axis]: {} for arm in arms}
    lists = [axis.split(".") for axis, values in sweep.items() if isinstance(values, list)]
    named = [axis for axis, values in sweep.items() if isinstance(values, dict)]
    exceptions: dict[str, dict[str, Any]] = {}
    for key in ARM_KEYS:
        forms = [_apart_from(arm.settings, key, lists) for arm in arms]
        leaders = {axis: _leaders(arms, axis) for axis in [None, *named]}
        odd = {
            axis: [arm for arm, form, n in zip(arms, forms, led, strict=True) if form != forms[n]]
            for axis, led in leaders.items()
        }
        best = min(odd, key=lambda axis: len(odd[axis]))
        for arm in (arms[n] for n in set(leaders[best]) if forms[n] != forms[0]):
            sweep[str(best)][arm.axes[str(best)]][key] = arm.settings.get(key)
        for arm in odd[best]:
            exceptions.setdefault(arm.name, {})[key] = arm.settings.get(key)
    published = {arm.name: arm.published for arm in arms if arm.published}
    document = {
        **arms[0].settings,
        **({"sweep": sweep} if sweep else {}),
        **({"arms": exceptions} if exceptions else {}),
        **rest,
        "report": {**rest["report"], "published": published},
    }
    return dict(json.loads(json.dumps(document)))


def narrowed_document(document: Mapping[str, Any], arms: Sequence["Arm"]) -> dict[str, Any]:
    """The document of some of the arms of `document`."""
    listed = [axis for axis, values in document.get("sweep", {}).items() if type(values) is list]
    return document_of(arms, listed, {key: document[key] for key in [*SweepKeys.keys(), "report"]})


def _leaders(arms: Sequence["Arm"], axis: str | None) -> list[int]:
    """For each arm, the index of the first with the same label."""
    first: dict[str | None, int] = {}
    return [first.setdefault(axis and arm.axes[axis], n) for n, arm in enumerate(arms)]


def _holder(tree: Any, address: Sequence[str]) -> dict[str, Any] | None:
    """The mapping that has the last key of an address, if there is one."""
    for key in address[:-1]:
        if isinstance(tree, list):
            tree = {channel["name"]: channel for channel in tree}
        tree = tree.get(key) or {}
    return tree if isinstance(tree, dict) and address[-1] in tree else None


def _apart_from(settings: Mapping[str, Any], key: str, lists: list[list[str]]) -> str:
    """Equal for two arms whose section differs only in the keys that are listed."""
    text = json.dumps({key: settings.get(key)})
    if swept := [address for address in lists if address[0] == key]:
        section = json.loads(text)
        for address in swept:
            (_holder(section, address) or {})[address[-1]] = None
        text = json.dumps(section)
    return text


def _values(arms: Sequence["Arm"], axis: str) -> list[Any] | None:
    """The list that gives each arm its label and its value, if there is one."""
    address = axis.split(".")
    if address[-1] in ("kind", "splits", "channels"):
        return None
    found = {
        (arm.axes[axis], json.dumps(holder[address[-1]]))
        for arm in arms
        if (holder := _holder(arm.settings, address))
    }
    values: dict[str, Any] = dict.fromkeys(arm.axes[axis] for arm in arms)
    if sorted(label for label, _ in found) != sorted(values):
        return None
    for label, text in found:
        value = json.loads(text)
        if type(value) in (int, float) and re.fullmatch(r"[\d.eE+-]+", label):
            if float(label) != value:
                return None
            # YAML writes only plain numbers back as they were spelled.
            plain = [n for n in (int(value), value) if str(n) == label and "e" not in label]
            values[label] = plain[0] if plain else label
        elif flow(as_text(value, axis)) == label and not isinstance(value, dict):
            values[label] = value
        else:
            return None
    return list(values.values())
