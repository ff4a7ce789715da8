"""Tell a quoted cell of several lines from a stray quote that has swallowed rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.arrays import Array
from logitkit.data.tables import number_text

from .dialect import Dialect


def first_runaway_quote(text: Array, table: pa.Table, dialect: Dialect) -> int | None:
    """A row of `table`, as parsed from `text`, with a cell of several lines that is badly quoted or holds rows."""
    spanning = sorted(
        (row, position)
        for position, column in enumerate(table.columns)
        for row in np.flatnonzero(np.asarray(pc.fill_null(pc.match_substring_regex(column, "[\r\n]"), False))).tolist()
    )
    raw, place = text.tobytes() if spanning else b"", 0
    for row, position in spanning:
        cell = table.column(position)[row].as_py()
        quoted = (b'"' + own.encode().replace(b'"', b'""') + b'"' for own in (cell, cell.rstrip(" ")))
        place = next((found for own in quoted if (found := raw.find(own, place)) >= 0), -1)
        if (place < 0 and len(cell.strip().splitlines()) > 1) or _holds_rows(cell, position, dialect):
            return int(row)
        place = max(place, 0)
    return None


def _holds_rows(cell: str, position: int, dialect: Dialect) -> bool:
    """Whether the cell's lines would go on from its place as rows, with numbers wherever the table has them."""
    rows, width = [line.split(dialect.delimiter) for line in re.split("[\r\n]+", cell)], len(dialect.names)
    if len(rows) < 2 or [len(row) for row in rows] != [width - position, *[width] * (len(rows) - 2), position + 1]:
        return False
    cells = (own.strip() for row in rows for own in row)
    numbers = [own for at, own in enumerate(cells, position) if dialect.numeric[at % width] and at % width != position]
    is_like = all(number_text.is_number(own) or own.lower() in number_text.MISSING for own in numbers)
    return is_like and (bool(numbers) or (width > 1 and len(rows) > 2))
