"""Write a table as CSV, TSV or Parquet, or a small one as xlsx."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.errors import DataError
from logitkit.text import spreadsheet_text
from logitkit.threads import Workers

from .atomic import replacing

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def holds_text(path: str | os.PathLike[str] | None) -> bool:
    return path is None or Path(path).suffix.lower() not in (".parquet", ".pq")


def for_spreadsheets(column: pa.Array) -> pa.Array:
    """With no text that would run as a formula."""
    if not pa.types.is_string(column.type):
        return column
    encoded = column.dictionary_encode()
    return pa.array(map(spreadsheet_text, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def write_columns(columns: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write our own results. NaN is an empty cell."""
    arrays = {name: pa.array(own, from_pandas=True) for name, own in columns.items()}
    if Path(path).suffix.lower() == ".xlsx":
        return _write_workbook(pa.table(arrays), path)
    if holds_text(path):
        arrays = {spreadsheet_text(name): for_spreadsheets(own) for name, own in arrays.items()}
    return write_tables(iter([pa.table(arrays)]), path)


def _write_workbook(table: pa.Table, path: str | os.PathLike[str]) -> None:
    import xlsxwriter

    settings = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True, "in_memory": True}
    with replacing(path) as file, xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))  # Else {=...} is still a formula.
        sheet.write_row(0, 0, table.column_names, book.add_format({"bold": True}))
        for at, column in enumerate(table.columns):
            if sheet.write_column(1, at, column.to_pylist()):
                raise DataError(f"Column {table.column_names[at]!r} is too large for a spreadsheet. Write a .csv file.")
        sheet.freeze_panes(1, 0)
        sheet.autofit(300)


def write_tables(tables: Iterator[pa.Table], path: str | os.PathLike[str]) -> None:
    """Write the parts of one table atomically, in the format that the name's ending shows."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    if suffixes[-1] in (".xlsx", ".xls", ".json", ".feather", ".arrow"):
        raise DataError(
            f"{os.fspath(path)!r} is of a kind that cannot be written. End the name with .csv, .tsv or .parquet."
        )
    with replacing(path) as file:
        if not holds_text(path):
            import pyarrow.parquet

            with pyarrow.parquet.ParquetWriter(file, (first := next(tables)).schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table if table.schema.equals(first.schema) else table.cast(first.schema))
        elif compression := _COMPRESSIONS.get(suffixes[-1]):
            with pa.CompressedOutputStream(open(file.fileno(), "wb", closefd=False), compression) as stream:
                write_delimited(tables, stream, "\t" if ".tsv" in suffixes else ",")
        else:
            write_delimited(tables, file, "\t" if ".tsv" in suffixes else ",")


def write_delimited(tables: Iterator[pa.Table], file: BinaryIO, delimiter: str = ",") -> None:
    """Write UTF-8 text, with quotes only around the cells that need them."""
    names = (first := next(tables)).column_names
    header = pa.record_batch([[name] for name in names], names=names)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches(1 << 16) if batch.num_rows)
    for text in Workers().stream(partial(_as_lines, delimiter=delimiter), chain([header], batches)):
        file.write(text)
        file.write(b"\n")


def _as_lines(batch: pa.RecordBatch, delimiter: str) -> pa.Buffer:
    cells = [_as_cells(column, name, delimiter) for column, name in zip(batch.columns, batch.schema.names)]
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _as_cells(column: pa.Array, name: str, delimiter: str) -> pa.Array:
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(f"Column {name!r} cannot be written as text. Write to a .parquet file instead.") from None
    first, last = np.frombuffer(text.buffers()[1], np.int32)[[text.offset, text.offset + len(text)]]
    characters = (text.buffers()[2] or pa.py_buffer(b""))[first:last].to_pybytes()
    if not any(special.encode() in characters for special in f'{delimiter}"\r\n'):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
