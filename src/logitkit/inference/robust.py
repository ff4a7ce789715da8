"""Sandwich covariances, which hold even if the model's variance is wrong."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import likelihood
from ..arrays import Array
from ..errors import DataError
from ..objective.leverage import score_variances
from ..objective.objective import Objective
from ..source.block import Block


class Meat(NamedTuple):
    """Of the scores' summed outer products M, for a root W of the inverse Hessian: W'MW, MW and M's diagonal."""

    inner: Array
    cross: Array
    diagonal: Array


def row_meat(objective: Objective, theta: Array, root: Array, diagonal: Array, hc3: bool) -> Meat:
    terms = partial(_row_terms, theta=theta, root=root, diagonal=diagonal, hc3=hc3)
    return _unstacked(objective.source.sum(terms), root)


def cluster_meat(objective: Objective, theta: Array, root: Array, diagonal: Array, n_clusters: int) -> Meat:
    from scipy.sparse import vstack

    # Each block sums the clusters that it holds, and a second summation joins those that several blocks share.
    clusters, sums = zip(*objective.source.collect(partial(_cluster_sums, theta=theta)))
    scores = _summing(np.concatenate(clusters), n_clusters, 1.0) @ vstack(sums, format="csr")
    total, step = np.zeros((sum(root.shape), root.shape[1] + 1)), max((1 << 21) // max(root.shape[1], 1), 1)
    for start in range(0, n_clusters, step):
        part = scores[start : start + step]
        moves = part @ root
        total[len(root) :, :-1] += moves.T @ moves
        if diagonal.any():
            total[: len(root)] += np.column_stack([part.T @ moves, part.power(2).sum(axis=0)])
    return _unstacked(total, root)


def sandwich(root: Array, diagonal: Array, meat: Meat) -> tuple[Array, Array]:
    """The root of W (W'MW) W', and what the inverse's diagonal part adds to each variance."""
    values, vectors = np.linalg.eigh(meat.inner)
    return root @ (vectors * np.sqrt(np.maximum(values, 0))), diagonal * (
        diagonal * meat.diagonal + 2 * np.vecdot(root, meat.cross)
    )


def _unstacked(total: Array, root: Array) -> Meat:
    return Meat(total[len(root) :, :-1], total[: len(root), :-1], total[: len(root), -1])


def _derivatives(block: Block, theta: Array) -> tuple[Array, Array]:
    curvature = np.empty(block.matrix.n_rows)
    _, residuals = likelihood.derivatives(
        block.scores(theta), block.labels, block.weights, curvature, block.matrix.compiled
    )
    return residuals, curvature


def _row_terms(block: Block, theta: Array, root: Array, diagonal: Array, hc3: bool) -> Array:
    residuals, curvature = _derivatives(block, theta)
    # A row with frequency weight 3 is three observations, each with a third of its residual and of its leverage.
    copies = np.maximum(block.extras.get("copies", 1.0), 1e-300)
    if hc3:
        room = 1 - curvature / copies * score_variances(block, root, diagonal)
        if (room < 1e-8).any():
            raise DataError(
                "HC3 errors are undefined, since a row is fitted exactly (its leverage is 1). Use 'HC0' or 'HC1'."
            )
        residuals /= room
    sizes = residuals / np.sqrt(copies)
    total = np.zeros((sum(root.shape), root.shape[1] + 1))
    for rows, part in block.parts_for(root):
        moves = part.times(root) * sizes[rows, None]
        total[len(root) :, :-1] += moves.T @ moves
        if diagonal.any():
            total[: len(root), :-1] += part.transposed_times(moves * sizes[rows, None])
    if diagonal.any():
        total[: len(root), -1] = block.moments(sizes**2)[1]
    return total


def _summing(groups: Array, n_groups: int, factors: Any) -> Any:
    """The matrix that adds up each group's rows, times their factors."""
    from scipy.sparse import csc_array

    return csc_array(
        (np.broadcast_to(factors, groups.shape), groups, np.arange(groups.size + 1)), (n_groups, groups.size)
    ).tocsr()


def _cluster_sums(block: Block, theta: Array) -> tuple[Array, Any]:
    """The block's clusters, and a sparse matrix of their summed scores."""
    from scipy.sparse import csr_array, hstack

    clusters, groups = np.unique(block.extras["cluster"].astype(np.intp), return_inverse=True)
    summing = _summing(groups, clusters.size, _derivatives(block, theta)[0])
    dense, sparse = block.matrix.parts()

    def parts() -> Iterator[Any]:
        yield csr_array(summing.sum(axis=1)[:, None])
        if dense:
            yield csr_array(summing @ dense.take(np.arange(dense.n_rows)).values)
        if sparse:
            yield summing @ sparse.as_scipy()

    return clusters, hstack(list(parts()), format="csr")
