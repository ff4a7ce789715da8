"""What a user may say about how a file is written, and where it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from logitkit.errors import DataError, OptionError, listing

from .memory import as_bytes


@dataclass(frozen=True)
class FileOptions:
    """`None` means UTF-8 for the encoding, and for the others that the file's top shows it."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    #: A spreadsheet's, by name or by position from 1.
    sheet: str | int | None = None
    #: Files that need more are read in parts.
    memory: Any = None
    #: A Dask client, or its scheduler's address, whose workers read the files.
    scheduler: Any = None

    def require_unused(self) -> None:
        """For data that comes from no file."""
        if given := [
            name for name in ("encoding", "delimiter", "decimal", "header", "sheet") if getattr(self, name) is not None
        ]:
            raise OptionError(f"{listing(given)} can only say how to read a file, and this data is none. Leave it out.")

    def for_workers(self) -> FileOptions:
        return replace(self, scheduler=None)

    def unlimited(self) -> FileOptions:
        return replace(self, scheduler=None, memory=1 << 62)

    def __post_init__(self) -> None:
        if self.memory is not None:
            as_bytes(self.memory)
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or not self.delimiter.isascii()):
            raise OptionError(f"delimiter must be one ASCII character or 'tab', not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise OptionError(
                f"There is no encoding {self.encoding!r}. Common ones are gbk, cp1252 and utf-16."
            ) from None


NO_OPTIONS = FileOptions()


def require_same_columns(paths: Sequence[Path], names: Sequence[Sequence[str]]) -> None:
    for path, others in zip(paths, names):
        if sorted(others) != sorted(names[0]):
            differing = listing(sorted(set(others) ^ set(names[0])))
            raise DataError(
                f"{str(path)!r} and {str(paths[0])!r} differ in their columns: {differing}. Give every part the same."
            )
