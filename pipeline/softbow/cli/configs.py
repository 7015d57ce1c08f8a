"""`softbow configs`."""

from typing import Annotated

from typer import Argument

from softbow.cli import common
from softbow.config.shipped import find_config, shipped_configs


def configs(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this config.")] = None,
    plugin: common.Plugins = None,
) -> None:
    """List the shipped configs, or print one.

    To build on one, start your own file with a line such as: extends: liu2011/scene15

    \b
    Example:
      softbow configs liu2011/scene15
    """
    if name:
        print(find_config(name)[0].read_text(encoding="utf-8"), end="")
        return
    shipped = shipped_configs()
    for name, file in shipped.items():
        line = file.read_text(encoding="utf-8").partition("\n")[0]
        print(name.ljust(max(map(len, shipped))), line.removeprefix("#"))
