"""A sheet of a spreadsheet, read by the same rules as delimited text."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ..errors import DataError, listing, suggestion, warn
from ..tables.column_reading import Style
from ..tables.text_table import Cells, TextTable
from .dialect import Dialect, Record, lay_out
from .options import FileOptions

_HEAD_ROWS = 1000


def read_sheet(path: Path, options: FileOptions, verbatim: bool) -> TextTable:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(book, path, options)
        rows = _rows(book, name, decimal=options.decimal)
    except CalamineError as error:
        raise DataError(f"{str(path)!r} cannot be read as a spreadsheet ({error}). Save it as xlsx or CSV.") from None
    dialect = _layout(rows, options)
    if dialect is None:
        raise DataError(f"Sheet {name!r} of {str(path)!r} is empty.")
    body = [row for row in rows if row.first_line > dialect.skipped_lines and (verbatim or any(row.cells))]
    columns = [pa.array([row.cells[at] or None for row in body], pa.string()) for at in range(len(dialect.names))]
    lines, style = [row.first_line for row in body], Style(",", dialect.has_header, options.decimal, ".")
    return TextTable(Cells.of(pa.table(columns, dialect.names)), style, lambda row: f"row {lines[row]} of the sheet", 1)


def _choose_sheet(book: Any, path: Path, options: FileOptions) -> str:
    names, wanted = book.sheet_names, options.sheet
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        if (found := (by_position | {name: name for name in names}).get(str(wanted))) is None:
            raise DataError(f"{str(path)!r} has no sheet {wanted!r}. {suggestion(str(wanted), names)}")
        return str(found)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    layouts = {name: _layout(_rows(book, name, _HEAD_ROWS), options) for name in visible} if len(visible) > 1 else {}
    columns = {name: own.names for name, own in layouts.items() if own}
    first, *others = columns or visible or names
    if any(columns[name] == columns[first] for name in others):
        raise DataError(
            f"{str(path)!r} has like tables in the sheets {listing(columns)}. Choose one with sheet= (--sheet)."
        )
    if others:
        warn(f"Sheet {first!r} was read, and not {listing(others)}. To choose, pass sheet= (--sheet).")
    return str(first)


def _rows(book: Any, name: str, limit: int | None = None, decimal: str | None = None) -> list[Record]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    top = 1 + (sheet.start or (0, 0))[0]
    return [
        Record(line, line, [_text(cell, decimal) for cell in cells])
        for line, cells in enumerate(sheet.to_python(nrows=limit), top)
    ]


def _layout(rows: list[Record], options: FileOptions) -> Dialect | None:
    top = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows[:_HEAD_ROWS]]
    return lay_out(top, ",", options.header)


def _text(cell: Any, decimal: str | None) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else str(cell).replace(".", decimal or ".")
