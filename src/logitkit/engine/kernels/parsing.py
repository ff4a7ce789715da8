"""Parsers for text of the plainest form. At anything unusual they give up, and the general readers take over.

The text ends with a line feed, at which every inner loop stops.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy import uint64

from logitkit.arrays import Array

from .kernel import Intrinsic, helper, kernel

#: What a column turned out to hold: whole numbers as Python prints them, other numbers without a point, points that
#: might group thousands, a point that cannot, or something else.
WHOLE, PLAIN, UNCLEAR, POINT, OTHER = range(5)
_LF, _CR, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _SPACE, _TAB, _E, _N, _A = b'\n\r"+-.0: \teNA'
_MOST_POWER = 250
# Each power of ten as the sum of two floats, so that a product with it is rounded once.
_EXACT_POWERS = [Fraction(10) ** power for power in range(-_MOST_POWER, _MOST_POWER + 1)]
_POWERS = np.array([(float(power), float(power - Fraction(float(power)))) for power in _EXACT_POWERS])
_ONE, _TEN = uint64(1), uint64(10)


@Intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    from numba import types

    return types.float64(types.float64, types.float64, types.float64), lambda _, builder, __, args: builder.fma(*args)


@helper
def _digits(text: Array, at: uint64, value: uint64) -> tuple[uint64, uint64]:
    while uint64(text[at]) - uint64(_ZERO) < _TEN:
        value, at = value * _TEN + uint64(text[at]) - uint64(_ZERO), at + _ONE
    return at, value


@helper
def _number(text: Array, at: uint64) -> tuple[uint64, float, int]:
    """Where the number ends, its value, and its kind."""
    is_negative, kind = text[at] == _MINUS, PLAIN if text[at] == _PLUS else WHOLE
    first, sign = at + uint64(is_negative) + uint64(text[at] == _PLUS), 1.0 - 2.0 * is_negative
    at, digits = _digits(text, first, uint64(0))
    count, power = np.int64(at - first), 0
    has_zero = text[first] == _ZERO  # A leading one may mark a code.
    kind = max(kind, OTHER * (has_zero & (count > 1)), PLAIN * (has_zero & is_negative))
    if text[at] == _POINT:
        end, digits = _digits(text, at + _ONE, digits)
        power, at = np.int64(at + _ONE) - np.int64(end), end  # type: ignore[assignment]
        kind = max(kind, UNCLEAR if (power == -3) & (0 < count <= 3) & (not has_zero) else POINT)
        count -= power
    if 0 < count <= 15 and text[at] | 32 != _E:  # Both floats are exact, so their quotient is rounded once.
        return at, sign * np.int64(digits) / _POWERS[uint64(_MOST_POWER - power), 0], kind
    is_empty = count == 0
    while count > 19 and (text[first] == _ZERO or text[first] == _POINT):
        count, first = count - (text[first] == _ZERO), first + _ONE
    if text[at] | 32 == _E:
        first = at + _ONE + uint64(text[at + _ONE] == _MINUS or text[at + _ONE] == _PLUS)
        end, exponent = _digits(text, first, uint64(0))
        power += int(np.int64(exponent & uint64(1023))) * (-1 if text[at + _ONE] == _MINUS else 1)
        at, kind = end, max(kind, PLAIN) if 0 < end - first < 4 else OTHER
    if is_empty or count > 19 or abs(power) > _MOST_POWER:
        return at, 0.0, OTHER
    # Eleven bits fewer always fit a float.
    rest = digits & uint64(2047 * (count > 15))
    high, (scale, scale_rest) = np.float64(digits - rest), _POWERS[uint64(power + _MOST_POWER)]
    low = np.float64(np.int64(rest))
    total = high + low
    product = total * scale
    value = product + (_fused(total, scale, -product) + total * scale_rest + (low - (total - high)) * scale)
    return at, sign * value, max(kind, PLAIN) if count > 15 else kind


@kernel()
def delimited(
    text: Array, delimiter: int, slots: Array, numbers: Array, first_row: int, spans: Array, kinds: Array
) -> int:
    """Read the rows, and return their number, or -1 for an unusual one.

    A column with a slot of 0 or more fills that line of `numbers` from `first_row` on, and raises its entry in `kinds`.
    Any other fills line `~slot` of `spans` with where each cell starts and ends.
    """
    at, row, last = uint64(0), 0, slots.size - 1
    while at < text.size:
        if text[at] == _LF or (text[at] == _CR and text[at + _ONE] == _LF):
            at += _ONE
            continue
        is_blank = True
        for column in range(slots.size):
            slot = slots[column]
            if slot >= 0 and column != last:  # The usual cell, for which the next one need not wait on any other test.
                end, value, kind = _number(text, at)
                if kind != OTHER and text[end] == delimiter:
                    numbers[uint64(slot), uint64(first_row + row)], kinds[slot] = value, max(kinds[slot], kind)
                    at, is_blank = end + _ONE, False
                    continue
            is_quoted = text[at] == _QUOTE
            first = at = at + uint64(is_quoted)
            kind, value, end = OTHER, np.nan, at
            if slot >= 0:
                end, value, kind = _number(text, at)
            at = end
            while text[at] != (_QUOTE if is_quoted else delimiter) and text[at] != _LF and text[at] != _CR:
                at += _ONE
            is_blank &= at == first
            if slot < 0:
                spans[~slot, row, 0], spans[~slot, row, 1] = first, at
            elif kind == OTHER or end != at:
                is_missing = at - first == 2 and text[first] == _N and text[first + _ONE] == _A
                numbers[uint64(slot), uint64(first_row + row)] = np.nan
                kinds[slot] = max(kinds[slot], WHOLE if at == first else PLAIN if is_missing else OTHER)
            else:
                numbers[uint64(slot), uint64(first_row + row)], kinds[slot] = value, max(kinds[slot], kind)
            if is_quoted and text[at] != _QUOTE:
                return -1
            at += uint64(is_quoted)
            at += uint64(column == last and text[at] == _CR)
            if text[at] != (_LF if column == last else delimiter):
                return -1
            at += _ONE
        if is_blank:
            return -1
        row += 1
    return row


@kernel()
def gather(text: Array, spans: Array, starts: Array, out: Array) -> None:
    for row in range(len(spans)):
        for index in range(uint64(spans[row, 1] - spans[row, 0])):
            out[uint64(starts[row]) + index] = text[uint64(spans[row, 0]) + index]


@kernel(gain=15)
def libsvm(text: Array, most_index: int, labels: Array, lengths: Array, indices: Array, values: Array) -> int:
    """Read rows whose indices rise, and return their number, or -1 for an unusual one."""
    at, row, entry = uint64(0), 0, 0
    while at < text.size:
        at, labels[row], kind = _number(text, at)
        previous, first_entry = -1, entry
        while kind != OTHER and (text[at] == _SPACE or text[at] == _TAB):
            end, index = _digits(text, at + _ONE, uint64(0))
            if end == at + _ONE:
                at = end
                continue
            if text[end] != _COLON or end - at > 11 or not previous < np.int64(index) <= most_index:
                return -1
            at, values[entry], kind = _number(text, end + _ONE)
            indices[entry] = previous = int(np.int64(index))
            entry += 1
        at += uint64(text[at] == _CR)
        if kind == OTHER or text[at] != _LF:
            return -1
        at, lengths[row], row = at + _ONE, entry - first_entry, row + 1
    return row
