"""Numeric columns that may come in parts, and their order statistics in bounded memory."""

from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.engine.source.parts import Extent, Parts
from logitkit.threads import Workers

from .bins import n_reached

#: Of more distinct values than this, a sample is taken that does not depend on the rows' order.
_MOST_DISTINCT = 1 << 20
#: Gives a part's finite values, and their weights or `None`.
type Column[Item] = Callable[[Item], tuple[Array, Array | None]]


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
        return order_statistics(self.parts, {"": lambda part: part}, {"": ranks})[""]


def order_statistics[Item](
    parts: Parts[Item], columns: Mapping[str, Column[Item]], ranks: Mapping[str, Array], threads: int | None = 1
) -> dict[str, Array]:
    """By column and rank, the first value at which the summed weights pass it. The columns share their passes."""
    names = [name for name in columns if ranks[name].size]
    if parts.is_whole:
        found = by_column(parts, names, lambda part, name: _by_sorting(*columns[name](part), ranks[name]), threads)
    else:
        found = _by_digits(parts, columns, {name: ranks[name].astype(float) for name in names})
    return {name: found.get(name, EMPTY) for name in columns}


def by_column[Item](
    parts: Parts[Item], names: Sequence[str], function: Callable[[Item, str], Any], threads: int | None = 1
) -> dict[str, Any]:
    """The sums over parts of a function of each column. Threads take the columns of whole data, or else the parts."""
    if not (names and parts.is_whole):
        return parts.fold(lambda part: {name: function(part, name) for name in names}) if names else {}
    return dict(zip(names, Workers(threads).stream(partial(function, parts.whole), names)))


def _by_digits[Item](
    parts: Parts[Item], columns: Mapping[str, Column[Item]], left: dict[str, Array]
) -> dict[str, Array]:
    """Each pass finds one digit of the values' bits. Many ranks get short digits, whose counts stay small."""
    found = {name: np.zeros(own.size, np.uint64) for name, own in left.items()}
    bits = 16 if sum(own.size for own in left.values()) <= 32 else 11
    for shift in [*range(64 - bits, 0, -bits), 0]:
        starts = {name: np.unique(own) for name, own in found.items()}
        count = partial(_digit_counts, columns=columns, starts=starts, shift=shift, bits=bits)
        for name, counts in by_column(parts, list(left), count).items():
            for index, own in enumerate(counts[starts[name].searchsorted(found[name])]):
                ends = own.cumsum()
                digit = min(ends.searchsorted(left[name][index], "right"), np.flatnonzero(own)[-1])
                found[name][index] |= np.uint64(digit) << np.uint64(shift)
                left[name][index] -= ends[digit] - own[digit]
    return {name: np.where(own >> 63, own ^ np.uint64(1 << 63), ~own).view(float) for name, own in found.items()}


def _by_sorting(x: Array, weights: Array | None, ranks: Array) -> Array:
    if weights is None:
        return np.sort(x)[np.minimum(ranks.astype(np.intp), x.size - 1)].astype(float) + 0.0
    if np.ptp(weights) == 0:
        x = np.sort(x)
    else:
        order = np.flatnonzero(weights)[x[weights != 0].argsort()]
        x, weights = x[order], weights[order]
    return x[np.minimum(weights.cumsum().searchsorted(ranks, "right"), x.size - 1)].astype(float) + 0.0


def _few_distinct(values: Array) -> Array:
    distinct = np.unique(values + 0.0)
    if distinct.size <= _MOST_DISTINCT:
        return distinct
    bits = distinct.view(np.uint64)
    draws = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return distinct[draws <= np.partition(draws, _MOST_DISTINCT - 1)[_MOST_DISTINCT - 1]]


def _digit_counts[Item](
    part: Item, name: str, columns: Mapping[str, Column[Item]], starts: dict[str, Array], shift: int, bits: int
) -> Array:
    """For each of the `starts`, the weight of each next digit among the values whose bits begin so."""
    (x, weights), own = columns[name](part), starts[name]
    raw = np.add(np.sort(x) if weights is None else x, 0.0, dtype=float).view(np.uint64)  # Sorted, they are found fast.
    keys = np.where(raw >> 63, ~raw, raw | np.uint64(1 << 63))  # They rise as the values do.
    which = own.searchsorted(keys, "right") - 1
    digits = (keys - own[which]) >> np.uint64(shift)
    inside = (which >= 0) & (digits < 1 << bits)
    cells = (which[inside] << bits) + digits[inside].astype(np.intp)
    return np.bincount(cells, None if weights is None else weights[inside], own.size << bits).reshape(own.size, -1)


def quantile_cuts[Item](
    parts: Parts[Item], columns: Mapping[str, Column[Item]], count: int, threads: int | None = None
) -> dict[str, list[float]]:
    """By column, the cuts of about so many equal shares. A value that fills a share has a bin of its own."""
    totals = by_column(parts, list(columns), lambda part, name: _total_weight(*columns[name](part)), threads)
    # The small step settles a rank that falls between two rows, at any scale of the weights.
    ranks = {name: (np.arange(count if own else 0) / count + 1e-9) * own for name, own in totals.items()}
    values = order_statistics(parts, columns, ranks, threads)
    heavy = {name: np.unique(own[1:][own[1:] == own[:-1]]) for name, own in values.items()}
    following = by_column(
        parts,
        [name for name, own in heavy.items() if own.size],
        lambda part, name: _least_above(columns[name](part)[0], heavy[name]),
        threads,
    )
    found = {}
    for name, own in values.items():
        candidates = np.append(own, following[name].low if name in following else EMPTY)
        found[name] = np.unique([*map(_shortened, candidates[np.isfinite(candidates)].tolist())])[1:].tolist()
    return found


def _total_weight(x: Array, weights: Array | None) -> float:
    return float(x.size if weights is None else weights.sum())


def _least_above(x: Array, values: Array) -> Extent:
    lows = np.full(values.size + 1, np.inf)
    np.minimum.at(lows, n_reached(x := x.astype(float, copy=False), values + 1e-12 * np.abs(values) + 1e-300), x)
    return Extent(lows[1:], lows[1:])


def _shortened(value: float) -> float:
    """With at most 14 digits, which a spreadsheet keeps. The value still reaches it, in single precision too."""
    if abs(value) < 1e38 and float(single := np.float32(value)) == value:
        value = min(value, float(str(single)))
    return float(Context(14, ROUND_FLOOR).create_decimal(repr(value)))
