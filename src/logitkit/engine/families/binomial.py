"""Events out of trials: loss = log(1 + exp(eta)) - label * eta, where the label is the row's share of events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from logitkit.arrays import EMPTY, UNMOVED, Array, namespace_of, on_host, or_empty
from logitkit.engine.kernels.dense import evaluate, gram_times
from logitkit.engine.kernels.link import link, links, plain_terms
from logitkit.engine.kernels.sampling import choose_rows
from logitkit.engine.matrix.dense import PLAIN_TILE_ENTRIES, LargeDenseMatrix
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block

from .base import FAR, Derivatives, Family, Position, Sampling

#: NumPy's threads queue for Python's lock after every call, so a pass takes as many entries at once as the cache has.
_PASS_ENTRIES = 1 << 20


def probability(eta: Array) -> Array:
    """The sigmoid, accurate in both tails."""
    result = np.negative(eta)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def row_losses(eta: Array, labels: Array) -> Array:
    return np.subtract(eta > 0, labels, dtype=float) * eta + np.log1p(np.exp(-np.abs(eta)))


def plain_derivatives(eta: Any, labels: Any, weights: Any) -> Derivatives:
    losses, residuals, curvature = plain_terms(eta, labels)
    if weights is None:
        return Derivatives(float(namespace_of(eta).sum(losses)), residuals, curvature)
    return Derivatives(float(weights @ losses), residuals * weights, curvature * weights)


@dataclass(frozen=True)
class Binomial(Family):
    title = "Logistic regression"
    has_row_weights = can_sample = True
    refuses: ClassVar[Mapping[str, str]] = {}

    def derivatives(self, block: Block, eta: Array) -> Derivatives:
        if isinstance(eta, np.ndarray):
            curvature = np.empty(eta.size)
            if call := link.ready(eta, block.labels, or_empty(block.weights), curvature):
                return Derivatives(call(), eta, curvature)
        rows = block.beside(eta)
        return plain_derivatives(eta, rows.labels, rows.weights)

    def loss_and_gradient(self, block: Block, at: Position, norm_scale: Array | None = None) -> Array:
        """With `norm_scale`, a dense pass measures the rows' lengths on its way."""
        if not (matrix := block.matrix).is_large:
            return super().loss_and_gradient(block, at)
        curvature, result = block.space(0)[: matrix.n_rows], np.zeros(at.theta.size + 1)
        is_dense, key = isinstance(matrix, LargeDenseMatrix), None if norm_scale is None else norm_scale.tobytes()
        scale = norm_scale[1:] if norm_scale is not None and is_dense and not block.holds("norms", key) else EMPTY
        norms, given = block.space(1), (block.labels, or_empty(block.weights), or_empty(block.offset))
        if isinstance(matrix, LargeDenseMatrix) and (
            call := evaluate.ready(matrix.layout, at.theta, *given, scale, result[1:], curvature, norms)
        ):
            result[0] = call()
        else:
            for rows, tile in matrix.tiles(n_entries=_PASS_ENTRIES):
                part = block if tile is matrix else block.with_rows(tile, rows)
                loss, residuals, curvature[rows] = self.derivatives(part, part.linear_predictor(at.theta))
                result[:2] += loss, residuals.sum()
                result[2:] += tile.transposed_times(residuals)
                if scale.size:
                    norms[: matrix.n_rows][rows] = tile.times(scale, squared=True)
        if scale.size:
            block.cache["norms"] = key, norms[: matrix.n_rows]
        block.cache["curvature"] = at.key, curvature
        return result

    def evaluate_several(self, block: Block, thetas: Array) -> Array:
        """All in one read of the matrix."""
        losses, moves, gradients = np.zeros(len(thetas)), np.zeros(len(thetas)), np.zeros(thetas.shape)
        for rows, tile in block.matrix.tiles(n_entries=PLAIN_TILE_ENTRIES):
            part = block.with_rows(tile, rows)
            etas = np.ascontiguousarray(tile.times(thetas[:, 1:].T).T)
            etas += thetas[:, :1] if part.offset is None else thetas[:, :1] + part.offset
            np.maximum(moves, np.abs(etas - etas[-1]).max(axis=1, initial=0), out=moves)
            if call := links.ready(etas, part.labels, or_empty(part.weights), losses):
                call()
            for line in () if call else range(len(etas)):
                loss, etas[line], _ = plain_derivatives(etas[line], part.labels, part.weights)
                losses[line] += loss
            gradients[:, 0] += etas.sum(axis=1)
            gradients[:, 1:] += tile.transposed_times(etas.T).T
        return np.column_stack([losses, gradients, moves])

    def _hessian_rows(self, block: Block, at: Position, sampling: Sampling | None) -> tuple[Array | None, Any]:
        """The rows that a Hessian is taken from (`None` for all), and their weights in it."""

        def choose() -> tuple[Array | None, Any]:
            weights = self.curvature(block, at)
            if sampling is None:
                return None, weights.copy() if block.matrix.is_large else weights
            scale = sampling.norm_scale
            norms = block.cached("norms", scale.tobytes(), lambda: block.matrix.times(scale[1:], squared=True))
            rate = sampling.rows_per_leverage
            return choose_rows(weights, norms, rate * scale[0], rate, sampling.least_chance, block.first_row)

        return block.cached("hessian rows", (at.key, sampling and sampling.key), choose)

    def add_hessian(self, block: Block, total: Array, at: Position, sampling: Sampling | None, float32: bool) -> None:
        rows, weights = self._hessian_rows(block, at, sampling)
        for own, part in [(..., block.matrix)] if rows is None else block.matrix.taken_in_parts(rows):
            part.add_to_hessian(weights[own], total, float32)

    def hessian_times(self, block: Block, at: Position, vector: Array) -> Array:
        if isinstance(block.matrix, LargeDenseMatrix):
            product, curvature = np.zeros(vector.size), self.curvature(block, at)
            if call := gram_times.ready(block.matrix.layout, curvature, vector.astype(float), product):
                call()
            for rows, tile in () if call else block.matrix.tiles():
                moves = (tile.times(vector[1:].astype(float)) + vector[0]) * curvature[rows]
                product += np.append(moves.sum(), tile.transposed_times(moves))
            return product.astype(vector.dtype, copy=False)
        matrix = block.matrix.in_float32() if vector.dtype == np.float32 else block.matrix
        moves = matrix.times(matrix.placed(vector[1:]))
        moves += float(vector[0])
        moves *= self.curvature(block, at)
        total = [float(namespace_of(moves).sum(moves))]
        return np.concatenate([total, matrix.transposed_times(moves)], dtype=vector.dtype)

    def hessian_in_basis(self, block: Block, at: Position, vectors: Array) -> Array:
        weights = on_host(self.curvature(block, at))
        total = np.zeros((sum(vectors.shape), vectors.shape[1]))
        for rows, part in block.parts_for(vectors):
            moves = part.times(vectors)
            weighted = moves * weights[rows, None]
            total += np.vstack([part.transposed_times(weighted), moves.T @ weighted])
        return total

    def hessian_edges(self, source: Source, at: Position) -> Array:
        return source.sum(lambda block: block.moments(self.curvature(block, at)))

    def n_exclusive(self, source: Source) -> int:
        return source.n_exclusive

    def pass_cost(self, source: Source) -> float:
        return max(source.n_entries, 1)

    def gram_cost(self, source: Source) -> float:
        return source.gram_cost

    def dual_terms(
        self, block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
    ) -> tuple[float, float]:
        """Row by row, with the curvature p (1 - p) in place of both outcomes' probabilities."""
        rows, weights = self._hessian_rows(block, hessian_at, sampling)
        current = self.curvature(block, at)
        if rows is None:
            change = block.times(block.matrix.placed(step))
        else:
            change, current = np.full(rows.size, step[0]), current[rows]
            for own, part in block.matrix.taken_in_parts(rows):
                change[own] += part.times(step[1:])
        change *= weights
        return dual_sums(change, current, weights)

    def curvature_fall(self, block: Block, earlier: Position, at: Position) -> float:
        before = on_host(self._hessian_rows(block, earlier, None)[1])
        return float((before / np.maximum(on_host(self.curvature(block, at)), 1e-300)).max(initial=1))

    def null_parameters(self, totals: Array) -> Array:
        return np.log(totals[1:] / totals[0]) if totals[0] > 0 and totals[1] > 0 else np.zeros(1)

    def probabilities(self, eta: Array, strata: Array | None = None) -> Array:
        return probability(eta)

    def row_losses(self, eta: Array, labels: Array) -> Array:
        return row_losses(eta, labels)

    def limits(self, moves: Array, labels: Array, strata: Array | None = None) -> Array:
        return FAR * (np.abs(moves) > UNMOVED) * (2.0 * labels - 1)

    def probability_of(self, eta: Array, index: int) -> tuple[Array, Array]:
        fitted = probability(eta)
        return fitted, fitted * (1 - fitted)

    def probability_bend(self, eta: Array, index: int, moves: Array) -> Array:
        fitted, rates = self.probability_of(eta, index)
        return rates * (1 - 2 * fitted) * moves


BINOMIAL = Binomial()


def dual_sums(change: Any, current: Any, earlier: Any) -> tuple[float, float]:
    xp = namespace_of(change)
    if not change.size:
        return 0.0, 0.0
    if xp.min(current) < 1e-290 and xp.any((current < 1e-290) & (earlier != 0)):
        return 0.0, 1.0  # A row that has lost all its curvature has no residual left to prove anything with.
    with np.errstate(over="ignore", invalid="ignore"):
        relative = change / xp.maximum(current, 1e-300)
        return float(xp.sum(relative * change)), float(xp.max(abs(relative)))
