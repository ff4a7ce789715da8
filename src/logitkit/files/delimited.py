"""CSV and its relatives. A cell is text until a model uses its column, unless the column is plainly numbers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..arrays import Array
from ..errors import DataError, counted
from ..tables.column_reading import Style
from ..tables.text_table import Cells, TextTable
from ..threads import Workers
from .dialect import SPACES, Dialect, Record, records, sniff, unpadded
from .options import FileOptions, require_same_columns
from .quotes import first_runaway_quote
from .text import LARGE_BYTES, Segment, TextFile

_HEAD_CHARACTERS = 1 << 16
_SEGMENT_BYTES = 1 << 22


class Delimited:
    """One or more files of one table. With `verbatim`, empty rows are kept."""

    def __init__(self, files: Sequence[TextFile], options: FileOptions, verbatim: bool) -> None:
        self._parts, self._verbatim = [_Part(file, options) for file in files], verbatim
        require_same_columns([file.path for file in files], [part.dialect.names for part in self._parts])
        self._dialect = dialect = self._parts[0].dialect
        self._style = Style(dialect.delimiter, dialect.has_header, options.decimal, dialect.decimal)
        # The compiled parser takes a point for the decimal mark, which among semicolons needs proof.
        mark = options.decimal or dialect.decimal or ("." if dialect.delimiter == "," else None)
        is_alike = all(part.dialect.names == dialect.names and part.dialect.delimiter != SPACES for part in self._parts)
        self._is_plain = mark == "." and len(dialect.names) > 1 and is_alike

    def read(self, workers: Workers, only: int | None = None) -> TextTable:
        """All the files, or the one at a position."""
        parts = self._parts if only is None else self._parts[only : only + 1]
        n_bytes = sum(part.file.path.stat().st_size * (1 + 4 * part.file.is_compressed) for part in parts)
        is_large = n_bytes > LARGE_BYTES

        def segments() -> Iterator[tuple[_Part, Segment]]:
            return ((part, segment) for part in parts for segment in part.segments(_SEGMENT_BYTES))

        return self._table(segments, n_bytes * is_large, workers if is_large else Workers(1))

    def loaders(self, size: int) -> Iterator[Callable[[], TextTable]]:
        marks: dict[str, str] = {}

        def load(part: _Part, segment: Segment) -> TextTable:
            table = self._table(partial(iter, [(part, segment)]), segment.text.size, Workers(1))
            table.marks = marks
            return table

        return (partial(load, part, segment) for part in self._parts for segment in part.segments(size))

    def _table(
        self, segments: Callable[[], Iterator[tuple["_Part", Segment]]], n_bytes: int, workers: Workers
    ) -> TextTable:
        """`n_bytes` is a guess at the text's size, or 0 if it is too small for the compiled parser."""

        def as_text() -> tuple[pa.Table, list[tuple[_Part, int, int]]]:
            found = list(workers.stream(lambda pair: (pair[0], pair[1].start, pair[0].parse(pair[1])), segments()))
            names = self._dialect.names
            tables = [table if table.column_names == names else table.select(names) for _, _, table in found]
            empty = pa.table([pa.array([], pa.string())] * len(names), names)
            return pa.concat_tables([*tables, empty]), [(part, start, table.num_rows) for part, start, table in found]

        plain, kept = self._read_plain(segments(), n_bytes, workers) if n_bytes and self._is_plain else [], None
        if plain:
            from .plain_rows import as_cells

            places = [(part, start, rows.numbers.shape[1]) for part, start, rows in plain]
            cells = as_cells([plain.pop(0)[2] for _ in places], self._dialect, lambda: as_text()[0], workers)
            if not (self._style.given_decimal or self._style.proved_decimal):  # Only their text can settle a point.
                whole = {name: own for name, own in cells.numbers.items() if not (np.floor(own) < own).any()}
                cells = cells._replace(numbers=whole)
        else:
            table, places = as_text()
            if not self._verbatim and all(column.null_count for column in table.columns):
                kept = np.flatnonzero(np.asarray(reduce(pc.or_, map(pc.is_valid, table.columns))))
            cells = Cells.of(table if kept is None else table.take(kept))
        return TextTable(cells, self._style, partial(_where, places, kept, len(self._parts) > 1), workers.count)

    def _read_plain(self, segments: Iterator[tuple["_Part", Segment]], n_bytes: int, workers: Workers) -> list[Any]:
        from .plain_rows import Slab, parse

        def parsed(job: tuple[_Part, Segment, Array]) -> tuple[_Part, int, Any]:
            part, segment, room = job
            return (
                part,
                segment.start,
                parse(segment.text, self._dialect._replace(delimiter=part.dialect.delimiter), room),
            )

        found, slab = [], Slab(self._dialect, n_bytes)
        for each in workers.stream(
            parsed, ((part, segment, slab.room_for(segment.text)) for part, segment in segments)
        ):
            if each[2] is None:
                return []
            found.append(each)
        return found


