"""Read a column of text as numbers, and settle its decimal mark."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import DataError
from . import number_text
from .table import BOOLEAN


class Style(NamedTuple):
    """What is known of the file as a whole."""

    delimiter: str
    has_header: bool
    #: The decimal mark that the user gave, and the one that the file's top proves.
    given_decimal: str | None
    proved_decimal: str | None


class Reading(NamedTuple):
    """A column read as numbers: NaN where a cell is missing or is a word."""

    values: Array
    word_rows: Array
    #: "true and false", or the decimal mark if the cells hold any mark.
    notation: str | None = None

    @property
    def boolean(self) -> bool:
        return self.notation == BOOLEAN


def read_numbers(column: Any, name: str, style: Style, where: Callable[[int], str]) -> Reading:
    return _read_plain(column, style) or _read_by_distinct_cells(column, name, style, where)


def _read_plain(column: Any, style: Style) -> Reading | None:
    """The quick way, for a column of nothing but numbers that can only be read one way."""
    top = column[:64]
    with suppress(pa.ArrowInvalid):
        top.cast(pa.float64())  # Failing on a few cells is much quicker than on all.
        has_point = (style.given_decimal or number_text.decimal_mark(top.drop_null().to_pylist())) == "."
        if has_point or not pc.any(pc.match_substring(column, ".")).as_py():
            return Reading(np.asarray(column.cast(pa.float64())), np.empty(0, int))
    return None


def _read_by_distinct_cells(column: Any, name: str, style: Style, where: Callable[[int], str]) -> Reading:
    encoded = pc.dictionary_encode(column).combine_chunks()
    cells = number_text.with_plain_digits(pc.utf8_trim_whitespace(encoded.dictionary))
    lower = pc.utf8_lower(cells)
    missing = np.asarray(pc.is_in(lower, pa.array(number_text.MISSING)))
    truth = np.asarray(pc.index_in(lower, pa.array(["false", "true"])), float)
    boolean = bool((missing | (truth >= 0)).all() and not missing.all())
    notation: str | None = BOOLEAN
    if boolean:
        values = truth
    else:
        decimal = _decimal(cells, column, name, style, where)
        is_number = pc.match_substring_regex(cells, number_text.pattern(decimal))
        values = np.asarray(number_text.to_floats(pc.if_else(is_number, cells, None), decimal))
        notation = decimal if pc.any(pc.and_(is_number, pc.match_substring_regex(cells, r"\d[.,]\d"))).as_py() else None
    is_word = np.isnan(values) & ~missing
    codes = pc.fill_null(encoded.indices, -1).to_numpy()
    word_rows = np.flatnonzero(np.append(is_word, False)[codes])
    return Reading(np.append(values, np.nan)[codes], word_rows, notation)


def _decimal(cells: Any, column: Any, name: str, style: Style, where: Callable[[int], str]) -> str:
    """The decimal mark: the user's, or the one that the column proves, or else the one that the file does."""
    with_point, with_comma = (pc.match_substring_regex(cells, number_text.pattern(mark)) for mark in ".,")
    counts = [pc.sum(pc.and_not(*pair)).as_py() or 0 for pair in ((with_point, with_comma), (with_comma, with_point))]
    if style.given_decimal or any(counts):
        return style.given_decimal or ".,"[counts[1] > counts[0]]
    marked = cells.filter(pc.and_(with_point, pc.match_substring_regex(cells, "[.,]"))).to_pylist()
    if not marked:
        return "."
    if "." in marked[0] and style.delimiter != ";" and (style.delimiter == "," or style.proved_decimal != ","):
        # Fixed decimals give every cell a point, and free ones never end in 0, so 580 beside 1.100 is odd.
        whole = pc.any(pc.match_substring_regex(cells, r"^-?\d+$")).as_py()
        if style.proved_decimal == "." or not (whole and any(cell.endswith("0") for cell in marked)):
            return "."
    elif style.proved_decimal:
        return style.proved_decimal
    row = pc.index(pc.utf8_trim_whitespace(column), marked[0]).as_py()
    raise DataError(
        f"In column {name!r}, {where(row)} has {marked[0]!r}, which may have decimals or thousands. Give the "
        "decimal mark: decimal=',' or decimal='.' (--decimal)."
    )
