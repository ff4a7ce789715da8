"""From a path or glob to a table or a LIBSVM matrix, whole or in parts."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from logitkit import progress
from logitkit.data.tables.table import Selection, Table
from logitkit.errors import DataError, OptionError
from logitkit.threads import SharedChange, Workers

from .delimited import Delimited
from .finding import Keys, find_files, partition_keys
from .formats import format_of
from .libsvm import Libsvm, LibsvmData, looks_like_libsvm
from .options import FileOptions
from .text import TextFile

if TYPE_CHECKING:
    from .packages import PackageFile
    from .parquet import Parquet

Loader = Callable[[], Table | LibsvmData]
#: Reading and encoding take about this many times the bytes of the data, and text shrinks about so much when packed.
_COPIES, _COMPRESSION = 3, 5


class Files:
    """One file, or several parts of one table. The first one's content shows the format."""

    def __init__(
        self,
        pattern: str | os.PathLike[str],
        options: FileOptions,
        verbatim: bool = False,
        select: Selection | None = None,
    ) -> None:
        """With `verbatim`, empty rows are kept. The columns that are not selected are left empty."""
        self._pattern, self._options, self._verbatim = os.fspath(pattern), options, verbatim
        self._paths = find_files(pattern)
        self._reader: Parquet | PackageFile | Delimited | Libsvm | None = None
        with self._reading(check=False):
            self._stamps = self._stamps_now()
            self._n_bytes = 0
            self.needed_bytes = _COPIES * self._choose_reader(select)
        if options.sheet is not None and self._reader:
            raise OptionError(f"{self._pattern!r} is no spreadsheet, so it has no sheets. Leave sheet out.")

    def _choose_reader(self, select: Selection | None) -> int:
        """Returns about how many bytes the selected columns have. A spreadsheet is always read whole."""
        kind, keys = format_of(self._paths[0])[0], partition_keys(self._paths, self._pattern)
        if kind == "parquet":
            from .parquet import Parquet

            self._reader = Parquet(self._paths, keys, select)
            return self._reader.n_bytes
        if kind == "text":
            return self._choose_text_reader(keys, select)
        if len(self._paths) > 1:
            several = "spreadsheets" if kind == "sheet" else f"{kind} files"
            raise DataError(f"{self._pattern!r} matches several {several}. Name one, or save them as CSV.")
        if kind == "sheet":
            return 0
        from .packages import PackageFile

        self._reader = PackageFile(self._paths[0], kind, self._options.encoding, select)
        return self._reader.n_bytes

    def _choose_text_reader(self, keys: Keys, select: Selection | None) -> int:
        files = [TextFile(path, self._options.encoding, format_of(path)[1]) for path in self._paths]
        with files[0].open() as text:
            is_libsvm = not self._options.delimiter and looks_like_libsvm(list(islice(text, 200)))
        self._reader = Libsvm(files) if is_libsvm else Delimited(files, keys, self._options, self._verbatim, select)
        self._n_bytes = sum(
            size * (_COMPRESSION if file.is_compressed else 1) for file, (size, _) in zip(files, self._stamps)
        )
        # Short cells such as 0 and 1 take more room as numbers.
        return int(2 * self._n_bytes * getattr(self._reader, "share", 1))

    @property
    def is_table(self) -> bool:
        return not isinstance(self._reader, Libsvm)

    def read(self, threads: int | None = None, only: int | None = None) -> Table | LibsvmData:
        progress.report("Reading")
        with self._reading(), _arrow_threads(threads):
            if self._reader is None:
                from .workbook import read_sheet

                return read_sheet(self._paths[0], self._options, self._verbatim)
            if isinstance(self._reader, Delimited | Libsvm):
                return self._reader.read(Workers(threads), only)
            return self._reader.read()

    def loaders(self, size: int, threads: int | None) -> Iterator[Loader]:
        """For consecutive parts of about `size` bytes. Each does its own parsing, so several can run at once."""
        assert self._reader is not None
        with self._reading(), _arrow_threads(threads):
            for count, load in enumerate(self._reader.loaders(size)):
                progress.report("Reading", min(count * size / (self._n_bytes or self.needed_bytes / _COPIES or 1), 1))
                yield partial(self._load, load)

    def shares(self, size: int) -> list[Loader]:
        """For parts that other processes can read by themselves: whole text files, or runs of Parquet's row groups."""
        if self._reader is None or not hasattr(self._reader, "shares"):
            return [partial(self.read, 1, only) for only in range(len(self._paths))]
        return [partial(self._load, load, check=True) for load in self._reader.shares(size)]

    def _load(self, load: Callable[[], Any], check: bool = False) -> Table | LibsvmData:
        with self._reading(check):
            return load()

    def _stamps_now(self) -> list[tuple[int, int]]:
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, self._paths)]

    def require_unchanged(self) -> None:
        for path, stamp in zip(self._paths, self._stamps):
            if not path.exists() or (path.stat().st_size, path.stat().st_mtime_ns) != stamp:
                raise DataError(f"{str(path)!r} changed while it was in use. Run again once nothing writes to it.")

    @contextmanager
    def _reading(self, check: bool = True) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException, DataError) as error:
            if hasattr(self, "_stamps"):
                self.require_unchanged()
            if isinstance(error, DataError | MemoryError):
                raise
            raise DataError(f"{self._pattern!r} cannot be read: {error}") from None
        if check:
            self.require_unchanged()


def _arrow_threads(threads: int | None) -> AbstractContextManager[None]:
    return _arrow_limit(threads) if threads else nullcontext()


@SharedChange
@contextmanager
def _arrow_limit(threads: int) -> Iterator[None]:
    earlier = pa.cpu_count()
    pa.set_cpu_count(threads)
    try:
        yield
    finally:
        pa.set_cpu_count(earlier)
