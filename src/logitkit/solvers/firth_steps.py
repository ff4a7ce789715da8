"""Newton steps for Firth's objective: X'WX at each point, corrected by BFGS for the penalty's own curvature."""

import numpy as np

from ..objective.firth import FirthObjective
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
        solve = self._objective.inverse(point.at).holding(self._held)
        direction = -self._corrections.solve(point.gradient, solve)
        self._gap = float(point.gradient @ solve(point.gradient)) / 2
        return Step(direction, max(-float(point.gradient @ direction) / 2, self._gap / 100), self._gap)

    def certify(self, point: Point) -> Certificate:
        """Without convexity there is no proof, only a score that is zero to within the tolerance."""
        return Certificate(self._gap, 0)
