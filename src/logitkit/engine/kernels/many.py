"""Many small binomial fits to parts of one matrix, each by the loop of `small`."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .kernel import kernel, summing_helper
from .small import add_scaled, descend, dot, invert, solve


class Batch(NamedTuple):
    """Problems with an intercept and no penalty. Each takes some of the columns, and some or all of the rows."""

    #: Shape (columns, rows), in float64.
    columns: Array
    labels: Array
    #: No line, one line for all the problems, or one for each.
    weights: Array
    #: Empty for none.
    offset: Array
    #: A line of column numbers for each problem.
    chosen: Array
    #: A problem has `rows[start:stop]`, by its line of `spans`. Without any `rows`, each has all.
    rows: Array
    spans: Array

    @property
    def size(self) -> int:
        return int(np.diff(self.spans).sum()) * (self.chosen.shape[1] + 1)


class Near(NamedTuple):
    """A fit near the problems' own, from which each begins with a step of IRLS. It is empty for a cold start."""

    #: For each row at weight 1: the curvature, and that times the working response.
    curvature: Array
    response: Array
    #: If the problems share their rows and weights, the Hessian of the intercept and of any leading columns, which
    #: are then centred already. A last line holds their products with the response.
    gram: Array


class Minima(NamedTuple):
    """A line for each problem. Coefficients and covariances are those of the columns less their `center`."""

    theta: Array
    center: Array
    #: Without a line if they are not wanted.
    covariance: Array
    #: After each iteration, and then zeros. All are zero where no minimum was proved.
    losses: Array
    #: The weight of the rows without the event, and with it.
    totals: Array

    @property
    def loss(self) -> Array:
        """The least, or NaN."""
        counts = np.count_nonzero(self.losses, axis=1)
        return np.where(counts, self.losses[np.arange(counts.size), counts - 1], np.nan)

    @property
    def estimates(self) -> Array:
        return np.column_stack([self.theta[:, 0] - np.vecdot(self.theta[:, 1:], self.center), self.theta[:, 1:]])


@summing_helper
def _gather(source: Array, rows: Array, target: Array) -> None:
    if rows.size:
        for at in range(uint64(rows.size)):
            target[at] = source[uint64(rows[at])]
    else:
        for at in range(uint64(source.size)):
            target[at] = source[at]


@summing_helper
def _mean(values: Array, weights: Array, total: float) -> float:
    if weights.size:
        return dot(values, weights, values.size) / total
    result = 0.0
    for at in range(uint64(values.size)):
        result += values[at]
    return result / total


@summing_helper
def _first_step(lines: Array, places: Array, weights: Array, near: Near, earlier: Array, theta: Array) -> Array:
    """Set `theta` and the `earlier` curvature, and return the root of the inverse Hessian, or an empty array."""
    size, n_rows, n_known = theta.size, earlier.size, near.gram.shape[1]
    hessian, root, sums, weighted = np.zeros((size, size)), np.zeros((size, size)), np.empty(size), np.empty(n_rows)
    for row in range(uint64(n_rows)):
        earlier[row] = near.curvature[row] * weights[row] if weights.size else near.curvature[row]
    for line in range(size):
        if places[line] < n_known:  # So are the earlier ones, since the places rise.
            sums[line] = near.gram[n_known, places[line]]
            for other in range(line + 1):
                hessian[line, other] = near.gram[places[line], places[other]]
            continue
        own, total = lines[line], 0.0
        for row in range(uint64(n_rows)):
            weighted[row] = own[row] * earlier[row]
            total += own[row] * near.response[row] * (weights[row] if weights.size else 1.0)
        sums[line] = total
        for other in range(line + 1):
            hessian[line, other] = dot(weighted, lines[other], n_rows)
    if not invert(hessian, 0, size, root):
        return np.empty((0, 0))
    solve(sums, root, sums, sums, theta)
    return root


@kernel(gain=25)
def minimize_each(batch: Batch, near: Near, tol: float, polish: float, out: Minima) -> None:
    """`out` begins as zeros."""
    (n_problems, width), most = batch.chosen.shape, (batch.spans[:, 1] - batch.spans[:, 0]).max()
    stride = (most | 15) + 9  # Columns an odd number of cache lines apart do not evict each other.
    lines, earlier = np.empty((width + 1, stride)), np.empty(most)
    labels, weights, offset = np.empty(most), np.empty(most), np.empty(most)
    lines[0], places, zeros = 1.0, np.zeros(width + 1, np.intp), np.zeros(width + 1)
    solved, n_solved = np.zeros(width + 1), 0
    for problem in range(n_problems):
        start, stop = batch.spans[problem, 0], batch.spans[problem, 1]
        rows, n_rows, theta = batch.rows[start:stop], stop - start, out.theta[problem]
        own = labels[:n_rows], weights[: n_rows * (batch.weights.size > 0)], offset[: n_rows * (batch.offset.size > 0)]
        is_new = problem == 0 or rows.size > 0 or len(batch.weights) > 1
        if is_new:
            _gather(batch.labels, rows, labels)
            if batch.weights.size:
                _gather(batch.weights[problem % len(batch.weights)], rows, weights)
            if batch.offset.size:
                _gather(batch.offset, rows, offset)
            total = _mean(lines[0, :n_rows], own[1], 1.0)
            events = _mean(own[0], own[1], 1.0)
        out.totals[problem, 0], out.totals[problem, 1] = total - events, events
        for line in range(1, width + 1):
            place, values = batch.chosen[problem, line - 1] + 1, lines[line, :n_rows]
            if place < near.gram.shape[1] and place == places[line]:
                continue
            _gather(batch.columns[place - 1], rows, values)
            places[line] = place
            if place >= near.gram.shape[1]:
                out.center[problem, line - 1] = mean = _mean(values, own[1], total)
                add_scaled(values, -mean, lines[0], n_rows)
        matrix, losses = Layout(lines[1:].reshape(-1), zeros, n_rows, width, stride, False), out.losses[problem]
        has_errors, count, root = out.covariance.size > 0, 0, np.empty((0, 0))
        goal = min(polish, 1e-10 / n_rows) if has_errors else polish
        for is_warm in True, False:
            if is_warm and near.curvature.size:
                root = _first_step(lines, places, own[1], near, earlier[:n_rows], theta)
            else:
                # Problems tend to resemble each other, so the mean of those before is tried first.
                theta[:], root = 0.0, np.empty((0, 0))
                add_scaled(theta, is_warm / max(n_solved, 1), solved, width + 1)
                theta[0] = np.log(events / (total - events)) - _mean(own[2], own[1], total)
            count, _, root = descend(
                matrix, own, zeros, 0, tol, goal, root, earlier[:n_rows], has_errors, theta, losses
            )
            if count:
                add_scaled(solved[1:], 1.0, theta[1:], width)
                n_solved += 1
                break
        losses[count:] = 0.0
        for line in range(width + 1 if count and has_errors else 0):
            for other in range(line + 1):
                add_scaled(out.covariance[problem, other], root[line, other], root[line], line + 1)
