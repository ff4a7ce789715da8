"""CSV and its relatives. A cell is text until a model uses its column, unless the column is plainly numbers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logitkit.arrays import Array
from logitkit.data.tables.column_type import Style
from logitkit.data.tables.table import Selection
from logitkit.data.tables.text_table import Cells, TextTable
from logitkit.engine.kernels import tiers
from logitkit.errors import DataError, counted
from logitkit.threads import Workers

from .dialect import SPACES, Dialect, Record, records, sniff, unpadded
from .finding import Keys
from .options import FileOptions, require_same_columns
from .quotes import first_runaway_quote
from .text import LARGE_BYTES, Segment, TextFile, count_lines

_HEAD_CHARACTERS = 1 << 16
#: The seconds that the kernel saves on a byte. It is counted thrice, since all of the text is known to lie ahead.
_PARSING_GAIN = 3 * 3e-9
_SEGMENT_BYTES = 1 << 22


class _Place(NamedTuple):
    """Where a run of rows comes from."""

    part: _Part
    start: int
    #: Among the segment's rows, those that were kept; `None` for all.
    kept: Array | None
    n_rows: int


class Delimited:
    """One or more files of one table."""

    def __init__(
        self, files: Sequence[TextFile], keys: Keys, options: FileOptions, verbatim: bool, select: Selection | None
    ) -> None:
        """With `verbatim`, empty rows are kept."""
        self._parts, self._verbatim = [_Part(file, options) for file in files], verbatim
        require_same_columns([file.path for file in files], [part.dialect.names for part in self._parts])
        dialect = self._parts[0].dialect
        self._dialect = dialect = dialect._replace(decimal=options.decimal or dialect.decimal)
        self._style = Style(dialect.delimiter, dialect.has_header, options.decimal, dialect.decimal)
        self._keys = {name: own for name, own in keys.items() if name not in dialect.names}
        # The compiled parser takes a point for the decimal mark, which among semicolons needs proof.
        mark = dialect.decimal or ("." if dialect.delimiter == "," else None)
        is_alike = all(part.dialect.names == dialect.names and part.dialect.delimiter != SPACES for part in self._parts)
        self._is_plain = mark == "." and len(dialect.names) > 1 and is_alike
        header = TextTable(Cells([*dialect.names, *self._keys], 0, lambda _: [], {}), self._style, str, 1)
        self._is_read = np.isin(np.arange(len(dialect.names)), header.selected(select))
        self._is_read[0] |= not self._is_read.any()
        #: Of the files' bytes, about this share is kept.
        self.share = float(np.dot(dialect.widths, self._is_read) / sum(dialect.widths))

    def read(self, workers: Workers, only: int | None = None) -> TextTable:
        """All the files, or the one at a position."""
        parts = self._parts if only is None else self._parts[only : only + 1]
        n_bytes = sum(part.file.path.stat().st_size * (1 + 4 * part.file.is_compressed) for part in parts)
        is_large = n_bytes > LARGE_BYTES

        def segments() -> Iterator[tuple[_Part, Segment]]:
            return ((part, segment) for part in parts for segment in part.segments(_SEGMENT_BYTES))

        return self._table(segments, n_bytes * is_large, workers if is_large else Workers(1))

    def loaders(self, size: int) -> Iterator[Callable[[], TextTable]]:
        for part in self._parts:
            for segment in part.segments(size):
                yield partial(self._table, partial(iter, [(part, segment)]), segment.text.size, Workers(1))

    def _table(
        self, segments: Callable[[], Iterator[tuple[_Part, Segment]]], n_bytes: int, workers: Workers
    ) -> TextTable:
        """`n_bytes` is a guess at the text's size, or 0 if it is too small for the compiled parser."""
        if plain := self._read_plain(segments(), n_bytes, workers) if n_bytes and self._is_plain else []:
            from .plain_rows import as_cells

            places = [_Place(part, start, None, rows.numbers.shape[1]) for part, start, rows in plain]
            rows = [plain.pop(0)[2] for _ in places]
            cells = as_cells(
                rows, self._dialect, self._is_read, lambda: self._read_text(segments(), workers)[0], workers
            )
        else:
            cells, places = self._read_text(segments(), workers)
        where = partial(_where, places, len(self._parts) > 1)
        return TextTable(self._with_keys(cells, places), self._style, where, workers.count)

    def _with_keys(self, cells: Cells, places: list[_Place]) -> Cells:
        """With the columns that the files' folders name."""
        keys, width = list(self._keys.values()), len(cells.names)

        def text(position: int) -> Any:
            if position < width:
                return cells.text(position)
            runs = ((keys[position - width][place.part.file.path], place.n_rows) for place in places)
            return pa.chunked_array([pa.repeat(pa.scalar(key, pa.string()), n) for key, n in runs], pa.string())

        return cells._replace(names=[*cells.names, *self._keys], text=text)

    def _read_text(self, segments: Iterator[tuple[_Part, Segment]], workers: Workers) -> tuple[Cells, list[_Place]]:
        names, read = self._dialect.names, np.flatnonzero(self._is_read).tolist()

        def parsed(job: tuple[_Part, Segment]) -> tuple[pa.Table, _Place]:
            part, segment = job
            own = read if part.dialect.names == names else [part.dialect.names.index(names[at]) for at in read]
            table, kept = part.parse(segment, own, self._verbatim)
            return table.rename_columns(list(map(str, read))), _Place(part, segment.start, kept, table.num_rows)

        found = list(workers.stream(parsed, segments))
        columns = pa.concat_tables([table for table, _ in found]) if found else pa.table({})
        empty = pa.chunked_array([pa.nulls(columns.num_rows, pa.string())])
        cells = Cells(
            names, columns.num_rows, lambda at: columns[str(at)] if found and self._is_read[at] else empty, {}
        )
        return cells, [place for _, place in found]

    def _read_plain(self, segments: Iterator[tuple[_Part, Segment]], n_bytes: int, workers: Workers) -> list[Any]:
        from .plain_rows import Slab, parse

        def parsed(job: tuple[_Part, Segment, Array]) -> tuple[_Part, int, Any]:
            part, segment, room = job
            dialect = self._dialect._replace(delimiter=part.dialect.delimiter)
            return part, segment.start, parse(segment.text, dialect, self._is_read, room)

        tiers.forgo(_PARSING_GAIN * n_bytes)
        found, slab = [], Slab(int(self._is_read[self._dialect.numeric].sum()), n_bytes)
        for each in workers.stream(
            parsed, ((part, segment, slab.room_for(segment.text)) for part, segment in segments)
        ):
            if each[2] is None:
                return []
            found.append(each)
        return found


