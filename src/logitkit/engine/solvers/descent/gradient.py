"""Gradient descent."""

from collections.abc import Iterator

import numpy as np

from logitkit.arrays import Array, or_empty
from logitkit.engine.kernels.descent import gradient_steps
from logitkit.engine.matrix.dense import DenseMatrix, LargeDenseMatrix
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.centering import Centering
from logitkit.engine.solvers.line_search import line_search

from .stretch import Settings, Stretch

#: Up to this many cells a step is quicker than Python's part in it, so a long run goes inside one kernel.
_TINY_CELLS = 1 << 15
#: So many steps are taken in Python first, which spares a short run the loading of Numba.
PLAIN_STEPS = 100


def gradient_descent(objective: Objective, settings: Settings) -> Iterator[Stretch]:
    if settings.rate is None:
        return _with_line_search(objective, settings)
    return _at_fixed_rate(objective, settings.rate / objective.total_weight * objective.free, settings)


def _at_fixed_rate(objective: Objective, rates: Array, settings: Settings) -> Iterator[Stretch]:
    point, count = objective.evaluate(settings.first(np.zeros(objective.size))), 0
    is_tiny = objective.n_outputs == 1 and not objective.source.is_large and objective.source.n_entries <= _TINY_CELLS
    while count < PLAIN_STEPS or settings.decay or not is_tiny:
        point, count = (
            objective.evaluate(point.theta - settings.share_of_rate(count) * rates * point.gradient),
            count + 1,
        )
        yield Stretch.to(point)

    rows, theta = objective.source.all_rows(), point.theta
    assert isinstance(rows.matrix, DenseMatrix)
    data = LargeDenseMatrix(rows.matrix.values).layout, rows.labels, or_empty(rows.weights), or_empty(rows.offset)
    count = 2 + min((1 << 20) // (objective.source.n_entries + objective.size), 2000)
    while True:
        path, losses = np.tile(theta, (count, 1)), np.empty(count)
        gradient_steps(*data, objective.ridge, rates, path, losses)
        theta = path[-1]
        yield Stretch(path[1:], losses[1:])


def _with_line_search(objective: Objective, settings: Settings) -> Iterator[Stretch]:
    """Descend on standardised columns. Each search starts from the length that the last step's curvature suggests."""
    point = objective.evaluate(settings.first(objective.null_start()))
    centering = Centering.of(objective, *objective.hessian_edges(point.at))
    spread = centering.spread + objective.ridge
    scale = np.divide(objective.free, spread, out=np.zeros(objective.size), where=spread > 0)

    def standardized(gradient: Array) -> Array:
        return centering.step(scale * centering.gradient(gradient))

    length = 1.0
    while following := line_search(objective, point, -length * standardized(point.gradient)):
        moved, change = following.theta - point.theta, following.gradient - point.gradient
        if moved @ change > 0 and (size := change @ standardized(change)) > 0:
            length = float(moved @ change / size)
        point = following
        yield Stretch.to(point)
    yield Stretch.to(point)
