"""A whole small binomial fit in one call, since Python's overhead would outweigh its arithmetic.

It is L-BFGS around the inverse of a Hessian, which is taken again whenever that is expected to save passes. Under a
ridge it begins with the diagonal alone. It stops on the certificates of `Objective.certify` and `ConjugateGradient`.
Whatever is less than plain sailing, such as dependence, separation or a NaN, it gives up for the general route.
"""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .dense import copy_rows, evaluate, moments, times
from .gram import add_gram
from .kernel import helper, kernel, summing_helper

_MEMORY = 16
#: More Hessians than this are a sign of separation, or of outliers.
_MOST_HESSIANS = 12
MOST_INFLATION = 1e7


@summing_helper
def dot(one: Array, other: Array, count: int) -> float:
    total = 0.0
    for at in range(uint64(count)):
        total += one[at] * other[at]
    return total


@helper
def add_scaled(target: Array, factor: float, source: Array, count: int) -> None:
    for at in range(uint64(count)):
        target[at] += factor * source[at]


@helper
def _set(target: Array, factor: float, source: Array) -> None:
    for at in range(uint64(target.size)):
        target[at] = factor * source[at]


@summing_helper
def _copied(matrix: Layout) -> Layout:
    """In float64: by columns, unless its rows are long enough to fill the processor's vectors."""
    n_rows, width, by_rows = matrix.n_rows, matrix.n_columns, matrix.by_rows and matrix.n_columns >= 64
    if by_rows:
        values = np.empty(n_rows * width)
        copy_rows(matrix, np.arange(n_rows), np.empty(0), values)
        return Layout(values, np.zeros(width), n_rows, width, width, True)
    stride = (n_rows | 15) + 9  # Columns an odd number of cache lines apart do not evict each other.
    values = np.empty(width * stride)
    row_step, column_step = (uint64(matrix.stride), uint64(1)) if matrix.by_rows else (uint64(1), uint64(matrix.stride))
    for start in range(0, n_rows, 64):
        for column in range(width):
            source, target, shift = uint64(column) * column_step, uint64(column * stride), matrix.center[column]
            for row in range(uint64(start), uint64(min(start + 64, n_rows))):
                values[target + row] = matrix.values[source + row * row_step] - shift
    return Layout(values, np.zeros(width), n_rows, width, stride, False)


@helper
def _center(matrix: Layout) -> None:
    """Centre each column whose values all lie within half of its first. Subtracting that is exact."""
    row_step, column_step = (matrix.stride, 1) if matrix.by_rows else (1, matrix.stride)
    for column in range(matrix.n_columns):
        first = matrix.center[column] = matrix.values[column * column_step]
        for row in range(matrix.n_rows):
            if not 2 * abs(matrix.values[column * column_step + row * row_step] - first) <= abs(first):
                matrix.center[column] = 0.0
                break


@summing_helper
def _add_columns(matrix: Layout, sums: Array) -> None:
    if matrix.by_rows:
        for row in range(matrix.n_rows):
            for column in range(uint64(matrix.n_columns)):
                sums[column] += matrix.values[uint64(row * matrix.stride) + column]
    else:
        for column in range(matrix.n_columns):
            total = 0.0
            for row in range(uint64(matrix.n_rows)):
                total += matrix.values[uint64(column * matrix.stride) + row]
            sums[column] += total


@summing_helper
def invert(hessian: Array, first: int, size: int, root: Array) -> bool:
    """Set the lower triangle `root` so that its square is the inverse from `first` on; false if that is inexact."""
    for row in range(first, size):
        own, inverse, diagonal = hessian[row, first:], root[row, first:], hessian[row, row]
        for at in range(row - first):
            own[at] = (own[at] - dot(own, hessian[first + at, first:], at)) * root[first + at, first + at]
        pivot = diagonal - dot(own, own, row - first)
        if not 1e-280 < pivot < 1e280:
            return False
        scale, inflation = 1 / np.sqrt(pivot), 0.0
        for at in range(row - first):
            add_scaled(inverse, -own[at] * scale, root[first + at, first:], at + 1)
        inverse[row - first] = scale
        for at in range(first, row + 1):
            inflation += root[row, at] ** 2 * hessian[at, at]
        if inflation > MOST_INFLATION:
            return False
    return True


@summing_helper
def solve(vector: Array, root: Array, means: Array, scaling: Array, out: Array) -> None:
    """By the `root`, or if that is empty by the diagonal of the centred columns."""
    out[:] = 0.0
    if root.size:
        for row in range(vector.size):
            add_scaled(out, dot(root[row], vector, row + 1), root[row], row + 1)
        return
    for at in range(uint64(vector.size)):
        out[at] = (vector[at] - means[at] * vector[0]) * scaling[at]
    out[0] -= dot(means, out, out.size)


