"""Coordinate descent on Newton's quadratic model, down a single-precision copy of the columns.

It serves two classes in memory. Precision limits only the step: the gradient that it answers is exact.
"""

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.kernels.lasso import descend, weigh
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.source.columns import by_columns
from logitkit.engine.source.memory import MemorySource
from logitkit.threads import stop_if_cancelled

from .proximal_newton import QuadraticModel

#: A column at zero is left out of a step unless its gradient is this share of its lasso.
_NEAR = 0.9
_MOST_SWEEPS = 2000


def is_at_hand() -> bool:
    """Whether it can run without waiting for the compiler. The arguments only show the types."""
    whole, rows, single, double = (np.empty(0, kind) for kind in (np.int64, np.uint32, np.float32, float))
    columns = whole, whole, rows, single
    can_weigh = weigh.ready(*columns, single, single, double[None])
    return bool(descend.ready(*columns, double[None], 0.0, 0.0, double, single[None], 0) and can_weigh)


class ColumnDescent:
    def __init__(self, objective: Objective) -> None:
        self._starts, self._rows, self._values, self._units, largest = by_columns(objective.source)
        self.largest, self._weighted = np.append(1, largest), np.empty_like(self._values)

    def measure(self, objective: Objective, point: Point) -> tuple[Array, Array]:
        source, nonsmooth = objective.source, objective.nonsmooth
        assert nonsmooth
        assert isinstance(source, MemorySource)
        curvature = np.concatenate([objective.family.curvature(block, point.at) for block in source.blocks])
        may_move = objective.free & ((point.theta != 0) | (np.abs(point.gradient) >= _NEAR * nonsmooth.lasso))
        self._columns, greatest = np.flatnonzero(may_move[1:]), curvature.max() + 1e-300
        root, moments = np.sqrt(curvature / greatest).astype(np.float32), np.empty((2, self._columns.size))
        weigh(self._columns, self._starts, self._rows, self._values, root, self._weighted, moments)
        units, edges = self._units[self._columns], np.zeros((2, objective.size))
        # The margin covers single precision's error in a variance.
        edges[:, 0], edges[:, self._columns + 1] = curvature.sum(), moments * [units, units**2 * 1.0001] * greatest
        self._sizes = units * np.sqrt(greatest)
        return edges[0], edges[1]

    def solve(self, objective: Objective, model: QuadraticModel, enough: float) -> tuple[Array, float, float]:
        assert objective.nonsmooth
        is_curved = model.curvature[self._columns + 1] > 0
        columns, (centering, theta) = self._columns[is_curved], (model.centering, model.point.theta.copy())
        parts = model.gradient, theta, centering.means, model.curvature, model.ridge, *objective.nonsmooth, model.ridge
        terms = np.stack(parts, axis=1)[columns + 1]
        own = theta[columns + 1]
        total = float(centering.spread[0])
        terms[:, -1], moves = self._sizes[is_curved], np.zeros((7, objective.source.n_rows), np.float32)
        problem, sweeps, work = (columns, self._starts, self._rows, self._weighted, terms, total), _MOST_SWEEPS, 0.0
        while sweeps:
            stop_if_cancelled()
            value, more_work, sweeps = descend(*problem, enough, own, moves, sweeps)
            work += more_work
        shift = -model.gradient[0] / max(model.curvature[0], 1e-300)
        theta[0] += shift - terms[:, 2] @ (own - terms[:, 1])
        theta[columns + 1] = own
        return theta, -value - shift * model.gradient[0] / 2, work
