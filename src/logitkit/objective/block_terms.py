"""One block's share of the loss and its derivatives."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from .. import likelihood
from ..arrays import EMPTY, Array, or_empty
from ..matrix.base import Matrix
from ..matrix.dense import LargeDenseMatrix
from ..source.block import Block

_SERIAL_NUMBERS = count()


def new_key() -> Hashable:
    """Unlike an object's identity, it survives the journey to another process."""
    return os.getpid(), next(_SERIAL_NUMBERS)


@dataclass(frozen=True, eq=False)
class Sampling:
    """A sample for the Hessian. A row's chance follows its leverage, so rare events and rare columns get in.

    Leverage is taken as curvature times the row's squared length under `norm_scale`, the reciprocal of an estimate
    of the Hessian's diagonal.
    """

    norm_scale: Array
    rows_per_leverage: float
    least_chance: float
    key: Hashable = field(default_factory=new_key)


class Position(NamedTuple):
    """Coefficients, and a key under which blocks may keep what they computed from them."""

    theta: Array
    key: Hashable


def loss_and_gradient(block: Block, at: Position, norm_scale: Array | None = None) -> Array:
    """The loss followed by the gradient. Leaves the curvature, and row lengths if asked, in the block's cache."""
    matrix = block.matrix
    curvature = block.space(0)[: matrix.n_rows]
    result = np.zeros(at.theta.size + 1)
    if isinstance(matrix, LargeDenseMatrix):
        from ..kernels.dense import evaluate

        key = None if norm_scale is None else norm_scale.tobytes()
        scale = EMPTY if norm_scale is None or block.holds("norms", key) else norm_scale[1:]
        norms = block.space(1)
        rows = block.labels, or_empty(block.weights), or_empty(block.offset)
        result[0] = evaluate(matrix.layout, at.theta, *rows, scale, result[1:], curvature, norms)
        if scale.size:
            block.cache["norms"] = key, norms[: matrix.n_rows]
    else:
        scores = block.scores(at.theta)
        result[0], residuals = likelihood.derivatives(scores, block.labels, block.weights, curvature, matrix.compiled)
        result[1], result[2:] = residuals.sum(), matrix.transposed_times(residuals)
    block.cache["curvature"] = at.key, curvature
    return result


def loss(block: Block, theta: Array) -> Array:
    scores, unused = block.scores(theta), block.space(0)[: block.matrix.n_rows]
    block.cache.pop("curvature", None)
    return np.array([likelihood.derivatives(scores, block.labels, block.weights, unused, block.matrix.compiled)[0]])


def curvature(block: Block, at: Position) -> Array:
    """Valid until the block is evaluated at another position."""
    if not block.holds("curvature", at.key):
        loss_and_gradient(block, at)
    values: Array = block.cache["curvature"][1]
    return values


def hessian_rows(block: Block, at: Position, sampling: Sampling | None) -> tuple[Array | None, Array]:
    """The rows that a Hessian is taken from (`None` for all), and their weights in it."""

    def choose() -> tuple[Array | None, Array]:
        weights = curvature(block, at)
        if sampling is None:
            return None, weights.copy()
        from ..kernels.sampling import choose_rows

        scale = sampling.norm_scale
        norms = block.cached("norms", scale.tobytes(), lambda: block.matrix.times(scale[1:], squared=True))
        rate = sampling.rows_per_leverage
        return choose_rows(weights, norms, rate * scale[0], rate, sampling.least_chance, block.first_row)

    return block.cached("hessian rows", (at.key, sampling and sampling.key), choose)


def add_hessian(block: Block, total: Array, at: Position, sampling: Sampling | None, rough: bool) -> None:
    """Add to `total`, whose last column is the diagonal and whose others hold what lies under the diagonal."""
    rows, weights = hessian_rows(block, at, sampling)
    add_gram(block.matrix if rows is None else block.matrix.take(rows), weights, total, rough)


def add_gram(matrix: Matrix, weights: Array, total: Array, rough: bool) -> None:
    total[0, -1] += weights.sum()
    matrix.add_gram(weights, total[1:, 0], total[1:, 1:-1], total[1:, -1], rough)


def hessian_times(block: Block, at: Position, vector: Array) -> Array:
    """The Hessian times a vector, in single precision if the vector is."""
    if isinstance(block.matrix, LargeDenseMatrix):
        from ..kernels.dense import gram_times

        gram_times(block.matrix.layout, curvature(block, at), vector.astype(float), product := np.zeros(vector.size))
        return product.astype(vector.dtype, copy=False)
    matrix = block.matrix.rough() if vector.dtype == np.float32 else block.matrix
    moves = matrix.times(vector[1:])
    moves += vector[0]
    moves *= curvature(block, at)
    return np.concatenate([moves.sum(keepdims=True), matrix.transposed_times(moves)])


def hessian_in_basis(block: Block, at: Position, vectors: Array) -> Array:
    """H V above V'H V. The latter comes from the rows, so it stays accurate where V nearly cancels."""
    weights = curvature(block, at)
    total = np.zeros((sum(vectors.shape), vectors.shape[1]))
    for rows, part in block.parts_for(vectors):
        moves = part.times(vectors)
        weighted = moves * weights[rows, None]
        total += np.vstack([part.transposed_times(weighted), moves.T @ weighted])
    return total


def dual_terms(
    block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
) -> tuple[float, float]:
    """Sum of change^2 / curvature, and the largest change / curvature, over the rows of a Hessian.

    The change is what a Newton step under that Hessian does to a row's linearised residual.
    """
    rows, weights = hessian_rows(block, hessian_at, sampling)
    current = curvature(block, at)
    if rows is None:
        change = block.times(step)
    else:
        change, current = block.matrix.take(rows).times(step[1:]) + step[0], current[rows]
    change *= weights
    return dual_sums(change, current, weights)


def dual_sums(change: Array, current: Array, earlier: Array) -> tuple[float, float]:
    if current.min(initial=1) < 1e-290 and earlier[current < 1e-290].any():
        return 0.0, 1.0  # A row that has lost all its curvature has no residual left to prove anything with.
    with np.errstate(over="ignore", invalid="ignore"):
        relative = change / np.maximum(current, 1e-300)
        return float(np.vdot(relative, change)), float(np.abs(relative).max(initial=0))


def curvature_fall(block: Block, earlier: Position, at: Position) -> float:
    before = hessian_rows(block, earlier, None)[1]
    return float((before / np.maximum(curvature(block, at), 1e-300)).max(initial=1))
