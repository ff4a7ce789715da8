"""A sheet of a spreadsheet, read by the same rules as delimited text."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ..errors import DataError, listing, suggestion, warn
from ..tables import number_text
from ..tables.column_reading import Style
from ..tables.text_table import Cells, TextTable
from .dialect import Dialect, Record, lay_out
from .options import FileOptions

_HEAD_ROWS = 1000
_TOTAL = re.compile(r"(?i)\s*(?:(?:grand |sub)?tota|sum\b|summe|gesamt|somme|[合总總][计計]|итого)")


def read_sheet(path: Path, options: FileOptions, verbatim: bool) -> TextTable:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(book, path, options)
        top, cells = _cells(book, name)
    except CalamineError as error:
        raise DataError(f"{str(path)!r} cannot be read as a spreadsheet ({error}). Save it as xlsx or CSV.") from None
    # Numbers that were typed as text show their own decimal mark, and the true numbers are written to match.
    proved = number_text.decimal_mark(cell for row in cells[:_HEAD_ROWS] for cell in row if isinstance(cell, str))
    mark = options.decimal or proved or "."
    rows = _records(top, cells, mark)
    dialect = _layout(rows, options)
    if dialect is None:
        raise DataError(f"Sheet {name!r} of {str(path)!r} is empty.")
    body = [row for row in rows if row.first_line > dialect.skipped_lines and (verbatim or any(row.cells))]
    if any(not cell for row in body for cell in row.cells):
        _fill_merged(book.get_sheet_by_name(name, load_merged_cells=True), body)
    if not verbatim and body and _is_total([cells[row.first_line - top] for row in body]):
        warn(f"Row {body.pop().first_line} of the sheet holds the totals of the rows above it, so it was left out.")
    columns = [pa.array([row.cells[at] or None for row in body], pa.string()) for at in range(len(dialect.names))]
    lines = [row.first_line for row in body]
    style = Style(";" if mark == "," else ",", dialect.has_header, options.decimal, mark)
    return TextTable(Cells.of(pa.table(columns, dialect.names)), style, lambda row: f"row {lines[row]} of the sheet", 1)


def _fill_merged(sheet: Any, body: list[Record]) -> None:
    """A cell that is merged over several rows holds for each of them."""
    by_line = {row.first_line: row.cells for row in body}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        first, column = by_line.get(top + 1, []), left - sheet.start[1]
        for line in range(top + 2, min(bottom + 1, body[-1].first_line) + 1) if 0 <= column < len(first) else ():
            if any(by_line.get(line, ())):
                by_line[line][column] = first[column]


def _is_total(rows: list[list[Any]]) -> bool:
    """Whether the last row says that it is a total and has one, or says nothing and has only totals."""
    *above, last = rows
    words, sums = [cell for cell in last if isinstance(cell, str) and cell.strip()], []
    for column, cell in enumerate(last):
        if isinstance(cell, float):
            numbers = [row[column] for row in above if isinstance(row[column], float)]
            sums.append(np.count_nonzero(numbers) > 1 and math.isclose(cell, sum(numbers), rel_tol=1e-9))
    if words:
        return any(map(_TOTAL.match, words)) and any(sums)
    return len(above) > 3 and len(sums) > 1 and all(sums)


def _choose_sheet(book: Any, path: Path, options: FileOptions) -> str:
    names, wanted = book.sheet_names, options.sheet
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        if (found := (by_position | {name: name for name in names}).get(str(wanted))) is None:
            raise DataError(f"{str(path)!r} has no sheet {wanted!r}. {suggestion(str(wanted), names)}")
        return str(found)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    layouts = {name: _layout(_records(*_cells(book, name, _HEAD_ROWS)), options) for name in visible if visible[1:]}
    columns = {name: own.names for name, own in layouts.items() if own}
    columns = dict(sorted(columns.items(), key=lambda own: len(own[1]) < 2))  # One column of notes is a cover sheet.
    first, *others = columns or visible or names
    if any(columns[name] == columns[first] for name in others):
        raise DataError(
            f"{str(path)!r} has like tables in the sheets {listing(columns)}. Choose one with sheet= (--sheet)."
        )
    if others:
        warn(f"Sheet {first!r} was read, and not {listing(others)}. To choose, pass sheet= (--sheet).")
    return str(first)


def _cells(book: Any, name: str, limit: int | None = None) -> tuple[int, list[list[Any]]]:
    """The number of the first row that is in use, and the cells from there on."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return 1 + (sheet.start or (0, 0))[0], sheet.to_python(nrows=limit)


def _records(top: int, rows: list[list[Any]], decimal: str = ".") -> list[Record]:
    return [Record(line, line, [_text(cell, decimal) for cell in cells]) for line, cells in enumerate(rows, top)]


def _layout(rows: list[Record], options: FileOptions) -> Dialect | None:
    top = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows[:_HEAD_ROWS]]
    return lay_out(top, ",", options.header)


def _text(cell: Any, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else str(cell).replace(".", decimal)
