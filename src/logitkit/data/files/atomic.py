"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logitkit.errors import DataError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    target = Path(path).expanduser()
    temporary = None
    try:
        if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise DataError(
            f"{os.fspath(path)!r} cannot be written: {error.strerror or error}. Nothing was changed."
        ) from None
    finally:
        if temporary and os.path.lexists(temporary):
            temporary.unlink()
