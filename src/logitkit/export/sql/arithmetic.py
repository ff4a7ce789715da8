"""NumPy's arithmetic in SQL, where databases would raise an error or answer differently. NULL stands for NaN.

`overflow` is the SQL for an infinite result: infinity where a later operation may need it, and NULL otherwise.
"""

import math
from typing import NamedTuple

from .syntax import INFINITY, LARGEST, ZERO, case, double, is_finite, number

_LOG_OF_LARGEST, _LOG_OF_SMALLEST = "709.782712893384e0", "-745.13e0"
#: Splits a double into two halves, whose products with a whole number below 2**26 are exact.
_SPLITTER = 2.0**27 + 1
_HIGHEST_PLAIN_POWER = 8


class Number(NamedTuple):
    sql: str
    may_be_infinite: bool = False
    #: Ordinary inputs can take it to the ends of a double's range, past which PostgreSQL raises an error.
    may_be_extreme: bool = False
    constant: float | None = None

    def __str__(self) -> str:
        return self.sql


def constant(value: float) -> Number:
    return Number(number(value), math.isinf(value), constant=value)


def derived(sql: str, *inputs: Number, overflow: str | None = None) -> Number:
    infinite = overflow == INFINITY or any(x.may_be_infinite for x in inputs)
    return Number(sql, infinite, any(x.may_be_extreme for x in inputs))


def _without_nan(sql: str, *inputs: Number) -> str:
    """Infinity less infinity is NULL in SQLite, but elsewhere a NaN that would pass for a large number."""
    return f"NULLIF({sql}, {INFINITY} - {INFINITY})" if any(x.may_be_infinite for x in inputs) else sql


def _signed(sign: str, overflow: str) -> str:
    return f"NULLIF({sign}, 0) * {overflow}" if overflow == INFINITY else overflow


def _range_guards(log_of_size: str, infinite: str) -> list[tuple[str, str]]:
    return [(f"{log_of_size} > {_LOG_OF_LARGEST}", infinite), (f"{log_of_size} < {_LOG_OF_SMALLEST}", ZERO)]


def add(operator: str, a: Number, b: Number, overflow: str) -> Number:
    sql = _without_nan(f"({a} {operator} {b})", a, b)
    if not (a.may_be_extreme and b.may_be_extreme):
        return derived(sql, a, b)
    too_large = f"SIGN({a}) = {operator}SIGN({b}) AND ABS({a}) > {LARGEST} - ABS({b})"
    return derived(case((too_large, _signed(f"SIGN({a})", overflow)), otherwise=sql), a, b, overflow=overflow)


def multiply(operator: str, a: Number, b: Number, overflow: str) -> Number:
    """A product, or a quotient."""
    may_divide_by_zero = operator == "/" and not b.constant
    sql = f"({a} / NULLIF({b}, 0))" if may_divide_by_zero else f"({a} {operator} {b})"
    guards = [(f"{b} = 0", _signed(f"SIGN({a})", overflow))] if may_divide_by_zero and overflow == INFINITY else []
    if a.may_be_extreme or b.may_be_extreme:
        log_of_size = f"LN(NULLIF(ABS({a}), 0)) {'+' if operator == '*' else '-'} LN(NULLIF(ABS({b}), 0))"
        guards += _range_guards(_without_nan(log_of_size, a, b), _signed(f"SIGN({a}) * SIGN({b})", overflow))
    sql = _without_nan(sql, a, b)
    return derived(case(*guards, otherwise=sql), a, b, overflow=overflow) if guards else derived(sql, a, b)


