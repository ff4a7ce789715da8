"""Ordered grades with proportional odds (McCullagh 1980): logit P(grade > k) = eta - cut[k].

The first cut is 0, so the intercept stands for the first threshold. The auxiliary parameters are the gaps between the
cuts. With a = eta - cut[k - 1] and b = eta - cut[k], a row of grade k has the probability

    sigmoid(a) - sigmoid(b) = sigmoid(a) * sigmoid(-b) * (1 - exp(-gap[k])).

So its loss is that of two binomial rows, an event at its lower side and a non-event at its upper one, and a barrier
that depends on its gap alone. The lowest and the highest grade have one side each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from logitkit.arrays import Array, group_sums, namespace_of, on_host
from logitkit.engine.matrix.base import Matrix
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block

from .base import FAR, Derivatives, Family, Position, Sampling, refusing
from .binomial import BINOMIAL, probability, row_losses

_AT_ONE_CUT = "Fit two classes instead, with a target such as 'grade > 2'"


@dataclass(frozen=True)
class Ordinal(Family):
    title = "Ordinal logistic regression"
    has_classes = needs_intercept = can_sample = True
    refuses = (
        refusing(_AT_ONE_CUT, "firth", "trials", "an event", "predict_interval", "influence", "this plot")
        | refusing("Leave solver at 'auto'", "a descent method")
        | refusing("Use 'HC0' or 'HC1'", "cov='HC3'")
        | refusing("Choose one of the two", "multinomial")
        | refusing("Its thresholds are its intercepts, so leave that out", "intercept=False")
    )

    @property
    def n_auxiliary(self) -> int:
        return self.n_classes - 2

    def prepared(self, block: Block) -> Block:
        """The gaps get columns, which are 0 at the first cut."""
        steps = -np.tri(self.n_classes - 1, self.n_auxiliary, -1)
        return replace(block, matrix=AtCuts(block.matrix, steps, np.zeros((1, block.labels.size), np.intp)))

    def _sides(self, block: Block) -> Block:
        """The rows' lower sides, and then their upper ones. A side that is absent or set aside has no weight."""

        def make() -> Block:
            assert isinstance(block.matrix, AtCuts)
            cuts, offset = np.stack([block.labels - 1, block.labels]).astype(np.intp), block.offset
            counts = (cuts >= 0) & (cuts < self.n_classes - 1)
            if offset is not None:
                offset = np.broadcast_to(offset.T, cuts.shape)
                counts &= np.abs(offset) < FAR / 2
                offset = (offset * counts).ravel()
            labels, weights = (
                np.repeat(np.array([1, 0], np.uint8), block.labels.size),
                (counts * block.row_weights).ravel(),
            )
            matrix = block.matrix.at(cuts.clip(0, self.n_classes - 2))
            return Block(matrix, labels, weights, offset, 2 * block.first_row)

        return block.cached("sides", None, make)

    def _barrier(self, block: Block, theta: Array) -> tuple[float, Array, Array]:
        """Its value, and by coefficient its gradient and the diagonal of its Hessian."""
        assert isinstance(block.matrix, AtCuts)
        weights = block.cached("between", None, lambda: self.class_totals(replace(block, weights=self._between(block))))
        gaps, to_gaps = block.matrix.gaps(theta), block.matrix.to_gaps
        weights, gaps = weights[1:-1], np.where(weights[1:-1] > 0, gaps, 1)
        gradient, curvature = np.zeros((2, theta.size))
        if not (gaps > 0).all():
            return np.inf, gradient, curvature
        pull = _pull(gaps)
        own = slice(1, 1 + to_gaps.shape[1])
        gradient[own], curvature[own] = -(weights * pull) @ to_gaps, (weights * pull * (1 + pull)) @ to_gaps
        return float(weights @ np.log1p(pull)), gradient, curvature

    def _between(self, block: Block) -> Array:
        """The weights of the rows that have both sides."""
        return self._sides(block).row_weights.reshape(2, -1).min(axis=0)

    def derivatives(self, block: Block, eta: Array) -> Derivatives:
        """Of the sides, from their linear predictors."""
        return BINOMIAL.derivatives(self._sides(block), eta)

    def loss_and_gradient(self, block: Block, at: Position, norm_scale: Array | None = None) -> Array:
        value, gradient, _ = self._barrier(block, at.theta)
        return BINOMIAL.loss_and_gradient(self._sides(block), at) + np.append(value, gradient)

    def losses(self, block: Block, coefficients: Array) -> Array:
        barriers = [self._barrier(block, theta)[0] for theta in coefficients.T]
        return BINOMIAL.losses(self._sides(block), coefficients) + barriers

    def residuals(self, block: Block, coefficients: Array) -> Array:
        return np.add(*np.split(BINOMIAL.residuals(self._sides(block), coefficients), 2))

    def auxiliary_gradients(self, block: Block, theta: Array) -> Array:
        sides, between = self._sides(block), self._between(block)
        matrix = sides.matrix
        assert isinstance(matrix, AtCuts)
        residuals = BINOMIAL.residuals(sides, theta[:, None]).reshape(2, -1, 1)
        pulls = np.pad(_pull(np.maximum(matrix.gaps(theta), 1e-300))[:, None] * matrix.to_gaps, [(1, 1), (0, 0)])
        return (residuals * matrix.steps[matrix.cuts]).sum(axis=0) - between[:, None] * pulls[block.labels]

    def add_hessian(self, block: Block, total: Array, at: Position, sampling: Sampling | None, float32: bool) -> None:
        BINOMIAL.add_hessian(self._sides(block), total, at, sampling, float32)
        total[:, -1] += self._barrier(block, at.theta)[2]

    def hessian_times(self, block: Block, at: Position, vector: Array) -> Array:
        product = BINOMIAL.hessian_times(self._sides(block), at, vector)
        product += self._barrier(block, at.theta)[2] * vector
        return product

    def hessian_in_basis(self, block: Block, at: Position, vectors: Array) -> Array:
        weighted = self._barrier(block, at.theta)[2][:, None] * vectors
        return BINOMIAL.hessian_in_basis(self._sides(block), at, vectors) + np.vstack([weighted, vectors.T @ weighted])

    def hessian_edges(self, source: Source, at: Position) -> Array:
        def edges(block: Block) -> Array:
            found = self._sides(block).moments(BINOMIAL.curvature(self._sides(block), at))
            found[1] += self._barrier(block, at.theta)[2]
            return found

        return source.sum(edges)

    def n_exclusive(self, source: Source) -> int:
        return source.n_exclusive

    def gram_cost(self, source: Source) -> float:
        return source.gram_cost + (2 + self.n_auxiliary / 4) * source.n_entries

    def dual_terms(
        self, block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
    ) -> tuple[float, float]:
        """The barrier counts as one more row for each gap."""
        total, move = BINOMIAL.dual_terms(self._sides(block), at, hessian_at, sampling, step)
        change, (_, gradient, current) = (
            self._barrier(block, hessian_at.theta)[2] * step,
            self._barrier(block, at.theta),
        )
        total += float(change @ (change / np.maximum(current, 1e-300)))
        return total, max(move, float(np.abs(change / np.minimum(gradient, -1e-300)).max()))

    def curvature_fall(self, block: Block, earlier: Position, at: Position) -> float:
        before, now = (self._barrier(block, own.theta)[2] for own in (earlier, at))
        return max(BINOMIAL.curvature_fall(self._sides(block), earlier, at), (before / np.maximum(now, 1e-300)).max())

    def null_parameters(self, totals: Array) -> Array:
        totals = np.maximum(totals, 1e-9 * totals.sum() + 1e-300)
        thresholds = np.log(totals.cumsum()[:-1] / totals[::-1].cumsum()[-2::-1])
        return np.append(-thresholds[0], np.diff(thresholds))

    def contests(self, source: Source) -> Source:
        """A direction that worsens neither side of a row cannot narrow its gap, so the barrier adds no condition."""
        return source.map(lambda block: replace(self._sides(block)))

    def moved(self, block: Block, direction: Array) -> Array:
        sides = self._sides(block)
        return (np.abs(sides.times(direction)) * (sides.row_weights > 0)).reshape(2, -1).T

    def setting_aside(self, block: Block, aside: Array) -> Block:
        """One side of a row may go, and the other stay."""
        is_left = ((self._sides(block).row_weights.reshape(2, -1).T > 0) & ~aside).any(axis=1)
        offset = np.where(aside, FAR, 0.0 if block.offset is None else block.offset.reshape(len(aside), -1))
        return replace(block, weights=block.row_weights * is_left, offset=offset)

    def separates(self, is_present: Array) -> bool:
        return bool(is_present.sum() == 1 and (is_present[0] or is_present[-1]))

    def predictor_coefficients(self, parameters: Array) -> Array:
        """A row has a linear predictor at each cut: the log odds of a higher grade."""
        by_column, gaps = np.split(parameters, [len(parameters) - self.n_auxiliary])
        coefficients = np.repeat(by_column[:, None], self.n_classes - 1, axis=1)
        coefficients[0, 1:] -= gaps.cumsum(axis=0)
        return coefficients

    def parameter_gradient(self, gradient: Array) -> Array:
        return np.append(gradient.sum(axis=1), -gradient[0, :0:-1].cumsum()[::-1])

    def probabilities(self, eta: Array, strata: Array | None = None) -> Array:
        shares = np.ones((self.n_classes, len(eta)))
        shares[1:] = probability(eta.T)
        shares[:-1] *= probability(-eta.T)
        shares[1:-1] *= 0.0 - np.expm1(np.minimum(np.diff(eta.T, axis=0), 0))
        return shares.T

    def row_losses(self, eta: Array, labels: Array) -> Array:
        padded = np.pad(eta, [(0, 0), (1, 1)], constant_values=[(0, 0), (FAR, -FAR)])
        lower, upper = (padded[np.arange(labels.size), labels + side] for side in (0, 1))
        with np.errstate(divide="ignore"):
            return row_losses(lower, np.ones(1)) + row_losses(upper, np.zeros(1)) - np.log(-np.expm1(upper - lower))

    def limits(self, moves: Array, labels: Array, strata: Array | None = None) -> Array:
        return BINOMIAL.limits(moves, labels[:, None] > np.arange(self.n_classes - 1))

    def _signs(self, index: int) -> Array:
        """A grade's probability is that of passing its lower cut, less that of passing its upper one."""
        return np.diff(np.eye(self.n_classes)[index])

    def probability_of(self, eta: Array, index: int) -> tuple[Array, Array]:
        return self.probabilities(eta)[:, index], BINOMIAL.probability_of(eta, 0)[1] * self._signs(index)

    def probability_bend(self, eta: Array, index: int, moves: Array) -> Array:
        return BINOMIAL.probability_bend(eta, 0, moves) * self._signs(index)


