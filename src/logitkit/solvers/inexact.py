"""Newton steps under a lasso or bounds, found by iteration where there are too many columns to factorise."""

from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..objective.objective import Certificate, Objective, Point
from . import active_set, cholesky
from .centering import Centering
from .quadratic import Step

#: By itself, one coefficient's step moves no score by more than this. A rare column would otherwise overshoot to
#: where its rows have no curvature left.
_LARGEST_MOVE = 3.0


class Model(NamedTuple):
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
    #: Each coefficient's greatest effect on a score.
    largest: Array

    def measure(self, objective: Objective, point: Point) -> tuple[Array, Array]:
        """As `hessian_edges`. They may be 0 for a coefficient that is far from leaving zero."""

    def solve(self, objective: Objective, model: Model, enough: float) -> tuple[Array, float, float]:
        """Get the violation under `enough`. Returns the coefficients, the model's fall, and the entries read."""


class Inexact:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective, inner: Inner) -> None:
        self._inner, self._may_factorise = inner, objective.size**2 <= cholesky.MAX_CELLS / 4
        self.exact = not self._may_factorise  # So that a failed step is taken again from the Hessian.
        self._factorised: active_set.ActiveSet | None = None
        #: How many times the violation the model has been seen to fall. Correlated columns make it large.
        self._amplification = 3.0
        self.retarget(objective)

    def retarget(self, objective: Objective) -> None:
        """Go on with another penalty on the same data."""
        self._objective, self._spent = objective, 0.0
        self._centering: Centering | None = None
        if self._factorised:
            self._factorised.retarget(objective)

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective = self._objective
        is_slow = refresh or self._spent > 10 * active_set.step_cost(objective)
        if not self._factorised and is_slow and self._may_factorise:
            self._factorised = active_set.ActiveSet(objective)
        if self._factorised:
            step = self._factorised.step(point, goal, refresh)
            self.exact = self._factorised.exact
            return step
        # The last step's curvature is good enough to see that no other is needed.
        if self._centering is None or self._model(point, self._centering)[1] > goal:
            self._centering = Centering.of(objective, *self._inner.measure(objective, point))
        model, self._gap = self._model(point, self._centering)
        if self._gap <= goal:
            return Step(np.zeros(objective.size), 0.0, self._gap)
        size = self._gap / (2 * self._amplification)
        # Solve as far as the quadratic model can be trusted, and never far beyond what the goal needs.
        enough = size * max(min(0.01, self._gap / point.loss), 1e-7, 0.2 * goal / self._gap)
        theta, decrease, work = self._inner.solve(objective, model, enough)
        self._spent += work
        self._amplification = max(self._amplification, decrease / size)
        return Step(theta - point.theta, max(decrease, 0.0), self._gap)

    def _model(self, point: Point, centering: Centering) -> tuple[Model, float]:
        """And the gap to expect, from what the coefficients would gain if each moved alone."""
        objective, gradient = self._objective, centering.gradient(point.gradient)
        assert objective.kinks
        violation = objective.kinks.violation(point.theta, gradient)
        ridge = objective.ridge + np.abs(violation) * self._inner.largest / _LARGEST_MOVE
        curvature = centering.spread + ridge
        sizes = np.divide(objective.free, curvature, out=np.zeros(objective.size), where=curvature > 0)
        return Model(point, centering, gradient, ridge, curvature, sizes), self._amplification * float(
            violation**2 @ sizes
        )

    def certify(self, point: Point) -> Certificate:
        return self._factorised.certify(point) if self._factorised else Certificate(self._gap, 0)
