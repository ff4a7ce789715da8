"""Unordered classes: loss = log(sum(exp(linear predictors))) - the linear predictor of the row's own class.

Each column has one coefficient for each class, side by side. A row's curvature is a sum over pairs of classes:
`weight * p[k] * p[l]` on the difference of their linear predictors. So the Hessian is made of one Gram matrix for
each pair.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np

from logitkit.arrays import LEAST_CURVATURE, LEAST_ODDS, UNMOVED, Array, namespace_of, on_host, or_empty
from logitkit.engine.kernels.link import class_link
from logitkit.engine.kernels.sampling import choose_rows
from logitkit.engine.matrix.base import Gram, Matrix
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block
from logitkit.threads import stop_if_cancelled

from .base import FAR, Derivatives, Family, Position, Sampling, refusing
from .binomial import dual_sums

#: Each tile gives a whole gradient, so it must have many rows.
_PRODUCT_ENTRIES = 1 << 18
_NAME_AN_EVENT = "It is for two classes, so to set one of several classes against the rest, name an event"


def class_probabilities(eta: Array) -> Array:
    """The softmax of each row."""
    shares = np.array(eta.T, order="C")
    with np.errstate(invalid="ignore"):
        np.exp(np.subtract(shares, shares.max(axis=0), out=shares), out=shares)
    shares /= shares.sum(axis=0)
    return shares.T


def against_own_class(eta: Array, labels: Array) -> Array:
    """Each row's linear predictor for every class, less that for its own."""
    return np.asarray(eta - eta[np.arange(len(eta)), labels, None])


def plain_derivatives(eta: Any, labels: Any, weights: Any) -> Derivatives:
    """On whatever device the linear predictors are. The curvature is given by the probabilities."""
    xp = namespace_of(eta)
    losses, others, own, is_own = _softmax_terms(eta, labels)
    shares = xp.where(is_own, xp.maximum(own, LEAST_CURVATURE), others)
    residuals = xp.where(is_own, -xp.sum(others, axis=0), others)
    if weights is None:
        return Derivatives(float(xp.sum(losses)), residuals.T, shares.T)
    return Derivatives(float(weights @ losses), (residuals * weights).T, shares.T)


def _softmax_terms(eta: Any, labels: Any) -> tuple[Any, Any, Any, Any]:
    """The losses, the other classes' probabilities, the own one's, and its place. So 1 - p has no cancellation."""
    xp, by_class = namespace_of(eta), _by_class(eta)
    shifted, (n_outputs, n_rows) = by_class - xp.max(by_class, axis=0), by_class.shape
    labels, device = xp.astype(labels, xp.int64, copy=False), eta.device
    is_own = labels == xp.arange(n_outputs, device=device)[:, None]
    own_eta = xp.take(xp.reshape(shifted, (-1,)), labels * n_rows + xp.arange(n_rows, device=device))
    own, others = xp.exp(own_eta), xp.exp(shifted)
    others *= xp.astype(~is_own & (others >= LEAST_ODDS), xp.float64)
    rest = xp.sum(others, axis=0)
    scale = 1 / (own + rest)
    others *= scale
    return xp.log1p(rest + (own - 1)) - own_eta, others, own * scale, is_own


def _by_class(values: Any) -> Any:
    """Classes run down the first axis, since NumPy is slow to add along a short last one."""
    return np.ascontiguousarray(values.T) if isinstance(values, np.ndarray) else values.T


