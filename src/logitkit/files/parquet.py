"""Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ..errors import DataError, row_number
from ..tables.table import Table
from .options import require_same_columns


class Parquet:
    """One or more files of one table."""

    def __init__(self, paths: Sequence[Path], keys: dict[Path, dict[str, pa.Scalar]]) -> None:
        """`keys` are the columns that each file's folders stand for."""
        self._paths, self._group_rows, self._keys = paths, [], keys
        schemas, self.n_bytes, row_bytes = [], 0, 0
        for path in paths:
            with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
                schemas.append(file.schema_arrow)
                row_bytes = row_bytes or _text_bytes(file)
            self._group_rows.append([group.num_rows for group in groups])
            self.n_bytes += sum(
                max(own.total_byte_size, own.num_rows * (8 * own.num_columns + row_bytes)) for own in groups
            )
        require_same_columns(paths, [schema.names for schema in schemas])
        self._schema = _unified(paths, schemas)

    def read(self) -> Table:
        return self._table({path: pyarrow.parquet.ParquetFile(path).read() for path in self._paths}, row_number)

    def loaders(self, size: int) -> Iterator[Callable[[], Table]]:
        n_rows = max(size * sum(map(sum, self._group_rows)) // max(self.n_bytes, 1), 64)
        for path in self._paths:
            # Without a buffer size, a whole row group would be read at once.
            with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                first = 0
                for batch in file.iter_batches(n_rows):
                    yield partial(self._table, {path: pa.table(batch)}, partial(_where, path, first))
                    first += batch.num_rows

    def shares(self, size: int) -> Iterator[Callable[[], Table]]:
        """Runs of row groups that can be read apart from each other."""
        least_rows = size * sum(map(sum, self._group_rows)) // max(self.n_bytes, 1)
        for path, rows in zip(self._paths, self._group_rows):
            start = 0
            for end in range(1, len(rows) + 1):
                if end == len(rows) or sum(rows[start:end]) >= least_rows:
                    yield partial(self._read_groups, path, range(start, end), sum(rows[:start]))
                    start = end

    def _read_groups(self, path: Path, groups: range, first: int) -> Table:
        return self._table(
            {path: pyarrow.parquet.ParquetFile(path).read_row_groups(groups)}, partial(_where, path, first)
        )

    def _table(self, tables: dict[Path, pa.Table], where: Callable[[int], str]) -> Table:
        table = pa.concat_tables([self._completed(own, path) for path, own in tables.items()])
        result = Table.of(_with_coded_numbers(table, self._schema))
        result.where = where
        return result

    def _completed(self, table: pa.Table, path: Path) -> pa.Table:
        """With the types of all the files, and the columns that its folders name."""
        schema = self._schema
        table = table if table.schema.equals(schema) else table.select(schema.names).cast(schema, safe=False)
        for name, value in self._keys.get(path, {}).items():
            if name not in schema.names:
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        return table


def _with_coded_numbers(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Parquet stores a pandas category of numbers as plain numbers. They are coded again, in sorted order."""
    notes = (schema.pandas_metadata or {}).get("columns", ())
    for name in (note["field_name"] for note in notes if note["pandas_type"] == "categorical"):
        if name in table.column_names and pa.types.is_primitive(table[name].type):
            levels = pc.unique(table[name]).drop_null().sort()
            coded = pa.DictionaryArray.from_arrays(pc.index_in(table[name], levels).combine_chunks(), levels)
            table = table.set_column(table.column_names.index(name), name, coded)
    return table


def _text_bytes(file: pyarrow.parquet.ParquetFile) -> int:
    """What a row's text takes once it is read. The file stores each distinct text once, so its sizes do not tell."""
    names = [field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string(), pa.binary())]
    top = next(file.iter_batches(256, columns=names, use_threads=False), None) if names else None
    return top.nbytes // top.num_rows if top else 0


def _where(path: Path, first: int, row: int) -> str:
    return f"{row_number(first + row)} of {str(path)!r}"


def _unified(paths: Sequence[Path], schemas: list[pa.Schema]) -> pa.Schema:
    unified = schemas[0]
    for path, schema in zip(paths, schemas):
        try:
            unified = (
                unified if schema.equals(unified) else pa.unify_schemas([unified, schema], promote_options="permissive")
            )
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise DataError(
                f"A column changes its type in {str(path)!r} ({error}). Give it one type in all parts."
            ) from None
    return unified
