"""Parquet files."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from logitkit.data.tables.table import Selection, Table
from logitkit.errors import DataError, row_number

from .finding import Keys
from .options import require_same_columns


class Parquet:
    """One or more files of one table."""

    def __init__(self, paths: Sequence[Path], keys: Keys, select: Selection | None) -> None:
        self._paths, self._group_rows = paths, []
        metadata = [pyarrow.parquet.read_metadata(path) for path in paths]
        schemas = [own.schema.to_arrow_schema() for own in metadata]
        require_same_columns(paths, [schema.names for schema in schemas])
        names = schemas[0].names
        self._keys = {name: dict(zip(own, _typed([*own.values()]))) for name, own in keys.items() if name not in names}
        self._names, self._schema = names, schemas[0]
        header = self._table(
            {paths[0]: pa.table([pa.nulls(0, own.type) for own in self._schema], schema=self._schema)}, str
        )
        self._read = [names[position] for position in header.selected(select) if position < len(names)] or names[:1]
        self._read = list(dict.fromkeys(self._read))
        self._schema = _unified(paths, [_only(schema, self._read) for schema in schemas])
        self._group_rows = [[own.row_group(at).num_rows for at in range(own.num_row_groups)] for own in metadata]
        self.n_bytes = sum(map(sum, self._group_rows)) * (8 * len(self._read) + _text_bytes(paths, self._schema))

    def read(self) -> Table:
        return self._table(
            {path: pyarrow.parquet.ParquetFile(path).read(self._read) for path in self._paths}, row_number
        )

    def loaders(self, size: int) -> Iterator[Callable[[], Table]]:
        n_rows = max(size * sum(map(sum, self._group_rows)) // max(self.n_bytes, 1), 64)
        for path in self._paths:
            with _streamed(path) as file:
                first = 0
                for batch in file.iter_batches(n_rows, columns=self._read):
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
            {path: pyarrow.parquet.ParquetFile(path).read_row_groups(groups, self._read)}, partial(_where, path, first)
        )

    def _table(self, tables: dict[Path, pa.Table], where: Callable[[int], str]) -> Table:
        table = pa.concat_tables([self._completed(own, path) for path, own in tables.items()])
        result = Table.of(_with_coded_numbers(table, self._schema))
        result.where = where
        return result

    def _completed(self, table: pa.Table, path: Path) -> pa.Table:
        """With the types of all the files, the columns that were not read, and those that its folders name."""
        schema = self._schema
        table = table if table.schema.equals(schema) else table.select(schema.names).cast(schema, safe=False)
        if schema.names != self._names:
            places, empty = {name: at for at, name in enumerate(schema.names)}, pa.nulls(table.num_rows)
            columns = [table.column(places[name]) if name in places else empty for name in self._names]
            fields = [schema.field(places[name]) if name in places else (name, pa.null()) for name in self._names]
            table = pa.table(columns, schema=pa.schema(fields, schema.metadata))
        for name, values in self._keys.items():
            table = table.append_column(name, pa.repeat(values[path], table.num_rows))
        return table


def _only(schema: pa.Schema, names: list[str]) -> pa.Schema:
    wanted = set(names)
    return pa.schema([field for field in schema if field.name in wanted], schema.metadata)


def _streamed(path: Path) -> pyarrow.parquet.ParquetFile:
    """Without a buffer size, a whole row group would be read at once."""
    return pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)


def _typed(cells: list[str | None]) -> pa.Array:
    """A folder's key as a number, unless it is a code such as 01."""
    column = pa.array(cells, pa.string())
    for pattern, kind in (r"-?(0|[1-9][0-9]{0,17})", pa.int64()), (r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", pa.float64()):
        if all(re.fullmatch(pattern, cell) for cell in cells if cell is not None):
            return column.cast(kind)
    return column


def _with_coded_numbers(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Parquet stores a pandas category of numbers as plain numbers. They are coded again, in sorted order."""
    notes = (schema.pandas_metadata or {}).get("columns", ())
    for name in (note["field_name"] for note in notes if note["pandas_type"] == "categorical"):
        if name in schema.names and pa.types.is_primitive(table[name].type):
            levels = pc.unique(table[name]).drop_null().sort()
            coded = pa.DictionaryArray.from_arrays(pc.index_in(table[name], levels).combine_chunks(), levels)
            table = table.set_column(table.column_names.index(name), name, coded)
    return table


def _text_bytes(paths: Sequence[Path], schema: pa.Schema) -> int:
    """What a row's text takes once it is read. The file stores each distinct text once, so its sizes do not tell."""
    names = [
        field.name for field in schema if not (pa.types.is_primitive(field.type) or pa.types.is_dictionary(field.type))
    ]
    for path in paths if names else ():
        with _streamed(path) as file:
            for top in file.iter_batches(256, columns=names, use_threads=False):
                return top.nbytes // top.num_rows
    return 0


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