@summing_helper
def _dual_gap(matrix: Layout, step: Array, earlier: Array, curvature: Array, ridge: Array) -> float:
    """As `Objective.certify`."""
    moves = np.full(matrix.n_rows + 3, step[0])
    times(matrix, step[1:], None, moves)
    total = n_large = 0.0
    for row in range(uint64(matrix.n_rows)):
        change = moves[row] * earlier[row]
        relative = change / max(curvature[row], 1e-300)
        total += relative * change
        n_large += (abs(relative) > 0.1) | ((curvature[row] < 1e-290) & (earlier[row] != 0))
    for at in range(step.size):
        total += ridge[at] * step[at] ** 2
    return np.inf if n_large else total / 1.8


@summing_helper
def _ridge_gap(gradient: Array, means: Array, total_curvature: float, ridge: Array) -> float:
    """As in `ConjugateGradient.step`."""
    gap = gradient[0] ** 2 / total_curvature
    for at in range(1, gradient.size):
        gap += (gradient[at] - means[at] * gradient[0]) ** 2 / ridge[at] / 2
    return gap if abs(gradient[0]) < 1e-3 * total_curvature else np.inf


@summing_helper
def _take_diagonal(matrix: Layout, curvature: Array, ridge: Array, first: int, means: Array, scaling: Array) -> None:
    """As `Centering.of`, with the reciprocal of the spread."""
    total = curvature.sum()
    means[:], scaling[:], scaling[0] = 0.0, 0.0, total
    moments(matrix, curvature, means[1:], scaling[1:])
    for at in range(means.size):
        means[at] *= (1 - first) / total
        scaling[at] = (at >= first) / (max(scaling[at] - means[at] ** 2 * total, 0) + ridge[at])


