"""The covariance of the estimates, in the user's columns."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..objective.objective import position
from ..solvers.cholesky import exact_inverse
from .estimate import Estimate


class Covariance(NamedTuple):
    """The matrix `root @ root.T + diag(diagonal)`.

    In this form a factor with many levels costs little, and x'Vx keeps its digits when columns nearly cancel.
    """

    root: Array
    diagonal: Array

    @property
    def standard_errors(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.root, self.root) + self.diagonal)


def model_covariance(estimate: Estimate) -> Covariance:
    """The inverse of the Hessian at the estimate."""
    objective = estimate.objective
    root, diagonal = exact_inverse(objective, position(estimate.result.theta)).square_root()
    # A column that is shared among copies correlates with them, which the diagonal part cannot express.
    shared = [column for column in set(estimate.copies.values()) if diagonal[column]]
    if shared:
        extra = np.zeros((objective.size, len(shared)))
        extra[shared, np.arange(len(shared))] = np.sqrt(diagonal[shared])
        root, diagonal[shared] = np.hstack([root, extra]), 0
    in_user_order = np.empty_like(diagonal)
    in_user_order[objective.order] = diagonal
    return Covariance(estimate.for_user(root), in_user_order)