def _pull(gaps: Array) -> Array:
    """How hard the barrier, log(1 + pull), pushes a gap open."""
    return np.exp(-gaps) / -np.expm1(-gaps)


class AtCuts(Matrix):
    """The rows of a matrix, once for each line of `cuts`, after columns that hold the row of `steps` for their cut."""

    def __init__(self, matrix: Matrix, steps: Array, cuts: Array) -> None:
        self.matrix, self.steps, self.cuts, self._split = matrix, steps, cuts, steps.shape[1]
        self.n_rows, self.n_columns, self.n_entries = (
            cuts.size,
            matrix.n_columns + self._split,
            matrix.n_entries + cuts.size,
        )
        self.n_exclusive, self.is_large, self.block_entries = matrix.n_exclusive, matrix.is_large, matrix.block_entries

    def at(self, cuts: Array) -> Self:
        return type(self)(self.matrix, self.steps, cuts)

    @cached_property
    def to_gaps(self) -> Array:
        """From the coefficients of its first columns, some of which a selection may have left out."""
        return -np.diff(self.steps, axis=0)

    def gaps(self, theta: Array) -> Array:
        return self.to_gaps @ theta[1 : 1 + self._split]

    def placed(self, values: Array) -> Any:
        return self.matrix.placed(values)

    def _cuts_beside(self, values: Any) -> Any:
        if isinstance(values, np.ndarray):
            return self.cuts.ravel()
        if "_placed_cuts" not in vars(self):
            self._placed_cuts = self.placed(self.cuts.ravel())
        return self._placed_cuts

    def _folded(self, values: Any) -> Any:
        """Summed over each row's copies."""
        n_rows = self.matrix.n_rows
        return values if len(self.cuts) == 1 else values[:n_rows, ...] + values[n_rows:, ...]

    def _by_cut(self, values: Any) -> Array:
        return on_host(group_sums(self._cuts_beside(values), values, len(self.steps)))

    def times(self, vector: Any, squared: bool = False) -> Any:
        xp, steps = namespace_of(vector), self.steps**2 if squared else self.steps
        by_cut = (steps if xp is np else self.placed(steps)) @ vector[: self._split, ...]
        result = xp.reshape(xp.take(by_cut, self._cuts_beside(vector), axis=0), (*self.cuts.shape, *vector.shape[1:]))
        result += self.matrix.times(vector[self._split :, ...], squared)
        return xp.reshape(result, (self.n_rows, *vector.shape[1:]))

    def transposed_times(self, vector: Any) -> Array:
        return np.concatenate([self.steps.T @ self._by_cut(vector), self.matrix.transposed_times(self._folded(vector))])

    def moments(self, weights: Any) -> Array:
        own = self._by_cut(weights) @ np.stack([self.steps, self.steps**2])
        return np.hstack([own, self.matrix.moments(self._folded(weights))])

    def add_gram(self, weights: Any, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        split, by_cut = self._split, self._by_cut(weights)
        self.matrix.add_gram(self._folded(weights), sums[split:], lower[split:, split:], diagonal[split:], float32)
        sums[:split] += by_cut @ self.steps
        lower[:split, :split] += (own := self.steps.T @ (by_cut[:, None] * self.steps))
        diagonal[:split] += own.diagonal()
        xp, cuts = namespace_of(weights), self._cuts_beside(weights)
        for column, passed in enumerate(self.steps.T):
            values = xp.take(passed if xp is np else self.placed(passed), cuts) * weights
            lower[split:, column] += self.matrix.transposed_times(self._folded(values))

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        """Of the rows at the first cut."""
        return np.hstack([np.zeros((5, self._split)), self.matrix.column_summary(weights, zeros[self._split :])])

    def slice(self, start: int, stop: int) -> Self:
        if len(self.cuts) > 1:
            return self.take(np.arange(start, stop))
        return type(self)(self.matrix.slice(start, stop), self.steps, self.cuts[:, start:stop])

    def take(self, rows: Array) -> Self:
        return type(self)(self.matrix.take(rows % max(self.matrix.n_rows, 1)), self.steps, self.cuts.take(rows)[None])

    def joined(self, parts: Sequence[Self]) -> Self:
        cuts = np.hstack([part.cuts for part in parts])
        return type(self)(self.matrix.joined([part.matrix for part in parts]), self.steps, cuts)

    def select(self, columns: Array) -> Self:
        own, others = np.split(columns, [columns.searchsorted(self._split)])
        return type(self)(self.matrix.select(others - self._split), self.steps[:, own], self.cuts)

    def in_float32(self) -> Self:
        return type(self)(self.matrix.in_float32(), self.steps, self.cuts)

    def parts(self) -> tuple[Any, Any]:
        """Without the gaps' columns."""
        return self.matrix.parts()

    def cut_points(self, n_parts: int) -> list[int]:
        return self.matrix.cut_points(n_parts)

    @property
    def gram_cost(self) -> float:
        return self.matrix.gram_cost
