"""The inner loop of stochastic gradient descent, for several classes."""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .dense import centred
from .kernel import helper, kernel
from .link import exp_of_minus
from .prefetch import prefetch
from .sparse import entries_of
from .stochastic import LARGEST_MOVE, ONE, catch_up, dense_score


@helper
def _catch_up_row(
    state: Array, decay: Array, seen: Array, row_starts: Array, indices: Array, row: int, width: int, now: int
) -> None:
    for entry in entries_of(row_starts, row):
        for place in range(indices[entry] * width, (indices[entry] + 1) * width if seen.size else 0):
            catch_up(state, decay, seen, place, now)


@kernel()
def class_steps(
    matrix: Layout,
    dense_rows: Array,
    row_starts: Array,
    indices: Array,
    values: Array,
    rows: Array,
    labels: Array,
    weights: Array,
    offset: Array,
    batch_size: int,
    steps: Array,
    decay: Array,
    limit_moves: bool,
    theta: Array,
    sparse_state: Array,
    sum_of_thetas: Array,
) -> float:
    """As `stochastic_steps`, where each column has a coefficient for each class, and all of them share its step."""
    width = theta.size // (matrix.n_columns + 1)
    by_class, column_steps = theta.reshape(-1, width).T.copy(), steps[::width].copy()
    shrinkage, sparse_decay = np.exp(-decay[: theta.size : width]), decay[theta.size :]
    seen, residuals = np.zeros(sparse_decay.size, np.int64), np.empty((batch_size, width))
    sums, total_curvature, now = np.zeros((width, sum_of_thetas.size // width)), 0.0, 0
    for start in range(0, rows.size, batch_size):
        count = min(batch_size, rows.size - start)
        for index in range(start, start + count):
            prefetch(matrix.values, dense_rows[min(index + 2, rows.size - 1)] * matrix.stride, matrix.n_columns + 7)
            own, reach = residuals[index - start], 0.0
            for k in range(width):
                eta, reach = dense_score(matrix, dense_rows[index], by_class[k, 1:], column_steps[1:])
                own[k] = eta + by_class[k, 0]
            if row_starts.size:
                _catch_up_row(sparse_state, sparse_decay, seen, row_starts, indices, rows[index], width, now)
                for entry in entries_of(row_starts, rows[index]):
                    value, place = values[entry] if values.size else 1.0, 2 * width * np.int64(indices[entry])
                    reach += value * value * sparse_state[place + 1]
                    for k in range(width):
                        own[k] += value * sparse_state[place + 2 * k]
            top, total, label = own.max(), 0.0, int(labels[index])
            for k in range(width):
                own[k] = exp_of_minus(top - own[k])
                total += own[k]
            for k in range(width):
                own[k] /= total
                total_curvature += weights[index] * own[k] * (1 - own[k]) / width
            own[label] -= 1
            size, move = weights[index] / count, -own[label] * (reach + column_steps[0])
            if limit_moves and 2 * size * move > LARGEST_MOVE:
                size = LARGEST_MOVE / (2 * move)
            for k in range(width):
                own[k] *= size
        now += 1
        for k in range(width):
            for column in range(shrinkage.size):
                by_class[k, column] *= shrinkage[column]
        for index in range(start, start + count):
            own, first = residuals[index - start], uint64(dense_rows[index] * matrix.stride)
            for k in range(width):
                by_class[k, 0] -= column_steps[0] * own[k]
                for column in range(uint64(matrix.n_columns)):
                    value = centred(matrix.values[first + column], matrix.center[column], None)
                    by_class[k, column + ONE] -= column_steps[column + ONE] * own[k] * value
            if row_starts.size:
                _catch_up_row(sparse_state, sparse_decay, seen, row_starts, indices, rows[index], width, now)
                for entry in entries_of(row_starts, rows[index]):
                    value, place = values[entry] if values.size else 1.0, 2 * width * np.int64(indices[entry])
                    for k in range(width):
                        sparse_state[place + 2 * k] -= sparse_state[place + 1] * value * own[k]
        for k in range(width):
            for column in range(sums.shape[1]):
                sums[k, column] += by_class[k, column]
    for at in range(seen.size):
        catch_up(sparse_state, sparse_decay, seen, at, now)
    for at in range(theta.size):
        theta[at] = by_class[at % width, at // width]
    for at in range(sum_of_thetas.size):
        sum_of_thetas[at] += sums[at % width, at // width]
    return total_curvature