@summing_helper
def _take_hessian(matrix: Layout, curvature: Array, ridge: Array, first: int) -> Array:
    """The root of its inverse, or an empty array."""
    size = ridge.size
    hessian, root = np.zeros((size // 4 * 4 + 4, size // 4 * 4 + 4)), np.zeros((size, size))
    add_gram(matrix, curvature, hessian)
    for at in range(size):
        hessian[at, at] += ridge[at]
    return root if invert(hessian, first, size, root) else np.empty((0, 0))


@summing_helper
def _direction(
    gradient: Array, updates: Array, n_updates: int, root: Array, means: Array, scaling: Array, step: Array
) -> float:
    """Set the `step`, by the two-loop recursion over pairs of a move and its change in the gradient.

    Returns the decrease that it promises.
    """
    size, count, stretch = step.size, min(n_updates, _MEMORY), 1.0
    vector, shares, bends = np.empty(size), np.empty(count), np.empty(count)
    _set(vector, -1.0, gradient)
    for back in range(count):
        moved, change = updates[(n_updates - 1 - back) % _MEMORY, 0], updates[(n_updates - 1 - back) % _MEMORY, 1]
        bends[back] = dot(moved, change, size)
        shares[back] = dot(moved, vector, size) / bends[back]
        add_scaled(vector, -shares[back], change, size)
        if not back:
            solve(change, root, means, scaling, step)
            stretch = bends[0] / dot(change, step, size)
    _set(vector, stretch, vector)
    solve(vector, root, means, scaling, step)
    for back in range(count - 1, -1, -1):
        moved, change = updates[(n_updates - 1 - back) % _MEMORY, 0], updates[(n_updates - 1 - back) % _MEMORY, 1]
        add_scaled(step, shares[back] - dot(change, step, size) / bends[back], moved, size)
    return -dot(gradient, step, size) / 2


@summing_helper
def _line_search(
    matrix: Layout, rows: tuple[Array, Array, Array], ridge: Array, first: int, loss: float, step: Array,
    theta: Array, gradient: Array, curvature: Array, update: Array,
) -> float:  # fmt: skip
    """Move `theta` along the step, note the `update`, and return the new loss; or infinity if none is lower."""
    size, none, length, trial, following = theta.size, np.empty(0), 1.0, update[0], update[1]
    for _ in range(20):
        following[:] = 0.0
        _set(trial, 1.0, theta)
        add_scaled(trial, length, step, size)
        value = evaluate(matrix, trial, rows[0], rows[1], rows[2], none, following, curvature, none)
        for at in range(size):
            value += ridge[at] * trial[at] ** 2 / 2
            following[at] = (following[at] + ridge[at] * trial[at]) * (at >= first)
        if value <= loss * (1 + 1e-14) + 1e-4 * length * dot(gradient, step, size):
            for at in range(size):
                theta[at], trial[at] = trial[at], trial[at] - theta[at]
                gradient[at], following[at] = following[at], following[at] - gradient[at]
            return value
        length *= 0.3
    return np.inf


@helper
def _hessian_pays(promised: Array, goal: float, loss: float, cost: float) -> bool:
    """Whether at the rate of these steps the way is longer than a Hessian costs. One from afar serves less long."""
    rate = np.log(min(promised[-1] / promised[0], 0.9)) / (promised.size - 1)
    return np.log(goal / promised[-1]) / rate > cost * np.sqrt(1 + 300 * promised[-1] / loss) + 2


@summing_helper
def descend(
    matrix: Layout, rows: tuple[Array, Array, Array], ridge: Array, first: int, tol: float, polish: float,
    root: Array, earlier: Array, ends_with_hessian: bool, theta: Array, losses: Array,
) -> tuple[int, float, Array]:  # fmt: skip
    """As `minimize`, and also returns the last root. A first `root` may be given, for the `earlier` curvature."""
    size, curvature, promised = theta.size, np.empty(matrix.n_rows), np.empty(losses.size)
    gradient, step, means, scaling = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    updates = np.empty((_MEMORY, 2, size))
    hessian_cost = size * size * (1 + 3 * size / matrix.n_rows) / (5 * size + 100) + 0.5  # In passes.
    may_wait, n_hessians, since = hessian_cost > 6 and ridge[1:].min() > 0, 0, 0
    loss = _line_search(matrix, rows, ridge, first, np.inf, step, theta, gradient, curvature, updates[0])
    for count in range(losses.size):
        if not loss < np.inf:
            break
        goal, span, is_due = min(tol, polish) * loss, min(count - since, 6), not (may_wait or root.size)
        is_due |= ends_with_hessian and count > 0 and hessian_cost < 0.85  # Newton's steps then cost least.
        if not is_due:
            if not root.size and count % 8 == 0:
                _take_diagonal(matrix, curvature, ridge, first, means, scaling)
            promised[count] = _direction(gradient, updates, count - since, root, means, scaling, step)
            is_due = (ends_with_hessian and promised[count] <= goal) or (
                span >= (1 if root.size else 4)
                and _hessian_pays(promised[count - span : count + 1], goal, loss, hessian_cost)
            )
        if is_due:
            root, n_hessians, since = _take_hessian(matrix, curvature, ridge, first), n_hessians + 1, count
            if not root.size or n_hessians > _MOST_HESSIANS:
                break
            _set(earlier, 1.0, curvature)
            promised[count] = _direction(gradient, updates, count - since, root, means, scaling, step)
        gap = np.inf
        if root.size and promised[count] <= goal:
            solve(gradient, root, means, scaling, scaling)
            gap = _dual_gap(matrix, scaling, earlier, curvature, ridge)
        elif not root.size and promised[count] <= tol * loss:
            gap = _ridge_gap(gradient, means, curvature.sum(), ridge)
        if gap <= tol * loss:
            add_scaled(theta, 1.0, step, size)
            losses[count] = loss - promised[count]
            return count + 1, gap, root
        if not promised[count] > 1e-22 * loss:
            break
        update = updates[(count - since) % _MEMORY]
        losses[count] = loss = _line_search(matrix, rows, ridge, first, loss, step, theta, gradient, curvature, update)
    return 0, 0.0, root


@kernel(gain=10)
def minimize(
    given: Layout, rows: tuple[Array, Array, Array], ridge: Array, has_intercept: bool, tol: float, polish: float,
    theta: Array, losses: Array, sums: Array,
) -> tuple[int, float]:  # fmt: skip
    """Move `theta` to the minimum. Returns the iterations, whose `losses` it writes, and the gap; or 0 iterations.

    `rows` are the labels, the weights and the offset. The columns are added to `sums`, unless it is empty.
    """
    matrix, width = _copied(given), theta.size - 1
    if sums.size:
        _add_columns(matrix, sums)
    if has_intercept:
        _center(matrix)
    theta[0] += dot(matrix.center, theta[1:], width)
    root, earlier = np.empty((0, 0)), np.empty(matrix.n_rows)
    count, gap, _ = descend(matrix, rows, ridge, 1 - has_intercept, tol, polish, root, earlier, False, theta, losses)
    theta[0] -= dot(matrix.center, theta[1:], width)
    return count, gap
