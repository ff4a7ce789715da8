"""What every command does around its work: errors without tracebacks, warnings, and a progress bar."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from logitkit import progress
from logitkit.errors import ConvergenceError, DataError, OptionError
from logitkit.text import printable


@contextmanager
def running() -> Iterator[None]:
    failure, status = None, 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        try:
            with progress.bar():
                yield
        except (DataError, ConvergenceError) as error:
            failure, status = str(error), 2 if isinstance(error, OptionError) else 1
        except MemoryError:
            failure = "The data does not fit in memory. Give --memory, such as 500MB, to read it in parts."
    for warning in caught:
        if issubclass(warning.category, UserWarning | RuntimeWarning):
            print(f"Warning: {printable(warning.message)}", file=sys.stderr)
    if failure:
        print(f"Error: {printable(failure)}", file=sys.stderr)
        raise typer.Exit(status)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse before the work starts what could not be written after it, or would overwrite an input."""
    taken = list(inputs)
    for output in (path.expanduser() for path in outputs if path):
        for other in taken:
            if output.resolve() == other.resolve() or (output.exists() and other.exists() and output.samefile(other)):
                raise OptionError(f"{str(output)!r} is also an input or another output. Give it a name of its own.")
        if (
            output.is_dir()
            or not output.parent.is_dir()
            or not os.access(output if output.exists() else output.parent, os.W_OK)
        ):
            raise DataError(f"{str(output)!r} cannot be written. Name a file in a folder that exists and is writable.")
        taken.append(output)


def print_json(result: Any) -> None:
    """NaN and infinity become null."""
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(result, enc_hook=lambda value: value.tolist()) + b"\n")


def print_text(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
