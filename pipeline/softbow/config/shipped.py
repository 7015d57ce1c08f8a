"""The configs that come with softbow, such as `liu2011/scene15`."""

import os
from difflib import get_close_matches
from pathlib import Path

from softbow.core.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]


def shipped_configs() -> dict[str, Path]:
    """Each name's file: inside the package in a wheel, and at the top of a checkout."""
    folder = PACKAGE / "configs"
    folder = folder if folder.is_dir() else PACKAGE.parents[1] / "configs"
    names = {f.relative_to(folder).with_suffix("").as_posix(): f for f in folder.rglob("*.yaml")}
    return dict(sorted(names.items()))


def find_config(config: str | os.PathLike[str], folder: str = "") -> tuple[Path, str]:
    """Find the file that a name stands for, and its title. A file in `folder` comes first."""
    path = Path(os.path.expanduser(config))
    if os.path.exists(file := folder / path) and not os.path.isdir(file):
        return file, path.stem
    name, shipped = path.as_posix().removesuffix(".yaml"), shipped_configs()
    if name in shipped:
        return shipped[name], name
    if os.path.isdir(file):
        raise InputError(
            f"{config}: is a folder. Give a YAML file or a shipped config, such as presets/fast, "
            "and a folder of images with --data."
        )
    close = [known for known in shipped if known.endswith(f"/{name}")]
    close = close or get_close_matches(name, shipped, n=1)
    guess = f' Did you mean "{close[0]}"?' if close else ""
    raise InputError(
        f"{config}: no such file or shipped config.{guess} Shipped: {', '.join(shipped)}."
    )
