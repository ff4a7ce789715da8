"""Fits under a penalty or bounds. Columns that neither holds can still be dependent, or separate the classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.inverse import OVERFLOW
from logitkit.engine.objective.nonsmooth import NonsmoothPenalty
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Accuracy, Iterate, Status
from logitkit.engine.solvers.minimize import NotFiniteError, finite_point
from logitkit.engine.solvers.path import follow

from .estimate import Estimate, at_rest, estimate
from .terms import Terms

if TYPE_CHECKING:
    from .separation import Separation


class Shape(NamedTuple):
    """By coefficient: the penalty on `abs(theta)` and on `theta**2 / 2` that alpha = 1 gives, and the bounds."""

    lasso: Array
    ridge: Array
    bounds: tuple[Array, Array] | None = None


class PenaltyPath:
    """The objectives that differ only by alpha."""

    def __init__(self, objective: Objective, shape: Shape, accuracy: Accuracy, terms: Terms) -> None:
        self._accuracy, self._terms, self._nonsmooth = accuracy, terms, None
        if shape.bounds or shape.lasso.any():
            if not np.isfinite(objective.source.moments).all():
                raise NotFiniteError(OVERFLOW)
            unbounded = np.full(objective.size, np.inf)
            self._nonsmooth = NonsmoothPenalty(shape.lasso, *(shape.bounds or (-unbounded, unbounded)))
        self._penalized = (shape.lasso > 0) | (shape.ridge > 0)
        self._has_reference = objective.n_outputs == 1 or not self._penalized.any()
        self._found = self._settle_unpenalized(objective)
        self._finite: Callable[[Estimate], Estimate] = lambda found: found
        if self._found.separation:
            self._set_aside(self._found.separation)
        if self._nonsmooth:  # A reference class or a dropped column stays at zero, whatever its bounds.
            free = self._found.objective.free
            self._nonsmooth = NonsmoothPenalty(
                shape.lasso, *(np.where(free, bound, 0) for bound in self._nonsmooth[1:])
            )
        self.at = lru_cache(2)(partial(_at, self._found.objective, self._nonsmooth, shape.ridge))

    def estimates(self, alphas: Sequence[float], start: Array | None = None) -> Iterator[Estimate]:
        """`alphas` fall."""
        objective = self.at(alphas[0])
        if start is not None:
            start = objective.canonical(np.where(objective.free, start, 0))
        if self._nonsmooth:
            start = np.clip(
                self._found.result.theta if start is None else start, self._nonsmooth.lower, self._nonsmooth.upper
            )
        if objective.total_weight and objective.free.any():
            results = follow(self.at, alphas, start, self._accuracy)
        else:  # The free columns predict every row, so the others have nothing to add.
            theta = (
                np.clip(0.0, self._nonsmooth.lower, self._nonsmooth.upper)
                if self._nonsmooth
                else np.zeros(objective.size)
            )
            results = (at_rest(self.at(alpha), theta) for alpha in alphas)
        for alpha, result in zip(alphas, results):
            yield self._finite(replace(self._found, objective=self.at(alpha), result=result))

    def null_gradient(self) -> Array:
        """How strongly the loss pulls each penalised coefficient, within its bounds, while all of them are at rest."""
        objective, theta, nonsmooth = self.at(0), self._found.result.theta, self._nonsmooth
        if nonsmooth and nonsmooth.bounded.any() and objective.total_weight:
            held, theta = (
                objective.fixing(np.flatnonzero(self._penalized)),
                np.clip(theta, nonsmooth.lower, nonsmooth.upper),
            )
            theta = next(follow(lambda _: held, [0], theta, self._accuracy)).theta
        gradient = finite_point(objective, theta).gradient * self._penalized
        return np.abs(objective.nonsmooth.violation(theta, gradient) if objective.nonsmooth else gradient)

    def _settle_unpenalized(self, objective: Objective) -> Estimate:
        """The estimate with only the unpenalised columns, in the numbering of the whole objective."""
        n_outputs, theta = objective.n_outputs, objective.null_start()
        columns = np.flatnonzero(~self._penalized[::n_outputs])
        found = Estimate(objective, Iterate(theta, np.nan, np.nan, Status.CONVERGED))
        has_offset = any(objective.source.collect(lambda block: block.offset is not None)) if self._nonsmooth else False
        if columns.size == 1 and not (has_offset and objective.free[0]):
            return found
        kept = objective.layout.coefficients_of(columns)
        part = (objective if kept.size == objective.size else objective.restricted(columns)).with_reference()
        terms = self._terms.among(objective.layout.order[columns * n_outputs] // n_outputs)
        if self._nonsmooth and self._nonsmooth.bounded[kept].any():
            from .bounded import estimate_within

            own = estimate_within(part, self._nonsmooth.take(kept), self._accuracy, terms, self._has_reference)
        else:
            own = estimate(part, self._accuracy, terms=terms)
        free = objective.free.copy()
        free[kept[n_outputs:]], theta[kept] = own.whole.free[n_outputs:], own.result.theta
        if self._has_reference:
            free[:n_outputs] = own.whole.free[:n_outputs]
        elif self._nonsmooth:  # Bounds apply to each class's own coefficient, so none of those is held.
            free |= self._nonsmooth.bounded
        whole = replace(objective, free=free)
        dependence = own.dependence and own.dependence.among(columns, objective.size // n_outputs)
        return Estimate(whole, found.result, dependence, own.separation and own.separation.among(whole, kept))

    def _set_aside(self, separation: Separation) -> None:
        """Fit without the separated rows. A coefficient that can run to infinity can also run clear of its bound."""
        from .prior import Prior

        whole, bounds, n_outputs = separation.whole, None, separation.whole.n_outputs
        running = separation.infinite
        if not self._has_reference:  # The directions are relative to the first class.
            running = running.reshape(-1, n_outputs).any(axis=1).repeat(n_outputs)
            running[:n_outputs] = (separation.null_space.dropped < n_outputs).any()
        if nonsmooth := self._nonsmooth:
            lower, upper = np.full((2, whole.size), [[-np.inf], [np.inf]])
            bounds = NonsmoothPenalty(
                nonsmooth.lasso, np.where(running, nonsmooth.lower, lower), np.where(running, nonsmooth.upper, upper)
            )
            self._nonsmooth = NonsmoothPenalty(
                nonsmooth.lasso, np.where(running, lower, nonsmooth.lower), np.where(running, upper, nonsmooth.upper)
            )
        self._finite = Prior(self._found, self._terms, bounds).finite
        remaining = separation.remaining(whole)
        if not self._has_reference:
            remaining = remaining.fixing(np.flatnonzero(running[::n_outputs]) * n_outputs)
        theta = self._found.result.theta
        self._found = replace(self._found, objective=remaining).moved_to(np.where(remaining.free, theta, 0))


def _at(base: Objective, nonsmooth: NonsmoothPenalty | None, ridge: Array, alpha: float) -> Objective:
    nonsmooth = nonsmooth and nonsmooth._replace(lasso=alpha * nonsmooth.lasso)
    return replace(base, ridge=alpha * ridge if ridge.any() else base.ridge, nonsmooth=nonsmooth)
