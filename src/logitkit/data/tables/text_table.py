"""A table whose cells are all text. A column's type is settled from all of its cells, never from the first few."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array
from logitkit.errors import DataError, warn
from logitkit.threads import Workers

from . import number_text
from .categories import Categories
from .column_type import ColumnType, Evidence, Style
from .table import Table
from .text_column import PlainNumbers


class Cells(NamedTuple):
    names: list[str]
    n_rows: int
    #: Gives the column at a position, as Arrow strings.
    text: Callable[[int], Any]
    #: The columns that have been read as numbers already.
    plain: dict[str, PlainNumbers]

    @classmethod
    def of(cls, table: pa.Table) -> Cells:
        return cls(table.column_names, table.num_rows, table.column, {})


class TextTable(Table):
    _how_to_settle_decimals = "Give the decimal mark: decimal=',' or decimal='.' (--decimal)."

    def __init__(self, cells: Cells, style: Style, where: Callable[[int], str], threads: int | None) -> None:
        super().__init__(cells.names, cells.n_rows, cells.text)
        self._style, self.where, self._threads = style, where, threads
        self.type_cells = partial(_type_cells, style)
        self._plain: dict[str, PlainNumbers | None] = {name: own for name, own in cells.plain.items() if self.has(name)}
        self._evidence: dict[str, Evidence] = {}

    def map(self, function: Callable[[str], Any], names: Sequence[str]) -> list[Any]:
        if self.n_rows * len(names) <= 1 << 18:
            return super().map(function, names)
        with Workers(self._threads) as workers:
            return workers.map(function, names)

    def prepare(self, names: Sequence[str]) -> None:
        if self.n_rows * len(names) > 1 << 18:
            self.map(self._type_of, names)

    def resolve(self, name: str) -> str | None:
        """A column may also be given by its position, from 1, or as `last`."""
        if name in self.names:
            return name
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        return self.names[-1] if name == "last" else None

    def require(self, name: str) -> None:
        if not self._style.has_header and name not in self.names:
            raise DataError(
                f"There is no column {name!r}. The file was read as having no header, so its columns are c1 to "
                f"{self.names[-1]}. If its first line does name them, pass header=True (--header)."
            )
        if len(self.names) == 1 and name not in self.names:
            raise DataError(
                f"There is no column {name!r}: the file was read as the single column {self.names[0][:60]!r}. If it "
                "has more, give their delimiter= (--delimiter)."
            )
        super().require(name)

    def _plain_numbers(self, name: str) -> PlainNumbers | None:
        if name not in self._plain:
            self._plain[name] = PlainNumbers.of(self.column(name))
        return self._plain[name]

    def evidence(self, name: str) -> Evidence:
        if name not in self._evidence:
            self._evidence[name] = (self._plain_numbers(name) or self._text(name)).evidence()
        return self._evidence[name]

    def _type_of(self, name: str) -> ColumnType:
        is_usual = "," not in (self._style.given_decimal, self.trained_decimals.get(name))
        if not self._survey and is_usual and self._plain_numbers(name):
            return ColumnType()
        return self._column_type(name, self.evidence(name))

    def is_numeric(self, name: str) -> bool:
        return self._type_of(name).is_numeric

    def is_boolean(self, name: str) -> bool:
        return self._type_of(name).kind == "boolean"

    def numbers(self, name: str) -> Array:
        column_type, plain = self._type_of(name), self._plain_numbers(name)
        is_plain_type = column_type.kind != "boolean" and not column_type.unit
        if plain and is_plain_type and (plain.marks == "none" or column_type.decimal == "."):
            return plain.values
        return self._parsed(name, column_type)

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        if known and isinstance(known[0], str):
            text = self.cells(name)
            return text.renamed([None if level == "NA" and level not in known else level for level in text.levels])
        column_type, text = self._type_of(name), self.cells(name)
        has_words = (
            column_type.kind != "boolean" and not self._plain_numbers(name) and self.evidence(name).n_words(column_type)
        )
        if column_type.unit or (not known and (has_words or column_type.kind == "codes")):
            return _as_words(name, text)
        values = np.full(len(text.levels) + 1, np.nan)
        values[text.codes] = self._parsed(name, column_type, keeps_words=True) if has_words else self.numbers(name)
        fractions = values[np.floor(values) < values]
        if not known and np.unique(fractions).size < fractions.size:  # Such as the codes 1.1 and 1.10.
            return text
        return text.renamed(list(map(partial(_typed, column_type=column_type), text.levels, values.tolist())))


def _as_words(name: str, text: Categories) -> Categories:
    """R writes NA for a missing value, but among codes such as EU and US it is one of them."""
    if "NA" not in text.levels:
        return text
    if not all(re.fullmatch("[A-Z]{2,5}", level) and level != "YES" for level in text.levels):
        return text.renamed([None if level == "NA" else level for level in text.levels])
    warn(f"In column {name!r}, 'NA' is read as a value, like its other codes. If it means missing, empty those cells.")
    return text


def _type_cells(style: Style, name: str, cells: list[Any]) -> list[Any]:
    table = TextTable(Cells.of(pa.table([pa.array(cells, pa.string())], [name])), style, lambda _: "a line", 1)
    typed = table.categories(name)
    return [typed.levels[code] if code >= 0 else None for code in typed.codes.tolist()]


def _typed(cell: str, value: float, column_type: ColumnType) -> Any:
    if value != value:
        return None if cell.lower() in number_text.MISSING else cell
    if column_type.kind == "boolean":
        return bool(value)
    if cell.removeprefix("-").removeprefix("+").isdecimal():
        return int(cell)  # Long codes do not fit a float.
    return (
        int(value) if value.is_integer() and not re.search(f"[{column_type.decimal or '.'}eE]", cell) else float(value)
    )
