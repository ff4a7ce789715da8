"""A table whose cells are all text. A column's type is settled from all of its cells, never from the first few."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import DataError, warn
from ..threads import Workers
from .categories import Categories
from .column_reading import Reading, Style, read_numbers
from .table import Table, if_category


class Cells(NamedTuple):
    names: list[str]
    n_rows: int
    #: Gives the column at a position, as Arrow strings.
    text: Callable[[int], Any]
    #: The columns that have been read already, and that hold nothing but plain numbers and gaps.
    numbers: dict[str, Array]

    @classmethod
    def of(cls, table: pa.Table) -> "Cells":
        return cls(table.column_names, table.num_rows, table.column, {})


class TextTable(Table):
    def __init__(self, cells: Cells, style: Style, where: Callable[[int], str], threads: int | None) -> None:
        super().__init__(cells.names, cells.n_rows, cells.text)
        self._style, self.where, self._threads = style, where, threads
        #: For one part among several: the decimal mark that any of them has used, by column.
        self.marks: dict[str, str] | None = None
        self.type_cells = partial(_type_cells, style)
        self._plain = {name: values for name, values in cells.numbers.items() if name not in self._repeated}
        self._readings = {name: Reading(values, np.empty(0, int)) for name, values in self._plain.items()}

    def prepare(self, names: Sequence[str]) -> None:
        if self.n_rows * len(names) > 1 << 18:
            with Workers(self._threads) as workers:
                workers.map(self._read, names)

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

    def is_numeric(self, name: str) -> bool:
        reading = self._read(name)
        if not reading.word_rows.size:
            return not self._has_leading_zeros(name)
        numbers = reading.values[~np.isnan(reading.values)]
        if numbers.size / reading.word_rows.size >= 1 and reading.word_rows.size <= max(1, numbers.size / 50):
            advice = f"Correct the cell or leave it empty; or, {if_category(name)}."
            raise self.not_a_number(name, int(reading.word_rows[0]), advice)
        return False

    def notation(self, name: str) -> str | None:
        return self._read(name).notation

    def numbers(self, name: str) -> Array:
        reading = self._read(name)
        if reading.word_rows.size:
            raise self.not_a_number(name, int(reading.word_rows[0]))
        if self.marks is not None and not reading.boolean:
            mark = reading.notation or ("." if (np.floor(reading.values) < reading.values).any() else None)
            if mark and self.marks.setdefault(name, mark) != mark:
                raise DataError(
                    f"Column {name!r} seems to have decimal commas in some rows and points in others, as from "
                    f"{self.where(0)} on. Give the decimal mark, with decimal= (--decimal)."
                )
        return reading.values

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        text = self.cells(name)
        if known and isinstance(known[0], str):
            return text.renamed([None if level == "NA" and level not in known else level for level in text.levels])
        reading = self._read(name)
        if not known and (reading.word_rows.size or self._has_leading_zeros(name)):
            # R writes NA for a missing value, but among codes such as EU and US it is one of them.
            codes = all(re.fullmatch("[A-Z]{2,5}", level) and level != "YES" for level in text.levels)
            if codes and "NA" in text.levels:
                warn(
                    f"In column {name!r}, 'NA' is read as a value, like its other codes. "
                    "If it means missing, empty those cells."
                )
            return text.renamed([None if level == "NA" and not codes else level for level in text.levels])
        values = np.full(len(text.levels) + 1, np.nan)
        values[text.codes] = reading.values
        fractions = values[np.floor(values) < values]
        if not known and np.unique(fractions).size < fractions.size:  # Such as the codes 1.1 and 1.10.
            return text
        words = set(text.codes[reading.word_rows].tolist())
        return text.renamed(
            [
                level if code in words else _typed(level, values[code], reading.boolean)
                for code, level in enumerate(text.levels)
            ]
        )

    def _has_leading_zeros(self, name: str) -> bool:
        """Whether the cells are codes such as 01234."""
        values = self._read(name).values
        if name in self._plain or (np.floor(values) < values).any():
            return False
        column = self.column(name)
        suspects = pc.unique(column.filter(pc.or_(pc.starts_with(column, "0"), pc.starts_with(column, " "))))
        padded = suspects.filter(pc.match_substring_regex(suspects, r"^\s*0\d+\s*$"))
        if len(padded) != 1:
            return len(padded) > 1
        # One padded cell among numbers of other lengths is a slip of the hand.
        return bool(pc.min(pc.utf8_length(column)).as_py() >= len(padded[0].as_py().strip()))

    def _read(self, name: str) -> Reading:
        if name not in self._readings:
            self._readings[name] = read_numbers(self.column(name), name, self._style, self.where)
        return self._readings[name]


def _type_cells(style: Style, name: str, cells: list[Any], may_be_numbers: bool) -> list[Any]:
    table = TextTable(Cells.of(pa.table([pa.array(cells, pa.string())], [name])), style, lambda _: "a line", 1)
    if not may_be_numbers and cells and not table._read(name).word_rows.size and table.is_numeric(name):
        raise DataError(
            f"Column {name!r} starts as codes, such as {cells[0]!r}, and goes on as numbers. Correct it; "
            f"or, {if_category(name)}."
        )
    typed = table.categories(name)
    return [typed.levels[code] if code >= 0 else None for code in typed.codes.tolist()]


def _typed(cell: str, value: float, boolean: bool) -> Any:
    if np.isnan(value):
        return None
    if boolean:
        return bool(value)
    if cell.removeprefix("-").removeprefix("+").isdecimal():
        return int(cell)  # Long codes do not fit a float.
    return int(value) if value.is_integer() and not re.search("[.,eE]", cell) else float(value)
