"""Coordinate descent on Newton's quadratic model, down a single-precision copy of the columns.

It serves two classes in memory. Precision limits only the step: the gradient that it answers is exact.
"""

import numpy as np

from ..arrays import Array
from ..objective import block_terms
from ..objective.objective import Objective, Point
from ..source.columns import by_columns
from .centering import Centering

#: Sweeps between two extrapolations.
_RUN = 5
_MAX_RUNS = 400


class ColumnDescent:
    def __init__(self, objective: Objective) -> None:
        self._starts, self._rows, values = by_columns(objective.source)
        # Single precision has too short a range for columns in any units.
        lengths = np.diff(self._starts)
        self._sizes = np.ones(lengths.size)
        self._sizes[lengths > 0] = np.maximum.reduceat(np.abs(values), self._starts[:-1][lengths > 0]) + 1e-300
        if self._sizes.min(initial=1) < 1e-9 or self._sizes.max(initial=1) > 1e9:
            values = values / self._sizes.repeat(lengths)
        else:
            self._sizes[:] = 1
        self._values, self._weighted = values.astype(np.float32, copy=False), np.empty(values.size, np.float32)

    def __call__(
        self, objective: Objective, point: Point, centering: Centering, enough: float
    ) -> tuple[Array, float, float]:
        from ..kernels.lasso import weigh

        root = np.sqrt(np.concatenate(objective.source.collect(lambda block: block_terms.curvature(block, point.at))))
        largest = root.max() + 1e-300
        weigh(self._rows, self._values, (root / largest).astype(np.float32), self._weighted)
        model = _Model(objective, point, centering, self._sizes * largest, root.size, np.sqrt(enough))
        everything = np.flatnonzero(objective.free[1:] & (model.curvature > 0))
        columns, work, runs = (self._starts, self._rows, self._weighted), 0.0, 0
        # A sweep over all columns finds the active ones, and checks the others.
        while (worth := model.sweep(everything, columns, 1)) > enough and runs < _MAX_RUNS:
            active = everything[~model.kinks.resting(model.theta)[everything]]
            target, entries = max(enough / 2, worth / 1000), np.diff(self._starts)[active].sum()
            for _ in range(_MAX_RUNS):
                runs, work = runs + 1, work + _RUN * entries
                if model.sweep(active, columns, _RUN) <= target or runs >= _MAX_RUNS:
                    break
                model.extrapolate(active)
        step = np.append(-point.gradient[0] / max(centering.spread[0], 1e-300), model.theta - point.theta[1:])
        decrease = -model.value(model.theta, model.moves) - step[0] * point.gradient[0] / 2
        return np.append(point.theta[0] + centering.step(step)[0], model.theta), max(decrease, 0.0), work


class _Model:
    """The quadratic model with the intercept solved for, and where the descent stands on it."""

    def __init__(
        self, objective: Objective, point: Point, centering: Centering, sizes: Array, n_rows: int, unit: float
    ) -> None:
        assert objective.kinks
        self.kinks, self.ridge = objective.kinks.take(np.s_[1:]), objective.ridge[1:]
        self.gradient, self.start = centering.gradient(point.gradient)[1:], point.theta[1:]
        self.means, self.total, self.unit = centering.means[1:], float(centering.spread[0]), unit
        self.curvature = centering.spread[1:] + self.ridge
        self.terms = np.column_stack(
            [self.gradient, self.start, self.means, self.curvature, self.ridge, *self.kinks, sizes]
        )
        self.theta, self.moves = self.start.copy(), np.zeros(n_rows, np.float32)
        self._past_moves = np.empty((_RUN, n_rows), np.float32)

    def sweep(self, visits: Array, columns: tuple[Array, Array, Array], count: int) -> float:
        from ..kernels.lasso import sweeps

        self._history = np.empty((count + 1, visits.size))
        self._history[0] = self.theta[visits]
        state = self.theta, self.moves, self._history[1:], self._past_moves[: count * (count > 1)]
        return sweeps(visits, *columns, self.terms, self.total, self.unit, *state)

    def value(self, theta: Array, moves: Array) -> float:
        step = theta - self.start
        bend = float(moves @ moves) * self.unit**2 - self.total * (self.means @ step) ** 2
        lasso = self.kinks.lasso @ (np.abs(theta) - np.abs(self.start))
        return float(step @ (self.gradient + self.ridge * step / 2) + bend / 2 + lasso)

    def extrapolate(self, visits: Array) -> None:
        """Anderson's: go to the mixture of the last sweeps whose changes cancel best, if the model is lower there."""
        changes = np.diff(self._history, axis=0)
        products = (changes * self.curvature[visits]) @ changes.T
        shares = np.linalg.solve(products + (1e-9 * products.trace() + 1e-300) * np.eye(_RUN), np.ones(_RUN))
        shares /= shares.sum()
        theta = self.theta.copy()
        theta[visits] += shares @ (self._history[1:] - self._history[-1])
        moves = shares.astype(np.float32) @ self._past_moves
        is_allowed = (self.kinks.lower <= theta).all() and (theta <= self.kinks.upper).all()
        if is_allowed and self.value(theta, moves) < self.value(self.theta, self.moves):
            self.theta, self.moves = theta, moves
