"""The `logitkit` command."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from logitkit import __version__

from .evaluate import evaluate
from .export import export
from .fit import fit
from .infer import infer
from .monitor import compare, recalibrate, stability
from .predict import predict
from .scorecard import scorecard
from .screen import screen
from .table import table
from .validate import validate

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    fit,
    predict,
    evaluate,
    validate,
    screen,
    infer,
    table,
    export,
    scorecard,
    compare,
    stability,
    recalibrate,
):
    app.command(no_args_is_help=True)(command)


@app.command()
def warm_up() -> None:
    """Compile the kernels for this machine now, and keep them, as when building an image."""
    from logitkit.fitting.warm_up import warm_up

    warm_up()


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"logitkit {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Logistic regression: exact, fast, and plain about data that has no answer.

    Results go to standard output, and warnings and progress to standard error. The exit status is 0 for success, 1
    for bad data or no convergence, and 2 for bad usage.
    """


def main() -> None:
    # Imports make a great many objects and no garbage, so collecting it often, and again at the end, is time lost.
    gc.set_threshold(200_000)
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # An orderly exit removes the temporary files.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    atexit.register(gc.freeze)
    try:
        try:
            app(prog_name="logitkit", windows_expand_args=False)  # A pattern is one argument, and so is a formula.
        finally:
            sys.stdout.flush()
    except OSError as error:  # Files have their own messages, so this is standard output.
        print(f"Error: The output cannot be written: {error.strerror}.", file=sys.stderr)
        os._exit(1)  # A normal exit would try to write it again.
