"""Coordinate descent on Newton's quadratic model.

Column j has the values from `starts[j]` to `starts[j + 1]`. The dense columns come first, and have no `rows`.
"""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array

from .kernel import helper, kernel, summing_helper

#: Sweeps between two extrapolations.
_RUN = 5
#: A call returns after about this many entries, so that an interrupt is soon noticed.
_WORK_IN_A_CALL = 1e8


@summing_helper
def _weigh(values: Array, rows: Array, first: int, last: int, root: Array, out: Array) -> tuple[float, float]:
    start, first_row = uint64(first), first - (values.size - rows.size)
    total = squares = np.float32(0)
    if first_row < 0:
        for row in range(uint64(last - first)):
            out[start + row] = weighted = values[start + row] * root[row]
            total, squares = total + weighted * root[row], squares + weighted * weighted
        return np.float64(total), np.float64(squares)
    long_total = long_squares = 0.0
    for entry in range(uint64(last - first)):
        factor = root[rows[uint64(first_row) + entry]]
        out[start + entry] = weighted = values[start + entry] * factor
        long_total, long_squares = long_total + weighted * factor, long_squares + weighted * weighted
    return long_total, long_squares


@kernel()
def weigh(columns: Array, starts: Array, rows: Array, values: Array, root: Array, out: Array, moments: Array) -> None:
    """Scale these columns by the root of each row's curvature, and find their weighted sums and sums of squares."""
    for index, column in enumerate(columns):
        moments[0, index], moments[1, index] = _weigh(values, rows, starts[column], starts[column + 1], root, out)


@summing_helper
def _dot(values: Array, rows: Array, first: int, last: int, vector: Array) -> float:
    start, first_row, total = uint64(first), first - (values.size - rows.size), np.float32(0)
    if first_row < 0:
        for row in range(uint64(last - first)):
            total += values[start + row] * vector[row]
    else:
        for entry in range(uint64(last - first)):
            total += values[start + entry] * vector[rows[uint64(first_row) + entry]]
    return np.float64(total)


@helper
def _add(values: Array, rows: Array, first: int, last: int, factor: float, vector: Array) -> None:
    start, first_row, single = uint64(first), first - (values.size - rows.size), np.float32(factor)
    if first_row < 0:
        for row in range(uint64(last - first)):
            vector[row] += single * values[start + row]
    else:
        for entry in range(uint64(last - first)):
            vector[rows[uint64(first_row) + entry]] += single * values[start + entry]


@summing_helper
def _value(terms: Array, total_curvature: float, unit: float, theta: Array, moves: Array) -> tuple[float, float]:
    """The model's value, and how far the rows' linear predictors have moved on average."""
    value = mean_move = squares = 0.0
    for index in range(theta.size):
        gradient, start, mean, _, ridge, lasso = terms[index, :6]
        step = theta[index] - start
        value += step * (gradient + ridge * step / 2) + lasso * (abs(theta[index]) - abs(start))
        mean_move += mean * step
    for row in range(moves.size):
        squares += np.float64(moves[row]) ** 2
    return value + max(squares * unit**2 - total_curvature * mean_move**2, 0.0) / 2, mean_move


@summing_helper
def _mix(terms: Array, thetas: Array, moves: Array) -> None:
    """Anderson's extrapolation: into line 0 goes the mixture of the later lines whose changes cancel best."""
    system = np.ones((_RUN, _RUN + 1))
    for one in range(_RUN):
        for other in range(one + 1):
            total = 1e-300 * (one == other)
            for at in range(len(terms)):
                total += (
                    (thetas[one + 1, at] - thetas[one, at]) * (thetas[other + 1, at] - thetas[other, at]) * terms[at, 3]
                )
            system[one, other] = system[other, one] = total * (1 + 1e-9 * (one == other))
    for pivot in range(_RUN):
        for line in range(_RUN):
            factor = system[line, pivot] / system[pivot, pivot] * (line != pivot)
            for at in range(_RUN + 1):
                system[line, at] -= factor * system[pivot, at]
    total = 0.0
    for line in range(_RUN):
        total += system[line, _RUN] / system[line, line]
    for line in range(_RUN):
        share = system[line, _RUN] / system[line, line] / total
        for at in range(len(terms)):
            thetas[0, at] = (thetas[0, at] if line else thetas[_RUN, at]) + share * (
                thetas[line + 1, at] - thetas[_RUN, at]
            )
        for row in range(moves.shape[1]):
            moves[0, row] = (moves[0, row] if line else np.float32(0)) + np.float32(share) * moves[line + 1, row]


@helper
def _copy(source: Array, target: Array) -> None:
    for at in range(source.size):
        target[at] = source[at]


@kernel()
def descend(
    columns: Array, starts: Array, rows: Array, values: Array, terms: Array, total_curvature: float, enough: float,
    theta: Array, moves: Array, sweeps: int,
) -> tuple[float, float, int]:  # fmt: skip
    """Sweep until a sweep over all the columns is worth less than `enough`, at most `sweeps` times.

    Returns the model's value, the work, and the sweeps that are left for a call that goes on; 0 if it is done.
    A line of `terms` has a column's gradient at the start, its start, mean, curvature, ridge, lasso, bounds, and the
    factor that its `values` were divided by. `moves` has seven lines of one value for each row, at first 0.
    """
    unit = np.sqrt(enough)
    work = 0.0
    thetas = np.empty((_RUN + 1, theta.size))
    now = moves[_RUN + 1]
    mean_move, run, visits_all = _value(terms, total_curvature, unit, theta, now)[1], 0, True
    while sweeps and (run or work < _WORK_IN_A_CALL):
        worth, sweeps = 0.0, sweeps - 1
        _copy(theta, thetas[run])
        for index, column in enumerate(columns):
            gradient, start, mean, curvature, ridge, lasso, lower, upper, size = terms[index]
            first, last, old = starts[column], starts[column + 1], theta[index]
            if old == 0 and lasso and not visits_all:
                continue
            gradient += _dot(values, rows, first, last, now) * size * unit
            gradient += ridge * (old - start) - mean * mean_move * total_curvature
            target, reach, work = old - gradient / curvature, lasso / curvature, work + (last - first)
            theta[index] = new = min(max(target - min(max(target, -reach), reach), lower), upper)
            if new != old:
                _add(values, rows, first, last, (new - old) * size / unit, now)
                mean_move += mean * (new - old)
                worth += curvature * (new - old) ** 2 / 2
        if worth <= enough and visits_all:
            sweeps = 0
            break
        run, visits_all = run + 1, worth <= 2 * enough
        _copy(now, moves[run])
        if run == _RUN:
            _copy(theta, thetas[run])
            _mix(terms, thetas, moves)
            for index, column in enumerate(columns):  # The mixture stops at each kink.
                mixed, (lasso, lower, upper, size) = thetas[0, index], terms[index, 5:]
                thetas[0, index] = new = min(max(mixed * (mixed * theta[index] > 0 or not lasso), lower), upper)
                if new != mixed:
                    _add(values, rows, starts[column], starts[column + 1], (new - mixed) * size / unit, moves[0])
            value, mixed_mean = _value(terms, total_curvature, unit, thetas[0], moves[0])
            if value < _value(terms, total_curvature, unit, theta, now)[0]:
                _copy(thetas[0], theta)
                _copy(moves[0], now)
                mean_move = mixed_mean
            run, visits_all = 0, True
    return _value(terms, total_curvature, unit, theta, now)[0], work, sweeps
