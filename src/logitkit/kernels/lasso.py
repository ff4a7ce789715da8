"""Coordinate descent on Newton's quadratic model. Columns are compressed; those without `rows` are dense."""

import numpy as np
from numpy import uint64

from ..arrays import Array
from .compiler import helper, kernel, summing_helper


@summing_helper
def _dot(values: Array, rows: Array, first: int, last: int, first_row: int, vector: Array) -> float:
    total = np.float32(0)
    if first_row < 0:
        for row in range(uint64(last - first)):
            total += values[uint64(first) + row] * vector[row]
    else:
        for entry in range(uint64(last - first)):
            total += values[uint64(first) + entry] * vector[rows[uint64(first_row) + entry]]
    return np.float64(total)


@helper
def _add(values: Array, rows: Array, first: int, last: int, first_row: int, factor: float, vector: Array) -> None:
    single = np.float32(factor)
    if first_row < 0:
        for row in range(uint64(last - first)):
            vector[row] += single * values[uint64(first) + row]
    else:
        for entry in range(uint64(last - first)):
            vector[rows[uint64(first_row) + entry]] += single * values[uint64(first) + entry]


@kernel
def weigh(rows: Array, values: Array, row_scale: Array, out: Array) -> None:
    """Scale each entry by its row's factor. The dense columns come first."""
    n_dense_entries = values.size - rows.size
    for first in range(0, n_dense_entries, row_scale.size):
        for row in range(uint64(row_scale.size)):
            out[uint64(first) + row] = values[uint64(first) + row] * row_scale[row]
    for entry in range(uint64(rows.size)):
        out[uint64(n_dense_entries) + entry] = values[uint64(n_dense_entries) + entry] * row_scale[rows[entry]]


@kernel
def sweeps(
    visits: Array, starts: Array, rows: Array, values: Array, terms: Array, total_curvature: float, unit: float,
    theta: Array, moves: Array, history: Array, past_moves: Array,
) -> float:  # fmt: skip
    """Visit the columns once for each line of `history`, and return what the last sweep's violations were worth.

    A line of `terms` has a column's gradient at the start, its start, mean, curvature, ridge, lasso, bounds, and the
    factor that its `values` were divided by. `moves` are the rows' weighted changes of score, in `unit`s.
    """
    n_dense_entries, mean_move = values.size - rows.size, 0.0
    for column in range(theta.size):
        mean_move += terms[column, 2] * (theta[column] - terms[column, 1])
    worth = 0.0
    for sweep in range(len(history)):
        worth = 0.0
        for index, column in enumerate(visits):
            gradient, start, mean, curvature, ridge, lasso, lower, upper, size = terms[column]
            first, last, old = starts[column], starts[column + 1], theta[column]
            gradient += _dot(values, rows, first, last, first - n_dense_entries, moves) * size * unit
            gradient += ridge * (old - start) - mean * mean_move * total_curvature
            target, reach = old - gradient / curvature, lasso / curvature
            new = min(max(target - min(max(target, -reach), reach), lower), upper)
            if new != old:
                _add(values, rows, first, last, first - n_dense_entries, (new - old) * size / unit, moves)
                theta[column] = new
                mean_move += mean * (new - old)
                worth += curvature * (new - old) ** 2 / 2
            history[sweep, index] = new
        for row in range(moves.size if len(past_moves) else 0):
            past_moves[sweep, row] = moves[row]
    return worth
