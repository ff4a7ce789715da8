"""CSV and its relatives. Every cell is read as text, and typed only when a model uses its column."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import DataError, counted
from ..tables.text_table import Style, TextTable
from .dialect import Dialect, Record, records, sniff
from .options import FileOptions, require_same_columns

_HEAD_CHARACTERS = 1 << 16


def read_delimited(
    paths: Sequence[Path], options: FileOptions, threads: int | None, keep_empty_rows: bool
) -> TextTable:
    parts = [_Part(path, options) for path in paths]
    require_same_columns(paths, [part.dialect.names for part in parts])
    tables = [part.read() for part in parts]
    names = tables[0].column_names
    cells = pa.concat_tables([table if table.column_names == names else table.select(names) for table in tables])
    starts = np.cumsum([0] + [table.num_rows for table in tables])
    kept = None
    if not keep_empty_rows and all(column.null_count for column in cells.columns):
        kept = np.flatnonzero(np.asarray(reduce(pc.or_, map(pc.is_valid, cells.columns))))
        cells = cells.take(kept)

    def where(row: int) -> str:
        row = row if kept is None else int(kept[row])
        index = int(starts.searchsorted(row, side="right")) - 1
        line = next(islice(parts[index].rows(), row - starts[index], None)).first_line
        return f"line {line}" + (f" of {str(paths[index])!r}" if len(paths) > 1 else "")

    dialect = parts[0].dialect
    return TextTable(
        cells, Style(dialect.delimiter, dialect.has_header, options.decimal, dialect.decimal), where, threads
    )


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """The file as text, decompressed if its name says so."""
    try:
        with io.TextIOWrapper(pa.input_stream(str(path)), encoding or "utf-8", newline="") as text:
            yield text
    except UnicodeError:
        raise DataError(
            f"{str(path)!r} is not {encoding or 'UTF-8'} text. Name its encoding with encoding= (--encoding): "
            "for example gbk, cp1252 or utf-16."
        ) from None
    except csv.Error as error:
        raise DataError(f"{str(path)!r} is not a delimited text file ({error}). Look for an unclosed quote.") from None


def _lines(text: TextIO) -> Iterator[str]:
    yield text.readline().removeprefix("\ufeff")
    yield from text


class _Part:
    """One file."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        self._path, self._encoding = path, options.encoding
        with open_text(path, self._encoding) as text:
            lines = [*islice(_lines(text), 1), *islice(text, 5), *text.readlines(_HEAD_CHARACTERS)]
            dialect = sniff(lines, options.delimiter, options.header)
        if dialect is None:
            raise DataError(f"{str(path)!r} is empty.")
        self.dialect: Dialect = dialect
        self._longest_line = max(map(len, lines))
        self._has_rows = any(line.strip() for line in lines[dialect.skipped_lines :])

    def rows(self) -> Iterator[Record]:
        """The rows by a slow reader that counts lines, for messages."""
        with open_text(self._path, self._encoding) as text:
            rows = records(_lines(text), self.dialect.delimiter)
            yield from (row for row in rows if row.first_line > self.dialect.skipped_lines)

    def read(self) -> pa.Table:
        names, delimiter = self.dialect.names, self.dialect.delimiter
        if not self._has_rows:
            return pa.table([pa.array([], pa.string())] * len(names), names)
        try:
            table = pyarrow.csv.read_csv(
                str(self._path),
                pyarrow.csv.ReadOptions(
                    skip_rows=self.dialect.skipped_lines,
                    column_names=names,
                    encoding=self._encoding or "utf8",
                    block_size=max(1 << 22, 64 * self._longest_line),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error) from None
        # A quote left open in the last column swallows the lines after it without upsetting any count.
        for row in np.flatnonzero(np.asarray(pc.fill_null(pc.match_substring(table.columns[-1], "\n"), False))):
            lines = table.columns[-1][row].as_py().splitlines()[1:]
            if lines and all(line.count(delimiter) == len(names) - 1 for line in lines):
                line = next(islice(self.rows(), int(row), None)).first_line
                raise DataError(f"Line {line} of {str(self._path)!r} opens a quote and does not close it. Close it.")
        return table

    def _explain(self, error: Exception) -> DataError:
        width = len(self.dialect.names)
        if {len(row.cells) for row in islice(self.rows(), 3)} == {width + 1}:
            return DataError(
                f"The header of {str(self._path)!r} has one field fewer than its rows, as when R writes row names. "
                f"Start the header with {self.dialect.delimiter!r}, or with a name for the first column."
            )
        for row in self.rows():
            if len(row.cells) != width:
                return DataError(
                    f"Line {row.first_line} of {str(self._path)!r} has {counted(len(row.cells), 'field')}, but the "
                    f"first row has {width}, so its values cannot be matched to columns. Correct or delete the line. "
                    f"If {self.dialect.delimiter!r} is not the delimiter, pass delimiter= (--delimiter)."
                )
        return DataError(f"{str(self._path)!r} cannot be read as a delimited text file: {error}")
