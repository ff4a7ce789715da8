"""Coordinates in which the columns are centred at their means by curvature, so that the intercept stands apart."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective


class Centering(NamedTuple):
    #: By column, with 0 for the intercept.
    means: Array
    #: By coefficient: the Hessian's diagonal in these coordinates, without the penalty.
    spread: Array

    @classmethod
    def of(cls, objective: Objective, first_row: Array, diagonal: Array) -> Centering:
        """All classes share their values, so that no step moves a column's coefficients together."""
        n_outputs = objective.n_outputs
        if n_outputs > 1:
            first_row, diagonal = (part.reshape(-1, n_outputs).mean(axis=1) for part in (first_row, diagonal))
        free = objective.free.reshape(-1, n_outputs)  # Each class that has a free slope needs a free intercept.
        may_center = free[0, -1] and (n_outputs == 1 or not free[1:, ~free[0]].any())
        means = first_row * (may_center / max(first_row[0], 1e-300))
        means[0] = 0
        spread = np.maximum(diagonal - means * first_row, 0)
        return cls(means, spread if n_outputs == 1 else spread.repeat(n_outputs))

    def gradient(self, plain: Array, out: Array | None = None) -> Array:
        """From a gradient by the objective's own coefficients."""
        n_outputs = plain.size // self.means.size
        result = np.empty_like(plain) if out is None else out
        np.multiply(self.means, -plain[:n_outputs, None], out=result.reshape(-1, n_outputs).T)
        result += plain
        return result

    def step(self, centered: Array) -> Array:
        """Turn a step, in place, into one of the objective's own coefficients."""
        n_outputs = centered.size // self.means.size
        centered[:n_outputs] -= self.means @ (centered if n_outputs == 1 else centered.reshape(-1, n_outputs))
        return centered
