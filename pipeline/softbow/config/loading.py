"""A config, `--data` and `--set`, read and checked as a sweep."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

from softbow.config.arm import Arm, Sweep
from softbow.config.assignments import Assignment, Source, flatten, in_order
from softbow.config.axes import (
    Axis,
    arm_name,
    check_alternatives,
    choose_labels,
    pin,
    read_axes,
    refuse_set_twice,
)
from softbow.config.extending import Layer, layers_of
from softbow.config.reading import as_text, read_value, read_yaml
from softbow.config.resolving import Resolver
from softbow.config.schema import SWEEP_KEYS, Report, SweepKeys
from softbow.config.shipped import find_config
from softbow.core import plugins
from softbow.core.errors import InputError
from softbow.core.section import flow, is_null, validated
from softbow.core.text import suggestion

PathLike = str | os.PathLike[str]


def load_config(
    config: PathLike | Mapping[str, Any],
    *,
    data: PathLike | None = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
) -> Sweep:
    """Read a YAML file, a shipped config or a dict. The dataset itself is not looked at.

    `overrides` maps dotted keys to values, or lists the `KEY=VALUE` texts of `--set`.
    """
    plugins.refresh()
    if isinstance(config, Mapping):
        file, title, tree = None, "softbow", as_text(config, "config")
        base = Source("config", os.getcwd(), "base")
    elif isinstance(config, str | os.PathLike):
        file, title = find_config(config)
        tree = read_yaml(file)
        base = Source(os.fspath(config), os.path.realpath(file.parent), "base")
    else:
        raise InputError(f"config: expected a path, a name or a dict, not {type(config).__name__}.")
    layers = layers_of(tree, base)
    setting = Source("overrides" if isinstance(overrides, Mapping) else "--set", os.getcwd(), "set")
    changes = _read_overrides(overrides, setting.name)
    if data is not None:
        changes["dataset.path"] = as_text(data, "--data")
    return build_sweep(layers, changes, setting, title, file)


def build_sweep(
    layers: list[Layer],
    changes: dict[str, Any],
    setting: Source,
    title: str = "softbow",
    file: Path | None = None,
) -> Sweep:
    """Make the arms of a config and those that it extends, with `changes` from `setting`."""
    (first, written, whole), base = _merged(layers), layers[-1][1]
    late = _take_sweep_keys(changes, setting)
    axes = {} if is_null(late.get("sweep", {})) else dict(written)
    added = read_axes(late.get("sweep"), setting)
    axes |= added
    listed = {name: axis for name, axis in added.items() if axis.listed}
    axes = {name: axis for name, axis in axes.items() if name not in listed}
    choose_labels(axes, changes, setting.name)
    last = flatten(changes, setting)
    pin(axes, changes, last)
    axes = {name: (axes | listed)[name] for name in written | added if name in axes | listed}
    refuse_set_twice(added, last)
    check_alternatives(axes, base.name)
    altered = axes != written

    def place(key: str) -> str:
        return f"{(setting if key in late else base).name}: {key}"

    given = {key: value for key, value in (whole | late).items() if key in SweepKeys.model_fields}
    keys = validated(SweepKeys, given, place)
    points = _points(axes, keys.max_arms, base.name)
    shown = _mapping(whole, "report", base) | _mapping(late, "report", setting)
    report = validated(Report, shown, lambda key: f"{base.name}: report.{key}")
    published = {"default": report.published} if type(report.published) is str else report.published
    assert isinstance(published, dict)
    exceptions = whole["arms"] | _exceptions(late, setting)
    # What the file says of its own axes and arms need not hold once --set has changed them.
    _check_report(report, written | axes, base.name)
    if report.baseline and ("baseline" in _mapping(late, "report", setting) or not altered):
        _check_names([report.baseline], points, f"{base.name}: report.baseline")
    if not altered:
        _check_names(published, points, f"{base.name}: report.published")
        _check_names(exceptions, points, f"{base.name}: arms")

    resolver = Resolver(base.name)
    arms: list[Arm] = []
    for name, labels in points.items():
        swept = chain(*(axes[axis].labels[label] for axis, label in labels.items()))
        own = exceptions.get(name) or exceptions.get(_name_as_written(labels, written), [])
        # An axis that --set adds must not be undone by the arm's own overrides.
        again = in_order(chain(*(axes[a].labels[labels[a]] for a in added if own and a in axes)))
        # Nor by a section that --set replaces.
        new = in_order(chain(*(axes[a].labels[labels[a]] for a in added)))
        covered = [one for one in new if any(other.covers(one.address) for other in last)]
        assignments = [*in_order([*first, *swept, *own]), *again, *last, *covered]
        arms.append(resolver.arm(name, labels, assignments, published.get(name)))
    resolver.refuse_unused(narrowed=any(axes.get(name) != written[name] for name in written))

    rows, columns = (axis if axis in axes else None for axis in (report.rows, report.columns))
    shown = {"title": report.title or title, "rows": rows, "columns": columns}
    settings = arms[0].settings
    with suppress(InputError):  # A config may be whole only with the labels of its sweep.
        if len(arms) > 1:
            settings = resolver.arm("default", {}, [*first, *last], None).settings
    given_late = chain(last, *(label for axis in added.values() for label in axis.labels.values()))
    sets_splits = any(one.address[:2] == ("dataset", "splits") for one in given_late)
    return Sweep(arms, axes, report.model_copy(update=shown), keys, settings, file, sets_splits)


def _merged(layers: list[Layer]) -> tuple[list[Assignment], dict[str, Axis], dict[str, Any]]:
    """Give the assignments, the axes and the sweep's other keys. A later layer acts as --set."""
    assignments, axes, whole = list[Assignment](), dict[str, Axis](), dict[str, Any]()
    for tree, source in layers:
        own, before = _take_sweep_keys(tree, source), dict(axes)
        axes = {} if is_null(own.get("sweep", {})) else axes
        choose_labels(axes, tree, source.name)
        assignments += (keys := flatten(tree, source))
        pin(axes, tree, keys)
        axes |= read_axes(own.get("sweep"), source)
        report, arms = whole.get("report", {}), whole.get("arms", {})
        # What was said of arms and axes that are gone no longer holds.
        if (report or arms) and axes != before:
            report, arms = _for_remaining_arms(report, arms, axes)
        report = {} if is_null(own.get("report", {})) else report | _mapping(own, "report", source)
        whole |= own | {"report": report, "arms": arms | _exceptions(own, source)}
    return assignments, axes, whole


