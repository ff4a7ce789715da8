"""Newton steps for Firth's objective: X'WX at each point, corrected by BFGS for the penalty's own curvature."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.objective import Certificate, Point

from .bfgs import Bfgs
from .newton import Step


class FirthSteps:
    singular = False
    well_conditioned = True

    def __init__(self, objective: FirthObjective, row: Array | None = None) -> None:
        """With a `row`, the steps leave its linear predictor as it is."""
        self._objective, self._row, self._corrections = objective, row, Bfgs()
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
        if self._row is not None:
            solve = _keeping(solve, self._row)
        direction = -self._corrections.solve(point.gradient, solve)
        self._gap = float(point.gradient @ solve(point.gradient)) / 2
        decrease = -float(point.gradient @ direction) / 2
        if not self.exact and not self._gap / 100 <= decrease <= self._gap * 1000:
            return self.step(point, goal, refresh=True)  # The corrections stem from a region unlike this one.
        return Step(direction, decrease, self._gap)

    def certify(self, point: Point) -> Certificate:
        """Without convexity there is no proof, only a linear predictor that is zero to within the tolerance."""
        return Certificate(self._gap, 0)


def _keeping(solve: Callable[[Array], Array], row: Array) -> Callable[[Array], Array]:
    toward = solve(row)
    return lambda vector: solve(vector) - toward * (toward @ vector) / (toward @ row)
