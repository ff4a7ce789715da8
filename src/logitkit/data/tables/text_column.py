"""A column of text: what its cells show of its type, and their numbers once that is settled."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.arrays import Array
from logitkit.engine.source.parts import Extent

from . import number_text
from .column_type import ColumnType, Evidence, Marks

_MARKS: tuple[Marks, ...] = "none", "point", "comma", "unclear point", "unclear comma"
_WORD = len(_MARKS)


class PlainNumbers(NamedTuple):
    """A column of nothing but gaps and numbers without units, groups, commas or leading zeros."""

    values: Array
    marks: Marks

    @classmethod
    def of(cls, cells: Any) -> PlainNumbers | None:
        top = cells[:64]
        with suppress(pa.ArrowInvalid):
            top.cast(pa.float64())  # Failing on a few cells is much quicker than on all.
            if number_text.decimal_mark(top.drop_null().to_pylist()) == ".":
                return cls(np.asarray(cells.cast(pa.float64())), "point")
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                from_zero = pc.binary_length(cells.filter(pc.starts_with(cells, "0")))
                if (pc.max(from_zero).as_py() or 0) < 2:
                    return cls(np.asarray(cells.cast(pa.float64())), "none")
        return None

    def evidence(self) -> Evidence:
        if not (count := int(np.count_nonzero(self.values == self.values))):
            return Evidence()
        digits = len(f"{np.nanmin(np.abs(self.values)):.0f}") if self.marks == "none" else 1
        return Evidence(count, {("", self.marks): count}, lengths=Extent(digits, digits))


class TextColumn:
    """Each distinct cell is looked at once."""

    def __init__(self, cells: Any) -> None:
        self.encoded = pc.dictionary_encode(cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells]))
        self.encoded = self.encoded.combine_chunks()
        self._codes = pc.fill_null(self.encoded.indices, -1).to_numpy()
        self._cells = number_text.with_plain_digits(pc.utf8_trim_whitespace(self.encoded.dictionary))
        lower = pc.utf8_lower(self._cells)
        self._is_known = ~np.asarray(pc.is_in(lower, pa.array(number_text.MISSING)))
        self._booleans = np.asarray(pc.index_in(lower, pa.array(["false", "true"])), float)
        self._bare, self._units = number_text.split_units(self._cells)
        with_point, with_comma = (self._match(number_text.pattern(mark)) for mark in ".,")
        self._marks = np.where(with_point, 1, np.where(with_comma, 2, _WORD))
        if (either := with_point & with_comma).any():
            self._marks[either] = np.select([self._match(r"\."), self._match(",")], [3, 4])[either]

    def _match(self, pattern: str) -> Array:
        return np.asarray(pc.match_substring_regex(self._bare, pattern))

    def evidence(self) -> Evidence:
        counts = np.bincount(self._codes + 1, minlength=len(self._cells) + 1)[1:] * self._is_known
        found = Evidence(int(counts.sum()), n_booleans=int(counts[self._booleans >= 0].sum()))
        is_number, n_numbers = self._marks != _WORD, dict[tuple[str, Marks], int]()
        if not is_number.any():
            return found
        for unit in np.unique(self._units[is_number]).tolist():
            totals = np.bincount(self._marks, counts * (self._units == unit), _WORD).astype(int).tolist()
            n_numbers |= {(unit, marks): total for marks, total in zip(_MARKS, totals) if total}
        lengths = np.asarray(pc.utf8_length(self._cells))[self._is_known]
        return found._replace(
            n_numbers=n_numbers,
            n_ending_in_zero=int(
                counts[is_number & (self._marks > 2) & np.asarray(pc.ends_with(self._bare, "0"))].sum()
            ),
            zero_padded=dict.fromkeys(
                pc.unique(self._cells.filter(pc.match_substring_regex(self._cells, r"^0\d+$")))[:2].to_pylist()
            ),
            lengths=Extent(lengths.min(), lengths.max()),
        )

    @property
    def has_marks(self) -> bool:
        return bool((self._marks % _WORD).any())

    def first_unclear_row(self) -> int | None:
        return self._first_row((self._marks > 2) & (self._marks != _WORD))

    def numbers(self, column_type: ColumnType) -> tuple[Array, int | None]:
        """The values, which are NaN where a cell is missing or is a word, and the first row that has a word."""
        values, decimal = self._booleans, column_type.decimal or "."
        if column_type.kind != "boolean":
            fits = ~np.isin(self._marks, [_WORD, 2 if decimal == "." else 1]) & (self._units == column_type.unit)
            values = np.asarray(number_text.to_floats(pc.if_else(fits, self._bare, None), decimal))
        return np.append(values, np.nan)[self._codes], self._first_row(np.isnan(values) & self._is_known)

    def _first_row(self, is_chosen: Array) -> int | None:
        return int(np.append(is_chosen, False)[self._codes].argmax()) if is_chosen.any() else None