@dataclass(frozen=True)
class Multinomial(Family):
    title = "Multinomial logistic regression"
    has_classes = can_sample = True
    refuses = refusing(
        _NAME_AN_EVENT, "firth", "an offset", "solver='coordinate'", "predict_interval", "vif", "influence", "this plot"
    )

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def derivatives(self, block: Block, eta: Array) -> Derivatives:
        if isinstance(eta, np.ndarray):
            by_rows, shares = np.ascontiguousarray(eta), np.empty(eta.shape)
            if call := class_link.ready(by_rows, block.labels, or_empty(block.weights), shares):
                return Derivatives(call(), by_rows, shares)
        rows = block.beside(eta)
        return plain_derivatives(eta, rows.labels, rows.weights)

    def loss_and_gradient(self, block: Block, at: Position, norm_scale: Array | None = None) -> Array:
        theta, result = self._by_column(at.theta), np.zeros(at.theta.size + 1)
        gradient = self._by_column(result[1:])
        if not block.matrix.is_large:
            result[0], residuals, shares = self.derivatives(block, block.local_linear_predictor(theta))
            gradient += block.transposed_times(residuals)
        else:
            shares = block.cached("room for shares", None, partial(np.empty, (block.labels.size, self.n_classes)))
            for rows, tile in block.matrix.tiles(n_entries=_PRODUCT_ENTRIES):
                part = block.with_rows(tile, rows)
                loss, residuals, shares[rows] = self.derivatives(part, part.linear_predictor(theta))
                result[0] += loss
                gradient[0] += np.ones(len(residuals)) @ residuals
                gradient[1:] += tile.transposed_times(residuals)
        block.cache["curvature"] = at.key, shares
        return result

    def _by_column(self, vector: Array) -> Array:
        return vector.reshape(len(vector) // self.n_classes, -1)

    def _shares(self, block: Block, at: Position) -> Array:
        return on_host(self.curvature(block, at))

    def row_hessians(self, block: Block, theta: Array) -> Array:
        shares = self.derivatives(block, block.linear_predictor(self._by_column(theta))).curvature
        return (np.eye(self.n_classes) - shares[:, None, :]) * (shares * block.row_weights[:, None])[..., None]

    def own_curvature(self, block: Block, at: Position) -> Array:
        shares = self._shares(block, at)
        return np.maximum(1 - shares, 1e-16) * shares * block.row_weights[:, None]

    def _hessian_rows(self, block: Block, at: Position, sampling: Sampling | None) -> tuple[Array | None, Array, Any]:
        """The rows that a Hessian is taken from (`None` for all), their weights in it, and their probabilities."""

        def choose() -> tuple[Array | None, Array, Any]:
            shares = self.curvature(block, at)
            if sampling is None:
                return None, block.row_weights, shares.copy() if block.matrix.is_large else shares
            scale, rate = self._by_column(sampling.norm_scale), sampling.rows_per_leverage
            class_scale = np.maximum(scale[0], np.median(scale[0][scale[0] > 0]) if scale[0].any() else 1e-100)
            column_scale = (scale[1:] / class_scale).mean(axis=1)
            norms = block.cached("norms", scale.tobytes(), lambda: block.matrix.times(column_scale, squared=True))
            leverage = self.own_curvature(block, at) @ class_scale + 1e-300
            rows, inflated = choose_rows(leverage, norms, rate, rate, sampling.least_chance, block.first_row)
            return rows, block.row_weights[rows] * (inflated / leverage[rows]), shares[rows]

        return block.cached("hessian rows", (at.key, sampling and sampling.key), choose)

    def hessian(self, source: Source, at: Position, sampling: Sampling | None, float32: bool) -> Gram:
        def add(block: Block, totals: Array) -> None:
            rows, weights, shares = self._hessian_rows(block, at, sampling)
            matrix, by_class = block.matrix if rows is None else block.matrix.take(rows), _by_class(shares)
            placed = matrix.placed(weights)
            for total, (first, second) in zip(totals, combinations(range(self.n_classes), 2)):
                stop_if_cancelled()
                matrix.add_to_hessian(placed * by_class[first, :] * by_class[second, :], total, float32)

        start = partial(_pair_totals, (source.n_columns, source.n_exclusive), self.n_classes)
        whole = _joined_pairs(source.accumulate(add, start), self.n_classes).reshape(at.theta.size, -1)
        return Gram(whole, whole.diagonal().copy())

    def hessian_times(self, block: Block, at: Position, vector: Array) -> Array:
        shares, product = self.curvature(block, at), np.zeros_like(by_column := self._by_column(vector))
        xp, weights, placed = namespace_of(shares), block.beside(shares).weights, block.matrix.placed(by_column)
        for rows, tile in block.matrix.tiles(float32=vector.dtype == np.float32):
            moves = tile.times(placed[1:, :])
            moves += placed[0, :]
            moves = _curvature_times(shares[rows, :], None if weights is None else weights[rows], moves)
            product[0] += on_host(xp.ones(moves.shape[0], dtype=moves.dtype, device=moves.device) @ moves)
            product[1:] += tile.transposed_times(moves)
        return product.ravel()

    def beyond_tangent(self, block: Block, at: Position, vector: Array) -> Array:
        """With the moves m centred, the probabilities p become p exp(m) / (1 + t), where t = sum(p expm1(m))."""
        by_column, exact = self._by_column(vector), self.curvature(block, at)
        xp, placed, result = (
            namespace_of(exact),
            block.matrix.placed(by_column),
            np.zeros(1 + vector.size + self.n_classes),
        )
        shares = block.cached("rounded", (at.key, vector.dtype), lambda: xp.astype(exact, placed.dtype, copy=False))
        weights, gradient = block.beside(shares).weights, self._by_column(result[1 : 1 + vector.size])
        ones = xp.ones(self.n_classes, dtype=placed.dtype, device=placed.device)
        for rows, tile in block.matrix.tiles(vector.dtype == np.float32, _PRODUCT_ENTRIES):
            moves, own = tile.times(placed[1:, :]), shares[rows, :]
            moves += placed[0, :]
            moves -= ((own * moves) @ ones)[:, None]
            changes = xp.expm1(moves)
            changes *= own
            excess = (changes @ ones)[:, None]
            changes -= own * excess
            changes /= 1 + excess
            moved = own + changes
            moved *= 1 - moved
            factors = xp.ones_like(excess[:, 0]) if weights is None else xp.astype(weights[rows], placed.dtype)
            result[0] += float(factors @ xp.log1p(excess[:, 0]))
            result[-self.n_classes :] += on_host(factors @ moved)
            gradient[0] += on_host(factors @ changes)
            gradient[1:] += tile.transposed_times(changes if weights is None else changes * factors[:, None])
        return result

    def hessian_in_basis(self, block: Block, at: Position, vectors: Array) -> Array:
        shares, weights, by_column = self._shares(block, at), block.row_weights, self._by_column(vectors)
        total = np.zeros((sum(vectors.shape), vectors.shape[1]))
        for rows, part in block.parts_for(by_column):
            moves = part.times(by_column).reshape(-1, shares.shape[1], vectors.shape[1])
            # Taking the likeliest class's move away first leaves no rounding error where all classes move alike.
            moves -= moves[np.arange(len(moves)), shares[rows].argmax(axis=1)][:, None]
            moves -= np.einsum("ik,ikv->iv", shares[rows], moves)[:, None]
            weighted = moves * (shares[rows] * weights[rows, None])[..., None]
            total[: len(vectors)] += part.transposed_times(weighted.reshape(len(moves), -1)).reshape(vectors.shape)
            total[len(vectors) :] += np.tensordot(moves, weighted, ([0, 1], [0, 1]))
        return total

    def hessian_edges(self, source: Source, at: Position) -> Array:
        """Each coefficient's entry beside its own class's intercept, and the diagonal.

        One pass serves all classes: a column's sum over them is exact, and is shared out as the intercepts' is.
        """

        def sums_of(block: Block) -> Array:
            curvature = self.own_curvature(block, at)
            edges = block.moments(curvature @ np.ones(self.n_classes))
            return np.append(edges, np.ones(len(curvature)) @ curvature)

        edges, by_class = np.split(source.sum(sums_of), [-self.n_classes])
        return np.outer(edges, by_class / max(edges[0], 1e-300)).reshape(2, -1)

    def pass_cost(self, source: Source) -> float:
        return source.n_entries * (1.5 + self.n_classes / 5) + 10 * source.n_rows * self.n_classes

    def gram_cost(self, source: Source) -> float:
        return self.n_classes * (self.n_classes - 1) / 2 * (source.gram_cost + 3e4)

    def dual_terms(
        self, block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
    ) -> tuple[float, float]:
        rows, weights, shares = self._hessian_rows(block, hessian_at, sampling)
        current, part = self.curvature(block, at), block if rows is None else block.take(rows)
        weights, own_weights = map(block.matrix.placed, (weights, part.row_weights))
        change = _curvature_times(shares, weights, part.times(block.matrix.placed(self._by_column(step))))
        current = current if rows is None else current[rows]
        return dual_sums(change, current * own_weights[:, None], shares * weights[:, None])

    def curvature_fall(self, block: Block, earlier: Position, at: Position) -> float:
        before = on_host(self._hessian_rows(block, earlier, None)[2])
        return float((before / np.maximum(self._shares(block, at), 1e-300))[block.row_weights > 0].max(initial=1))

    def null_parameters(self, totals: Array) -> Array:
        return np.log(totals / totals[0]) if totals.all() else np.zeros(self.n_classes)

    def contests(self, source: Source) -> Source:
        """Each row's own class must beat each other class. The reference's intercept, always 0, is the new one."""
        return source.map(self._against_each_rival)

    def _against_each_rival(self, block: Block) -> Block:
        n_outputs = self.n_classes
        rivals = (block.labels[:, None] + np.arange(1, n_outputs)) % n_outputs
        matrix = ClassPairs(replace(block, extras={}), rivals, n_outputs)
        weights = None if block.weights is None else block.weights.repeat(n_outputs - 1)
        offset = None if block.offset is None else matrix.margins(block.offset)
        return Block(matrix, np.ones(rivals.size, np.uint8), weights, offset)

    def moved(self, block: Block, direction: Array) -> Array:
        return np.abs(against_own_class(block.times(self._by_column(direction)), block.labels))

    def setting_aside(self, block: Block, aside: Array) -> Block:
        """A rival that is set aside gets so low a linear predictor that its probability is exactly 0."""
        has_rivals = np.count_nonzero(aside, axis=1) < self.n_classes - 1
        return replace(block, weights=block.row_weights * has_rivals, offset=aside * -FAR)

    def predictor_coefficients(self, parameters: Array) -> Array:
        return self._by_column(parameters)

    def probabilities(self, eta: Array, strata: Array | None = None) -> Array:
        return class_probabilities(eta)

    def row_losses(self, eta: Array, labels: Array) -> Array:
        return _softmax_terms(eta, labels)[0]

    def limits(self, moves: Array, labels: Array, strata: Array | None = None) -> Array:
        return -FAR * (np.abs(against_own_class(moves, labels)) > UNMOVED)

    def probability_of(self, eta: Array, index: int) -> tuple[Array, Array]:
        shares = class_probabilities(eta)
        return shares[:, index], shares[:, index, None] * (np.eye(self.n_classes)[index] - shares)

    def probability_bend(self, eta: Array, index: int, moves: Array) -> Array:
        shares = class_probabilities(eta)
        excess = moves - np.vecdot(shares, moves)[:, None]
        return shares[:, index, None] * (
            (np.eye(self.n_classes)[index] - shares) * excess[:, index, None] - shares * excess
        )


def _curvature_times(shares: Any, weights: Any, moves: Any) -> Any:
    """Overwrites `moves`."""
    xp = namespace_of(moves)
    moves -= (np.einsum("ik,ik->i", shares, moves) if xp is np else xp.sum(shares * moves, axis=1))[:, None]
    moves *= shares
    if weights is not None:
        moves *= weights[:, None]
    return moves


def _pair_totals(matrix_shape: tuple[int, int], n_outputs: int) -> Array:
    """Room for a Gram matrix for each pair of classes, given the numbers of columns and of exclusive ones."""
    size = matrix_shape[0] + 1
    return np.zeros((n_outputs * (n_outputs - 1) // 2, size, size - matrix_shape[1] + 1))


def _joined_pairs(totals: Array, n_outputs: int) -> Array:
    """The whole Hessian, of shape (columns, classes, columns, classes), from the pairs' Gram matrices."""
    size, core = totals.shape[1], totals.shape[2] - 1
    columns, each, grams = np.arange(size), np.arange(n_outputs), np.zeros((len(totals), size, size))
    np.copyto(grams[:, :, :core], totals[:, :, :-1], where=columns[:, None] > columns[:core])
    grams += grams.swapaxes(1, 2)
    grams[:, columns, columns] = totals[:, :, -1]
    hessian, (first, second) = np.zeros((size, n_outputs, size, n_outputs)), (each[:, None] < each).nonzero()
    hessian[:, first, :, second] = hessian[:, second, :, first] = np.negative(grams, out=grams)
    hessian[:, each, :, each] = -hessian.sum(axis=1).transpose(2, 0, 1)
    return hessian


class ClassPairs(Matrix):
    """For each row and each of its rivals: +[1, x] in its own class's columns, and -[1, x] in the rival's.

    The first column, class 0's intercept, is left out. Nothing is stored but the rows themselves.
    """

    is_large = False

    def __init__(self, rows: Block, rivals: Array, n_outputs: int) -> None:
        self._rows, self._rivals, self._width = rows, rivals, n_outputs
        self.n_rows, self.n_columns = rivals.size, (rows.matrix.n_columns + 1) * n_outputs - 1
        self.n_entries = rows.matrix.n_entries * n_outputs
        self._each = np.arange(len(rivals))[:, None]

    def times(self, vector: Array, squared: bool = False) -> Array:
        assert not squared, "Only sampling needs this, and it takes large matrices alone."
        padded = np.insert(vector, 0, 0, axis=0).reshape(self._rows.matrix.n_columns + 1, -1)
        return self.margins(self._rows.times(padded).reshape(len(self._rivals), self._width, *vector.shape[1:]))

    def margins(self, eta: Array) -> Array:
        """From linear predictors by row and class."""
        margins = eta[self._each, self._rows.labels[:, None]] - eta[self._each, self._rivals]
        return margins.reshape(self.n_rows, *eta.shape[2:])

    def _by_class(self, vector: Array, rival_sign: int) -> Array:
        by_rival = vector.reshape(*self._rivals.shape, *vector.shape[1:])
        result = np.zeros((len(by_rival), self._width, *vector.shape[1:]))
        result[self._each, self._rivals] = rival_sign * by_rival
        result[self._each[:, 0], self._rows.labels] = by_rival.sum(axis=1)
        return result.reshape(len(by_rival), int(np.prod(result.shape[1:])))

    def transposed_times(self, vector: Array) -> Array:
        return self._rows.transposed_times(self._by_class(vector, -1)).reshape(-1, *vector.shape[1:])[1:]

    def moments(self, weights: Array) -> Array:
        squares = [self._rows.moments(own.copy())[1] for own in self._by_class(weights, 1).T]
        return np.stack([self.transposed_times(weights), np.ravel(squares, order="F")[1:]])

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        matrix, n_outputs = self._rows.matrix, self._width
        totals = _pair_totals((matrix.n_columns, matrix.n_exclusive), n_outputs)
        by_pair, by_class = dict(zip(combinations(range(n_outputs), 2), totals)), self._by_class(weights, 1)
        for own in np.unique(self._rows.labels).tolist():
            rows = np.flatnonzero(self._rows.labels == own)
            part = matrix.take(rows)
            for rival in set(range(n_outputs)) - {own}:
                part.add_to_hessian(by_class[rows, rival], by_pair[min(own, rival), max(own, rival)], float32)
        gram = _joined_pairs(totals, n_outputs).reshape(self.n_columns + 1, -1)[1:, 1:]
        sums += self.transposed_times(weights)
        lower += gram
        diagonal += gram.diagonal()

    def take(self, rows: Array) -> Self:
        own, rival = np.divmod(rows, self._rivals.shape[1])
        return type(self)(self._rows.take(own), self._rivals[own, rival, None], self._width)

    def slice(self, start: int, stop: int) -> Self:
        return self.take(np.arange(start, stop))

    def select(self, columns: Array) -> Self:
        """Each column comes with all its classes."""
        chosen = np.unique((columns + 1) // self._width)
        return type(self)(self._rows.select(chosen[chosen > 0] - 1), self._rivals, self._width)

    @property
    def gram_cost(self) -> float:
        return self._rows.matrix.gram_cost * self._width + 3e4 * self._width**2
