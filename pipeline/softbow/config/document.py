"""A sweep written back as a config: what a run's config.yaml holds."""

import re
from contextlib import suppress
from typing import Any

from softbow.config.arm import Arm, Sweep
from softbow.config.assignments import Source
from softbow.config.axes import Axis
from softbow.config.loading import build_sweep
from softbow.config.reading import as_text
from softbow.config.schema import ARM_KEYS
from softbow.core.errors import InputError


def document_of(sweep: Sweep) -> dict[str, Any]:
    """Write the base settings with every default, and then the axes as they were given.

    That does not give every arm: `--set` wins over labels, a default can depend on a swept key, and
    a label can hold a relative path. Such an arm gets its own sections under `arms`.
    """
    optional = {
        "sweep": {name: _as_given(axis) for name, axis in sweep.axes.items()},
        "arms": {arm.name: own for arm in sweep.arms if (own := _own_sections(sweep, arm))},
    }
    published = {arm.name: arm.published for arm in sweep.arms if arm.published}
    report = sweep.report.settings() | {"published": published}
    if all(arm.name != sweep.report.baseline for arm in sweep.arms):
        report["baseline"] = None
    present = {key: value for key, value in optional.items() if value}
    return {**sweep.base, **present, **sweep.limits.settings(), "report": report}


def _own_sections(sweep: Sweep, arm: Arm) -> dict[str, Any]:
    """Find the sections that must be spelled out for the written sweep to give this arm."""
    axes = {name: _as_given(axis.only([arm.axes[name]])) for name, axis in sweep.axes.items()}
    source, own = Source("config.yaml", None, "base"), dict[str, Any]()
    for _ in range(2):
        settings, tree = sweep.base, {**sweep.base, "sweep": axes, "arms": {arm.name: own}}
        with suppress(InputError):
            settings = build_sweep([(as_text(tree, ""), source)], {}, source).arms[0].settings
            if settings == arm.settings:
                return own
        own = {k: arm.settings.get(k) for k in ARM_KEYS if settings.get(k) != arm.settings.get(k)}
    return {key: arm.settings.get(key) for key in ARM_KEYS}


def _as_given(axis: Axis) -> Any:
    labels = {label: _unquoted(axis.given[label]) for label in axis.labels}
    return list(labels.values()) if axis.listed else labels


def _unquoted(value: Any) -> Any:
    """Turn text back into a number or None wherever YAML would then spell it the same."""
    if isinstance(value, dict):
        return {key: _unquoted(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_unquoted(part) for part in value]
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return None if value == "null" else value
