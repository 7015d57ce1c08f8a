"""The `softbow` command. Each subcommand imports what it needs, so `--help` appears at once."""

import atexit
import gc
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from softbow.cli import models, runs, store
from softbow.core.errors import InputError, RunError, is_items_fault, reason
from softbow.core.version import __version__

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # Typer imports pydantic to check a group's unset flag, which doubles the wait for help.
        "default_map": {"help": False, "store": {"help": False}},
    },
)
model_commands = models.predict, models.evaluate, models.explain, models.search, models.encode
for command in (
    runs.demo,
    runs.suggest,
    runs.train,
    *model_commands,
    models.info,
    runs.configs,
    runs.run,
):
    app.command()(command)
store_app = Typer(no_args_is_help=True, rich_markup_mode=None, callback=store.store_commands)
for subcommand in (store.ls, store.verify, store.prune):
    store_app.command()(subcommand)
app.add_typer(store_app, name="store")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"softbow {__version__}")
        raise Exit


@app.callback()
def softbow(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Classify images with bags of visual words.

    \b
    Example:
      softbow train photos --out model
      softbow predict model new-photos --out predictions.csv
    """


def main() -> None:
    """Run the command. A known failure gets one line, and exit status 2 for bad input or else 1."""
    # A batch system ends a job with SIGTERM. Unwinding as from Ctrl-C cancels our own jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Collecting garbage while libraries are imported, and again at exit, would take a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="softbow")
        finally:
            sys.stdout.flush()
    except SystemExit as ending:
        if ending.code == 130:
            resumes = sys.argv[1:2] in (["demo"], ["suggest"], ["train"], ["run"])
            advice = " Finished work is kept: the same command goes on." if resumes else ""
            print(f"Interrupted.{advice}", file=sys.stderr)
        raise
    except (InputError, RunError, OSError, MemoryError) as error:
        from softbow.core.text import one_line

        message, path = reason(error), getattr(error, "filename", None)
        if isinstance(error, OSError | MemoryError):
            message = f"{path or 'Cannot go on'}: {message}."
        print(one_line(message), file=sys.stderr, flush=True)
        try:
            sys.stdout.flush()
        except OSError:
            sys.stdout = None  # Else Python tries again at exit, and prints a traceback.
        sys.exit(2 if is_items_fault(error) else 1)
