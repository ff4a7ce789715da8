"""The covariance of the estimates, in the user's columns."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.inverse import Inverse
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.statistics import root_mean_squares
from logitkit.engine.solvers.cholesky import exact_inverse

from .estimate import Estimate

#: The whole covariance is kept up to this many numbers (1,000 columns), and past it the errors alone.
MAX_CELLS = 1001**2


class Covariance(NamedTuple):
    """The matrix `root @ root.T + diag(diagonal)`; or, if it is not `whole`, one with the same diagonal.

    In this form a factor with many levels costs little, and x'Vx keeps its digits when columns nearly cancel.
    """

    root: Array
    diagonal: Array
    whole: bool
    #: Whether a sum of sandwiches had a negative variance in some direction, which was set to 0.
    is_repaired: bool = False

    @property
    def standard_errors(self) -> Array:
        return np.sqrt(np.maximum(np.vecdot(self.root, self.root) + self.diagonal, 0))


class Robust(NamedTuple):
    """How a sandwich is made. `n_clusters` is 0 for none, and the smaller count for two ways."""

    hc3: bool
    n_clusters: int
    #: Each part's multiplier, by what the rows' scores are first summed in: one of `GROUPINGS`, or "row".
    parts: dict[str, float]
    #: A survey's degrees of freedom.
    df: int | None = None


def with_inverse_hessian(estimate: Estimate) -> tuple[Estimate, Inverse]:
    """The inverse of X'WX and any prior at the estimate, and the estimate after the Newton step that comes free."""
    point = estimate.objective.evaluate(estimate.result.theta)
    if isinstance(estimate.objective, FirthObjective):
        return estimate, estimate.objective.inverse(point.at)
    inverse = exact_inverse(estimate.objective, point.at)
    step = -inverse.solve(point.gradient)
    return estimate.moved_to(point.theta + step) if _is_harmless(estimate.objective, point, step) else estimate, inverse


def _is_harmless(objective: Objective, point: Point, step: Array) -> bool:
    """Where a maximum is flat to rounding, the step is noise of any length. Only a long one needs a pass."""
    is_short = np.abs(step) @ root_mean_squares(objective) < 1e-3
    return bool(is_short or objective.loss(point.theta + step) <= point.loss)


def covariance(estimate: Estimate, inverse: Inverse, robust: Robust | None = None) -> Covariance:
    objective, theta = estimate.objective, estimate.result.theta
    root, diagonal = inverse.square_root()
    # The diagonal part cannot correlate, as identical columns do, and as all do in a sandwich.
    fold_all = robust is not None and objective.size**2 <= MAX_CELLS
    shared = [group[0] for group in estimate.groups]
    folded = [column for column in (range(objective.size) if fold_all else shared) if diagonal[column]]
    if folded:
        extra = np.zeros((objective.size, len(folded)))
        extra[folded, np.arange(len(folded))] = np.sqrt(diagonal[folded])
        root, diagonal[folded] = np.hstack([root, extra]), 0
    whole = root.size <= MAX_CELLS and not (robust and diagonal.any())
    is_repaired = False
    if robust:
        from .robust import meat_of, sandwich

        root, diagonal, is_repaired = sandwich(root, diagonal, meat_of(objective, theta, root, diagonal, robust))
    return Covariance(estimate.for_user(root), objective.layout.in_user_order(diagonal), whole, is_repaired)
