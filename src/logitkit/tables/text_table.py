"""A table whose cells are all text. A column's type is settled from all of its cells, never from the first few."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import DataError
from . import number_text
from .categories import Categories
from .table import Table, date_error, in_formula

_DATE = r"^(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/. ](\d\d?|\pL{3,9})[-/. ]\d{2,4}|\pL{3,9} \d\d?, \d{4})([ T].*)?$"
_WITH_UNIT = r"^[-+(]?([$€£¥] ?[-+]?\d[\d., ]*|\d[\d., ]*[%$€£¥])\)?$"
#: A column with more distinct numbers or dates than this is not a set of labels such as 0, 1, 2 and "3+".
_FEW_LABELS = 10


class _Reading(NamedTuple):
    """A column read as numbers: NaN where a cell is missing or is a word."""

    values: Array
    word_rows: Array
    #: The distinct words.
    words: Any = None
    boolean: bool = False


class TextTable(Table):
    def __init__(self, cells: pa.Table, decimal: str | None, where: Callable[[int], str], numbered: bool) -> None:
        super().__init__(cells.column_names, cells.num_rows, cells.column)
        self._decimal, self._where, self._numbered = decimal, where, numbered
        self._readings: dict[str, _Reading] = {}

    def where(self, row: int) -> str:
        return self._where(row)

    def resolve(self, name: str) -> str | None:
        """A column may also be given by its position, from 1, or as `last`."""
        if name in self.names:
            return name
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        return self.names[-1] if name == "last" else None

    def require(self, name: str) -> None:
        if self._numbered and name not in self.names:
            raise DataError(
                f"There is no column {name!r}. The file was read as having no header, so its columns are c1 to "
                f"{self.names[-1]}. If its first line does name them, pass header=True (--header)."
            )
        super().require(name)

    def is_numeric(self, name: str) -> bool:
        reading = self._read(name)
        if not reading.word_rows.size:
            return not self._has_leading_zeros(name)
        numbers = reading.values[~np.isnan(reading.values)]
        stray = reading.word_rows.size <= max(1, numbers.size / 50) or np.unique(numbers).size > _FEW_LABELS
        in_units = len(reading.words) > _FEW_LABELS / 2 and _all_match(reading.words, _WITH_UNIT)
        if in_units or (stray and numbers.size > reading.word_rows.size):
            advice = (
                f"Correct the cell or leave it empty; or, if the column is a category, write C({in_formula(name)})."
            )
            raise self.not_a_number(name, int(reading.word_rows[0]), advice)
        if len(reading.words) > _FEW_LABELS and _all_match(reading.words, _DATE):
            raise date_error(name)
        return False

    def numbers(self, name: str) -> Array:
        reading = self._read(name)
        if reading.word_rows.size:
            raise self.not_a_number(name, int(reading.word_rows[0]))
        return reading.values

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        text = super().categories(name)
        if known and isinstance(known[0], str):
            return text.renamed([None if level == "NA" and level not in known else level for level in text.levels])
        reading = self._read(name)
        if not known and (reading.word_rows.size or self._has_leading_zeros(name)):
            # R writes NA for a missing value, but among codes such as EU and US it is one of them.
            codes = all(re.fullmatch("[A-Z]{2,5}", level) and level != "YES" for level in text.levels)
            return text.renamed([None if level == "NA" and not codes else level for level in text.levels])
        values = np.full(len(text.levels) + 1, np.nan)
        values[text.codes] = reading.values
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
        if (np.floor(values) < values).any():
            return False
        column = self.column(name)
        suspects = pc.unique(column.filter(pc.or_(pc.starts_with(column, "0"), pc.starts_with(column, " "))))
        return bool(pc.any(pc.match_substring_regex(suspects, r"^\s*0\d+\s*$")).as_py())

    def _read(self, name: str) -> _Reading:
        if name not in self._readings:
            self._readings[name] = self._read_plain(name) or self._read_by_distinct_cells(name)
        return self._readings[name]

    def _read_plain(self, name: str) -> _Reading | None:
        if self._decimal != ",":
            with suppress(pa.ArrowInvalid):
                self.column(name)[:64].cast(pa.float64())  # Failing on a few cells is much quicker than on all.
                return _Reading(np.asarray(self.column(name).cast(pa.float64())), np.empty(0, int))
        return None

    def _read_by_distinct_cells(self, name: str) -> _Reading:
        encoded = pc.dictionary_encode(self.column(name)).combine_chunks()
        cells = pc.utf8_trim_whitespace(encoded.dictionary)
        lower = pc.utf8_lower(cells)
        missing = np.asarray(pc.is_in(lower, pa.array(number_text.MISSING)))
        truth = np.asarray(pc.index_in(lower, pa.array(["false", "true"])), float)
        boolean = bool((missing | (truth >= 0)).all() and not missing.all())
        if boolean:
            values = truth
        else:
            decimal = self._decimal or self._column_decimal(name, cells)
            is_number = pc.match_substring_regex(cells, number_text.pattern(decimal))
            values = np.asarray(number_text.to_floats(pc.if_else(is_number, cells, None), decimal))
        is_word = np.isnan(values) & ~missing
        codes = pc.fill_null(encoded.indices, -1).to_numpy()
        word_rows = np.flatnonzero(np.append(is_word, False)[codes])
        return _Reading(np.append(values, np.nan)[codes], word_rows, cells.filter(is_word), boolean)

    def _column_decimal(self, name: str, cells: Any) -> str:
        """The decimal mark, where the top of the file did not prove one."""
        marked = cells.filter(pc.match_substring_regex(cells, r"^\S?[\d.]*,[\d.,]+$")).to_pylist()
        if not marked:
            return "."
        if mark := number_text.decimal_mark(cells.to_pylist()):
            return mark
        if not number_text.is_number(marked[0]):
            return "."
        row = pc.index(pc.utf8_trim_whitespace(self.column(name)), marked[0]).as_py()
        raise DataError(
            f"In column {name!r}, {self.where(row)} has {marked[0]!r}, where the comma may mark decimals or "
            "thousands. Give the decimal mark: decimal=',' or decimal='.' (--decimal)."
        )


def _all_match(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def _typed(cell: str, value: float, boolean: bool) -> Any:
    if np.isnan(value):
        return None
    if boolean:
        return bool(value)
    if cell.isdecimal():
        return int(cell)  # Long codes do not fit a float.
    return int(value) if value.is_integer() and not re.search("[.,eE]", cell) else float(value)
