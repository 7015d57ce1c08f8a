"""Several configs as the arms of one sweep, on the same splits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from softbow.config.arm import Sweep
from softbow.config.loading import load_config
from softbow.core.errors import InputError
from softbow.datasets.readers.reader import Reading


def load_configs(configs: Sequence[str], data: str | None, overrides: Sequence[str]) -> Sweep:
    """Load one config, or several as the labels of an axis named `config`.

    A config of the first one's data takes that one's splits, unless it sweeps its own.
    """
    sweeps = [load_config(config, data=data, overrides=overrides) for config in configs]
    if len(sweeps) == 1:
        return sweeps[0]
    first, labels, notes, published = sweeps[0].arms[0].settings, {}, {}, {}
    for config, sweep in zip(configs, sweeps, strict=True):
        protocols = [_protocol(arm.settings) for arm in sweep.arms]
        is_fixed = all(protocol == protocols[0] for protocol in protocols)
        for arm in sweep.arms:
            if (label := f"{config}, {arm.name}" if sweep.arms[1:] else config) in labels:
                raise InputError(f"{config} is given twice. Give each config once.")
            own: dict[str, Any] = {"channels": None, **arm.settings}
            notes[label] = arm.notes
            is_same_data = own["dataset"]["path"] == first["dataset"]["path"]
            if is_fixed and is_same_data and _protocol(own) != _protocol(first):
                reading = {key: own["dataset"][key] for key in Reading.model_fields}
                own |= {"dataset": first["dataset"] | reading, "seed": first["seed"]}
                notes[label] += (f"{config} takes the items and the splits of {configs[0]}.",)
            elif arm.published:
                published[label] = arm.published
            labels[label] = own
    report = {
        "title": ", ".join(configs),
        "metric": sweeps[0].report.metric,
        "published": published,
    }
    whole = load_config(
        {"sweep": {"config": labels}, "report": report, **sweeps[0].limits.settings()}
    )
    return replace(whole, arms=[replace(arm, notes=notes[arm.name]) for arm in whole.arms])


def _protocol(settings: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Keep the settings that decide the items and their splits."""
    keys = {k: v for k, v in settings["dataset"].items() if k not in Reading.model_fields}
    return keys, settings["seed"]
