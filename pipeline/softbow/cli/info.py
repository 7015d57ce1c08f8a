"""`softbow info`."""

from softbow.cli import common


def info(
    model: common.ModelDir, network: common.Network = None, plugin: common.Plugins = None
) -> None:
    """Show a model's classes, score, method and versions.

    \b
    Example:
      softbow info model
    """
    from softbow.api.model import load
    from softbow.report.headline import Headline

    found = load(model, network).info()
    score = "none was saved. softbow evaluate measures one."
    if saved := found["score"]:
        score = f"{Headline(*(saved[key] for key in Headline._fields))}, {saved['method']}"
    versions = (f"{name} {version}" for name, version in found["versions"].items())
    for line in (
        f"Classes ({len(found['classes']):,}): {', '.join(found['classes'])}",
        f"Score: {score}",
        f"Probabilities: {'calibrated' if found['calibrated'] else 'none'}",
        "Method:",
        *(f"  {step}: {text}" for step, text in found["method"].items()),
        f"Versions: {', '.join(versions)}",
    ):
        common.print_line(line)
