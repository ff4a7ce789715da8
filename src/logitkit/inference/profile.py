"""The profile likelihood, and its limits: where holding a coefficient costs a given amount of log-likelihood."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.inverse import Inverse
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.statistics import root_mean_squares
from logitkit.engine.solvers.cholesky import Cholesky, exact_inverse
from logitkit.engine.solvers.firth_steps import FirthSteps
from logitkit.engine.solvers.newton import Quadratic, settle
from logitkit.errors import ConvergenceError

from .estimate import Estimate
from .firth import better_maximum, firm_distance


class ProfileLikelihood:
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


#: In standard errors. A limit's own error is of the order of the last step's square.
_SHORT_STEP = 3e-4


class Profile:
    """Limits and tests for single coefficients, by their positions among the user's."""

    def __init__(self, found: Estimate, z: float, inverse: Inverse | None = None) -> None:
        """The limits lie where the loss has risen by `z**2 / 2`."""
        self._found, self._z, self._inverse = found, z, inverse
        self._separation = None if isinstance(found.objective, FirthObjective) else found.separation
        self._search = lru_cache(1)(self._search_for)
        self._places = np.argsort(found.objective.layout.order)
        self._groups = {member: group for group in found.groups for member in group}

    def limits(self, user_position: int) -> tuple[float, float]:
        """Identical columns share their limits as they do their coefficient, and a redundant one has none."""
        column, count = self._column(user_position)
        if not self._found.whole.free[column]:
            return np.nan, np.nan
        side = self._sides[column]
        lower, upper = (
            way * np.inf if side == way or np.isnan(side) else self._search(column).limit(column, way) / count
            for way in (-1, 1)
        )
        return lower, upper

    def chi_squared(self, user_position: int) -> float:
        """The likelihood ratio's statistic against 0."""
        column = self._column(user_position)[0]
        if np.isnan(self._sides[column]):
            return 0.0
        likelihood = self._search(column).likelihood
        return 2 * max(likelihood.at_zero(np.array([column])) - likelihood.best.loss, 0)

    def _column(self, user_position: int) -> tuple[int, int]:
        column = int(self._places[user_position])
        group = self._groups.get(column, [column])
        return group[0], len(group)

    @cached_property
    def _sides(self) -> Array:
        return self._separation.sides() if self._separation else np.zeros(self._places.size)

    def _search_for(self, column: int) -> _LimitSearch:
        """Rows that stay separated while a coefficient is held are at their limit, and need not be visited."""
        found, separation = self._found, self._separation
        if not (separation and separation.infinite[column]):
            return self._on_remaining
        objective, theta = found.whole, found.result.theta
        if still := separation.holding(column, theta):
            objective, theta = still.remaining(objective), still.null_space.removed_from(theta)
        return _LimitSearch(
            ProfileLikelihood(Estimate(objective, found.result).moved_to(theta), has_optimum=False), self._z
        )

    @cached_property
    def _on_remaining(self) -> _LimitSearch:
        return _LimitSearch(ProfileLikelihood(self._found, self._inverse), self._z)


