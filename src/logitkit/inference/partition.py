"""The best way to merge neighbouring cells into bins, by dynamic programming.

A bin of the cells i to j - 1, with n rows and e events, gains

    g[i, j] = e ln(e / n) + (n - e) ln(1 - e / n) - cost.

For a rising event rate, the best total of b bins whose last one is [i, j) is

    T[b][i, j] = g[i, j] + max over h of T[b - 1][h, i], where rate[h, i] < rate[i, j].

With the h sorted by rate once, each maximum is a running one, so a layer takes time by the square of the cells.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from logitkit.arrays import Array

type Trend = Literal["increasing", "decreasing", "peak", "valley", "any"]
#: How the rate moves into a trend's last bin, and the trend that the bins before its turn have.
_MOVES: dict[Trend, tuple[int, Trend | None]] = {
    "increasing": (1, None),
    "decreasing": (-1, None),
    "peak": (-1, "increasing"),
    "valley": (1, "decreasing"),
    "any": (0, None),
}
#: A turn must add so much log-likelihood, and so large a share of what the monotone bins gain.
_TURN_GAIN, _TURN_SHARE = 7.0, 0.1


def log_likelihoods(rows: Array, events: Array) -> Array:
    """Of each cell at its own event rate."""
    sides = np.stack([events, rows - events]).clip(0)
    return np.asarray((sides * np.log((sides / np.maximum(rows, 1e-300)).clip(1e-300))).sum(axis=0))


def best_partition(
    rows: Array, events: Array, trends: Sequence[Trend], least_rows: float, most_bins: int, cost: float
) -> list[int]:
    """The first cell of each bin. Of the `trends`, a monotone one is taken unless a turn is clearly better."""
    sizes, counts = (own - own[:, None] for own in (np.append(0, np.cumsum(own)) for own in (rows, events)))
    # Rounding makes equal rates and equal gains tie at any scale of the weights.
    rates = np.round(counts / np.where(sizes > 0, sizes, 1), 11)
    gains = np.round((log_likelihoods(sizes, counts) - cost) * 2**16) / 2**16
    gains[sizes <= least_rows * (1 - 1e-9)] = -np.inf
    needed = [own for own in _MOVES if own in trends or any(_MOVES[trend][1] == own for trend in trends)]
    layers = _layers(rates, gains, needed, min(most_bins, rows.size))
    totals = {trend: max(float(layer[trend][:, -1].max()) for layer in layers) for trend in trends}
    if not np.isfinite(gains[0, -1]):
        return [0]
    straight = [total for trend, total in totals.items() if not _MOVES[trend][1]]
    margin = max(_TURN_GAIN, _TURN_SHARE * (max(straight) - gains[0, -1])) if straight else 0
    trend = max(trends, key=lambda own: totals[own] - margin * bool(_MOVES[own][1]))
    depth = next(at for at, layer in enumerate(layers) if layer[trend][:, -1].max() == totals[trend])
    stop, starts = rows.size, [int(layers[depth][trend][:, -1].argmax())]
    for later, earlier in zip(layers[depth:0:-1], layers[:depth][::-1]):
        start, before = starts[-1], _MOVES[trend][1]
        trend = before if before and later[before][start, stop] == later[trend][start, stop] else trend
        way = _MOVES[trend][0]
        is_allowed = (way * (rates[start, stop] - rates[:, start]) > 0) | (way == 0)
        stop = start
        starts.append(int(np.where(is_allowed, earlier[trend][:, start], -np.inf).argmax()))
    return starts[::-1]


def _layers(rates: Array, gains: Array, trends: list[Trend], count: int) -> list[dict[Trend, Array]]:
    """T by the number of bins and by trend. A trend with a turn includes the bins that have not turned yet."""
    size, ends = len(rates), np.arange(len(rates))
    orders = {way: np.argsort(way * rates, axis=0) for way in (1, -1, 0)}
    n_allowed = {way: (way * rates[:, :, None] < way * rates).sum(axis=0) for way in (1, -1)}
    n_allowed[0] = np.full((size, size), size)
    layers = [dict.fromkeys(trends, np.where(ends[:, None] == 0, gains, -np.inf))]
    running = np.full((size + 1, size), -np.inf)
    for _ in range(count - 1):
        layer: dict[Trend, Array] = {}
        for trend in trends:
            way, before = _MOVES[trend]
            np.maximum.accumulate(layers[-1][trend][orders[way], ends], axis=0, out=running[1:])
            moved = gains + running[n_allowed[way], ends[:, None]]
            layer[trend] = np.maximum(moved, layer[before]) if before else moved
        layers.append(layer)
    return layers