def _where(places: list[tuple["_Part", int, int]], kept: Array | None, names_file: bool, row: int) -> str:
    row = row if kept is None else int(kept[row])
    for part, start, n_rows in places:
        if row < n_rows:
            return f"line {next(islice(part.rows(start), row, None)).first_line}" + f" of {part.file.name}" * names_file
        row -= n_rows
    raise IndexError(row)


class _Part:
    """One file."""

    def __init__(self, file: TextFile, options: FileOptions) -> None:
        self.file = file
        with file.open() as text:
            lines = [text.readline().removeprefix("\ufeff"), *islice(text, 5), *text.readlines(_HEAD_CHARACTERS)]
            dialect = sniff(lines, options.delimiter, options.header)
        if dialect is None:
            raise DataError(f"{file.name} is empty.")
        self.dialect: Dialect = dialect

    def segments(self, size: int) -> Iterator[Segment]:
        return self.file.segments(size, self.dialect.skipped_lines)

    def rows(self, start: int) -> Iterator[Record]:
        """The rows from a segment's start on, by a slow reader that counts lines, for messages."""
        before = self.file.lines_before(start)
        with self.file.open() as text:
            for row in records(islice(text, before, None), self.dialect.delimiter):
                yield row._replace(first_line=row.first_line + before)

    def parse(self, segment: Segment) -> pa.Table:
        names, delimiter = self.dialect.names, self.dialect.delimiter
        if delimiter == SPACES:
            with self.file.lines_of(segment) as text:
                segment = segment._replace(text=np.frombuffer(unpadded(text.read()).encode(), np.uint8))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(segment.text)),
                pyarrow.csv.ReadOptions(column_names=names, block_size=segment.text.size + 1, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter[0],
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error, segment.start) from None
        if (row := first_runaway_quote(segment.text, table, self.dialect)) is not None:
            line = next(islice(self.rows(segment.start), row, None)).first_line
            raise DataError(
                f"Line {line} of {self.file.name} opens a quote that runs on over the lines after it. Close the quote, "
                "or remove it."
            )
        return table

    def _explain(self, error: Exception, start: int) -> DataError:
        width, name = len(self.dialect.names), self.file.name
        if {len(row.cells) for row in islice(self.rows(start), 3)} == {width + 1}:
            return DataError(
                f"The header of {name} has one field fewer than its rows, as when R writes row names. "
                f"Start the header with {self.dialect.delimiter!r}, or with a name for the first column."
            )
        for row in self.rows(start):
            if len(row.cells) != width:
                return DataError(
                    f"Line {row.first_line} of {name} has {counted(len(row.cells), 'field')}, but the "
                    f"first row has {width}, so its values cannot be matched to columns. Correct or delete the line. "
                    f"If {self.dialect.delimiter!r} is not the delimiter, pass delimiter= (--delimiter)."
                )
        return DataError(f"{name} cannot be read as a delimited text file: {error}")
