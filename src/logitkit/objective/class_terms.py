"""One block's share of the multinomial loss and its derivatives.

A row's curvature is a sum over pairs of classes: `weight * p[k] * p[l]` on the difference of their scores.
"""

from functools import partial
from itertools import combinations

import numpy as np

from .. import likelihood
from ..arrays import Array
from ..source.block import Block
from ..threads import stop_if_cancelled
from .block_terms import Position, Sampling, add_gram, dual_sums


def _by_column(block: Block, vector: Array) -> Array:
    return vector.reshape(block.matrix.n_columns + 1, -1)


def loss_and_gradient(block: Block, at: Position) -> Array:
    """The loss followed by the gradient. Leaves the probabilities in the block's cache."""
    theta, result = _by_column(block, at.theta), np.zeros(at.theta.size + 1)
    gradient = _by_column(block, result[1:])
    room = partial(np.empty, (block.labels.size, theta.shape[1]), order="C" if block.matrix.compiled else "F")
    shares = block.cached("room for shares", theta.shape[1], room)
    for rows, tile in block.matrix.tiles():
        scores, weights = tile.times(theta[1:]), None if block.weights is None else block.weights[rows]
        scores += theta[0] if block.offset is None else theta[0] + block.offset[rows]
        loss, residuals = likelihood.class_derivatives(
            scores, block.labels[rows], weights, shares[rows], block.matrix.compiled
        )
        result[0] += loss
        gradient[0] += np.ones(len(residuals)) @ residuals
        gradient[1:] += tile.transposed_times(residuals)
    block.cache["shares"] = at.key, shares
    return result


def probabilities(block: Block, at: Position) -> Array:
    """Valid until the block is evaluated at another position."""
    if not block.holds("shares", at.key):
        loss_and_gradient(block, at)
    values: Array = block.cache["shares"][1]
    return values


def _curvature_times(shares: Array, weights: Array | None, moves: Array) -> Array:
    """Overwrites `moves`."""
    moves -= np.einsum("ik,ik->i", shares, moves)[:, None]
    moves *= shares
    if weights is not None:
        moves *= weights[:, None]
    return moves


def _own_curvature(block: Block, at: Position) -> Array:
    shares = probabilities(block, at)
    return np.maximum(1 - shares, 1e-16) * shares * block.row_weights[:, None]


def hessian_rows(block: Block, at: Position, sampling: Sampling | None) -> tuple[Array | None, Array, Array]:
    """The rows that a Hessian is taken from (`None` for all), their weights in it, and their probabilities."""

    def choose() -> tuple[Array | None, Array, Array]:
        shares = probabilities(block, at)
        if sampling is None:
            return None, block.row_weights, shares.copy("K")
        from ..kernels.sampling import choose_rows

        scale, rate = _by_column(block, sampling.norm_scale), sampling.rows_per_leverage
        class_scale = np.maximum(scale[0], np.median(scale[0][scale[0] > 0]) if scale[0].any() else 1e-100)
        column_scale = (scale[1:] / class_scale).mean(axis=1)
        norms = block.cached("norms", scale.tobytes(), lambda: block.matrix.times(column_scale, squared=True))
        leverage = _own_curvature(block, at) @ class_scale + 1e-300
        rows, inflated = choose_rows(leverage, norms, rate, rate, sampling.least_chance, block.first_row)
        return rows, block.row_weights[rows] * (inflated / leverage[rows]), shares[rows]

    return block.cached("hessian rows", (at.key, sampling and sampling.key), choose)


def add_pair_grams(block: Block, totals: Array, at: Position, sampling: Sampling | None, rough: bool) -> None:
    rows, weights, shares = hessian_rows(block, at, sampling)
    matrix = block.matrix if rows is None else block.matrix.take(rows)
    by_class = np.ascontiguousarray(shares.T)
    for total, (first, second) in zip(totals, combinations(by_class, 2)):
        stop_if_cancelled()
        add_gram(matrix, weights * first * second, total, rough)


def pair_totals(matrix_shape: tuple[int, int], width: int) -> Array:
    """Room for a Gram matrix for each pair of classes, given the numbers of columns and of exclusive ones."""
    size = matrix_shape[0] + 1
    return np.zeros((width * (width - 1) // 2, size, size - matrix_shape[1] + 1))


def joined_pairs(totals: Array, width: int) -> Array:
    """The whole Hessian, of shape (columns, classes, columns, classes), from the pairs' Gram matrices."""
    size, core = totals.shape[1], totals.shape[2] - 1
    columns, each, grams = np.arange(size), np.arange(width), np.zeros((len(totals), size, size))
    np.copyto(grams[:, :, :core], totals[:, :, :-1], where=columns[:, None] > columns[:core])
    grams += grams.swapaxes(1, 2)
    grams[:, columns, columns] = totals[:, :, -1]
    hessian, (first, second) = np.zeros((size, width, size, width)), (each[:, None] < each).nonzero()
    hessian[:, first, :, second] = hessian[:, second, :, first] = np.negative(grams, out=grams)
    hessian[:, each, :, each] = -hessian.sum(axis=1).transpose(2, 0, 1)
    return hessian


def hessian_edges(block: Block, at: Position) -> Array:
    """The two edges summed over the classes, followed by each class's own curvature."""
    curvature = _own_curvature(block, at)
    edges = block.moments(curvature @ np.ones(curvature.shape[1]))
    return np.append(edges, np.ones(len(curvature)) @ curvature)


def hessian_times(block: Block, at: Position, vector: Array) -> Array:
    shares, vector = probabilities(block, at), _by_column(block, vector)
    product = np.zeros_like(vector)
    for rows, tile in block.matrix.tiles(rough=vector.dtype == np.float32):
        moves = tile.times(vector[1:])
        moves += vector[0]
        moves = _curvature_times(shares[rows], None if block.weights is None else block.weights[rows], moves)
        product[0] += np.ones(len(moves), moves.dtype) @ moves
        product[1:] += tile.transposed_times(moves)
    return product.ravel()


def hessian_in_basis(block: Block, at: Position, vectors: Array) -> Array:
    """H V above V'H V, both from the rows."""
    shares, weights, by_column = probabilities(block, at), block.row_weights, _by_column(block, vectors)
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


def dual_terms(
    block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
) -> tuple[float, float]:
    """As for two classes, with each class's weighted probability in place of the curvature."""
    rows, weights, shares = hessian_rows(block, hessian_at, sampling)
    chosen, part = (slice(None), block) if rows is None else (rows, block.take(rows))
    current = probabilities(block, at)[chosen] * part.row_weights[:, None]
    change = _curvature_times(shares, weights, part.times(_by_column(block, step)))
    return dual_sums(change, current, shares * weights[:, None])


def curvature_fall(block: Block, earlier: Position, at: Position) -> float:
    before = hessian_rows(block, earlier, None)[2]
    return float((before / np.maximum(probabilities(block, at), 1e-300))[block.row_weights > 0].max(initial=1))
