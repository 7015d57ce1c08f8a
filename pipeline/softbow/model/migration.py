"""Reading the models and the pickles that earlier releases wrote."""

from typing import Any

from softbow.core.arrays import Array
from softbow.storage.groups import Attrs


def migrated(
    attrs: Attrs, arrays: dict[str, Array], version: int
) -> tuple[Attrs, dict[str, Array]]:
    """Bring a model's attributes and arrays from this format version to the current one."""
    if version == 1:  # It named no classifier, and had no versions for readers and transforms.
        channels = [c | {"transform": _first_version(c["transform"])} for c in attrs["channels"]]
        attrs = attrs | {
            "reader": _first_version(attrs["reader"]),
            "channels": channels,
            "classifier": _first_version(attrs["config"]["classifier"]),
            "parameters": {"supports": attrs["supports"]},
        }
        names = {name: f"classifier-{name}" for name in arrays if name.startswith("support")}
        names["linear-plane"] = "classifier-coefficients"
        arrays = {names.get(name, name): array for name, array in arrays.items()}
    return attrs, arrays


def from_release_pickle(fitted: Any) -> tuple[Attrs, dict[str, Array], int]:
    """Turn the objects that release 0.1.0 pickled into a model of format 1.

    `softbow/__init__.py` has plain objects stand in for those whose classes have moved.
    """
    states, channels = {"linear": {} if fitted.plane is None else {"plane": fitted.plane}}, []
    for number, channel in enumerate(fitted.channels):
        states[f"codebook{number}"] = channel.vocabulary.state
        states[f"projection{number}"] = channel.vocabulary.projection or {}
        methods = {"descriptor": channel.extractor.descriptor, **vars(channel.encoder)}
        channels.append(
            {"name": channel.name, "transform": channel.vocabulary.transform.settings()}
            | vars(channel.extractor)
            | {family: _first_version(method.settings()) for family, method in methods.items()}
        )
    for number, support in enumerate(fitted.supports):
        states[f"support{number}"] = {k: vars(support).pop(k) for k in ("signatures", "dual")}
    attrs = vars(fitted) | {
        "reader": vars(fitted.reader)["__dict__"],
        "channels": channels,
        "supports": [vars(support) for support in fitted.supports],
        "config": fitted.settings,
    }
    return attrs, {f"{part}-{k}": v for part in states for k, v in states[part].items()}, 1


def _first_version(settings: Attrs) -> Attrs:
    return {"version": 1, "settings": settings}
