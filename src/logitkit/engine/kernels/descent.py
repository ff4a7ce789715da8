"""The inner loops of gradient and coordinate descent, which take too many small steps for Python."""

import math

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from . import dense
from .kernel import helper, kernel, summing_helper
from .link import link_tile


@kernel()
def gradient_steps(
    matrix: Layout, labels: Array, weights: Array, offset: Array, ridge: Array, rates: Array, path: Array, losses: Array
) -> None:
    """From `path[0]`, fill the path by `theta -= rates * gradient`, and `losses` with the objective along it."""
    gradient, curvature, nothing = np.zeros(rates.size), np.empty(matrix.n_rows), np.empty(0)
    for step in range(losses.size):
        theta, penalty = path[step], 0.0
        for column in range(theta.size):
            theta[column] = path[max(step - 1, 0), column] - rates[column] * gradient[column]
            gradient[column] = ridge[column] * theta[column]
            penalty += gradient[column] * theta[column] / 2
        loss = dense.evaluate(matrix, theta, labels, weights, offset, nothing, gradient, curvature, nothing)
        losses[step] = loss + penalty


_TILE = 256


@summing_helper
def _tile_derivatives(values: Array, residuals: Array, curvature: Array) -> tuple[float, float]:
    first = second = 0.0
    for index in range(values.size):
        first += values[index] * residuals[index]
        second += values[index] * values[index] * curvature[index]
    return first, second


@helper
def _coordinate_step(
    values: Array,
    rows: Array,
    etas: Array,
    labels: Array,
    weights: Array,
    theta: float,
    ridge: float,
    rate: float,
    space: Array,
) -> float:
    """Update one coefficient and the linear predictors, and return its change.

    The column is `values` at `rows`, or at every row if `rows` is empty. With a `rate` of 0, the step is Newton's,
    shortened so that the loss is sure to fall. `space` is scratch, of shape (5, 256).
    """
    residuals, own_labels, own_weights, losses, curvature = space[0], space[1], space[2], space[3], space[4]
    slope, second, largest = ridge * theta, ridge, 0.0
    for start in range(0, values.size, _TILE):
        count = min(_TILE, values.size - start)
        for index in range(uint64(count)):
            row = uint64(rows[uint64(start) + index]) if rows.size else uint64(start) + index
            residuals[index], own_labels[index] = etas[row], labels[row]
            own_weights[index] = weights[row] if weights.size else 1.0
        link_tile(residuals, own_labels, own_weights, 0, count, losses, curvature)
        tile_slope, tile_second = _tile_derivatives(values[start : start + count], residuals, curvature)
        slope, second = slope + tile_slope, second + tile_second
    change = -rate * slope
    if rate == 0 and second > 0:
        for value in values:
            largest = max(largest, abs(value), 1e-150)
        # A step that moves no linear predictor by more than m changes the curvature by at most the factor exp(m).
        change = (
            -math.copysign(math.log1p(abs(slope) / second * largest) / largest, slope) if largest else -slope / second
        )
    for index in range(uint64(values.size)):
        etas[uint64(rows[index]) if rows.size else index] += change * values[index]
    return change


@kernel()
def coordinate_sweep(
    visits: Array,
    dense_columns: Array,
    column_starts: Array,
    rows: Array,
    values: Array,
    labels: Array,
    weights: Array,
    ridge: Array,
    rate: float,
    theta: Array,
    etas: Array,
) -> None:
    """Update the coefficients in `visits` in turn: first come `dense_columns`, one a line, then compressed columns."""
    space = np.empty((5, _TILE))
    for column in visits:
        if column < len(dense_columns):
            entries, at = dense_columns[column], rows[:0]
        else:
            first, last = column_starts[column - len(dense_columns)], column_starts[column - len(dense_columns) + 1]
            entries, at = values[first:last], rows[first:last]
        theta[column] += _coordinate_step(entries, at, etas, labels, weights, theta[column], ridge[column], rate, space)
