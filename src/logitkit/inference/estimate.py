"""The default estimate: the optimum if there is one, and otherwise the nearest sensible thing, with the reason."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..objective.objective import Objective
from ..objective.statistics import PRIOR_SD, column_statistics
from ..solvers.driver import Result, Status
from ..solvers.exact import Accuracy, converged, minimize

if TYPE_CHECKING:
    from .separation import Separation


@dataclass(frozen=True)
class Estimate:
    """Coefficients are numbered as in the objective."""

    #: What was minimised: dependent columns are fixed at zero, and separated ones carry their prior.
    objective: Objective
    result: Result
    redundant: list[int] = field(default_factory=list)
    #: For each column that repeats another, the one that carries the whole coefficient.
    copies: dict[int, int] = field(default_factory=dict)
    separation: "Separation | None" = None

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.objective.free))

    @property
    def groups(self) -> list[list[int]]:
        """The sets of identical columns."""
        members: dict[int, list[int]] = {}
        for copy, original in self.copies.items():
            members.setdefault(original, [original]).append(copy)
        return list(members.values())

    @property
    def unbounded(self) -> Array:
        """The coefficients that can run to infinity, where the intercept is that of the uncentred columns."""
        if self.separation is None:
            return np.empty(0, int)
        infinite, directions = self.separation.infinite.copy(), self.separation.directions
        width = self.objective.width
        to_intercepts = np.kron(np.append(1, -self.objective.center[width::width]), np.eye(width))
        moves, sizes = np.abs(to_intercepts @ directions), np.abs(to_intercepts) @ abs(directions)
        infinite[:width] = (moves > 1e-7 * sizes).any(axis=1)
        for group in self.groups:
            infinite[group] = infinite[group[0]]
        return np.flatnonzero(infinite)

    def moved_to(self, theta: Array) -> "Estimate":
        return replace(self, result=self.result._replace(last=self.result.last._replace(theta=theta)))

    def for_user(self, theta: Array) -> Array:
        """Coefficients of the user's own columns, where identical columns share theirs equally."""
        shared = theta.copy() if self.copies else theta
        for group in self.groups:
            shared[group] = theta[group[0]] / len(group)
        return self.objective.uncentered(shared)

    def user_estimates(self, centered: bool = False) -> Array:
        """Of shape (coefficients,), or (columns, classes). If `centered`, what no penalty holds sums to 0 by class."""
        objective, estimates = self.objective, self.for_user(self.result.theta) + 0.0
        if objective.width == 1:
            return estimates
        estimates = estimates.reshape(-1, objective.width)
        if centered:
            loose = ~objective.free[:: objective.width]
            if objective.kinks:
                loose &= ~objective.kinks.bounded[objective.width - 1 :: objective.width]
            rows = np.append(0, objective.order[:: objective.width][loose] // objective.width)
            estimates[rows] -= estimates[rows].mean(axis=1, keepdims=True)
        return estimates


def estimate(objective: Objective, accuracy: Accuracy, start: Array | None = None) -> Estimate:
    if objective.ridge.any():
        return Estimate(objective, converged(minimize(objective, accuracy, start)))
    found = Estimate(objective, minimize(objective, accuracy, start, watch=True))
    if found.result.status is Status.SINGULAR:
        found = _without_dependence(found, accuracy)
    if found.result.status is Status.CONVERGED:
        return found
    return _settle_separation(found, accuracy)


def _continued(earlier: Result, later: Result) -> Result:
    return later._replace(losses=earlier.losses[:-1] + later.losses)


def _without_dependence(found: Estimate, accuracy: Accuracy) -> Estimate:
    from .dependence import find_dependence

    dependence = find_dependence(found.objective)
    if not dependence.dropped.size:
        return found
    objective = found.objective.fixing(dependence.dropped)
    result = minimize(objective, accuracy, dependence.removed_from(found.result.theta), watch=True)
    copies = dependence.copies(objective.center, objective.width)
    redundant = [column for column in dependence.dropped.tolist() if column not in copies]
    return Estimate(objective, _continued(found.result, result), redundant, copies)


def _settle_separation(found: Estimate, accuracy: Accuracy) -> Estimate:
    from .separation import find_separation

    objective = replace(found.objective, is_independent=True)
    separation = find_separation(objective, found.result, accuracy)
    if not separation.infinite.any():
        # The maximum is merely large, or an outlier held Newton's method back. Go on from the better point.
        start = min(found.result.theta, separation.start, key=lambda theta: objective.evaluate(theta).loss)
        result = _continued(found.result, converged(minimize(objective, accuracy, start)))
        return replace(found, objective=objective, result=result)
    shrunk = replace(objective, ridge=weak_prior(objective, separation.infinite))
    start = min(shrunk.null_start(), separation.start, key=lambda theta: shrunk.evaluate(theta).loss)
    return replace(found, objective=shrunk, result=converged(minimize(shrunk, accuracy, start)), separation=separation)


def weak_prior(objective: Objective, infinite: Array) -> Array:
    prior = np.where(infinite, (column_statistics(objective).natural_unit / PRIOR_SD) ** 2, 0)
    prior[: objective.width] = 0
    return prior