def _for_remaining_arms(
    report: dict[str, Any], arms: dict[str, Any], axes: Mapping[str, Axis]
) -> tuple[dict[str, Any], dict[str, Any]]:
    names = _points(axes, 10**6, "extends")
    allowed = {"rows": axes, "columns": axes, "baseline": names}
    report = {k: v for k, v in report.items() if k not in allowed or flow(v) in allowed[k]}
    given = report.get("published") or {}
    given = given if isinstance(given, dict) else {"default": given}
    report["published"] = {name: text for name, text in given.items() if name in names}
    return report, {name: own for name, own in arms.items() if name in names}


def _read_overrides(given: Mapping[str, Any] | Sequence[str] | None, place: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(as_text(given, place))
    overrides: dict[str, Any] = {}
    for text in [given] if isinstance(given, str) else given or ():
        key, equals, value = str(text).partition("=")
        if not equals or not (key := key.strip()):
            raise InputError(f'{place}: "{text}" is not KEY=VALUE, such as codebook.size=256.')
        overrides.pop(key, None)
        overrides[key] = read_value(value, f"{place}: {key}")
    return overrides


def _take_sweep_keys(tree: dict[str, Any], source: Source) -> dict[str, Any]:
    """Remove the keys that belong to no arm. What follows the first dot is a key inside one."""
    taken: dict[str, Any] = {}
    for key in sorted(tree, key=lambda key: "." in key):
        head, dot, rest = key.partition(".")
        if head in SWEEP_KEYS:
            value = tree.pop(key)
            taken[head] = _mapping(taken, head, source) | {rest: value} if dot else value
    return taken


def _mapping(tree: Mapping[str, Any], key: str, source: Source) -> dict[str, Any]:
    if is_null(value := tree.get(key)):
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{source.name}: {key}: expected a mapping, as lines of `key: value`.")
    return value


def _exceptions(tree: Mapping[str, Any], source: Source) -> dict[str, list[Assignment]]:
    arms = _mapping(tree, "arms", source)
    sources = {n: replace(source, name=f"{source.name}: arms.{n}", role="arm") for n in arms}
    return {name: flatten(_mapping(arms, name, source), sources[name]) for name in arms}


def _points(axes: Mapping[str, Axis], most: int, place: str) -> dict[str, dict[str, str]]:
    """Each arm's name and labels. The last axis varies fastest."""
    if (count := math.prod(len(axis.labels) for axis in axes.values())) > most:
        raise InputError(
            f"{place}: sweep: has {count:,} arms, and max_arms is {most:,}. "
            "Shorten an axis, or raise max_arms."
        )
    points = [dict(zip(axes, p, strict=True)) for p in product(*(a.labels for a in axes.values()))]
    names = [arm_name(point) for point in points]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f'{place}: sweep: two arms are named "{name}". Change one of the labels.')
    return dict(zip(names, points, strict=True))


def _name_as_written(labels: Mapping[str, str], written: Mapping[str, Axis]) -> str:
    """The arm of the file that this one was made from, where `--set` has changed the axes."""
    first = {name: next(iter(axis.labels)) for name, axis in written.items()}
    kept = {name: labels[name] for name in written if labels.get(name) in written[name].labels}
    return arm_name(first | kept)


def _check_report(report: Report, axes: Mapping[str, Axis], place: str) -> None:
    for key, axis in (("rows", report.rows), ("columns", report.columns)):
        if axis is not None and axis not in axes:
            fix = suggestion(axis, axes) if axes else "Add it under sweep."
            raise InputError(f'{place}: report.{key}: sweep has no axis "{axis}". {fix}')
    if report.rows is not None and report.rows == report.columns:
        raise InputError(f"{place}: report.rows and report.columns are the same axis. Change one.")


def _check_names(given: Iterable[str], arms: Mapping[str, Any], place: str) -> None:
    for name in given:
        if name not in arms:
            raise InputError(f'{place}: no arm is named "{name}". {suggestion(name, arms)}')
