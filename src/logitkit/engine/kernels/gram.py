"""X'WX for a dense matrix of few columns, where BLAS spends most of its time rearranging them."""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .kernel import kernel, summing_helper
from .prefetch import prefetch

#: A tile's rows. Its lines lie an odd number of cache lines apart, so that they do not evict each other.
_TILE, _LINE = 384, 392


@summing_helper
def _add_products(tile: Array, first: int, second: int, count: int, out: Array) -> None:
    """Four columns times four others: sixteen sums that stay in registers."""
    ae = af = ag = ah = be = bf = bg = bh = ce = cf = cg = ch = de = df = dg = dh = 0.0
    left, right, line = uint64(first * _LINE), uint64(second * _LINE), uint64(_LINE)
    for row in range(uint64(count)):
        i, j = left + row, right + row
        a, b, c, d = tile[i], tile[i + line], tile[i + line + line], tile[i + line + line + line]
        e, f, g, h = tile[j], tile[j + line], tile[j + line + line], tile[j + line + line + line]
        ae, af, ag, ah = ae + a * e, af + a * f, ag + a * g, ah + a * h
        be, bf, bg, bh = be + b * e, bf + b * f, bg + b * g, bh + b * h
        ce, cf, cg, ch = ce + c * e, cf + c * f, cg + c * g, ch + c * h
        de, df, dg, dh = de + d * e, df + d * f, dg + d * g, dh + d * h
    sums = ae, af, ag, ah, be, bf, bg, bh, ce, cf, cg, ch, de, df, dg, dh
    for at in range(16):
        out[uint64(first + at // 4), uint64(second + at % 4)] += sums[at]


@kernel()
def add_gram(matrix: Layout, weights: Array, out: Array) -> None:
    """Add the lower triangle for [1, X]. The size of `out` is a multiple of four."""
    values, width, stride, tile = matrix.values, matrix.n_columns, matrix.stride, np.zeros(len(out) * _LINE)
    for start in range(0, matrix.n_rows, _TILE):
        count = min(_TILE, matrix.n_rows - start)
        for row in range(uint64(count)):
            tile[row] = np.sqrt(weights[uint64(start) + row])
        if matrix.by_rows:
            for row in range(count):
                source, root = uint64((start + row) * stride), tile[uint64(row)]
                prefetch(values, (start + row + 8) * stride, width)
                for column in range(uint64(width)):
                    tile[uint64(row + _LINE) + column * uint64(_LINE)] = (
                        values[source + column] - matrix.center[column]
                    ) * root
        else:
            for column in range(width):
                source = uint64(column * stride + start)
                target = uint64((column + 1) * _LINE)
                shift = matrix.center[column]
                prefetch(values, (column + 1) * stride + start, count)
                for row in range(uint64(count)):
                    tile[target + row] = (values[source + row] - shift) * tile[row]
        for first in range(0, len(out), 4):
            for second in range(0, first + 1, 4):
                _add_products(tile, first, second, count, out)
