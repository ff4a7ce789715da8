"""From a path or glob to a table or a LIBSVM matrix."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa

from .. import progress
from ..errors import DataError, suggestion
from ..tables.table import Table
from .delimited import open_text, read_delimited
from .libsvm import LibsvmData, looks_like_libsvm, read_libsvm
from .options import FileOptions, require_same_columns


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise DataError(f"{str(path)!r} is a folder. Name a file, or a pattern such as {str(path / '*.csv')!r}.")
    if path.exists() and not path.is_file():
        raise DataError(f"{str(path)!r} is a pipe or a device, which cannot be read twice. Save the data to a file.")
    paths = [path] if path.exists() else [Path(name) for name in sorted(glob.glob(str(path))) if os.path.isfile(name)]
    if not paths:
        neighbors = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        advice = suggestion(path.name, neighbors)
        raise DataError(f"There is no file {str(path)!r}. {advice if advice.startswith('Did') else 'Check the path.'}")
    return paths


def read(
    pattern: str | os.PathLike[str], options: FileOptions, threads: int | None = None, keep_empty_rows: bool = False
) -> Table | LibsvmData:
    """Read one file, or several parts of one table. The first one's content shows the format."""
    paths = find_files(pattern)
    progress.report("Reading")
    try:
        with _arrow_threads(threads):
            with paths[0].open("rb") as file:
                signature = file.read(4)
            if signature == b"PAR1":
                return _read_parquet(paths)
            if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                raise DataError(f"{str(paths[0])!r} is a spreadsheet or an archive. Save the table as CSV or Parquet.")
            with open_text(paths[0], options.encoding) as text:
                is_libsvm = not options.delimiter and looks_like_libsvm(list(islice(text, 200)))
            return (
                read_libsvm(paths, options.encoding)
                if is_libsvm
                else read_delimited(paths, options, threads, keep_empty_rows)
            )
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{os.fspath(pattern)!r} cannot be read: {error}") from None


def _read_parquet(paths: list[Path]) -> Table:
    import pyarrow.parquet

    tables = [pyarrow.parquet.ParquetFile(path).read() for path in paths]
    require_same_columns(paths, [table.column_names for table in tables])
    table = pa.concat_tables(tables, promote_options="permissive")
    # pandas notes apart which columns were its index, and which numbers were categories.
    notes = tables[0].schema.pandas_metadata or {"index_columns": [], "columns": []}
    index = [name for name in notes["index_columns"] if name in table.column_names]
    for name in (column["field_name"] for column in notes["columns"] if column["pandas_type"] == "categorical"):
        if name in table.column_names and pa.types.is_primitive(table[name].type):
            table = table.set_column(table.column_names.index(name), name, table[name].dictionary_encode())
    result = Table.of(table.drop_columns([name for name in index if name.startswith("__index_level_")]))
    result.row_labels = index
    return result


@contextmanager
def _arrow_threads(threads: int | None) -> Iterator[None]:
    earlier = pa.cpu_count()
    pa.set_cpu_count(threads or earlier)
    try:
        yield
    finally:
        if threads:
            pa.set_cpu_count(earlier)
