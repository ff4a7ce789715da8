"""Newton steps under a lasso or bounds, found by iteration where there are too many columns to factorise."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..objective.objective import Certificate, Objective, Point
from . import active_set, cholesky
from .centering import Centering
from .quadratic import Step

#: Given a point and a violation to get under, returns coefficients, the model's fall, and the entries that it read.
Inner = Callable[[Objective, Point, Centering, float], tuple[Array, float, float]]

_MAX_PRODUCTS = 3000


class Inexact:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective, inner: Inner) -> None:
        self._inner, self.exact = inner, True
        self._factorised: active_set.ActiveSet | None = None
        #: How many times the violation the model has been seen to fall. Correlated columns make it large.
        self._amplification = 3.0
        self.retarget(objective)

    def retarget(self, objective: Objective) -> None:
        """Go on with another penalty on the same data."""
        self._objective, self._spent = objective, 0.0
        if self._factorised:
            self._factorised.retarget(objective)

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective = self._objective
        is_slow = refresh or self._spent > 10 * active_set.step_cost(objective)
        if not self._factorised and is_slow and objective.size**2 <= cholesky.MAX_CELLS / 4:
            self._factorised = active_set.ActiveSet(objective)
        if self._factorised:
            step = self._factorised.step(point, goal, refresh)
            self.exact = self._factorised.exact
            return step
        centering = Centering.of(objective, *objective.hessian_edges(point.at))
        size = violation_size(objective, point.theta, centering.gradient(point.gradient), centering)
        self._gap = 3 * self._amplification * size
        if self._gap <= goal:
            return Step(np.zeros(objective.size), 0.0, self._gap)
        # Solve loosely while the quadratic model is poor, and never far beyond what the goal needs.
        enough = max(size * min(0.03, 10 * np.sqrt(self._gap / point.loss)), size * 1e-5, 0.2 * size * goal / self._gap)
        theta, decrease, work = self._inner(objective, point, centering, enough)
        self._spent += work
        self._amplification = max(self._amplification, decrease / size)
        return Step(theta - point.theta, decrease, self._gap)

    def certify(self, point: Point) -> Certificate:
        return self._factorised.certify(point) if self._factorised else Certificate(self._gap, 0)


def step_sizes(objective: Objective, centering: Centering) -> Array:
    curvature = centering.spread + objective.ridge
    return np.divide(objective.free, curvature, out=np.zeros(objective.size), where=curvature > 0)


def violation_size(objective: Objective, theta: Array, gradient: Array, centering: Centering) -> float:
    """What the coefficients would gain in all if each moved alone. It is 0 exactly at the minimum."""
    assert objective.kinks
    return float(objective.kinks.violation(theta, gradient) ** 2 @ step_sizes(objective, centering)) / 2


def proximal_gradient(
    objective: Objective, point: Point, centering: Centering, enough: float
) -> tuple[Array, float, float]:
    """Accelerated, with restarts. It needs only Hessian products, so it serves any source and any number of classes."""
    kinks, sizes, first_gradient = objective.kinks, step_sizes(objective, centering), centering.gradient(point.gradient)
    assert kinks
    theta, gradient = ahead, ahead_gradient = point.theta, first_gradient
    stiffness, run = 2.0, 0
    for count in range(1, _MAX_PRODUCTS + 1):  # noqa: B007
        following = kinks.nearest(ahead - sizes / stiffness * ahead_gradient, sizes / stiffness)
        step, move = centering.step(following - point.theta), following - ahead
        following_gradient = first_gradient + centering.gradient(
            objective.hessian_times(point.at, step) + objective.ridge * step
        )
        scaled_move = np.divide(move, sizes, out=np.zeros(move.size), where=sizes > 0)
        if move @ (following_gradient - ahead_gradient) > stiffness * (move @ scaled_move):
            stiffness *= 2
            continue
        run = 0 if scaled_move @ (following - theta) < 0 else run + 1
        ahead = following + run / (run + 3) * (following - theta)
        ahead_gradient = following_gradient + run / (run + 3) * (following_gradient - gradient)
        theta, gradient, stiffness = following, following_gradient, 0.97 * stiffness
        if violation_size(objective, theta, gradient, centering) <= enough:
            break
    rise = (theta - point.theta) @ (first_gradient + gradient) / 2 + kinks.lasso @ (np.abs(theta) - np.abs(point.theta))
    return point.theta + centering.step(theta - point.theta), max(-float(rise), 0.0), count * objective.pass_cost