def divide_whole(operator: str, a: Number, b: Number, overflow: str) -> Number:
    """Python's `//` and `%`, which round down, and judge by the exact remainder: 1 // 0.1 is 9."""
    a = finite(a)
    quotient = f"FLOOR({multiply('/', a, b, 'NULL')})"
    if b.constant is not None and b.constant % 1 == 0:
        sql = quotient if operator == "//" else f"({a} - {quotient} * {b})"
    else:
        spread = f"{b} * {double(number(_SPLITTER))}"
        high = f"({spread} - ({spread} - {b}))"
        rest = f"({a} - {quotient} * {high} - {quotient} * ({b} - {high}))"
        rounded_up = f"CAST({rest} * SIGN({b}) < 0 AS INTEGER)"
        sql = f"({quotient} - {rounded_up})" if operator == "//" else f"({rest} + {rounded_up} * {b})"
    guards = [(f"{b} = 0", _signed(f"SIGN({a})", overflow))] if operator == "//" and overflow == INFINITY else []
    if b.may_be_infinite:
        opposed, alike = (number(-1), ZERO) if operator == "//" else (b.sql, a.sql)
        guards += [(f"ABS({b}) > {LARGEST}", case((f"{a} * SIGN({b}) < 0", opposed), (f"{a} IS NOT NULL", alike)))]
    return derived(case(*guards, otherwise=sql), a, b, overflow=overflow) if guards else derived(sql, a, b)


def power(a: Number, b: Number, overflow: str) -> Number:
    sql = f"POWER({a}, {b})"
    if b.constant in range(1, _HIGHEST_PLAIN_POWER + 1) and not a.may_be_extreme:
        return derived(sql, a)
    fractional = "NULL"
    if a.may_be_infinite and b.constant != 0.5:  # Minus infinity has every power but its square root.
        fractional = case((f"{a} < -{LARGEST}", case((f"{b} < 0", ZERO), otherwise=overflow)))
    guards = [
        (f"{a} IS NULL OR {b} IS NULL", double("NULL")),
        (f"{a} < 0 AND {b} <> FLOOR({b})", double(fractional)),
        (f"{a} = 0 AND {b} < 0", overflow),
        (f"{a} IN (-1, 0, 1) OR {b} = 0", sql),
        *_range_guards(f"{b} * LN(NULLIF(ABS({a}), 0))", _signed(f"POWER(SIGN({a}), {b})", overflow)),
    ]
    return Number(case(*guards, otherwise=sql), overflow == INFINITY or a.may_be_infinite, True)


def exponential(x: Number, overflow: str) -> Number:
    return Number(case(*_range_guards(x.sql, overflow), otherwise=f"EXP({x})"), overflow == INFINITY, True)


def logarithm(name: str, x: Number, overflow: str) -> Number:
    sql, pole = f"LN({x})", 0
    if name == "log1p":
        sql, pole = case((f"ABS({x}) < 1e-5", f"2 * {x} / (2 + {x})"), otherwise=f"LN(1 + {x})"), -1
    elif base := {"log2": 2, "log10": 10}.get(name):
        # A whole power must give a whole number, or floor(log10(1000)) would be 2.
        sql = f"{sql} / {number(math.log(base))}"
        whole = f"FLOOR({sql} + 0.5e0)"
        is_whole_power = case((f"ABS(LN({x})) < 700", f"POWER({number(base)}, {whole})")) + f" = {x}"
        sql = case((is_whole_power, whole), otherwise=sql)
    at_pole = [(f"{x} = {pole}", f"-{overflow}")] if overflow == INFINITY else []
    return Number(case((f"{x} > {pole}", sql), *at_pole), x.may_be_infinite or bool(at_pole))


def finite(x: Number) -> Number:
    return Number(case((is_finite(x.sql), x.sql)), False, x.may_be_extreme) if x.may_be_infinite else x


def moderated(x: Number, degree: int = 1) -> str:
    """Kept so far from the ends of a double's range that a coefficient can multiply its power of this degree."""
    if not x.may_be_extreme:
        return x.sql
    limit = 10.0 ** (280 // degree)
    large, small = (f"ABS({x}) > {limit:.0e}", f"SIGN({x}) * {limit:.0e}"), (f"ABS({x}) < {1 / limit:.0e}", ZERO)
    return case(large, small, otherwise=x.sql)
