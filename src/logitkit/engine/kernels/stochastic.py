"""The inner loop of stochastic gradient descent."""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .dense import centred
from .kernel import helper, kernel, summing_helper
from .link import exp_of_minus, row_terms
from .prefetch import prefetch
from .sparse import entries_of

#: With adaptive steps, one row may move its own linear predictor by this much at most.
LARGEST_MOVE = 2.0
ONE, _TWO = uint64(1), uint64(2)


@summing_helper
def dense_score(matrix: Layout, row: int, theta: Array, steps: Array) -> tuple[float, float]:
    """The row's linear predictor, and how far a step with residual 1 would move it."""
    first, eta, reach = uint64(row * matrix.stride), 0.0, 0.0
    for column in range(uint64(matrix.n_columns)):
        value = centred(matrix.values[first + column], matrix.center[column], None)
        eta += value * theta[column]
        reach += value * value * steps[column]
    return eta, reach


@summing_helper
def _sparse_score(row_starts: Array, indices: Array, values: Array, row: int, state: Array) -> tuple[float, float]:
    """As `dense_score`."""
    eta = reach = 0.0
    for entry in entries_of(row_starts, row):
        value, place = values[entry] if values.size else 1.0, _TWO * indices[entry]
        eta += value * state[place]
        reach += value * value * state[place + ONE]
    return eta, reach


@helper
def catch_up(state: Array, decay: Array, seen: Array, column: int, now: int) -> None:
    """Apply the penalty's shrinkage of all the steps since this column was last used."""
    state[2 * column] *= exp_of_minus(decay[column] * (now - seen[column]))
    seen[column] = now


@kernel()
def stochastic_steps(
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
    """Take one step for each batch of rows, and return the rows' summed curvature.

    The i-th row is `dense_rows[i]` of the row-major `matrix`, beside `rows[i]` of the compressed rows if there are
    any. `theta`, `steps` and `sum_of_thetas` cover the intercept and the dense columns; each sparse column has its
    coefficient and step side by side in `sparse_state`. A step is `theta * exp(-decay) - steps * mean gradient`,
    where the columns beyond the end of `decay` have none. It costs only the batch's non-zeros.
    """
    dense_theta, dense_steps = theta[1:], steps[1:]
    shrinkage, sparse_decay = np.exp(-decay[: theta.size]), decay[theta.size :]
    seen, residuals = np.zeros(sparse_decay.size, np.int64), np.empty(batch_size)
    total_curvature, now, last = 0.0, 0, rows.size - 1
    for start in range(0, rows.size, batch_size):
        count = min(batch_size, rows.size - start)
        for index in range(start, start + count):
            prefetch(matrix.values, dense_rows[min(index + 4, last)] * matrix.stride, matrix.n_columns + 7)
            eta, reach = dense_score(matrix, dense_rows[index], dense_theta, dense_steps)
            if row_starts.size:
                soon = rows[min(index + 2, last)]
                prefetch(row_starts, rows[min(index + 4, last)], 2)
                prefetch(indices, row_starts[soon], row_starts[soon + 1] - row_starts[soon])
                prefetch(values, row_starts[soon], row_starts[soon + 1] - row_starts[soon] if values.size else 0)
                if seen.size:
                    for entry in entries_of(row_starts, rows[index]):
                        catch_up(sparse_state, sparse_decay, seen, indices[entry], now)
                sparse_score, sparse_reach = _sparse_score(row_starts, indices, values, rows[index], sparse_state)
                eta, reach = eta + sparse_score, reach + sparse_reach
            _, residual, curvature = row_terms(eta + theta[0] + offset[index], labels[index])
            total_curvature += weights[index] * curvature
            residual *= weights[index] / count
            if limit_moves and abs(residual) * (reach + steps[0]) > LARGEST_MOVE:
                residual = np.copysign(LARGEST_MOVE / (reach + steps[0]), residual)
            residuals[index - start] = residual
        now += 1
        for column in range(shrinkage.size):
            theta[column] *= shrinkage[column]
        for index in range(start, start + count):
            residual, first = residuals[index - start], uint64(dense_rows[index] * matrix.stride)
            theta[0] -= steps[0] * residual
            for column in range(uint64(matrix.n_columns)):
                value = centred(matrix.values[first + column], matrix.center[column], None)
                dense_theta[column] -= dense_steps[column] * residual * value
            if row_starts.size:
                if seen.size:
                    for entry in entries_of(row_starts, rows[index]):
                        catch_up(sparse_state, sparse_decay, seen, indices[entry], now)
                for entry in entries_of(row_starts, rows[index]):
                    change = residual * values[entry] if values.size else residual
                    place = _TWO * indices[entry]
                    sparse_state[place] -= sparse_state[place + ONE] * change
        for column in range(sum_of_thetas.size):
            sum_of_thetas[column] += theta[column]
    for column in range(seen.size):
        catch_up(sparse_state, sparse_decay, seen, column, now)
    return total_curvature
