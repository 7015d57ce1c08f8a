"""The few words by which `softbow store ls` tells entries apart."""

from softbow.section import Section


def brief(method: Section) -> str:
    """Its kind, and the keys that differ from their defaults."""
    changed = method.model_dump(mode="json", exclude_defaults=True, exclude={"kind"})
    keys = (f"{key}={f'{v:.4g}' if isinstance(v, float) else v}" for key, v in changed.items())
    return " ".join([method.settings()["kind"], *keys])
