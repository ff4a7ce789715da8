"""Named columns, each converted only when a model asks for it."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array, float_values, stacked
from logitkit.errors import DataError, row_number, suggestion

from .categories import Categories
from .column_type import ColumnType, Evidence, Style, Survey
from .number_text import MISSING, has_unit
from .text_column import TextColumn

#: Given a table without rows, names the columns that a job will use.
Selection = Callable[["Table"], Collection[str]]


class Table:
    """Columns that know their own types."""

    _style, _how_to_settle_decimals = Style(), "Convert the column to numbers."
    #: For one part among several.
    _survey: Survey | None = None

    def __init__(self, names: Sequence[str], n_rows: int, fetch: Callable[[int], Any]) -> None:
        self.names, self.n_rows = list(names), n_rows
        #: Columns that only label the rows, and so are not among "all the others".
        self.row_labels: list[str] = []
        #: How a person finds a row. It must not hold on to the cells.
        self.where: Callable[[int], str] = row_number
        #: What the source calls its columns in words, and the units of those that were read as numbers so far.
        self.labels: dict[str, str] = {}
        self.units: dict[str, str] = {}
        #: The decimal marks of those that were read from text in a way that was chosen, and those that a model had.
        self.decimals: dict[str, str] = {}
        self.trained_decimals: dict[str, str] = {}
        #: Given a column's name and all its distinct `cells`, gives each one's level.
        self.type_cells: Callable[[str, list[Any]], list[Any]] = _as_they_are
        self._fetch = fetch
        self._positions = {name: position for position, name in enumerate(names)}
        repeated = Counter(names).items() if len(self._positions) < len(names) else ()
        self._repeated = {name for name, count in repeated if count > 1}
        self._columns: dict[str, Any] = {}
        self._texts: dict[str, TextColumn] = {}

    @classmethod
    def of(cls, data: Any, select: Selection | None = None) -> Table:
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
        if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame | polars.LazyFrame):
            names = data.collect_schema().names()
            if isinstance(data, polars.LazyFrame):
                data = data.select(polars.nth(cls.header(names).selected(select))).collect()
            return cls(data.columns, data.height, data.to_series).among(names)
        from .from_pandas import with_pandas_notes

        arrow, row_labels = with_pandas_notes(pa.table(data))
        table = cls(arrow.column_names, arrow.num_rows, arrow.column)
        table.row_labels = row_labels
        return table

    @classmethod
    def header(cls, names: Sequence[str]) -> Table:
        return Table(names, 0, lambda _: [])

    def selected(self, select: Selection | None) -> list[int]:
        """The positions of the columns to read. There is at least one, which counts the rows."""
        wanted = set(select(self) if select else self.names)
        return [position for position, name in enumerate(self.names) if name in wanted] or [0]

    def among(self, names: Sequence[str]) -> Table:
        """With the columns that were not read, which are empty, so that a formula can still leave them out."""
        if self.names == names:
            return self
        places, empty = [self._positions.get(name) for name in names], pa.chunked_array([pa.nulls(self.n_rows)])
        return Table(names, self.n_rows, lambda at: empty if (own := places[at]) is None else self.column_at(own))

    def with_survey(self, survey: Survey) -> Self:
        other = copy(self)
        other._survey = survey
        return other

    def has(self, name: str) -> bool:
        return name in self._positions and name not in self._repeated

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

    def evidence(self, name: str) -> Evidence:
        """All that the cells show of the column's type."""
        declared = self._declared(name)
        if not (_is_text_type(self.column(name).type) and declared.n_declared):
            return declared
        return self._text(name).evidence()._replace(n_cells=declared.n_cells, n_declared=declared.n_cells)

    def _declared(self, name: str) -> Evidence:
        """Text is a category, unless all of it is amounts, which a typed source has no other way to hold."""
        column = self.column(name)
        count = len(column) - column.null_count
        if _is_number_type(column.type):
            return Evidence(count, {("", "none"): count})
        if column.type in (pa.string(), pa.large_string()) and _starts_with_amount(column):
            found = self._text(name).evidence()
            if (own := found.column_type(self._style)).unit and own.is_numeric:
                return found
        return Evidence(count or 1, n_declared=count or 1)

    def _column_type(self, name: str, own: Evidence) -> ColumnType:
        trained = self.trained_decimals.get(name)
        style = self._style._replace(trained_decimal=trained) if trained else self._style
        return self._survey.column_type(name, own, style) if self._survey else own.column_type(style)

    def is_numeric(self, name: str) -> bool:
        """Whether the column is a number, and not a category, when a formula does not say."""
        if pa.types.is_temporal(self.column(name).type):
            raise date_error(name)
        return self._column_type(name, self._declared(name)).is_numeric

    def numbers(self, name: str) -> Array:
        """The column as floats, with NaN where it is missing."""
        column = self.column(name)
        if _is_text_type(column.type):
            return self._parsed(name, self._column_type(name, self.evidence(name)))
        column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        if not _is_number_type(column.type):
            raise date_error(name) if pa.types.is_temporal(column.type) else _nested_error(name)
        if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float.
            column = column.cast(pa.string())
        if column.type != pa.float32():
            column = column.cast(pa.float64(), safe=False)
        return np.asarray(column)

    def _text(self, name: str) -> TextColumn:
        if name not in self._texts:
            self._texts[name] = TextColumn(self.column(name).cast(pa.string()))
        return self._texts[name]

    def _parsed(self, name: str, column_type: ColumnType, keeps_words: bool = False) -> Array:
        """Text as numbers. With `keeps_words`, a word is NaN and no error."""
        text = self._text(name)
        if column_type.decimal is None and (row := text.first_unclear_row()) is not None:
            raise DataError(
                f"In column {name!r}, {self.where(row)} has {self.column(name)[row].as_py().strip()!r}, which may have "
                f"decimals or thousands. {self._how_to_settle_decimals}"
            )
        values, row = text.numbers(column_type)
        if row is not None and not keeps_words:
            advice = "Correct the cell, or leave it empty" + f"; or, {if_category(name)}" * column_type.is_numeric
            raise DataError(
                f"Column {name!r} should hold numbers{f' in {column_type.unit}' * bool(column_type.unit)}, but "
                f"{self.where(row)} has {self.column(name)[row].as_py()!r}. {advice}."
            )
        if column_type.unit and not np.isnan(values).all():
            self.units[name] = column_type.unit
        if column_type.decimal and text.has_marks:
            self.decimals[name] = column_type.decimal
        return values

    def matrix(self, names: Sequence[str]) -> Array:
        """Several columns of `numbers`, side by side."""
        return stacked([self.numbers(name) for name in names])

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        """The column as codes. `known` are the levels that a model has, which settle how text is read."""
        return self.cells(name)

    def cells(self, name: str) -> Categories:
        """The column's distinct cells, before a text file's are given a type."""
        if pa.types.is_nested(self.column(name).type) or isinstance(self.column(name).type, pa.BaseExtensionType):
            raise _nested_error(name)
        return Categories.of_arrow(
            self._texts[name].encoded
            if name in self._texts and not self.is_declared_category(name)
            else self.column(name)
        )

    def is_boolean(self, name: str) -> bool:
        return bool(pa.types.is_boolean(self.column(name).type))

    def is_declared_category(self, name: str) -> bool:
        return bool(pa.types.is_dictionary(self.column(name).type))

    def declared_order(self, name: str) -> list[Any]:
        """Empty if there is none. Of several files it is the first one's."""
        column = self.column(name)
        if not (self.is_declared_category(name) and column.type.ordered):
            return []
        return Categories.of_arrow(getattr(column, "chunks", [column])[0][:0]).levels

    def value_codes(self, name: str) -> dict[Any, Any]:
        """The number behind each label, where the source stores a category as labelled numbers."""
        return {}

    def caution_on_numbers(self, name: str) -> str | None:
        """What to say if a fit takes the column for numbers, though the source says otherwise of some."""
        return None

    def map(self, function: Callable[[str], Any], names: Sequence[str]) -> list[Any]:
        """A function of each of these columns, in threads if that is safe and quicker."""
        return list(map(function, names))

    def prepare(self, names: Sequence[str]) -> None:
        """Say which columns are about to be used, in case they are quicker to convert together."""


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


