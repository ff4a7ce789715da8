"""Work out from the top of a delimited file how it is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from logitkit.data.tables import number_text
from logitkit.data.tables.categories import tidy
from logitkit.threads import SharedChange

# The comma comes last, since it also occurs inside numbers and sentences.
_DELIMITERS = "\t;|,"
#: It stands for the delimiter where runs of spaces align the columns.
SPACES = "  "
_PADDING = re.compile(r'("[^"]*")|(?<![^\r\n]) +| +(?![^ \r\n])')

_PLAIN = re.compile(r"(?:-?(?!0\d)\d*\.?\d+(?:[eE][-+]?\d+)?|NA)?")


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    has_header: bool
    #: The lines above the first row of data.
    skipped_lines: int
    decimal: str | None
    #: Whether each column starts with nothing but numbers and gaps, spelled in the plainest way.
    numeric: list[bool]
    #: About how many characters each column takes.
    widths: list[int]


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


@SharedChange
@contextmanager
def _any_cell_length() -> Iterator[None]:
    """A valid file may have a cell of any length."""
    earlier = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(earlier)


def _next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    with _any_cell_length():
        return next(reader, None)


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not blank lines, with their line numbers from 1."""
    reader, line = csv.reader(map(unpadded, lines) if delimiter == SPACES else lines, delimiter=delimiter[0]), 0
    while (cells := _next_cells(reader)) is not None:
        if len(cells) > 1 or (cells and (not cells[0] or cells[0].strip())):
            yield Record(line + 1, reader.line_num, [cell.strip() for cell in cells])
        line = reader.line_num


def unpadded(text: str) -> str:
    """With one space between columns, and none at the ends of lines."""
    return _PADDING.sub(r"\1", text)


def sniff(lines: list[str], delimiter: str | None, header: bool | None) -> Dialect | None:
    """The dialect, or `None` if there are no rows."""
    delimiter = delimiter or _delimiter(lines[:100])
    return lay_out(list(records(lines, delimiter)), delimiter, header)


def lay_out(top_rows: list[Record], delimiter: str, header: bool | None) -> Dialect | None:
    rows = [row for row in top_rows if any(row.cells)]
    if not rows:
        return None
    width = _usual_width(rows)[0]
    top = next((index for index in range(min(len(rows), 20)) if not _is_title(rows[index:], width)), 0)
    first, body = rows[top], [row.cells for row in rows[top + 1 :]]
    if header is None:
        header = _is_header(first.cells, body)
    decimal = number_text.decimal_mark(cell for cells in (body if header else [first.cells, *body]) for cell in cells)
    numeric = [
        all(_PLAIN.fullmatch("".join(cells[at : at + 1])) for cells in body[:20]) for at in range(len(first.cells))
    ]
    widths = [1 + sum(len(cells[at]) + 1 for cells in body[:20] if at < len(cells)) for at in range(len(numeric))]
    if header:
        is_quoted = all(re.fullmatch("('.*')?", cell) for cell in first.cells)
        names = [str(tidy(cell[1:-1] if is_quoted else cell) or "") for cell in first.cells]
        return Dialect(delimiter, names, True, first.last_line, decimal, numeric, widths)
    names = [f"c{position + 1}" for position in range(len(first.cells))]
    if not any(cells[-1] for cells in [first.cells, *body]):  # Each line ends with a delimiter.
        names[-1] = ""
    return Dialect(delimiter, names, False, first.first_line - 1, decimal, numeric, widths)


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _delimiter(lines: list[str]) -> str:
    """Spaces also stand between words, so they count only where they part numbers, and no other delimiter does."""
    regularity = {candidate: _regularity(lines, candidate) for candidate in _DELIMITERS}
    if regularity[usual := max(regularity, key=regularity.__getitem__)][0]:
        return usual
    spaces = max(SPACES, " ", key=partial(_regularity, lines))
    rows = list(records(lines, spaces))
    has_numbers = any(all(map(number_text.is_number, column[1:])) for column in zip(*(row.cells for row in rows)))
    return spaces if 1 < len(rows) == _regularity(lines, spaces)[0] and has_numbers else usual


def _regularity(lines: list[str], delimiter: str) -> tuple[int, bool]:
    width, count = _usual_width(list(records(lines, delimiter)))
    return (count, False) if width > 1 else (0, delimiter == ",")


def _is_title(rows: list[Record], width: int) -> bool:
    """Whether the first of the rows is a line of text above the table."""
    cells = rows[0].cells
    if len(rows) < 2 or width < 2 or any(map(number_text.is_number, cells)):
        return False
    above_words = not any(map(number_text.is_number, rows[1].cells))
    alone = sum(map(bool, cells)) == 1
    if len(cells) != width:
        return alone or (above_words and len(cells) < width - 1) or rows[1].first_line > rows[0].last_line + 1
    return alone and (width > 2 or (above_words and bool(cells[0])))


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    """A first row is data if it has numbers wherever the rows under it do, and its words come again below."""
    counting = [cell for cell in cells if cell]
    if len(counting) > 2 and counting == [str(position) for position in range(len(counting))]:
        return True  # pandas writes this for unnamed columns.
    is_number, recurs = [], []
    for position, top in enumerate(cells):
        below = [row[position] for row in body if position < len(row) and not _is_missing(row[position])]
        if _is_missing(top):
            continue
        if all(map(number_text.is_number, below[:20])):
            is_number.append(number_text.is_number(top))
        elif 10 * len(set(below)) <= len(below):
            recurs.append(top in below)
    if recurs and not any(recurs):
        return True
    return not (all(is_number) if is_number else recurs and all(recurs))


def _is_missing(cell: str) -> bool:
    return cell.lower() in number_text.MISSING
