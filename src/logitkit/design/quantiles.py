"""A numeric column that may come in parts, and its order statistics in bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.source.parts import Extent, Parts

#: Of more distinct values than this, a sample is taken that does not depend on the rows' order.
_MOST_DISTINCT = 1 << 20
_DIGIT_BITS = 16


class Sample(NamedTuple):
    """Finite values, and their weights."""

    parts: Parts[tuple[Array, Array]]

    def total(self, function: Callable[[Array, Array], Any]) -> Any:
        return self.parts.fold(lambda part: function(*part))

    def extent(self) -> Extent:
        return self.total(lambda x, _: Extent(x.min(initial=np.inf), x.max(initial=-np.inf)))

    def distinct(self) -> Array:
        return self.parts.fold(lambda part: _few_distinct(part[0]), lambda *both: _few_distinct(np.concatenate(both)))

    def has_more_values_than(self, count: int) -> bool:
        """Most columns show it in their first rows."""
        firsts = Sample(self.parts.map(lambda part: (part[0][:1000], part[1][:1000])))
        return firsts.distinct().size > count or self.distinct().size > count

    def at_ranks(self, ranks: Array) -> Array:
        """For each rank, the first value at which the summed weights pass it."""
        if not (self.parts.is_whole and ranks.size):
            return self._by_digits(ranks)
        return np.asarray(self.total(partial(_by_sorting, ranks=ranks)))

    def _by_digits(self, ranks: Array) -> Array:
        """Each pass finds one digit of the values' bits."""
        found, left = np.zeros(ranks.size, np.uint64), ranks.astype(float)
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS) if ranks.size else ():
            starts, which = np.unique(found, return_inverse=True)
            counts = self.total(partial(_digit_counts, starts=starts, shift=shift))
            for index, own in enumerate(counts[which]):
                ends = own.cumsum()
                digit = min(ends.searchsorted(left[index], "right"), np.flatnonzero(own)[-1])
                found[index] |= np.uint64(digit) << np.uint64(shift)
                left[index] -= ends[digit] - own[digit]
        return np.where(found >> np.uint64(63), found ^ np.uint64(1 << 63), ~found).view(float)


def _by_sorting(x: Array, weights: Array, ranks: Array) -> Array:
    if np.ptp(weights) == 0:
        x = np.sort(x)
    else:
        order = np.flatnonzero(weights)[x[weights != 0].argsort()]
        x, weights = x[order], weights[order]
    return x[np.minimum(weights.cumsum().searchsorted(ranks, "right"), x.size - 1)] + 0.0


def _few_distinct(values: Array) -> Array:
    distinct = np.unique(values + 0.0)
    if distinct.size <= _MOST_DISTINCT:
        return distinct
    bits = distinct.view(np.uint64)
    draws = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return distinct[draws <= np.partition(draws, _MOST_DISTINCT - 1)[_MOST_DISTINCT - 1]]


def _digit_counts(x: Array, weights: Array, starts: Array, shift: int) -> Array:
    """For each of the `starts`, the weight of each next digit among the values whose bits begin so."""
    bits = (x + 0.0).view(np.uint64)
    keys = np.where(bits >> np.uint64(63), ~bits, bits | np.uint64(1 << 63))  # They rise as the values do.
    which = starts.searchsorted(keys, "right") - 1
    digits = (keys - starts[which]) >> np.uint64(shift)
    inside = (which >= 0) & (digits < 1 << _DIGIT_BITS)
    cells = (which[inside] << _DIGIT_BITS) + digits[inside].astype(np.intp)
    return np.bincount(cells, weights[inside], starts.size << _DIGIT_BITS).reshape(starts.size, -1)
