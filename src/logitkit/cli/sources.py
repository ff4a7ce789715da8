"""The files that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.opening import Request


@contextmanager
def as_file(data: str) -> Iterator[str]:
    """Standard input or a pipe is saved to a temporary file, since readers look at the top before they start."""
    if data != "-" and not Path(data).is_fifo():
        yield data
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="logitkit-") as folder:
        path = Path(folder, "input")
        try:
            with _stream(data) as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise DataError(
                f"The input cannot be kept in {folder!r}: {error.strerror}. Free some space there."
            ) from None
        try:
            yield str(path)
        except DataError as error:
            raise type(error)(str(error).replace(repr(str(path)), "the input")) from None


@contextmanager
def _stream(data: str) -> Iterator[BinaryIO]:
    if data == "-":
        yield sys.stdin.buffer
    else:
        with open(data, "rb") as pipe:
            yield pipe


def local_files(data: str | None, reading: dict[str, Any]) -> list[Path]:
    """Those that an output must not overwrite. A cluster's files need not be here."""
    from logitkit.data.files.finding import find_files

    try:
        return [] if data is None else find_files(data)
    except DataError:
        if reading["scheduler"]:
            return []
        raise


def read_once(data: str, request: Request) -> Any:
    """The data for several uses: in memory if it fits, and otherwise still its path."""
    if request.options.scheduler:
        return data
    files, budget = request.files(data)
    return data if budget else request.loaded(partial(files.read, request.threads))
