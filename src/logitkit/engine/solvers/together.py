"""Solve for several penalties at once, where a pass over the rows is most of the work.

One read of the data gives the gradients for all of them. Each takes the steps of `ActiveSet` under its own BFGS
corrections to one Hessian, and stops on the same certificate. There is no line search: a penalty whose loss rises is
left to be solved alone.
"""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.statistics import largest_values

from .active_set import minimize_model, update
from .driver import LEAST_TOL, Accuracy, Iterate, Status

_MOST_ROUNDS = 12
#: The Hessian is taken again once some row's linear predictor has moved this far from it.
_STALE_MOVE = 3.0


class Together:
    def __init__(self, objective: Objective, start: Array, accuracy: Accuracy) -> None:
        self._tol, self._most_rounds = max(accuracy.tol, LEAST_TOL), min(accuracy.max_iter, _MOST_ROUNDS)
        self._largest, self._move = largest_values(objective), 0.0
        self._take_hessian(objective, start)
        #: The latest solution's point, as its coefficients and its sums, and its corrected Hessian.
        self._last = start, objective.evaluate_several(start[None], start)[0][0], self._hessian

    def _take_hessian(self, objective: Objective, theta: Array) -> None:
        self._origin, self._hessian = theta, objective.hessian(position(theta)).whole() - np.diag(objective.ridge)

    def solve(self, objectives: Sequence[Objective]) -> list[Iterate | None]:
        """They differ only in their penalties."""
        theta, sums, hessian = self._last
        thetas = np.array([self._step(own, own.point_of(position(theta), sums), hessian)[0] for own in objectives])
        if self._move > _STALE_MOVE:
            self._take_hessian(objectives[0], thetas[2 * len(thetas) // 3].copy())
            hessian = self._hessian
        hessians, losses = [hessian.copy() for _ in objectives], [list[float]() for _ in objectives]
        earlier: dict[int, tuple[Array, Array]] = {}
        results: list[Iterate | None] = [None] * len(objectives)
        unsolved = list(range(len(objectives)))
        for _ in range(self._most_rounds):
            for index, sums, move in zip(unsolved[:], *objectives[0].evaluate_several(thetas[unsolved], self._origin)):
                point = objectives[index].point_of(position(thetas[index].copy()), sums)
                if not point.loss <= min(losses[index], default=np.inf) * (1 + 1e-12) or not np.isfinite(sums).all():
                    unsolved.remove(index)
                    continue
                if index in earlier:
                    update(hessians[index], point.theta - earlier[index][0], sums[1:] - earlier[index][1])
                thetas[index], decrease = self._step(objectives[index], point, hessians[index])
                earlier[index], gap = (point.theta, sums[1:]), np.exp(move) * decrease
                losses[index].append(point.loss)
                if gap <= self._tol * point.loss and np.abs(thetas[index] - point.theta) @ self._largest < 0.25:
                    loss = point.loss - decrease
                    results[index] = Iterate(thetas[index], loss, gap, Status.CONVERGED, None, [*losses[index], loss])
                    unsolved.remove(index)
                if index == len(objectives) - 1:
                    self._last, self._move = (point.theta, sums, hessians[index]), move
            if not unsolved:
                break
        return results

    def _step(self, objective: Objective, point: Point, hessian: Array) -> tuple[Array, float]:
        assert objective.nonsmooth
        model, goal = hessian + np.diag(objective.ridge), self._tol * point.loss
        # A column that has lost its curvature would pass for solved.
        if not (model.diagonal() > 0)[objective.free & (point.gradient != 0)].all():
            return point.theta, np.inf
        return minimize_model(model, point, objective.nonsmooth, objective.free, goal)
