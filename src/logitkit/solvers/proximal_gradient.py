"""Accelerated proximal gradient steps on Newton's quadratic model.

It needs only Hessian products, so it serves any source and any number of classes.
"""

import numpy as np

from ..arrays import Array
from ..objective.objective import Objective, Point
from ..objective.statistics import largest_values
from .inexact import Model

_MAX_PRODUCTS = 3000


class ProximalGradient:
    def __init__(self, objective: Objective) -> None:
        self.largest = largest_values(objective)
        self._stiffness = 2.0

    def measure(self, objective: Objective, point: Point) -> tuple[Array, Array]:
        return objective.hessian_edges(point.at)

    def solve(self, objective: Objective, model: Model, enough: float) -> tuple[Array, float, float]:
        kinks = objective.kinks
        sizes = model.step_sizes
        start = model.point.theta
        centering = model.centering
        assert kinks
        theta, gradient = ahead, ahead_gradient = start, model.gradient
        run = count = 0
        while count < _MAX_PRODUCTS and (not count or kinks.violation(theta, gradient) ** 2 @ sizes / 2 > enough):
            following = kinks.nearest(ahead - sizes / self._stiffness * ahead_gradient, sizes / self._stiffness)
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
        rise = (theta - start) @ (model.gradient + gradient) / 2 + kinks.lasso @ (np.abs(theta) - np.abs(start))
        return start + centering.step(theta - start), -float(rise), count * objective.pass_cost
