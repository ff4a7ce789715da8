"""Fits under a penalty or bounds. Columns that neither holds can still be dependent, or separate the classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from ..objective.inverse import OVERFLOW
from ..objective.kinks import Kinks
from ..objective.objective import Objective
from ..solvers.driver import Iterate, Status
from ..solvers.exact import Accuracy, NotFiniteError, finite_point
from ..solvers.path import follow
from .estimate import Estimate, at_rest, estimate
from .terms import Terms

if TYPE_CHECKING:
    from .separation import Separation


class Shape(NamedTuple):
    """By coefficient: the penalty on `abs(theta)` and on `theta**2 / 2` that alpha = 1 gives, and the bounds."""

    lasso: Array
    ridge: Array
    bounds: tuple[Array, Array] | None = None


class Family:
    """The objectives that differ only by alpha."""

    def __init__(self, objective: Objective, shape: Shape, accuracy: Accuracy, terms: Terms) -> None:
        self._accuracy, self._terms, self._kinks = accuracy, terms, None
        if shape.bounds or shape.lasso.any():
            if not np.isfinite(objective.source.moments).all():
                raise NotFiniteError(OVERFLOW)
            unbounded = np.full(objective.size, np.inf)
            self._kinks = Kinks(shape.lasso, *(shape.bounds or (-unbounded, unbounded)))
        self._penalized = (shape.lasso > 0) | (shape.ridge > 0)
        self._has_reference = objective.n_outputs == 1 or not self._penalized.any()
        self._found = self._settle_unpenalized(objective)
        self._finite: Callable[[Estimate], Estimate] = lambda found: found
        if self._found.separation:
            self._set_aside(self._found.separation)
        if self._kinks:  # A reference class or a dropped column stays at zero, whatever its bounds.
            free = self._found.objective.free
            self._kinks = Kinks(shape.lasso, *(np.where(free, bound, 0) for bound in self._kinks[1:]))
        self.at = lru_cache(2)(partial(_at, self._found.objective, self._kinks, shape.ridge))

    def estimates(self, alphas: Sequence[float], start: Array | None = None) -> Iterator[Estimate]:
        """`alphas` fall."""
        objective = self.at(alphas[0])
        if start is not None:
            start = objective.canonical(np.where(objective.free, start, 0))
        if self._kinks:
            start = np.clip(self._found.result.theta if start is None else start, self._kinks.lower, self._kinks.upper)
        if objective.total_weight and objective.free.any():
            results = follow(self.at, alphas, start, self._accuracy)
        else:  # The free columns predict every row, so the others have nothing to add.
            theta = np.clip(0.0, self._kinks.lower, self._kinks.upper) if self._kinks else np.zeros(objective.size)
            results = (at_rest(self.at(alpha), theta) for alpha in alphas)
        for alpha, result in zip(alphas, results):
            yield self._finite(replace(self._found, objective=self.at(alpha), result=result))

    def null_gradient(self) -> Array:
        """How strongly the loss pulls each penalised coefficient, within its bounds, while all of them are at rest."""
        objective, theta, kinks = self.at(0), self._found.result.theta, self._kinks
        if kinks and kinks.bounded.any() and objective.total_weight:
            held, theta = objective.fixing(np.flatnonzero(self._penalized)), np.clip(theta, kinks.lower, kinks.upper)
            theta = next(follow(lambda _: held, [0], theta, self._accuracy)).theta
        gradient = finite_point(objective, theta).gradient * self._penalized
        return np.abs(objective.kinks.violation(theta, gradient) if objective.kinks else gradient)

    def _settle_unpenalized(self, objective: Objective) -> Estimate:
        """The estimate with only the unpenalised columns, in the numbering of the whole objective."""
        width, theta = objective.n_outputs, objective.null_start()
        columns = np.flatnonzero(~self._penalized[::width])
        found = Estimate(objective, Iterate(theta, np.nan, np.nan, Status.CONVERGED))
        has_offset = any(objective.source.collect(lambda block: block.offset is not None)) if self._kinks else False
        if columns.size == 1 and not (has_offset and objective.free[0]):
            return found
        kept = objective.layout.coefficients_of(columns)
        part = (objective if kept.size == objective.size else objective.restricted(columns)).with_reference()
        terms = self._terms.among(objective.layout.order[columns * width] // width)
        if self._kinks and self._kinks.bounded[kept].any():
            from .bounded import estimate_within

            own = estimate_within(part, self._kinks.take(kept), self._accuracy, terms, self._has_reference)
        else:
            own = estimate(part, self._accuracy, terms=terms)
        free = objective.free.copy()
        free[kept[width:]], theta[kept] = own.whole.free[width:], own.result.theta
        if self._has_reference:
            free[:width] = own.whole.free[:width]
        elif self._kinks:  # Bounds apply to each class's own coefficient, so none of those is held.
            free |= self._kinks.bounded
        whole = replace(objective, free=free)
        dependence = own.dependence and own.dependence.among(columns, objective.size // width)
        return Estimate(whole, found.result, dependence, own.separation and own.separation.among(whole, kept))

    def _set_aside(self, separation: "Separation") -> None:
        """Fit without the separated rows. A coefficient that can run to infinity can also run clear of its bound."""
        from .prior import Prior

        whole, bounds, width = separation.whole, None, separation.whole.n_outputs
        running = separation.infinite
        if not self._has_reference:  # The directions are relative to the first class.
            running = running.reshape(-1, width).any(axis=1).repeat(width)
            running[:width] = (separation.null_space.dropped < width).any()
        if kinks := self._kinks:
            lower, upper = np.full((2, whole.size), [[-np.inf], [np.inf]])
            bounds = Kinks(kinks.lasso, np.where(running, kinks.lower, lower), np.where(running, kinks.upper, upper))
            self._kinks = Kinks(
                kinks.lasso, np.where(running, lower, kinks.lower), np.where(running, upper, kinks.upper)
            )
        self._finite = Prior(self._found, self._terms, bounds).finite
        remaining = separation.remaining(whole)
        if not self._has_reference:
            remaining = remaining.fixing(np.flatnonzero(running[::width]) * width)
        theta = self._found.result.theta
        self._found = replace(self._found, objective=remaining).moved_to(np.where(remaining.free, theta, 0))


def _at(base: Objective, kinks: Kinks | None, ridge: Array, alpha: float) -> Objective:
    kinks = kinks and kinks._replace(lasso=alpha * kinks.lasso)
    return replace(base, ridge=alpha * ridge if ridge.any() else base.ridge, kinks=kinks)
