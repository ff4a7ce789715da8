"""The covariance of the estimates, in the user's columns."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..objective.inverse import Inverse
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


def with_inverse_hessian(estimate: Estimate) -> tuple[Estimate, Inverse]:
    """The exact Hessian's inverse at the estimate, and the estimate after the Newton step that then comes free."""
    point = estimate.objective.evaluate(estimate.result.theta)
    inverse = exact_inverse(estimate.objective, point.at)
    return estimate.moved_to(point.theta - inverse.solve(point.gradient)), inverse


def model_covariance(estimate: Estimate, inverse: Inverse) -> Covariance:
    objective = estimate.objective
    root, diagonal = inverse.square_root()
    # A column that is shared among copies correlates with them, which the diagonal part cannot express.
    shared = [column for column in set(estimate.copies.values()) if diagonal[column]]
    if shared:
        extra = np.zeros((objective.size, len(shared)))
        extra[shared, np.arange(len(shared))] = np.sqrt(diagonal[shared])
        root, diagonal[shared] = np.hstack([root, extra]), 0
    return Covariance(estimate.for_user(root), objective.in_user_order(diagonal))
