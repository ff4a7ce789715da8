"""Reproducible row samples."""

from typing import Any

import numpy as np
from numpy import uint64

from logitkit.arrays import Array

from .kernel import helper, kernel

#: NumPy's temporary arrays for so many rows stay in the cache.
_RUN = 15_000


@helper
def _draw(number: Any) -> Any:
    """Uniform on [0, 1), from a hash of the row's number, so that the cut into blocks does not affect a sample."""
    bits = uint64(number) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return np.int32(bits >> uint64(33)) * 2.0**-31


@kernel(gain=8)
def _choose_rows(
    weights: Array, importance: Array, base: float, slope: float, least_chance: float, first_number: int
) -> tuple[Array, Array]:
    """Keep a row with chance `weight * (base + slope * importance)`, but at least `least_chance`.

    Returns the rows, and their weights divided by their chances. Empty `weights` are all 1.
    """

    def weight(row: int) -> float:
        return weights[row] if weights.size else 1.0

    def chance(row: int) -> float:
        return min(max(weight(row) * (base + slope * importance[row]), least_chance), 1.0)

    keep = np.empty(importance.size, np.uint8)
    count = 0
    for row in range(importance.size):
        keep[row] = _draw(first_number + row) < chance(row)
        count += keep[row]
    rows, inflated = np.empty(count + 1, np.int64), np.empty(count)
    position = 0
    for row in range(importance.size):  # Always writing, and advancing when chosen, has no branch to mispredict.
        rows[uint64(position)] = row
        position += keep[row]
    for position in range(count):
        inflated[position] = weight(rows[position]) / chance(rows[position])
    return rows[:count], inflated


def choose_rows(
    weights: Array, importance: Array, base: float, slope: float, least_chance: float, first_number: int
) -> tuple[Array, Array]:
    """As `_choose_rows`, for which NumPy may stand in."""
    if call := _choose_rows.ready(weights, importance, base, slope, least_chance, first_number):
        return call()
    rows, inflated = [np.empty(0, np.int64)], [np.empty(0)]
    for start in range(0, importance.size, _RUN):
        own = weights[start : start + _RUN] if weights.size else np.ones(min(_RUN, importance.size - start))
        chances = np.clip(own * (base + slope * importance[start : start + _RUN].astype(float)), least_chance, 1.0)
        kept = np.flatnonzero(_draw(first_number + start + np.arange(own.size)) < chances)
        rows.append(start + kept)
        inflated.append(own[kept] / chances[kept])
    return np.concatenate(rows), np.concatenate(inflated)
