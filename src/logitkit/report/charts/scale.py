"""Axes with round ticks."""

import math
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array

#: One wild estimate must not flatten the others, so ratios beyond this are drawn at the edge.
_WIDEST_RATIO = 1000


class Scale(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False

    def share(self, values: Array | float) -> Array:
        """How far along the axis the values lie, from 0 to 1."""
        place = np.log if self.is_log else np.asarray
        return (place(np.clip(values, self.low, self.high)) - place(self.low)) / (place(self.high) - place(self.low))


def linear_scale(values: Array, shares: bool = False) -> Scale:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    if shares:
        low, high = 0, min(high, 1) if high > 1e-12 else 1
    elif high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 5.001)
    if (finite % 1 == 0).all() and not shares:
        step = max(step, 1)
    if shares:
        high = math.ceil(high / step - 1e-9) * step
    ticks = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
    texts = {float(tick): f"{100 * tick:.6g}%" if shares else f"{tick:,.10g}" for tick in ticks}
    if sum(map(len, texts.values())) > 36:
        texts = dict(list(texts.items())[::2])
    return Scale(low, high, texts)


def log_scale(low: float, high: float) -> Scale:
    if high < 4 * low:
        return linear_scale(np.array([low, high]))._replace(is_log=True)
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    for steps, stride in (((1, 2, 5), 1), ((1, 3), 1), ((1,), 1), ((1,), max((last - first) // 4, 2))):
        ticks = [step * 10.0**power for power in range(first, last + 1) if not power % stride for step in steps]
        if len(ticks := [tick for tick in ticks if low <= tick <= high]) <= 5:
            break
    return Scale(low, high, {tick: f"{tick:g}" for tick in ticks}, True)


def ratio_scale(ratios: Array) -> Scale:
    """For odds ratios, so it always holds 1."""
    logs = np.log(np.append(ratios[np.isfinite(ratios) & (ratios > 0)], 1).clip(1 / _WIDEST_RATIO, _WIDEST_RATIO))
    margin = max(float(np.ptp(logs)), 1e-6) / 20
    return log_scale(math.exp(logs.min() - margin), math.exp(logs.max() + margin))
