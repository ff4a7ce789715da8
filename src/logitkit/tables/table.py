"""Named columns, each converted only when a model asks for it."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array, float_values, stacked
from ..errors import DataError, row_number, suggestion
from .categories import Categories, as_level_of

BOOLEAN = "true and false"


class Table:
    """Columns that know their own types."""

    def __init__(self, names: Sequence[str], n_rows: int, fetch: Callable[[int], Any]) -> None:
        self.names, self.n_rows = list(names), n_rows
        #: Columns that only label the rows, and so are not among "all the others".
        self.row_labels: list[str] = []
        #: How a person finds a row. It must not hold on to the cells.
        self.where: Callable[[int], str] = row_number
        #: Given a column's name and distinct `cells`, and whether those may all be numbers, gives each one's level.
        self.type_cells: Callable[[str, list[Any], bool], list[Any]] = _as_they_are
        self._fetch = fetch
        self._positions = {name: position for position, name in enumerate(names)}
        repeated = Counter(names).items() if len(self._positions) < len(names) else ()
        self._repeated = {name for name, count in repeated if count > 1}
        self._columns: dict[str, Any] = {}

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Wrap a pandas, Polars or Arrow table, or a mapping from names to columns."""
        if isinstance(data, Table):
            return data
        if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
            return _PandasTable(data)
        if isinstance(data, Mapping):
            columns = [[value] if np.ndim(value) == 0 else value for value in data.values()]
            if len(lengths := {len(column) for column in columns}) > 1:
                raise DataError(f"The columns have different lengths, from {min(lengths):,} to {max(lengths):,} rows.")
            return cls([str(name) for name in data], max(lengths, default=0), columns.__getitem__)
        if "polars" in sys.modules and isinstance(
            data, sys.modules["polars"].DataFrame | sys.modules["polars"].LazyFrame
        ):
            frame = data.lazy().collect()
            return cls(frame.columns, frame.height, frame.to_series)
        from .from_pandas import with_pandas_notes

        arrow, row_labels = with_pandas_notes(pa.table(data))
        table = cls(arrow.column_names, arrow.num_rows, arrow.column)
        table.row_labels = row_labels
        return table

    def resolve(self, name: str) -> str | None:
        """The column that a user means by this name, if there is one."""
        return name if name in self._positions else None

    def columns_named(self, names: Sequence[str]) -> list[str]:
        """Each name is a column's, or several with commas between."""
        parts = [part for name in names for part in ([name] if self.resolve(name) else map(str.strip, name.split(",")))]
        resolved = [self.resolve(part) or part for part in parts]
        for name in set(resolved) - self._repeated:
            self.require(name)
        return resolved

    def require(self, name: str) -> None:
        if name not in self._positions:
            raise DataError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        if name in self._repeated:
            raise DataError(f"More than one column is named {name!r}. Give each its own name.")

    def column(self, name: str) -> Any:
        """The column as Arrow holds it."""
        if name not in self._columns:
            self.require(name)
            self._columns[name] = self.column_at(self._positions[name])
        return self._columns[name]

    def column_at(self, position: int) -> Any:
        return to_arrow(self._fetch(position), self.names[position])

    def is_numeric(self, name: str) -> bool:
        """Whether the column is a number, and not a category, when a formula does not say."""
        kind = self.column(name).type
        if pa.types.is_temporal(kind):
            raise date_error(name)
        return _is_number_type(kind)

    def numbers(self, name: str) -> Array:
        """The column as floats, with NaN where it is missing."""
        column = self.column(name)
        if pa.types.is_temporal(column.type):
            raise date_error(name)
        if not _is_number_type(column.type):
            categories = self.categories(name)
            values = np.full(len(categories.levels) + 1, np.nan)
            for code in np.flatnonzero(categories.totals()):
                try:
                    values[code] = float(as_level_of(categories.levels[code], 0))
                except ValueError:
                    raise self.not_a_number(name, int(np.argmax(categories.codes == code))) from None
            return values[categories.codes]
        if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float.
            column = column.cast(pa.string())
        if column.type != pa.float32():
            column = column.cast(pa.float64(), safe=False)
        return np.asarray(column)

    def matrix(self, names: Sequence[str]) -> Array:
        """Several columns of `numbers`, side by side."""
        return stacked([self.numbers(name) for name in names])

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        """The column as codes. `known` are the levels that a model has, which settle how text is read."""
        return self.cells(name)

    def cells(self, name: str) -> Categories:
        """The column's distinct cells, before a text file's are given a type."""
        if pa.types.is_nested(self.column(name).type) or isinstance(self.column(name).type, pa.BaseExtensionType):
            raise DataError(f"Column {name!r} holds lists or records. Split it into plain columns, or leave it out.")
        return Categories.of_arrow(self.column(name))

    def notation(self, name: str) -> str | None:
        """For numbers that were read from text in a way that was chosen: `BOOLEAN`, or their decimal mark."""
        return None

    def is_declared_category(self, name: str) -> bool:
        return bool(pa.types.is_dictionary(self.column(name).type))

    def declared_order(self, name: str) -> list[Any]:
        """Empty if there is none. A sorted order says nothing, as each part of the data may have its own."""
        if not (self.is_declared_category(name) and self.column(name).type.ordered):
            return []
        levels = self.cells(name).levels
        return [] if levels == sorted(levels) else levels

    def prepare(self, names: Sequence[str]) -> None:
        """Say which columns are about to be used, in case they are quicker to convert together."""

    def not_a_number(self, name: str, row: int, advice: str = "Correct the cell, or leave it empty.") -> DataError:
        cell = self.column(name)[row].as_py()
        return DataError(f"Column {name!r} should hold numbers, but {self.where(row)} has {cell!r}. {advice}")


