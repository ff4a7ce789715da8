"""The parts of an objective that are not smooth: a lasso and bounds."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array


class NonsmoothPenalty(NamedTuple):
    """Adds `sum(lasso * abs(theta))`, and keeps `theta` between `lower` and `upper`."""

    lasso: Array
    lower: Array
    upper: Array

    def take(self, positions: Array | slice) -> NonsmoothPenalty:
        return NonsmoothPenalty(*(part[positions] for part in self))

    @property
    def bounded(self) -> Array:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def slope(self, theta: Array, direction: Array) -> float:
        return float(self.lasso @ (np.sign(np.where(theta, theta, direction)) * direction))

    def violation(self, theta: Array, gradient: Array) -> Array:
        """The least subgradient: 0 exactly where no coefficient's own move would help."""
        rising = gradient + np.where(theta >= 0, self.lasso, -self.lasso)
        falling = gradient + np.where(theta > 0, self.lasso, -self.lasso)
        return np.minimum(rising, 0) * (theta < self.upper) + np.maximum(falling, 0) * (theta > self.lower)

    def resting(self, theta: Array) -> Array:
        return ((theta == 0) & (self.lasso > 0)) | (theta == self.lower) | (theta == self.upper)

    def nearest(self, target: Array, step_sizes: Array) -> Array:
        """The proximal map."""
        reach = self.lasso * step_sizes
        return np.clip(target - np.clip(target, -reach, reach), self.lower, self.upper)

    def snapped(self, theta: Array) -> Array:
        """A step to a bound can miss it by a rounding error."""
        if not self.bounded.any():
            return theta
        near = 1e-13 * np.abs(theta)
        return np.where(theta - self.lower <= near, self.lower, np.where(self.upper - theta <= near, self.upper, theta))
