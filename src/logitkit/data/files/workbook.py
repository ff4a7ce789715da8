"""A sheet of a spreadsheet, read by the same rules as delimited text."""

import math
import posixpath
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from logitkit.data.tables import number_text
from logitkit.data.tables.column_type import Style
from logitkit.data.tables.text_table import Cells, TextTable
from logitkit.errors import DataError, counted, listing, suggestion, warn

from .dialect import Dialect, Record, lay_out
from .options import FileOptions

_HEAD_ROWS = 1000
_TOTAL = re.compile(r"(?i)(?:(?:grand )?total[se]?|sum|summe|gesamt|somme|[合总總][计計]|итого) ?[:\uff1a]?")
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")


def read_sheet(path: Path, options: FileOptions, verbatim: bool) -> TextTable:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(book, path, options)
        top, cells = _cells(book, name)
    except CalamineError as error:
        raise DataError(f"{str(path)!r} cannot be read as a spreadsheet ({error}). Save it as xlsx or CSV.") from None
    rows = _records(top, cells, options.decimal or ".")
    dialect = _layout(rows, options)
    if dialect is None:
        raise DataError(f"Sheet {name!r} of {str(path)!r} is empty.")
    body = [row for row in rows if row.first_line > dialect.skipped_lines and (verbatim or any(row.cells))]
    if not options.decimal:
        _require_one_mark([cell for row in cells for cell in row if isinstance(cell, str)])
    markup = _markup(path, name)
    if hidden := _hidden_rows(markup or b"") & {row.first_line for row in body}:
        warn(
            f"The sheet has {counted(len(hidden), 'hidden row')}, from row {min(hidden)} on, as a filter leaves them. "
            "They were read like any other. To leave them out, delete them."
        )
    # Asking for the merged cells parses the sheet again.
    if (markup is None or b"mergeCell" in markup) and not all(all(row.cells) for row in body):
        _fill_merged(book.get_sheet_by_name(name, load_merged_cells=True), body)
    if not verbatim and body and _is_total([cells[row.first_line - top] for row in body]):
        warn(f"Row {body.pop().first_line} of the sheet holds the totals of the rows above it, so it was left out.")
    columns = [pa.array([row.cells[at] or None for row in body], pa.string()) for at in range(len(dialect.names))]
    lines, style = [row.first_line for row in body], Style(",", dialect.has_header, options.decimal, ".")
    return TextTable(Cells.of(pa.table(columns, dialect.names)), style, lambda row: f"row {lines[row]} of the sheet", 1)


def _require_one_mark(texts: list[str]) -> None:
    """Where numbers that were typed as text have decimal commas, the text 2.000 need not be 2."""
    unclear = next(filter(_THOUSANDS.fullmatch, texts), None)
    if unclear and number_text.decimal_mark(texts) == ",":
        raise DataError(
            f"The sheet has the text {unclear!r}, which may have decimals or thousands, and other text with decimal "
            "commas. Give the decimal mark: decimal=',' or decimal='.' (--decimal)."
        )


def _markup(path: Path, name: str) -> bytes | None:
    """The sheet's XML, for what Calamine does not tell; `None` if the file is no xlsx."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        book, links = (fromstring(archive.read(f"xl/{own}")) for own in ("workbook.xml", "_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.attrib["Target"] for link in links}
        for sheet in (own for own in book.iterfind(".//{*}sheet") if own.get("name") == name):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            return archive.read(posixpath.join("/xl", targets[link])[1:])
    return None


def _hidden_rows(markup: bytes) -> set[int]:
    tags = re.findall(rb'<(?:\w+:)?row [^>]*hidden="[1t][^>]*>', markup) if b'hidden="' in markup else ()
    return {int(found[1]) for tag in tags if (found := re.search(rb' r="(\d+)"', tag))}


def _fill_merged(sheet: Any, body: list[Record]) -> None:
    """A cell that is merged over several rows holds for each of them."""
    by_line = {row.first_line: row.cells for row in body}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        first, column = by_line.get(top + 1, []), left - sheet.start[1]
        for line in range(top + 2, min(bottom + 1, body[-1].first_line) + 1) if 0 <= column < len(first) else ():
            if any(by_line.get(line, ())):
                by_line[line][column] = first[column]


def _is_total(rows: list[list[Any]]) -> bool:
    """Whether the last row alone is called a total and has one, or has nothing but totals."""
    *above, last = rows
    sums, is_labelled = [], False
    for column, cell in enumerate(last):
        others = [row[column] for row in above]
        if isinstance(cell, float):
            numbers = [other for other in others if isinstance(other, float)]
            sums.append(bool(numbers) and cell > max(numbers) and math.isclose(cell, sum(numbers), rel_tol=1e-9))
        elif cell != "":
            sums.append(False)
            is_labelled |= bool(_TOTAL.fullmatch(str(cell).strip())) and cell not in others
    return any(sums) if is_labelled else len(above) > 3 and len(sums) > 1 and all(sums)


def _is_cover(rows: list[list[Any]]) -> bool:
    return len(rows) <= 20 and not any(isinstance(cell, float) for row in rows for cell in row)


def _choose_sheet(book: Any, path: Path, options: FileOptions) -> str:
    names, wanted = book.sheet_names, options.sheet
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        if (found := (by_position | {name: name for name in names}).get(str(wanted))) is None:
            raise DataError(f"{str(path)!r} has no sheet {wanted!r}. {suggestion(str(wanted), names)}")
        return str(found)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    heads = {name: _cells(book, name, _HEAD_ROWS) for name in visible} if len(visible) > 1 else {}
    in_turn = sorted(heads, key=lambda name: _is_cover(heads[name][1]))
    columns = {name: own.names for name in in_turn if (own := _layout(_records(*heads[name]), options))}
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