class _PandasTable(Table):
    """Fetching a column costs as much as scoring a row, so a frame of floats alone is taken in one piece."""

    def __init__(self, frame: Any) -> None:
        labels = frame.columns.tolist()
        by_label = frame.columns.is_unique and all(type(label) is str for label in labels)  # It is twice as quick.
        super().__init__(
            [*map(str, labels)], len(frame), lambda at: frame[labels[at]] if by_label else frame.iloc[:, at]
        )
        self._frame = frame

    def column_at(self, position: int) -> Any:
        series = self._fetch(position)
        if series.dtype == np.float64:
            return pa.array(values := series.to_numpy(), from_pandas=bool(np.isnan(values.max(initial=0))))
        return to_arrow(series, self.names[position])

    def matrix(self, names: Sequence[str]) -> Array:
        values = float_values(self._frame) if names == self.names and not self._repeated else None
        return super().matrix(names) if values is None else values


def _as_they_are(name: str, cells: list[Any], may_be_numbers: bool) -> list[Any]:
    return cells


def to_arrow(values: Any, name: str) -> Any:
    if isinstance(values, pa.ChunkedArray):
        column = values
    else:
        try:
            if hasattr(values, "sparse"):
                values = values.sparse.to_dense()
            dtype = getattr(values, "dtype", None)
            if str(getattr(getattr(dtype, "categories", None), "dtype", dtype)).startswith(("interval", "period")):
                values = values.astype("category").cat.rename_categories(str)  # Such as the bands of pandas.cut.
            column = values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
            if hasattr(getattr(values, "dtype", None), "categories") and type(dtype).__name__ != "Categorical":
                column = in_declared_order(column)  # A Polars Categorical is only in order of appearance.
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(f"Column {name!r} mixes types or has an unusable one: {error}. Give it one type.") from None
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string(), column.type.ordered))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def in_declared_order(column: Any) -> Any:
    """Mark a dictionary's order as the user's own."""
    marked = [
        pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, ordered=True, safe=False)
        for chunk in getattr(column, "chunks", [column])
    ]
    return pa.chunked_array(marked, pa.dictionary(column.type.index_type, column.type.value_type, True))


def date_error(name: str) -> DataError:
    return DataError(
        f"Column {name!r} holds dates or times. Turn it into a number, such as days since a start, "
        f"leave it out with {left_out(name)}, or {if_category(name)}."
    )


def left_out(name: str) -> str:
    return f"drop= (--drop) or '~ . - {in_formula(name)}'"


def if_category(name: str) -> str:
    return f"if it is a category, name it in categorical= (--categorical) or write C({in_formula(name)})"


def in_formula(name: str) -> str:
    """The name as a formula must spell it, safe to print."""
    return name if name.isidentifier() else f"`{repr(name)[1:-1]}`"


def _is_number_type(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)