def _where(places: list[_Place], names_file: bool, row: int) -> str:
    for part, start, kept, n_rows in places:
        if row < n_rows:
            record = next(islice(part.rows(start), row if kept is None else kept[row], None))
            return f"line {record.first_line}" + f" of {part.file.name}" * names_file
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

    def parse(self, segment: Segment, positions: list[int], verbatim: bool) -> tuple[pa.Table, Array | None]:
        """The columns at these positions, and if any rows were empty, the others."""
        if self.dialect.delimiter == SPACES:
            with self.file.lines_of(segment) as text:
                segment = segment._replace(text=np.frombuffer(unpadded(text.read()).encode(), np.uint8))
        table = self._parse(segment, positions)
        spans_lines = count_lines(segment.text) != table.num_rows or table.num_rows == 1
        if not spans_lines and (verbatim or _filled_rows(table) is None):
            return table, None
        every = list(range(len(self.dialect.names)))  # Only all the cells tell of a stray quote or an empty row.
        whole = table if positions == every else self._parse(segment, every)
        if spans_lines and (row := first_runaway_quote(segment.text, whole, self.dialect)) is not None:
            line = next(islice(self.rows(segment.start), row, None)).first_line
            raise DataError(
                f"Line {line} of {self.file.name} opens a quote that runs on over the lines after it. Close the quote, "
                "or remove it."
            )
        kept = None if verbatim else _filled_rows(whole)
        return table if kept is None else table.take(kept), kept

    def _parse(self, segment: Segment, positions: list[int]) -> pa.Table:
        names = list(map(str, range(len(self.dialect.names))))
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(segment.text)),
                pyarrow.csv.ReadOptions(column_names=names, block_size=segment.text.size + 1, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter[0],
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=list(map(str, positions)),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error, segment.start) from None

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


def _filled_rows(table: pa.Table) -> Array | None:
    """`None` if no row is empty."""
    if not all(column.null_count for column in table.columns):
        return None
    is_filled = np.asarray(reduce(pc.or_, map(pc.is_valid, table.columns)))
    return None if is_filled.all() else np.flatnonzero(is_filled)
