"""The functions of an exported module, which gets the source of those that it calls, and the constants that they use.

They may import nothing else but the standard library, and must run on old versions of Python.
"""

import math
import re
import unicodedata
import zlib
from bisect import bisect_right
from math import inf, nan
from typing import Any

from logitkit.data.tables.number_text import MISSING as _BLANKS
from logitkit.design.hashing import MIXER as _MIXER

type Row = dict[str, Any]


def _value(row: Row, name: str) -> Any:
    try:
        value = row[name]
    except LookupError:
        raise KeyError(f"The row has no column {name!r}. Give None for a missing value.") from None
    if hasattr(value, "__len__") and not isinstance(value, (str, bytes)):
        raise TypeError(f"Column {name!r} has several values. Give one row at a time, as a dict.")
    return value


def _cell(row: Row, name: str) -> str:
    """As text, which is empty if the value is missing."""
    value = _value(row, name)
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    text = value.decode() if isinstance(value, bytes) else str(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if text in ("None", "nan", "NaN", "NaT", "<NA>") else re.sub(" 00:00:00$", "", text)


def _raw(row: Row, name: str, comma: bool = False) -> float:
    value = _value(row, name)
    if isinstance(value, (int, float)):
        return float(value)
    text = _cell(row, name).lower()
    if text in _BLANKS or text in ("true", "false"):
        return {"true": 1.0, "false": 0.0}.get(text, nan)
    try:
        if not isinstance(value, str):
            return float(value)
        return float(text.replace(".", "?").replace(",", ".") if comma else text)
    except TypeError, ValueError:
        raise ValueError(f"Column {name!r} should hold a plain number, but has {value!r}.") from None


def _number(row: Row, name: str, filler: float = nan, comma: bool = False) -> float:
    x = _raw(row, name, comma)
    return filler if math.isnan(x) else nan if math.isinf(x) else x


def _was_missing(row: Row, name: str, comma: bool = False) -> float:
    x = _raw(row, name, comma)
    return nan if math.isinf(x) else float(math.isnan(x))


def _text(row: Row, name: str, spellings: Any = None, fold_case: bool = False, filler: Any = nan) -> Any:
    text, spellings = _cell(row, name), spellings or {}
    plain = unicodedata.normalize("NFKC", text)
    plain = plain.casefold() if fold_case else plain
    return spellings.get(text, spellings.get(plain, plain)) if text else filler


def _code(row: Row, name: str, spellings: Any = None, comma: bool = False, filler: Any = nan) -> Any:
    """A level that is a number."""
    try:
        x = _raw(row, name, comma)
    except ValueError:
        return _cell(row, name)
    return filler if math.isnan(x) else (spellings or {}).get(x, x)


def _bucket(row: Row, fillers: list[tuple[str, Any]], count: int) -> float:
    """The columns' CRC-32s, mixed."""
    mixed = None
    for name, filler in fillers:
        text = re.sub(r"^(-?\d+)\.0+$", r"\1", _cell(row, name))
        own = zlib.crc32(text.encode()) if text else filler
        if own is None:
            return nan
        mixed = own if mixed is None else (mixed << 32 | own) * _MIXER % 2**64 >> 32
    return (mixed or 0) % count


def _by_level(level: Any, results: dict[Any, Any], missing: Any, other: Any) -> Any:
    return missing if level != level else results.get(level, other)


def _by_range(x: float, cuts: list[float], results: list[Any], missing: Any, special: Any = None) -> Any:
    """A bin runs from one cut to just below the next."""
    return (special or {}).get(x, results[bisect_right(cuts, x)]) if math.isfinite(x) else missing


def _powers(x: float, degree: int) -> list[float]:
    return [_power(x, power + 1) for power in range(degree)]


def _orthonormal(x: float, norms: list[float], shifts: list[float]) -> list[float]:
    """Polynomials, by their three-term recurrence."""
    columns = [0.0, 1 / norms[0]]
    for earlier, shift, norm in zip(norms, shifts, norms[1:]):
        columns.append(((x - shift) * columns[-1] - earlier * columns[-2]) / norm)
    return columns[2:]


def _spline(x: float, breaks: list[float], pieces: list[Any], domain: Any = (-inf, inf)) -> list[float]:
    """Each piece has an origin, and for each column a polynomial about it."""
    origin, polynomials = pieces[bisect_right(breaks, x)]
    step, columns = x - origin if domain[0] <= x <= domain[1] else nan, []
    for coefficients in polynomials:
        value = 0.0
        for coefficient in coefficients:
            value = value * step + coefficient
        columns.append(value)
    return columns


def _of_numbers(function: Any, a: float, b: float) -> float:
    return nan if math.isnan(a) or math.isnan(b) else float(function(a, b))


def _of_finite(function: Any, x: float, otherwise: float = nan) -> float:
    return float(function(x)) if math.isfinite(x) else otherwise


def _floor(x: float) -> float:
    return _of_finite(math.floor, x, x)


def _log(x: float, function: Any = math.log, pole: float = 0) -> float:
    return function(x) if x > pole else -inf if x == pole else nan


def _exp(x: float) -> float:
    return inf if x > 709.782712893384 else math.exp(x)


def _sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else nan


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(inf, b)


def _floor_divide(a: float, b: float) -> float:
    return a // b if b else _divide(a, b)


def _remainder(a: float, b: float) -> float:
    return a % b if b else nan


def _power(a: float, b: float) -> float:
    try:
        return _of_numbers(math.pow, a, b)
    except OverflowError, ValueError:
        return nan if a < 0 and b % 1 else math.copysign(inf, a if b % 2 == 1 else 1)


def _weighted(table: Any, values: list[Any]) -> float:
    """A product of factors, times its coefficients. A dict has them by level, with `...` for any other."""
    if isinstance(table, dict):
        level = values[0]
        return _weighted(table.get(level, table.get(..., nan)), values[1:]) if level == level else nan
    if isinstance(table, list):
        return sum(_weighted(part, [*values[1:], column]) for column, part in zip(values[0], table))
    return table * math.prod(values) if not math.isnan(table) and all(map(math.isfinite, values)) else nan


def _total(coefficients: dict[tuple[str, ...], Any], factors: dict[str, Any]) -> float:
    return sum(_weighted(table, [factors[name] for name in names]) for names, table in coefficients.items())


def _logistic(score: float) -> float:
    return 1 / (1 + _exp(-score))


def _softmax(scores: list[float]) -> list[float]:
    top = max(scores)
    odds = [math.exp(score - top) for score in scores]
    total = sum(odds)
    return [own / total for own in odds]


def _between(score: float, thresholds: list[float]) -> list[float]:
    """The chance of lying between each pair of thresholds. As a product, a small one keeps its digits."""
    ends = zip([-inf, *thresholds], [*thresholds, inf])
    return [_logistic(score - low) * _logistic(high - score) * -math.expm1(low - high) for low, high in ends]
