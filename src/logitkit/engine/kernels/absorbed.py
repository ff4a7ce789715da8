"""Passes over rows that are sorted by their largest factor, so that eliminating it takes no pass of its own."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from logitkit.arrays import Array

from .kernel import kernel, summing_helper
from .link import link_tile
from .small import add_scaled, dot

_TILE = 1024


class Run(NamedTuple):
    """The rows of the largest factor's levels from `first` to before `last`."""

    #: Shape (columns, rows), and (other factors, rows). A code is the place of its level's coefficient.
    columns: Array
    codes: Array
    #: The first row of each level, and then the number of rows.
    starts: Array
    first: int
    last: int

    @property
    def size(self) -> int:
        return int(self.starts[self.last] - self.starts[self.first])


@summing_helper
def _tile_end(run: Run, level: int) -> int:
    end = level + 1
    while end < run.last and run.starts[end + 1] - run.starts[level] <= _TILE:
        end += 1
    return end


@summing_helper
def _most_rows(run: Run) -> int:
    most = _TILE
    for level in range(run.first, run.last):
        most = max(most, run.starts[level + 1] - run.starts[level])
    return most


@summing_helper
def _add_times(run: Run, start: int, count: int, vector: Array, out: Array) -> None:
    for column in range(len(run.columns)):
        if vector[column]:
            add_scaled(out, vector[column], run.columns[column, start:], count)
    for factor in range(len(run.codes)):
        codes = run.codes[factor, start:]
        for row in range(uint64(count)):
            out[row] += vector[codes[row]]


@summing_helper
def _scatter(run: Run, start: int, count: int, values: Array, out: Array) -> None:
    for factor in range(len(run.codes)):
        codes = run.codes[factor, start:]
        for row in range(uint64(count)):
            out[codes[row]] += values[row]


@summing_helper
def _add_transposed_times(run: Run, start: int, count: int, values: Array, out: Array) -> None:
    for column in range(len(run.columns)):
        out[column] += dot(run.columns[column, start:], values, count)
    _scatter(run, start, count, values, out)


@kernel(gain=25)
def evaluate(
    run: Run, rows: tuple[Array, Array, Array], theta: Array, curvature: Array, shared: Array, own: Array
) -> float:
    """Return the loss, and fill `curvature`. `rows` are the labels, the weights and the offset.

    The two lines of `shared` and of `own` get the gradient and the summed curvature: `own` for the largest factor.
    """
    (labels, weights, offset), effects = rows, theta[shared.shape[1] :]
    etas, losses, loss, level = np.empty(_most_rows(run)), np.empty(_most_rows(run)), 0.0, run.first
    while level < run.last:
        end, start = _tile_end(run, level), run.starts[level]
        count = run.starts[end] - start
        for at in range(level, end):
            for row in range(uint64(run.starts[at] - start), uint64(run.starts[at + 1] - start)):
                etas[row] = effects[at]
        if offset.size:
            add_scaled(etas, 1.0, offset[start:], count)
        _add_times(run, start, count, theta, etas)
        loss += link_tile(etas, labels, weights, start, count, losses, curvature)[0]
        _add_transposed_times(run, start, count, etas, shared[0])
        bends = curvature[start:]
        _scatter(run, start, count, bends, shared[1])
        for at in range(level, end):
            slope = bend = 0.0
            for row in range(uint64(run.starts[at] - start), uint64(run.starts[at + 1] - start)):
                slope, bend = slope + etas[row], bend + bends[row]
            own[0, at], own[1, at] = slope, bend
        level = end
    return loss


@kernel(gain=12)
def reduced_product(
    run: Run, curvature: Array, reciprocals: Array, vector: Array, shift: Array, out: Array, means: Array
) -> None:
    """As `Panel.reduced_product`. An empty `shift` is zero."""
    moves, level = np.empty(_most_rows(run)), run.first
    while level < run.last:
        end, start = _tile_end(run, level), run.starts[level]
        count, weights = run.starts[end] - start, curvature[start:]
        moves[:count] = 0.0
        _add_times(run, start, count, vector, moves)
        for at in range(level, end):
            rows = range(uint64(run.starts[at] - start), uint64(run.starts[at + 1] - start))
            total = shift[at] if shift.size else 0.0
            for row in rows:
                total += moves[row] * weights[row]
            means[at] = mean = total * reciprocals[at]
            for row in rows:
                moves[row] = (moves[row] - mean) * weights[row]
        _add_transposed_times(run, start, count, moves, out)
        level = end
