"""The likelihood around an estimate, and its greatest value with some coefficients held."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import ConvergenceError
from ..objective.firth import FirthObjective
from ..objective.inverse import Inverse
from ..objective.objective import Objective, Point, position
from ..solvers.cholesky import Cholesky, exact_inverse
from ..solvers.firth_steps import FirthSteps
from ..solvers.quadratic import Quadratic
from ..solvers.settle import settle
from .estimate import Estimate

#: Under separation, this share of the prior stays, which keeps Hessians invertible and changes no digit shown.
_FAINT = 1e-13
#: Where Firth's objective may have several minima, random starts may cost this many Gram-matrix operations a step.
_SEARCH_WORK, _MOST_STARTS = 1e6, 12


class Surface:
    """For Firth's estimate the likelihood is penalised. For a shrunk one it has no prior, so its best is a limit."""

    def __init__(self, found: Estimate, inverse: Inverse | None = None) -> None:
        """`inverse` is that of the Hessian at the estimate."""
        self.inverse = inverse or exact_inverse(found.objective, position(found.result.theta))
        self.found = found
        self.objective = replace(found.objective, ridge=found.objective.ridge * _FAINT, norm_scale=None)
        self.is_firth = isinstance(found.objective, FirthObjective)
        self.has_optimum = self.is_firth or not found.separation

    @cached_property
    def best(self) -> Point:
        if self.is_firth or not self.found.separation:
            return self.objective.evaluate(self.found.result.theta)
        return self._settled(
            self.objective, [self.found.separation.far, self.found.result.theta], self.found.result.last.loss
        )

    def held(self, columns: Array, values: Array, near: Array | None = None) -> Point:
        """The best point with these coefficients at these values, from near a start. Its gradient is whole."""
        estimate, starts = self.found.result.theta, []
        following = self.inverse.columns(columns)
        for theta in (self.best.theta if near is None else near, estimate):
            shifted = theta + following @ np.linalg.lstsq(following[columns], values - theta[columns])[0]
            # Far along a separating direction, the other coefficients no longer follow.
            starts += [shifted, theta.copy()] if self.has_optimum else [theta.copy(), shifted]
        return self._held_from([*starts, np.zeros(estimate.size)], columns, values)

    def search(self, columns: Array, point: Point) -> Point:
        """The best point with the same held values on any branch, as far as other starts can tell."""
        random, (root, diagonal) = np.random.default_rng(0), self.inverse.square_root()
        for attempt in range(self._n_starts):
            noise = root @ random.normal(size=root.shape[1]) + np.sqrt(diagonal) * random.normal(size=diagonal.size)
            scale = [0, 0.5, 2, 1][attempt % 4]
            start = scale * point.theta + noise * (attempt > 2) * [0.5, 1, 2][attempt % 3]
            start[columns] = point.theta[columns]
            with suppress(ConvergenceError):
                rough = self._settled(self.objective.fixing(columns), [start], enough=3e-3)
                # Most starts lead back to the known branch, so only one that has already passed it is finished.
                if rough.loss < point.loss:
                    other = self._held_from([rough.theta], columns, point.theta[columns])
                    point = other if other.loss < point.loss - 1e-7 else point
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

    @property
    def may_have_branches(self) -> bool:
        return self._n_starts > 0

    @cached_property
    def _n_starts(self) -> int:
        """Other branches need a penalty that rivals the likelihood, so few events for each coefficient."""
        objective = self.objective
        rarer_class = min(objective.event_weight, objective.total_weight - objective.event_weight)
        if not self.is_firth or not (self.found.separation or rarer_class < 10 * objective.size):
            return 0
        return int(min(_SEARCH_WORK / (objective.source.n_rows * objective.size**2), _MOST_STARTS))

    def _held_from(self, starts: list[Array], columns: Array, values: Array) -> Point:
        for start in starts:
            start[columns] = values
        return self.objective.evaluate(self._settled(self.objective.fixing(columns), starts, self.best.loss + 10).theta)

    def _quadratic(self, objective: Objective) -> Quadratic:
        if isinstance(objective, FirthObjective):
            return FirthSteps(objective)
        held, separation = np.flatnonzero(self.objective.free & ~objective.free), self.found.separation
        # The estimate's Hessian is a good start, unless some coefficient can still run off and lose its curvature.
        is_bounded = not separation or (separation.directions.shape[1] == 1 and separation.infinite[held].any())
        return Cholesky(objective, solve=self.inverse.holding(held) if is_bounded else None)

    def _settled(
        self, objective: Objective, starts: list[Array], good_start: float = -np.inf, enough: float = 1e-9
    ) -> Point:
        """Minimise from the best of the starts, or from the first whose loss is below `good_start`."""
        point = objective.evaluate(starts[0])
        for start in starts[1:]:
            if point.loss < good_start:
                break
            other = objective.evaluate(start)
            point = point if point.loss <= other.loss else other
        if np.isfinite(point.loss):
            point, last_step = settle(
                objective, self._quadratic(objective), point, enough + 1e-15 * abs(point.loss), 500
            )
            if last_step is not None:
                return point
        raise ConvergenceError("A fit with some coefficients held did not converge. Remove or merge sparse columns.")
