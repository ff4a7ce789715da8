"""For many classes and few columns: the Hessian taken as the columns' Gram matrix times each class's curvature."""

import numpy as np
from scipy.linalg import eigh

from ..arrays import Array
from ..families.base import position
from ..objective.objective import Objective


class ClassPreconditioner:
    def __init__(self, objective: Objective) -> None:
        single = objective.on_columns()
        self._free, self._typical = single.free, objective.total_weight / objective.n_outputs
        gram, ridge = single.hessian(position(np.zeros(single.size))).whole(), np.diag(single.ridge)
        both = (gram - ridge) * (4 / objective.n_outputs) + ridge
        both[np.diag_indices(single.size)] *= 1 + 1e-10
        # In this basis both the data's curvature and the penalty's are diagonal, and their shares add up to 1.
        self._penalty_shares, self._basis = eigh(*(part[self._free][:, self._free] for part in (ridge, both)))

    @staticmethod
    def suits(objective: Objective) -> bool:
        source, free = objective.source, objective.free.reshape(-1, objective.n_outputs)
        if objective.n_outputs == 1 or (free != free[:, :1]).any():
            return False
        return source.gram_cost + source.n_columns**3 < 20 * objective.pass_cost

    def solve(self, residual: Array, class_curvature: Array) -> Array:
        """No step moves a column's coefficients together."""
        shares, by_column = self._penalty_shares.clip(0, 1)[:, None], residual.reshape(self._free.size, -1)
        scaling = 1 / ((1 - shares) * class_curvature / self._typical + shares + 1e-12)
        steps = self._basis.T @ by_column[self._free] * scaling
        steps -= scaling * (steps.sum(axis=1) / scaling.sum(axis=1))[:, None]
        result = np.zeros_like(by_column)
        result[self._free] = self._basis @ steps
        return result.ravel()
