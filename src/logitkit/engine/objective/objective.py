"""What a solver minimises: a family's loss, summed over a source's blocks, plus a penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Array, Layout
from logitkit.engine.families.base import Family, Position, Sampling, position
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.matrix.base import Gram
from logitkit.engine.matrix.dense import DenseMatrix, LargeDenseMatrix
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block

from .layout import ParameterLayout
from .nonsmooth import NonsmoothPenalty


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


@dataclass(frozen=True)
class Objective:
    """The summed loss plus `sum(ridge * theta**2) / 2` and any lasso. Coefficients not `free` keep their values."""

    source: Source
    family: Family
    layout: ParameterLayout
    #: The summed weights of each class, and of all.
    class_weights: Array
    total_weight: float
    ridge: Array
    free: Array
    #: Set where the Hessian will be sampled, so that the first pass can measure the rows' lengths on its way.
    norm_scale: Array | None = None
    nonsmooth: NonsmoothPenalty | None = None
    #: Whether the free columns are known to differ by more than their own rounding, however the rows are weighted.
    is_independent: bool = False

    @classmethod
    def unpenalized(
        cls, source: Source, family: Family, layout: ParameterLayout, class_weights: Array, intercept: bool = True
    ) -> Self:
        free = np.ones(layout.order.size, bool)
        free[: layout.n_outputs] = intercept
        return cls(source, family, layout, class_weights, float(class_weights.sum()), np.zeros(free.size), free)

    @property
    def size(self) -> int:
        return self.free.size

    @property
    def n_outputs(self) -> int:
        return self.layout.n_outputs

    @property
    def n_exclusive(self) -> int:
        return self.family.n_exclusive(self.source)

    @property
    def pass_cost(self) -> float:
        return self.family.pass_cost(self.source)

    @property
    def gram_cost(self) -> float:
        return self.family.gram_cost(self.source)

    def dense_binomial_rows(self) -> tuple[Layout, Block] | None:
        """Its rows, if it is just their binomial loss on dense columns in memory, with a ridge and no held slope."""
        is_plain = type(self) is Objective and self.family == BINOMIAL and not self.nonsmooth and self.free[1:].all()
        if is_plain and (rows := self.source.whole) and isinstance(rows.matrix, DenseMatrix):
            return (rows.matrix.as_layout(), rows) if LargeDenseMatrix.can_read(rows.matrix.values) else None
        return None

    # Related objectives.

    def fixing(self, positions: Array) -> Self:
        free = self.free.copy()
        free[positions] = False
        return replace(self, free=free)

    def with_reference(self) -> Self:
        """With the first of several outputs held at zero."""
        return self if self.n_outputs == 1 else self.fixing(np.arange(0, self.size, self.n_outputs))

    def without_offset(self) -> Self:
        return replace(self, source=self.source.reweighted(lambda block: replace(block, offset=None)))

    def reweighted(self, weights_of: Callable[[Block], Array]) -> Self:
        """On the same rows with other weights."""
        return self.on(self.source.reweighted(lambda block: replace(block, weights=weights_of(block))))

    def on(self, source: Source) -> Self:
        """On other rows."""
        totals = source.sum(self.family.class_totals)
        return replace(self, source=source, class_weights=totals, total_weight=float(totals.sum()))

    def restricted(self, columns: Array) -> Self:
        """On a copy of some columns: 0, for the intercept, and others in rising order."""
        kept, source = (
            self.layout.coefficients_of(columns),
            self.source.map_rows(lambda own: own.select(columns[1:] - 1)),
        )
        return replace(self, source=source, layout=self.layout.take(kept), norm_scale=None).penalized_as(self, kept)

    def penalized_as(self, whole: Objective, kept: Array) -> Self:
        nonsmooth = whole.nonsmooth and whole.nonsmooth.take(kept)
        return replace(self, ridge=whole.ridge[kept], free=whole.free[kept], nonsmooth=nonsmooth)

    def on_columns(self) -> Objective:
        """With one coefficient for each column, and a Hessian at zero that shows how the columns are related."""
        if not self.family.has_classes:
            return self
        last, totals = slice(self.n_outputs - 1, None, self.n_outputs), np.array([self.total_weight, 0])
        single = Objective.unpenalized(self.source.map_rows(_without_classes), BINOMIAL, self.layout.by_column, totals)
        single = replace(single, ridge=self.ridge[last], free=self.free[last])
        return single.fixing(np.arange(1, 1 + self.layout.n_auxiliary))

    def on_columns_of(self, single: Objective) -> Objective:
        """The inverse of `on_columns`."""
        if not self.family.has_classes:
            return single
        source = single.source.map_rows(lambda block: replace(block, labels=block.extras["class"]))
        ridge, free = (own.repeat(self.n_outputs) for own in (single.ridge, single.free))
        return replace(self, source=source, layout=single.layout.repeated(self.n_outputs), ridge=ridge, free=free)

    def contests(self) -> Objective:
        """A binomial objective that has the same separating directions."""
        if (source := self.family.contests(self.source)) is self.source:
            return self
        plain = replace(
            self, family=BINOMIAL, layout=self.layout._replace(n_outputs=1), norm_scale=None, nonsmooth=None
        )
        return plain.on(source)

    # Values and derivatives.

    def null_start(self) -> Array:
        """The best intercepts and auxiliary parameters on their own, were there no offset."""
        theta, leading = np.zeros(self.size), self.family.null_parameters(self.class_weights)
        theta[: leading.size] = leading
        return theta * self.free + 0.0

    def evaluate(self, theta: Array) -> Point:
        at = position(theta)
        sums = self.source.sum(partial(self.family.loss_and_gradient, at=at, norm_scale=self.norm_scale))
        return self.point_of(at, sums)

    def point_of(self, at: Position, sums: Array) -> Point:
        """From the rows' summed loss, followed by its gradient."""
        theta = at.theta
        loss = float(sums[0]) + self.penalty_of(theta) + 1e-300  # Never zero, so that gaps can be relative to it.
        return Point(at, loss, (sums[1:] + self.ridge * theta) * self.free)

    def evaluate_several(self, thetas: Array, origin: Array) -> tuple[Array, Array]:
        """For each line of `thetas`: its sums for `point_of`, and a bound on how far it moves a row from `origin`."""

        def combined(one: Array, other: Array) -> Array:
            return np.column_stack([one[:, :-1] + other[:, :-1], np.maximum(one[:, -1], other[:, -1])])

        lines = self.source.fold(partial(self.family.evaluate_several, thetas=np.vstack([thetas, origin])), combined)
        return lines[:-1, :-1], lines[:-1, -1]

    def penalty_of(self, theta: Array) -> float:
        return float(self.ridge * theta @ theta) / 2 + (
            float(self.nonsmooth.lasso @ np.abs(theta)) if self.nonsmooth else 0
        )

    def slope(self, point: Point, direction: Array) -> float:
        """How fast the objective rises on leaving the point in this direction."""
        return float(point.gradient @ direction) + (
            self.nonsmooth.slope(point.theta, direction) if self.nonsmooth else 0
        )

    def loss(self, theta: Array) -> float:
        """The value alone."""
        losses = self.source.sum(partial(self.family.losses, coefficients=theta.reshape(-1, self.n_outputs)))
        return float(losses[0]) + self.penalty_of(theta)

    def hessian(self, at: Position, sampling: Sampling | None = None, float32: bool = False) -> Gram:
        gram = self.family.hessian(self.source, at, sampling, float32)
        gram = self._curved_along_shifts(gram) if self.n_outputs > 1 else gram
        return Gram(gram.lower, gram.diagonal + self.ridge)

    def hessian_edges(self, at: Position) -> tuple[Array, Array]:
        """The first row and the diagonal of the Hessian, without the penalty."""
        first_row, diagonal = self.family.hessian_edges(self.source, at)
        return first_row, diagonal

    def first_row(self, at: Position) -> Array:
        """As in `hessian_edges`, to single precision."""
        if self.n_outputs > 1:
            return self.hessian_edges(at)[0]
        return self.hessian_times(at, np.eye(1, self.size, dtype=np.float32)[0]).astype(float)

    def hessian_times(self, at: Position, vector: Array) -> Array:
        """The Hessian, without the penalty, times a vector; in single precision if the vector is."""
        return self.source.sum(partial(self.family.hessian_times, at=at, vector=vector))

    def change_from(self, point: Point, move: Array) -> tuple[float, Array, Array]:
        """After a move: the rise in the objective, the gradient, and each output's summed curvature.

        The first two are good to the precision of `move`, as a share of their change.
        """
        sums = self.source.sum(partial(self.family.beyond_tangent, at=point.at, vector=move))
        shrinkage = self.ridge * move
        rise = float(sums[0] + (point.gradient + shrinkage / 2) @ move)
        return rise, (point.gradient + sums[1 : 1 + self.size] + shrinkage) * self.free, sums[1 + self.size :]

    def hessian_in_basis(self, at: Position, vectors: Array) -> tuple[Array, Array]:
        """H V and V'H V."""
        stacked = self.source.sum(partial(self.family.hessian_in_basis, at=at, vectors=vectors))
        shrinkage = self.ridge[:, None] * vectors
        return stacked[: self.size] + shrinkage, stacked[self.size :] + vectors.T @ shrinkage

    def certify(self, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array) -> Certificate:
        """Bound the distance from the minimum, given the Newton `step` at `at` under a sampled or older Hessian.

        The linearised residuals after that step cancel the gradient of all rows exactly. If none changes by as much
        as its row's curvature, they keep their signs, so they are a dual solution: the minimum exists, and the
        duality gap bounds the distance to it.
        """
        terms = partial(self.family.dual_terms, at=at, hessian_at=hessian_at, sampling=sampling, step=step)
        sums, moves = zip(*self.source.collect(terms))
        move = max(moves)
        gap = (sum(sums) / (1 - move) + self.ridge @ step**2) / 2 if move < 0.5 else np.inf
        return Certificate(gap, move)

    def curvature_fall(self, earlier: Position, at: Position) -> float:
        """The greatest factor by which a row's curvature has fallen, and so a bound on that of the Hessian."""
        return max(self.source.collect(partial(self.family.curvature_fall, earlier=earlier, at=at)))

    # With several outputs, adding a number to all of a column's coefficients changes no probability.

    def canonical(self, theta: Array) -> Array:
        """Among coefficients that give the same probabilities, the ones that the penalty prefers."""
        if (n_outputs := self.n_outputs) == 1:
            return theta
        by_column = theta.reshape(-1, n_outputs)
        shift = by_column.mean(axis=1)
        if self.nonsmooth:
            # A lasso alone wants a median. Between the middle two of an even number, a faint ridge would decide.
            middle = np.sort(by_column, axis=1)[:, [(n_outputs - 1) // 2, n_outputs // 2]]
            shift = np.where(
                self.nonsmooth.lasso[::n_outputs] > 0, np.clip(shift, *middle.T) * (self.ridge[::n_outputs] == 0), shift
            )
        return (by_column - (shift * self._shifting())[:, None]).ravel()

    def _shifting(self) -> Array:
        """The columns whose coefficients may all move together."""
        movable = self.free & ~self.nonsmooth.bounded if self.nonsmooth else self.free
        return np.asarray(movable.reshape(-1, self.n_outputs).all(axis=1))

    def _curved_along_shifts(self, gram: Gram) -> Gram:
        """No step moves a column's coefficients together, so curvature that way only makes the Hessian regular."""
        n_outputs = self.n_outputs
        columns = np.flatnonzero(self._shifting() & (self.nonsmooth is None or self.nonsmooth.lasso[::n_outputs] == 0))
        by_size = np.sort(gram.diagonal.reshape(-1, n_outputs)[columns])
        median = (by_size[:, (n_outputs - 1) // 2] + by_size[:, n_outputs // 2]) / 2
        gram.lower.reshape(-1, n_outputs, self.size // n_outputs, n_outputs)[columns, :, columns] += (
            median[:, None, None] / n_outputs
        )
        return Gram(gram.lower, gram.lower.diagonal())


def _without_classes(block: Block) -> Block:
    labels, extras = np.zeros(block.labels.size, np.uint8), block.extras | {"class": block.labels}
    return replace(block, labels=labels, offset=None, extras=extras)
