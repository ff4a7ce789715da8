"""Write a table as CSV, TSV or Parquet."""

import os
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from .atomic import replacing

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Write atomically, in the format that the name's ending shows."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    if suffixes[-1] in (".xlsx", ".xls", ".json", ".feather", ".arrow"):
        raise DataError(
            f"{os.fspath(path)!r} is of a kind that cannot be written. End the name with .csv, .tsv or .parquet."
        )
    with replacing(path) as file:
        if suffixes[-1] in (".parquet", ".pq"):
            import pyarrow.parquet

            pyarrow.parquet.write_table(table, file)
        elif compression := _COMPRESSIONS.get(suffixes[-1]):
            with pa.CompressedOutputStream(open(file.fileno(), "wb", closefd=False), compression) as stream:
                write_delimited(table, stream, "\t" if ".tsv" in suffixes else ",")
        else:
            write_delimited(table, file, "\t" if ".tsv" in suffixes else ",")


def write_delimited(table: pa.Table, file: BinaryIO, delimiter: str = ",") -> None:
    """Write UTF-8 text, with quotes only around the cells that need them."""
    header = pa.record_batch([[name] for name in table.column_names], names=table.column_names)
    for batch in [header, *table.to_batches(max_chunksize=1 << 16)]:
        if not batch.num_rows:
            continue
        cells = [_as_cells(column, name, delimiter) for column, name in zip(batch.columns, table.column_names)]
        lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
        whole = pa.ListArray.from_arrays([0, len(lines)], lines)
        file.write(pc.binary_join(whole, "\n")[0].as_buffer())
        file.write(b"\n")


def _as_cells(column: pa.Array, name: str, delimiter: str) -> pa.Array:
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(f"Column {name!r} cannot be written as text. Write to a .parquet file instead.") from None
    characters = (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if not any(special.encode() in characters for special in f'{delimiter}"\r\n'):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'[{delimiter}"\r\n]'), quoted, text)