def _as_they_are(name: str, cells: list[Any]) -> list[Any]:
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
            if (hasattr(values, "cat") and hasattr(values, "iloc")) or type(values).__name__ == "Categorical":
                column = in_declared_order(column)
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(f"Column {name!r} mixes types or has an unusable one: {error}. Give it one type.") from None
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string(), column.type.ordered))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def in_declared_order(column: Any) -> Any:
    """Mark a pandas category's order as the user's own, unless it is the sorted one that pandas makes by itself."""
    chunks = getattr(column, "chunks", [column])
    if not chunks or (levels := chunks[0].dictionary).equals(levels.sort()):
        return column
    marked = [
        pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, ordered=True, safe=False) for chunk in chunks
    ]
    return pa.chunked_array(marked, pa.dictionary(column.type.index_type, column.type.value_type, True))


def date_error(name: str) -> DataError:
    return DataError(
        f"Column {name!r} holds dates or times. Turn it into a number, such as days since a start, "
        f"leave it out with {left_out(name)}, or {if_category(name)}."
    )


def _nested_error(name: str) -> DataError:
    return DataError(f"Column {name!r} holds lists or records. Split it into plain columns, or leave it out.")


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


def _is_text_type(kind: Any) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in (pa.string(), pa.large_string())


def _starts_with_amount(column: Any) -> bool:
    cells = (cell.as_py() for cell in (column.drop_null() if column.null_count else column))
    return has_unit(next((cell for cell in cells if cell.strip().lower() not in MISSING), ""))
