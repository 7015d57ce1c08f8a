"""The few words by which `softbow store ls` tells entries apart, and the report curves."""

from softbow.core.section import Section


def brief(method: Section, *without: str) -> str:
    """Its kind, and the keys that differ from their defaults."""
    changed = method.model_dump(mode="json", exclude_defaults=True, exclude={"kind", *without})
    keys = (f"{key}={f'{v:.4g}' if isinstance(v, float) else v}" for key, v in changed.items())
    return " ".join([*filter(None, [getattr(method, "kind", None)]), *keys])
