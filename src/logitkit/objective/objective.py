"""Value, gradient and curvature at given coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .. import likelihood
from ..arrays import Array
from ..source.base import Source
from ..source.block import Block
from . import block_terms
from .block_terms import Position, Sampling, new_key
from .inverse import Gram
from .kinks import Kinks


class Point(NamedTuple):
    """The objective's value at a position, and the gradient of all of it but the lasso."""

    at: Position
    loss: float
    gradient: Array

    @property
    def theta(self) -> Array:
        return self.at.theta


class Certificate(NamedTuple):
    """A proof of how near the optimum a point is. It holds if `move` is under a half."""

    gap: float
    move: float


def position(theta: Array) -> Position:
    return Position(theta, new_key())


@dataclass(frozen=True)
class Objective:
    """The summed log loss plus `sum(ridge * theta**2) / 2` and any lasso. Coefficients not `free` keep their values."""

    source: Source
    #: The engine's column j is the user's column `order[j]`, less `center[j]`. Both count the intercept as column 0.
    order: Array
    center: Array
    #: The summed weights of all rows, and of the events.
    total_weight: float
    event_weight: float
    ridge: Array
    free: Array
    #: Set where the Hessian will be sampled, so that the first pass can measure the rows' lengths on its way.
    norm_scale: Array | None = None
    kinks: Kinks | None = None
    #: Whether the free columns are known to differ by more than their own rounding, however the rows are weighted.
    is_independent: bool = False

    @property
    def width(self) -> int:
        """The coefficients of each column, which lie side by side. So many intercepts come first."""
        return 1

    @property
    def n_exclusive(self) -> int:
        return self.source.n_exclusive

    @property
    def pass_cost(self) -> float:
        return max(self.source.n_entries, 1)

    @property
    def gram_cost(self) -> float:
        return self.source.gram_cost

    @property
    def class_weights(self) -> Array:
        return np.array([self.total_weight - self.event_weight, self.event_weight])

    @property
    def size(self) -> int:
        return self.order.size

    def fixing(self, positions: Array) -> Self:
        free = self.free.copy()
        free[positions] = False
        return replace(self, free=free)

    def without_offset(self) -> Self:
        return replace(self, source=self.source.reweighted(lambda block: replace(block, offset=None)))

    def reweighted(self, weights_of: Callable[[Block], Array]) -> Self:
        """The objective on the same rows with other weights."""
        return self.on(self.source.reweighted(lambda block: replace(block, weights=weights_of(block))))

    def on(self, source: Source) -> Self:
        """The objective on other rows."""
        total, events = source.sum(lambda block: np.array([block.row_weights.sum(), block.row_weights @ block.labels]))
        return replace(self, source=source, total_weight=float(total), event_weight=float(events))

    def coefficients_of(self, columns: Array) -> Array:
        """The positions of these columns' coefficients, where the intercept is column 0."""
        return (columns[:, None] * self.width + np.arange(self.width)).ravel()

    def restricted(self, columns: Array) -> Self:
        """The objective on a copy of some columns: 0, for the intercept, and others in rising order."""
        kept, source = self.coefficients_of(columns), self.source.map_rows(lambda block: block.select(columns[1:] - 1))
        order = np.argsort(np.argsort(self.order[kept]))
        part = replace(self, source=source, order=order, center=self.center[kept], norm_scale=None)
        return part.penalized_as(self, kept)

    def penalized_as(self, whole: "Objective", kept: Array) -> Self:
        kinks = whole.kinks and whole.kinks.take(kept)
        return replace(self, ridge=whole.ridge[kept], free=whole.free[kept], kinks=kinks)

    def with_reference(self) -> Self:
        """With the first of several classes held at zero."""
        return self

    def referenced(self, coefficients: Array) -> Array:
        """The same probabilities, with the first of several classes at zero."""
        return coefficients

    def one_class(self) -> "Objective":
        """An objective with one coefficient for each column, for work on the columns alone."""
        return self

    def all_classes(self, single: "Objective") -> "Objective":
        """The inverse of `one_class`."""
        return single

    def as_two_classes(self) -> "Objective":
        """A binomial objective that has the same separating directions."""
        return self

    def moved(self, block: Block, direction: Array) -> Array:
        """Shape (rows, width): how far a direction moves each row's own class against each rival."""
        return np.abs(block.times(direction))[:, None]

    def setting_aside(self, block: Block, aside: Array) -> Block:
        """Without the contests that `aside` marks, in the shape that `moved` gives."""
        return replace(block, weights=block.row_weights * ~aside[:, 0])

    def canonical(self, theta: Array) -> Array:
        """Among coefficients that give the same probabilities, the ones that the penalty prefers."""
        return theta

    def class_values(self, block: Block, by_class: Array) -> tuple[Array, float, float]:
        """Each row's value as `base + slope * array`, given one for each class: the array, the base and the slope."""
        return block.labels, by_class[0], by_class[1] - by_class[0]

    def class_shares(self, block: Block) -> Array:
        """Shape (rows, classes): each row's weight in each class."""
        return block.row_weights[:, None] * np.column_stack([1 - block.labels, block.labels])

    def row_losses(self, scores: Array, labels: Array) -> Array:
        """From scores of shape (rows, width)."""
        return likelihood.row_losses(scores[:, 0], labels)

    def residuals(self, block: Block, scores: Array) -> tuple[Array, Array]:
        """From scores of shape (rows, width): the weighted residuals, and what `curvatures` needs."""
        curvature, compiled = np.empty(len(scores)), block.matrix.compiled
        residuals = likelihood.derivatives(scores[:, 0].copy(), block.labels, block.weights, curvature, compiled)[1]
        return residuals[:, None], curvature

    def curvatures(self, block: Block, kept: Array) -> Array:
        """Shape (rows, width, width)."""
        return kept[:, None, None]

    def null_start(self) -> Array:
        """The best intercept on its own, were there no offset."""
        theta = np.zeros(self.size)
        others = self.total_weight - self.event_weight
        if self.free[0] and self.event_weight > 0 and others > 0:
            theta[0] = np.log(self.event_weight / others)
        return theta

    def in_user_order(self, values: Array) -> Array:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def uncentered(self, theta: Array) -> Array:
        """Coefficients of the user's own columns, in the user's order. `theta` may hold several as columns."""
        coef = self.in_user_order(theta)
        coef[0] -= self.center @ theta
        return coef

    def centered(self, coef: Array) -> Array:
        """The inverse of `uncentered`."""
        theta = coef[self.order]
        theta[0] += self.center @ theta
        return theta

    def evaluate(self, theta: Array) -> Point:
        at = position(theta)
        sums = self._loss_and_gradient(at)
        loss = float(sums[0]) + self.penalty_of(theta) + 1e-300  # Never zero, so that gaps can be relative to it.
        return Point(at, loss, (sums[1:] + self.ridge * theta) * self.free)

    def _loss_and_gradient(self, at: Position) -> Array:
        return self.source.sum(partial(block_terms.loss_and_gradient, at=at, norm_scale=self.norm_scale))

    def penalty_of(self, theta: Array) -> float:
        return float(self.ridge * theta @ theta) / 2 + (float(self.kinks.lasso @ np.abs(theta)) if self.kinks else 0)

    def slope(self, point: Point, direction: Array) -> float:
        """How fast the objective rises on leaving the point in this direction."""
        return float(point.gradient @ direction) + (self.kinks.slope(point.theta, direction) if self.kinks else 0)

    def loss(self, theta: Array) -> float:
        """The value alone."""
        return float(self.source.sum(partial(block_terms.loss, theta=theta))[0]) + self.penalty_of(theta)

    def hessian(self, at: Position, sampling: Sampling | None = None, rough: bool = False) -> Gram:
        shape = self.size, self.size - self.source.n_exclusive + 1
        add = partial(block_terms.add_hessian, at=at, sampling=sampling, rough=rough)
        total = self.source.accumulate(add, partial(np.zeros, shape))
        return Gram(total[:, :-1], total[:, -1] + self.ridge)

    def hessian_edges(self, at: Position) -> tuple[Array, Array]:
        """The first row and the diagonal of the Hessian, without the penalty."""
        first_row, diagonal = self.source.sum(lambda block: block.moments(block_terms.curvature(block, at)))
        return first_row, diagonal

    def first_row(self, at: Position) -> Array:
        """As in `hessian_edges`, to single precision."""
        return self.hessian_times(at, np.eye(1, self.size, dtype=np.float32)[0]).astype(float)

    def hessian_times(self, at: Position, vector: Array) -> Array:
        """The Hessian, without the penalty, times a vector; in single precision if the vector is."""
        return self.source.sum(partial(block_terms.hessian_times, at=at, vector=vector))

    def hessian_in_basis(self, at: Position, vectors: Array) -> tuple[Array, Array]:
        """H V and V'H V."""
        stacked, shrinkage = self._hessian_in_basis(at, vectors), self.ridge[:, None] * vectors
        return stacked[: self.size] + shrinkage, stacked[self.size :] + vectors.T @ shrinkage

    def _hessian_in_basis(self, at: Position, vectors: Array) -> Array:
        return self.source.sum(partial(block_terms.hessian_in_basis, at=at, vectors=vectors))

    def certify(self, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array) -> Certificate:
        """Bound the distance from the minimum, given the Newton `step` at `at` under a sampled or older Hessian.

        The linearised residuals after that step cancel the gradient of all rows exactly. If none changes by as much
        as its row's curvature, they keep their signs, so they are a dual solution: the minimum exists, and the
        duality gap bounds the distance to it.
        """
        sums, moves = zip(*self._dual_terms(at=at, hessian_at=hessian_at, sampling=sampling, step=step))
        move = max(moves)
        gap = (sum(sums) / (1 - move) + self.ridge @ step**2) / 2 if move < 0.5 else np.inf
        return Certificate(gap, move)

    def _dual_terms(self, **given: Any) -> list[tuple[float, float]]:
        return self.source.collect(partial(block_terms.dual_terms, **given))

    def curvature_fall(self, earlier: Position, at: Position) -> float:
        """The greatest factor by which a row's curvature has fallen, and so a bound on that of the Hessian."""
        return max(self.source.collect(partial(block_terms.curvature_fall, earlier=earlier, at=at)))
