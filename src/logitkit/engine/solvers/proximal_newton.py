"""Newton steps under a lasso or bounds, found by iteration where there are too many columns to factorise."""

from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Certificate, Objective, Point
from logitkit.engine.objective.statistics import largest_values

from . import active_set, cholesky
from .centering import Centering
from .newton import Step, hides_gain

#: By itself, one coefficient's step moves no linear predictor by more than this. A rare column would otherwise
#: overshoot to where its rows have no curvature left.
_LARGEST_MOVE = 3.0
#: A fit at one penalty that takes more steps than this is slow, however cheap they are.
_MANY_STEPS = 50


class QuadraticModel(NamedTuple):
    """The quadratic model at a point, in centred coordinates."""

    point: Point
    centering: Centering
    gradient: Array
    #: What is added to the diagonal of the loss's Hessian, and the sum.
    ridge: Array
    curvature: Array
    #: One over the curvature, or 0 for a coefficient that cannot move.
    step_sizes: Array


class Inner(Protocol):
    #: Each coefficient's greatest effect on a linear predictor.
    largest: Array

    def measure(self, objective: Objective, point: Point) -> tuple[Array, Array]:
        """As `hessian_edges`. They may be 0 for a coefficient that is far from leaving zero."""

    def solve(self, objective: Objective, model: QuadraticModel, enough: float) -> tuple[Array, float, float]:
        """Get the violation under `enough`. Returns the coefficients, the model's fall, and the entries read."""


class InexactProximalNewton:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective, inner: Inner) -> None:
        self._inner, self._may_factorise = inner, objective.size**2 <= cholesky.MAX_CELLS / 4
        self.exact = not self._may_factorise  # So that a failed step is taken again from the Hessian.
        self._factorised: active_set.ActiveSet | None = None
        #: How many times the violation the model has been seen to fall. Correlated columns make it large.
        self._amplification = 3.0
        #: The size of each column's values that the limit on a move is reckoned by.
        self._sizes = inner.largest.copy()
        self.retarget(objective)

    def retarget(self, objective: Objective) -> None:
        """Go on with another penalty on the same data."""
        self._objective, self._spent, self._n_steps = objective, 0.0, 0
        self._centering: Centering | None = None
        if self._factorised:
            self._factorised.retarget(objective)

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective = self._objective
        is_slow = refresh or self._n_steps > _MANY_STEPS or self._spent > 10 * active_set.step_cost(objective)
        if not self._factorised and is_slow and self._may_factorise:
            self._factorised = active_set.ActiveSet(objective)
        if self._factorised:
            step = self._factorised.step(point, goal, refresh)
            self.exact = self._factorised.exact
            return step
        # The last step's curvature is good enough to see that no other is needed.
        if self._centering is None or not self._is_done(point, self._centering, goal):
            self._centering = Centering.of(objective, *self._inner.measure(objective, point))
            if not self._is_done(point, self._centering, goal):
                return self._step(point, self._centering, goal)
        return Step(np.zeros(objective.size), 0.0, self._gap)

    def _is_done(self, point: Point, centering: Centering, goal: float) -> bool:
        """Estimate the gap from what the coefficients would gain if each moved alone."""
        objective = self._objective
        assert objective.nonsmooth
        violation = objective.nonsmooth.violation(point.theta, centering.gradient(point.gradient)) * objective.free
        # No coefficient gains more than the whole loss.
        moves = violation / np.maximum(centering.spread + objective.ridge, violation**2 / point.loss + 1e-300)
        self._violation, self._gap = violation, self._amplification * float(violation @ moves)
        if self._gap <= goal and hides_gain(objective, point, centering.step(moves), self._inner.largest):
            self._gap = np.inf
        return self._gap <= goal

    def _step(self, point: Point, centering: Centering, goal: float) -> Step:
        objective, violation = self._objective, self._violation
        damping = np.abs(violation) * self._sizes / _LARGEST_MOVE
        curvature = centering.spread + objective.ridge + damping
        sizes = np.divide(objective.free, curvature, out=np.zeros(objective.size), where=curvature > 0)
        model = QuadraticModel(
            point, centering, centering.gradient(point.gradient), objective.ridge + damping, curvature, sizes
        )
        size = max(float(violation**2 @ sizes) / 2, 1e-300)
        gap = 2 * self._amplification * size
        # Solve as far as the quadratic model can be trusted, and never far beyond what the goal needs.
        enough = size * max(min(0.01, gap / point.loss), 1e-7, min(0.2 * goal / gap, 0.2))
        theta, decrease, work = self._inner.solve(objective, model, enough)
        self._spent, self._n_steps = self._spent + work, self._n_steps + 1
        self._amplification = max(self._amplification, decrease / size)
        # A column that the limit keeps holding back has its large values in rows that are already well predicted.
        self._sizes[damping > 0.8 * curvature] /= 4
        return Step(theta - point.theta, max(decrease, 0.0), self._gap)

    def certify(self, point: Point) -> Certificate:
        return self._factorised.certify(point) if self._factorised else Certificate(self._gap, 0)


_MAX_PRODUCTS = 3000


class ProximalGradient:
    def __init__(self, objective: Objective) -> None:
        self.largest = largest_values(objective)
        self._stiffness = 2.0

    def measure(self, objective: Objective, point: Point) -> tuple[Array, Array]:
        return objective.hessian_edges(point.at)

    def solve(self, objective: Objective, model: QuadraticModel, enough: float) -> tuple[Array, float, float]:
        nonsmooth = objective.nonsmooth
        sizes = model.step_sizes
        start = model.point.theta
        centering = model.centering
        assert nonsmooth
        theta, gradient = ahead, ahead_gradient = start, model.gradient
        run = count = 0
        while count < _MAX_PRODUCTS and (not count or nonsmooth.violation(theta, gradient) ** 2 @ sizes / 2 > enough):
            following = nonsmooth.nearest(ahead - sizes / self._stiffness * ahead_gradient, sizes / self._stiffness)
            product = objective.hessian_times(model.point.at, centering.step(following - start))
            following_gradient = model.gradient + centering.gradient(product) + model.ridge * (following - start)
            move, count = following - ahead, count + 1
            if move @ (following_gradient - ahead_gradient) > self._stiffness * (move**2 @ model.curvature):
                self._stiffness *= 2
                continue
            run = 0 if (move * model.curvature) @ (following - theta) < 0 else run + 1  # Start afresh after a rise.
            ahead = following + run / (run + 3) * (following - theta)
            ahead_gradient = following_gradient + run / (run + 3) * (following_gradient - gradient)
            theta, gradient, self._stiffness = following, following_gradient, 0.97 * self._stiffness
        rise = (theta - start) @ (model.gradient + gradient) / 2 + nonsmooth.lasso @ (np.abs(theta) - np.abs(start))
        return start + centering.step(theta - start), -float(rise), count * objective.pass_cost
