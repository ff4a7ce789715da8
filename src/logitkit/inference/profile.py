"""Profile-likelihood limits: where holding a coefficient costs a given amount of log-likelihood."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ..arrays import Array
from ..errors import ConvergenceError
from ..objective.firth import FirthObjective
from ..objective.objective import Objective, Point, position
from .signs import SeparatingCone
from .surface import Surface

#: In standard errors. A limit's own error is of the order of the last step's square.
_SHORT_STEP = 3e-4


class Profile:
    def __init__(self, surface: Surface, z: float) -> None:
        """The limits lie where the loss has risen by `z**2 / 2`."""
        self._surface, self._z = surface, z
        self._cone = None if surface.has_optimum else SeparatingCone(surface.found)

    def limits(self, column: int) -> tuple[float, float]:
        return self._limit(column, -1), self._limit(column, 1)

    def limits_for_user(self, user_position: int) -> tuple[float, float]:
        """Identical columns share their limits as they do their coefficient, and a redundant one has none."""
        found = self._surface.found
        column = int(np.flatnonzero(found.objective.order == user_position)[0])
        group = next((group for group in found.groups if column in group), [column])
        if not found.objective.free[group[0]]:
            return np.nan, np.nan
        lower, upper = self.limits(group[0])
        return lower / len(group), upper / len(group)

    def _limit(self, column: int, side: int) -> float:
        if self._cone and self._cone.can_run(column, side):
            return side * np.inf
        surface, held = self._surface, np.array([column])
        toward = surface.inverse.columns(held)[:, 0]
        se = float(np.sqrt(toward[column]))
        theta = self._by_quadratic_model(toward * side / se) if surface.has_optimum else None
        if theta is not None and not surface.may_have_branches:
            return float(theta[column])
        se = min(se, self._largest_scale[column])
        value = surface.found.result.theta[column] + side * self._z * se * surface.has_optimum
        point = surface.held(held, np.array([value if theta is None else theta[column]]), theta)
        for _ in range(10):
            value, point = self._by_root_finding(column, side, se, point)
            other = surface.search(held, point)
            if other is point:
                break
            point = other
        return float(value)

    @cached_property
    def _largest_scale(self) -> Array:
        """Where only far-off rows decide a coefficient, its standard error is astronomical, and no guide to a step."""
        objective = self._surface.objective
        return 10 * np.sqrt(
            objective.total_weight / np.maximum(objective.source.moments[1].repeat(objective.width), 1e-300)
        )

    def _by_quadratic_model(self, direction: Array) -> Array | None:
        """Seek the limit and the other coefficients at once, as Venzon and Moolgavkar do, with one Hessian.

        It takes a few passes where the likelihood is nearly quadratic, and otherwise gives `None`.
        """
        objective, best = self._surface.objective, self._surface.best
        theta = best.theta + self._z * direction
        if not isinstance(objective, FirthObjective):
            return self._iterate(objective.evaluate, theta, direction)
        # The penalty is dear, but bends far less than the likelihood, so its tangent serves for many passes.
        tangent_at, (value, slope) = best.theta, self._surface.best_penalty
        distance = self._z
        for _ in range(10):
            found = self._iterate(partial(_with_tangent, objective, tangent_at, value, slope), theta, direction)
            if found is None:
                return None
            value, new_slope = objective.penalty(position(found))
            change, theta = new_slope - slope, found
            bend = float(np.sqrt(change @ self._surface.inverse.solve(change)))
            tangent_at, slope, rate = found, new_slope, bend / distance
            distance = bend * (1 + self._z)  # At most so far does the new tangent move the answer.
            if not np.isfinite(value) or rate > 0.2:
                return None
            if rate * distance**2 < 1e-5:
                return self._iterate(partial(_with_tangent, objective, tangent_at, value, slope), theta, direction)
        return None

    def _iterate(self, evaluate: Callable[[Array], Point], theta: Array, direction: Array) -> Array | None:
        """`direction` is the step of one standard error that costs least."""
        target, last_length = self._surface.best.loss + self._z**2 / 2, np.inf
        for _ in range(30):
            point = evaluate(theta)
            newton_step = -self._surface.inverse.solve(point.gradient)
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
        surface, inside, outside, jump = self._surface, None, None, 2 * se
        for _ in range(100):
            value = float(point.theta[column])
            root, slope = np.sqrt(2 * max(point.loss - surface.best.loss, 0)), float(point.gradient[column])
            # A shrunk estimate may even lie beyond the other limit, where the profile slopes the other way.
            is_short = root < self._z or (slope * side < 0 and not surface.has_optimum)
            inside, outside, heading = (value, outside, side) if is_short else (inside, value, -side)
            step = (self._z - root) * root / slope if slope * side > 0 and root > 1e-3 else heading * np.inf
            if abs(root - self._z) < 1e-3 and np.isfinite(step):
                return value + step, point
            if inside is None or outside is None:
                step, jump = heading * min(abs(step), jump), 2 * jump
            elif abs(inside - outside) < 1e-10 * abs(value):
                return value, point
            elif not abs(step) < 0.9 * abs(inside - outside):
                step = (inside + outside) / 2 - value
            point = surface.held(np.array([column]), np.array([value + step]), point.theta)
        raise ConvergenceError("A profile limit was not found. Remove or merge sparse columns.")


def _with_tangent(objective: Objective, tangent_at: Array, value: float, slope: Array, theta: Array) -> Point:
    plain = Objective.evaluate(objective, theta)
    return Point(plain.at, plain.loss + value + slope @ (theta - tangent_at), plain.gradient + slope * objective.free)
