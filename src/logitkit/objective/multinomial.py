"""The objective for several classes. Each column has one coefficient for each class, side by side."""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .. import likelihood
from ..arrays import EMPTY, Array
from ..likelihood import against_own_class
from ..source.base import Source
from ..source.block import Block
from . import class_terms
from .block_terms import Position, Sampling
from .class_pairs import pair_rows
from .inverse import Gram
from .objective import Objective


@dataclass(frozen=True)
class MultinomialObjective(Objective):
    """Adding a number to all of a column's coefficients changes nothing, so class 0 is held or penalised."""

    #: The summed weight of each class.
    totals: Array = field(default_factory=lambda: EMPTY)

    @classmethod
    def of(cls, single: Objective, totals: Array) -> "MultinomialObjective":
        """With every class free."""
        width, parts = totals.size, {part.name: getattr(single, part.name) for part in fields(Objective)}
        parts |= {name: parts[name].repeat(width) for name in ("center", "ridge", "free")}
        return cls(**parts | {"order": (single.order[:, None] * width + np.arange(width)).ravel()}, totals=totals)

    @property
    def width(self) -> int:
        return self.totals.size

    @property
    def n_exclusive(self) -> int:
        return 0

    @property
    def pass_cost(self) -> float:
        return self.source.n_entries * (1.5 + self.width / 5) + 10 * self.source.n_rows * self.width

    @property
    def gram_cost(self) -> float:
        return self.width * (self.width - 1) / 2 * (self.source.gram_cost + 3e4)

    @property
    def class_weights(self) -> Array:
        return self.totals

    def on(self, source: Source) -> Self:
        width = self.width
        totals = source.sum(lambda block: np.bincount(block.labels, block.row_weights, width))
        return replace(self, source=source, total_weight=float(totals.sum()), totals=totals)

    def with_reference(self) -> Self:
        return self.fixing(np.arange(0, self.size, self.width))

    def referenced(self, coefficients: Array) -> Array:
        by_column = coefficients.reshape(-1, self.width)
        return (by_column - by_column[:, :1]).ravel()

    def one_class(self) -> Objective:
        last, source = slice(self.width - 1, None, self.width), self.source.map_rows(_without_events)
        order, center = self.order[last] // self.width, self.center[last]
        return Objective(source, order, center, self.total_weight, 0.0, self.ridge[last], self.free[last])

    def all_classes(self, single: Objective) -> Objective:
        return self.of(replace(single, source=single.source.map_rows(_with_classes)), self.totals)

    def as_two_classes(self) -> Objective:
        """Each row's own class must beat each other class. The reference's intercept, always 0, is the new one."""
        source, pairs = self.source.map(partial(pair_rows, width=self.width)), self.total_weight * (self.width - 1)
        return Objective(
            source, self.order, self.center, pairs, pairs, self.ridge, self.free, is_independent=self.is_independent
        )

    def moved(self, block: Block, direction: Array) -> Array:
        moves = block.times(direction.reshape(-1, self.width))
        return np.abs(against_own_class(moves, block.labels))

    def setting_aside(self, block: Block, aside: Array) -> Block:
        """A rival that is set aside gets so low a score that its probability is exactly 0."""
        has_rivals = np.count_nonzero(aside, axis=1) < self.width - 1
        return replace(block, weights=block.row_weights * has_rivals, offset=aside * -1e100)

    def canonical(self, theta: Array) -> Array:
        by_column, shifting = theta.reshape(-1, self.width), self._shifting()
        shift = by_column.mean(axis=1)
        if self.kinks:
            # A lasso alone wants a median. Between the middle two of an even number, a faint ridge would decide.
            lasso, ridge = self.kinks.lasso[:: self.width], self.ridge[:: self.width]
            middle = np.sort(by_column, axis=1)[:, [(self.width - 1) // 2, self.width // 2]]
            shift = np.where(lasso > 0, np.clip(shift, *middle.T) * (ridge == 0), shift)
        return (by_column - (shift * shifting)[:, None]).ravel()

    def _shifting(self) -> Array:
        """The columns whose coefficients may all move together."""
        movable = self.free & ~self.kinks.bounded if self.kinks else self.free
        return np.asarray(movable.reshape(-1, self.width).all(axis=1))

    def class_values(self, block: Block, by_class: Array) -> tuple[Array, float, float]:
        return by_class[block.labels], 0.0, 1.0

    def class_shares(self, block: Block) -> Array:
        return block.row_weights[:, None] * (block.labels[:, None] == np.arange(self.width))

    def row_losses(self, scores: Array, labels: Array) -> Array:
        return likelihood.row_losses(scores, labels)

    def residuals(self, block: Block, scores: Array) -> tuple[Array, Any]:
        shares, compiled = np.empty(scores.shape), block.matrix.compiled
        residuals = likelihood.class_derivatives(scores.copy(), block.labels, block.weights, shares, compiled)[1]
        return residuals, shares

    def curvatures(self, block: Block, kept: Array) -> Array:
        return (np.eye(self.width) - kept[:, None, :]) * (kept * block.row_weights[:, None])[..., None]

    def null_start(self) -> Array:
        theta = np.zeros(self.size)
        if self.free[self.width - 1] and self.totals.all():
            theta[: self.width] = np.log(self.totals / self.totals[0])
        return theta

    def uncentered(self, theta: Array) -> Array:
        coef = self.in_user_order(theta)
        coef[: self.width] -= self._at_center(theta)
        return coef

    def centered(self, coef: Array) -> Array:
        theta = coef[self.order]
        theta[: self.width] += self._at_center(theta)
        return theta

    def _at_center(self, theta: Array) -> Array:
        by_column = theta.reshape(self.size // self.width, self.width, *theta.shape[1:])
        return np.tensordot(self.center[:: self.width], by_column, 1)

    def _loss_and_gradient(self, at: Position) -> Array:
        return self.source.sum(partial(class_terms.loss_and_gradient, at=at))

    def loss(self, theta: Array) -> float:
        return self.evaluate(theta).loss

    def hessian(self, at: Position, sampling: Sampling | None = None, rough: bool = False) -> Gram:
        add = partial(class_terms.add_pair_grams, at=at, sampling=sampling, rough=rough)
        start = partial(class_terms.pair_totals, (self.source.n_columns, self.source.n_exclusive), self.width)
        hessian = class_terms.joined_pairs(self.source.accumulate(add, start), self.width)
        # No step moves a column's coefficients together, so curvature along that way only makes the Hessian regular.
        smooth = self._shifting() & (self.kinks is None or self.kinks.lasso[:: self.width] == 0)
        columns, whole = smooth.nonzero()[0], hessian.reshape(self.size, self.size)
        by_size = np.sort(whole.diagonal().reshape(-1, self.width)[columns])
        median = (by_size[:, (self.width - 1) // 2] + by_size[:, self.width // 2]) / 2
        hessian[columns, :, columns] += median[:, None, None] / self.width
        return Gram(whole, whole.diagonal() + self.ridge)

    def hessian_edges(self, at: Position) -> tuple[Array, Array]:
        """Each coefficient's entry beside its own class's intercept, and the diagonal.

        One pass serves all classes: a column's sum over them is exact, and is shared out as the intercepts' is.
        """
        sums = self.source.sum(partial(class_terms.hessian_edges, at=at))
        first_row, diagonal = np.outer(sums[: -self.width], sums[-self.width :] / max(sums[0], 1e-300)).reshape(2, -1)
        return first_row, diagonal

    def first_row(self, at: Position) -> Array:
        return self.hessian_edges(at)[0]

    def hessian_times(self, at: Position, vector: Array) -> Array:
        return self.source.sum(partial(class_terms.hessian_times, at=at, vector=vector))

    def _hessian_in_basis(self, at: Position, vectors: Array) -> Array:
        return self.source.sum(partial(class_terms.hessian_in_basis, at=at, vectors=vectors))

    def _dual_terms(self, **given: Any) -> list[tuple[float, float]]:
        return self.source.collect(partial(class_terms.dual_terms, **given))

    def curvature_fall(self, earlier: Position, at: Position) -> float:
        return max(self.source.collect(partial(class_terms.curvature_fall, earlier=earlier, at=at)))


def _without_events(block: Block) -> Block:
    labels, extras = np.zeros(block.labels.size, np.uint8), block.extras | {"class": block.labels}
    return replace(block, labels=labels, offset=None, extras=extras)


def _with_classes(block: Block) -> Block:
    return replace(block, labels=block.extras["class"])
