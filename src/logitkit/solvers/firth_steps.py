"""Newton steps for Firth's objective: X'WX at each point, corrected by BFGS for the penalty's own curvature."""

from functools import partial

import numpy as np

from ..arrays import Array
from ..objective.firth import FirthObjective
from ..objective.inverse import Inverse
from ..objective.objective import Certificate, Point
from .bfgs import Bfgs
from .quadratic import Step


class FirthSteps:
    singular = False
    well_conditioned = True

    def __init__(self, objective: FirthObjective) -> None:
        self._objective, self._corrections = objective, Bfgs()
        self._held = np.flatnonzero(objective.support & ~objective.free)
        self._last: Point | None = None
        self.exact = True

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        self.exact = refresh or not self._last
        if refresh:
            self._corrections = Bfgs()
        elif self._last:
            self._corrections.remember(self._last, point)
        self._last = point
        solve = partial(_solve_holding, self._objective.inverse(point.at), self._held)
        direction = -self._corrections.solve(point.gradient, solve)
        self._gap = float(point.gradient @ solve(point.gradient)) / 2
        return Step(direction, max(-float(point.gradient @ direction) / 2, self._gap / 100), self._gap)

    def certify(self, point: Point) -> Certificate:
        """Without convexity there is no proof, only a score that is zero to within the tolerance."""
        return Certificate(self._gap, 0)


def _solve_holding(inverse: Inverse, held: Array, vector: Array) -> Array:
    """Solve with the Hessian of all coefficients but the held ones."""
    if not held.size:
        return inverse.solve(vector)
    sides = np.zeros((vector.size, held.size + 1))
    sides[:, 0], sides[held, np.arange(1, held.size + 1)] = vector, 1
    solved = inverse.solve(sides)
    result = solved[:, 0] - solved[:, 1:] @ np.linalg.solve(solved[held, 1:], solved[held, 0])
    result[held] = 0
    return result
