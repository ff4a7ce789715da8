"""The maximum-likelihood estimate, or its limit under separation, with what the data leaves undetermined."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import DEFAULT_MAX_ITER, Accuracy, Iterate, Status
from logitkit.engine.solvers.minimize import converged, minimize

from .terms import Terms

if TYPE_CHECKING:
    from .dependence import Dependence
    from .separation import Separation

_PLAIN = Terms()


@dataclass(frozen=True)
class Estimate:
    """Coefficients are numbered as in the objective."""

    #: What was minimised. It lacks the separated rows, and holds the coefficients that the others do not determine.
    objective: Objective
    result: Iterate
    dependence: Dependence | None = None
    separation: Separation | None = None

    @property
    def whole(self) -> Objective:
        """The objective on all rows, which holds only the dependent columns."""
        return self.separation.whole if self.separation else self.objective

    @property
    def is_finished(self) -> bool:
        return self.result.status is not Status.EXHAUSTED

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.whole.free))

    @property
    def groups(self) -> list[list[int]]:
        """The sets of coefficients that belong to identical columns, each with the one that is fitted first."""
        n_outputs, groups = self.objective.n_outputs, self.dependence.groups if self.dependence else []
        return [[column * n_outputs + own for column in group] for group in groups for own in range(n_outputs)]

    @property
    def unbounded(self) -> Array:
        """The coefficients that can run to infinity, where the intercept is that of the uncentred columns."""
        if self.separation is None:
            return np.empty(0, int)
        infinite, directions = self.separation.infinite.copy(), self.separation.directions
        n_outputs = self.objective.n_outputs
        to_intercepts = np.kron(np.append(1, -self.objective.layout.center[n_outputs::n_outputs]), np.eye(n_outputs))
        moves, sizes = np.abs(to_intercepts @ directions), np.abs(to_intercepts) @ abs(directions)
        infinite[:n_outputs] = (moves > 1e-7 * sizes).any(axis=1)
        for group in self.groups:
            infinite[group] = infinite[group[0]]
        return np.flatnonzero(infinite)

    def moved_to(self, theta: Array) -> Estimate:
        return replace(self, result=self.result._replace(theta=theta))

    def for_user(self, theta: Array) -> Array:
        """Coefficients of the user's own columns, where identical columns share theirs equally."""
        coef = self.objective.layout.uncentered(theta)
        for group in self.groups:
            places = self.objective.layout.order[group]
            coef[places] = coef[places[0]] / len(group)
        return coef

    def user_estimates(self, centered: bool = False) -> Array:
        """Of shape (coefficients,), or (columns, classes). If `centered`, what no penalty holds sums to 0 by class."""
        objective, estimates = self.objective, self.for_user(self.result.theta) + 0.0
        if objective.n_outputs == 1:
            return estimates
        estimates = estimates.reshape(-1, objective.n_outputs)
        if centered:
            loose = ~objective.free[:: objective.n_outputs]
            if objective.nonsmooth:
                loose &= ~objective.nonsmooth.bounded[objective.n_outputs - 1 :: objective.n_outputs]
            rows = np.append(0, objective.layout.order[:: objective.n_outputs][loose] // objective.n_outputs)
            estimates[rows] -= estimates[rows].mean(axis=1, keepdims=True)
        return estimates


def estimate(objective: Objective, accuracy: Accuracy, start: Array | None = None, terms: Terms = _PLAIN) -> Estimate:
    """Under separation the loss is the limit's, and the place along the separating directions is arbitrary."""
    found = Estimate(objective, minimize(objective, accuracy, start, watch=True))
    if found.result.status is Status.SINGULAR:
        found = _without_dependence(found, accuracy, terms)
    if accuracy.accepts(found.result.status):
        return found
    if accuracy.may_stop:  # Half a search for separation leaves nothing to hand back, so it runs to its end.
        accuracy = accuracy._replace(max_iter=max(accuracy.max_iter, DEFAULT_MAX_ITER), may_stop=False)
    return _settle_separation(found, accuracy)


def _continued(earlier: Iterate, later: Iterate) -> Iterate:
    return later._replace(losses=[*earlier.losses[:-1], *later.losses])


def _without_dependence(found: Estimate, accuracy: Accuracy, terms: Terms) -> Estimate:
    from .dependence import find_dependence

    dependence = find_dependence(found.objective, terms)
    null_space = dependence.null_space.by_class(found.objective.n_outputs)
    if not null_space.dropped.size:
        return found
    objective = found.objective.fixing(null_space.dropped)
    result = minimize(objective, accuracy, null_space.removed_from(found.result.theta), watch=True)
    return Estimate(objective, _continued(found.result, result), dependence)


def _settle_separation(found: Estimate, accuracy: Accuracy) -> Estimate:
    from .separation import find_separation

    objective = replace(found.objective, is_independent=True)
    separation, start = find_separation(objective, found.result, accuracy)
    if separation is None:
        # The maximum is merely large, or an outlier held Newton's method back. Go on from the better point.
        start = min(found.result.theta, start, key=lambda theta: objective.evaluate(theta).loss)
        result = _continued(found.result, converged(minimize(objective, accuracy, start)))
        return replace(found, objective=objective, result=result)
    remaining, start = separation.remaining(objective), separation.null_space.removed_from(start)
    result = converged(minimize(remaining, accuracy, start)) if remaining.free.any() else at_rest(remaining, start)
    return replace(found, objective=remaining, result=_continued(found.result, result), separation=separation)


def at_rest(objective: Objective, theta: Array) -> Iterate:
    """The result where there is nothing to fit."""
    loss = objective.loss(theta)
    return Iterate(theta, loss, 0.0, Status.CONVERGED, losses=[loss])


def null_loss(objective: Objective, has_offset: bool) -> float:
    """The summed loss with only the intercepts, if there are any, and the offset."""
    if not objective.free[objective.n_outputs - 1]:
        return objective.loss(np.zeros(objective.size))
    if not has_offset:
        return intercept_only_loss(objective.class_weights.tolist())
    null = objective.restricted(np.arange(1 + objective.layout.n_auxiliary))
    return converged(minimize(null, Accuracy())).loss


def intercept_only_loss(class_weights: list[float]) -> float:
    whole = sum(class_weights)
    return sum(total * math.log1p((whole - total) / total) for total in class_weights)