class _LimitSearch:
    def __init__(self, likelihood: ProfileLikelihood, z: float) -> None:
        self.likelihood, self._z = likelihood, z

    def limit(self, column: int, side: int) -> float:
        likelihood, held = self.likelihood, np.array([column])
        toward = likelihood.inverse.columns(held)[:, 0]
        se = float(np.sqrt(toward[column]))
        theta = self._by_quadratic_model(toward * side / se) if likelihood.has_optimum else None
        if theta is not None:
            if not likelihood.may_branch(theta):
                return float(theta[column])
            if (point := likelihood.search(held, own := likelihood.objective.evaluate(theta))) is own:
                return float(theta[column])
            theta = point.theta
        se = min(se, self._largest_scale[column])
        value = likelihood.found.result.theta[column] + side * self._z * se * likelihood.has_optimum
        point = likelihood.held(held, np.array([value if theta is None else theta[column]]), theta)
        for _ in range(10):
            value, point = self._by_root_finding(column, side, se, point)
            other = likelihood.search(held, point)
            if other is point:
                break
            point = other
        return float(value)

    @cached_property
    def _largest_scale(self) -> Array:
        """Where only far-off rows decide a coefficient, its standard error is astronomical, and no guide to a step."""
        return 10 / np.maximum(root_mean_squares(self.likelihood.objective), 1e-150)

    def _by_quadratic_model(self, direction: Array) -> Array | None:
        """Seek the limit and the other coefficients at once, as Venzon and Moolgavkar do, with one Hessian.

        It takes a few passes where the likelihood is nearly quadratic, and otherwise gives `None`.
        """
        objective, best = self.likelihood.objective, self.likelihood.best
        theta = best.theta + self._z * direction
        if not isinstance(objective, FirthObjective):
            return self._iterate(objective.evaluate, theta, direction)
        # The penalty is dear, but bends far less than the likelihood, so its tangent serves for many passes.
        tangent_at, (value, slope) = best.theta, self.likelihood.best_penalty
        distance = self._z
        for _ in range(10):
            found = self._iterate(partial(_with_tangent, objective, tangent_at, value, slope), theta, direction)
            if found is None:
                return None
            value, new_slope = objective.penalty(position(found))
            change, theta = new_slope - slope, found
            bend = float(np.sqrt(change @ self.likelihood.inverse.solve(change)))
            tangent_at, slope, rate = found, new_slope, bend / distance
            distance = bend * (1 + self._z)  # At most so far does the new tangent move the answer.
            if not np.isfinite(value) or rate > 0.2:
                return None
            if rate * distance**2 < 1e-5:
                return self._iterate(partial(_with_tangent, objective, tangent_at, value, slope), theta, direction)
        return None

    def _iterate(self, evaluate: Callable[[Array], Point], theta: Array, direction: Array) -> Array | None:
        """`direction` is the step of one standard error that costs least."""
        target, last_length = self.likelihood.best.loss + self._z**2 / 2, np.inf
        for _ in range(30):
            point = evaluate(theta)
            newton_step = -self.likelihood.inverse.solve(point.gradient)
            decrement, slope = -float(point.gradient @ newton_step), float(point.gradient @ direction)
            if not (radicand := 2 * (target - point.loss) + decrement) > 0:
                return None
            reach = np.sqrt(radicand)
            theta = theta + newton_step + reach * direction
            length = np.sqrt(max(decrement - 2 * reach * slope + radicand, 0))
            if length < _SHORT_STEP and abs(point.loss - target) < 0.1:
                return theta
            if length > 0.6 * last_length:
                return None
            last_length = length
        return None

    def _by_root_finding(self, column: int, side: int, se: float, point: Point) -> tuple[float, Point]:
        """Newton's method on the root of the profile, kept inside a bracket, with a whole fit at each value."""
        likelihood, inside, outside, jump = self.likelihood, None, None, 2 * se
        for _ in range(100):
            value = float(point.theta[column])
            root, slope = np.sqrt(2 * max(point.loss - likelihood.best.loss, 0)), float(point.gradient[column])
            # A shrunk estimate may even lie beyond the other limit, where the profile slopes the other way.
            is_short = root < self._z or (slope * side < 0 and not likelihood.has_optimum)
            inside, outside, heading = (value, outside, side) if is_short else (inside, value, -side)
            step = (self._z - root) * root / slope if slope * side > 0 and root > 1e-3 else heading * np.inf
            if abs(root - self._z) < 1e-3 and np.isfinite(step):
                return value + step, point
            if likelihood.is_firth and is_short and outside is not None and (value + step - outside) * side > 0:
                # The value beyond may have been judged on a lesser maximum than this one.
                beyond = likelihood.held(np.array([column]), np.array([outside]), point.theta)
                if beyond.loss < likelihood.best.loss + self._z**2 / 2:
                    point, outside = beyond, None
                    continue
            if inside is None or outside is None:
                step, jump = heading * min(abs(step), jump), 2 * jump
            elif abs(inside - outside) < 1e-10 * abs(value):
                return value, point
            elif not abs(step) < 0.9 * abs(inside - outside):
                step = (inside + outside) / 2 - value
            point = likelihood.held(np.array([column]), np.array([value + step]), point.theta)
        raise ConvergenceError("A profile limit was not found. Remove or merge sparse columns.")


def _with_tangent(objective: Objective, tangent_at: Array, value: float, slope: Array, theta: Array) -> Point:
    plain = Objective.evaluate(objective, theta)
    return Point(plain.at, plain.loss + value + slope @ (theta - tangent_at), plain.gradient + slope * objective.free)
