"""Literals, names and sums, spelled so that SQLite, DuckDB and PostgreSQL read them alike."""

import math
from collections.abc import Iterable, Sequence

from logitkit.errors import DataError

#: Just under the largest double, which some parsers round up to infinity.
LARGEST = "1.797e308"
#: There is no shared literal: PostgreSQL refuses 9e999, and SQLite reads 'Infinity' as 0.
INFINITY = "EXP(CAST('Infinity' AS DOUBLE PRECISION) + 1000)"
ZERO = "0e0"
_TERMS_IN_A_ROW = 50


def number(value: float) -> str:
    """With an exponent, since a database may take plain digits for an integer or a fixed-point decimal."""
    if not math.isfinite(value):
        return double("NULL") if math.isnan(value) else INFINITY if value > 0 else f"(-{INFINITY})"
    # SQLite can misread the last bit of a long number, unless it has all 17 digits.
    digits = repr(float(value) + 0.0).removesuffix(".0") if float(f"{value:.6g}") == value else f"{value:.17g}"
    digits += "" if "e" in digits else "e0"
    return f"({digits})" if digits.startswith("-") else digits  # Two minus signs would start a comment.


def text(value: str) -> str:
    return _quoted(value, "'")


def identifier(name: str) -> str:
    return _quoted(name, '"')


def _quoted(value: str, mark: str) -> str:
    if "\0" in value:
        raise DataError(f"SQL cannot spell the NUL character in {value!r}. Remove it from the data, and fit again.")
    return mark + value.replace(mark, mark * 2) + mark


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def case(*branches: tuple[str, str], otherwise: str | None = None, of: str | None = None, gap: str = " ") -> str:
    """The first branch that holds, or that equals `of`. A database evaluates no later one."""
    parts = ["CASE" if of is None else f"CASE {of}", *(f"WHEN {when} THEN {then}" for when, then in branches)]
    return gap.join([*parts, *([] if otherwise is None else [f"ELSE {otherwise}"]), "END"])


def flag(condition: str) -> str:
    """1 or 0, and NULL where the condition is unknown."""
    return double(f"CAST({condition} AS INTEGER)")


def is_finite(value: str) -> str:
    """False for NaN too, which databases sort above every number."""
    return f"ABS({value}) <= {LARGEST}"


def total(terms: Iterable[str], gap: str = " ") -> str:
    """A sum in groups, because each `+` in a row deepens the tree, and databases limit its depth."""
    parts = [term for term in terms if term != ZERO] or [ZERO]
    while len(parts) > 1:
        starts = range(0, len(parts), _TERMS_IN_A_ROW)
        parts = ["(" + f"{gap}+ ".join(parts[start : start + _TERMS_IN_A_ROW]) + ")" for start in starts]
    return parts[0]


def times(one: str, other: str) -> str:
    """For finite values only: a product with zero is left out."""
    return ZERO if ZERO in (one, other) else f"{one} * {other}"


def polynomial(x: str, coefficients: Sequence[float]) -> str:
    """By Horner's rule, from the highest power's coefficient to the constant."""
    result = ZERO
    for coefficient in coefficients:
        result = total([times(result, x), number(coefficient)])
    return result
