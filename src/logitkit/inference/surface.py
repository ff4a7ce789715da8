"""The likelihood around an estimate, and its greatest value with some coefficients held."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import ConvergenceError
from ..families.base import position
from ..objective.firth import FirthObjective
from ..objective.inverse import Inverse
from ..objective.objective import Objective, Point
from ..solvers.cholesky import Cholesky, exact_inverse
from ..solvers.firth_steps import FirthSteps
from ..solvers.quadratic import Quadratic
from ..solvers.settle import settle
from .estimate import Estimate
from .firth import better_maximum, firm_distance


class Surface:
    """For Firth's estimate the likelihood is penalised."""

    def __init__(self, found: Estimate, inverse: Inverse | None = None, has_optimum: bool = True) -> None:
        """`inverse` is that of the Hessian at the estimate.

        Without an optimum, the estimate's loss is a limit, and holding a coefficient must leave the others one.
        """
        self.found, self.has_optimum = found, has_optimum
        self.objective = replace(found.objective, norm_scale=None)
        self.inverse = inverse or exact_inverse(found.objective, position(found.result.theta))
        self.is_firth = isinstance(found.objective, FirthObjective)

    @cached_property
    def best(self) -> Point:
        point = self.objective.evaluate(self.found.result.theta)
        return point if self.has_optimum else point._replace(loss=self.found.result.loss)

    def held(self, columns: Array, values: Array, near: Array | None = None) -> Point:
        """The best point with these coefficients at these values, from near a start. Its gradient is whole."""
        estimate, starts = self.found.result.theta, []
        following = self.inverse.columns(columns)
        for theta in (self.best.theta if near is None else near, estimate):
            shifted = theta + following @ np.linalg.lstsq(following[columns], values - theta[columns])[0]
            # Far along a separating direction, the other coefficients no longer follow.
            starts += [shifted, theta.copy()] if self.has_optimum else [theta.copy(), shifted]
        return self._held_from([*starts, np.zeros(estimate.size)], columns, values)

    def may_branch(self, theta: Array) -> bool:
        """Whether `search` could find anything from here."""
        if not self.is_firth:
            return False
        step = theta - self.found.result.theta
        moves = self.objective.source.collect(lambda block: np.abs(block.times(step)).max(initial=0))
        return bool(max(moves) >= self._firm_distance)

    @cached_property
    def _firm_distance(self) -> float:
        return firm_distance(self.objective, self.inverse)

    def search(self, columns: Array, point: Point) -> Point:
        """The best point with the same held values on any branch, as far as other starts can tell."""
        held = self.objective.fixing(columns)
        while isinstance(held, FirthObjective) and (better := better_maximum(held, held.evaluate(point.theta))):
            point = self._held_from([better.theta], columns, point.theta[columns])
        return point

    def at_zero(self, columns: Array) -> float:
        """The least loss with these coefficients at zero."""
        if not columns.size:
            return self.best.loss
        return self.search(columns, self.held(columns, np.zeros(columns.size))).loss

    @cached_property
    def best_penalty(self) -> tuple[float, Array]:
        """The value and gradient of Firth's penalty at the estimate."""
        assert isinstance(self.objective, FirthObjective)
        return self.objective.penalty(self.best.at)

    def _held_from(self, starts: list[Array], columns: Array, values: Array) -> Point:
        for start in starts:
            start[columns] = values
        return self.objective.evaluate(self._settled(self.objective.fixing(columns), starts, self.best.loss + 10).theta)

    def _quadratic(self, objective: Objective) -> Quadratic:
        if isinstance(objective, FirthObjective):
            return FirthSteps(objective)
        return Cholesky(objective, solve=self.inverse.holding(np.flatnonzero(self.objective.free & ~objective.free)))

    def _settled(self, objective: Objective, starts: list[Array], good_start: float = -np.inf) -> Point:
        """Minimise from the best of the starts, or from the first whose loss is below `good_start`."""
        point = objective.evaluate(starts[0])
        for start in starts[1:]:
            if point.loss < good_start:
                break
            other = objective.evaluate(start)
            point = point if point.loss <= other.loss else other
        if np.isfinite(point.loss):
            point, last_step = settle(objective, self._quadratic(objective), point, 1e-9 + 1e-15 * abs(point.loss), 500)
            if last_step is not None:
                return point
        raise ConvergenceError("A fit with some coefficients held did not converge. Remove or merge sparse columns.")
