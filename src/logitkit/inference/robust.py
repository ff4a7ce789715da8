"""Sandwich covariances, which hold even if the model's variance is wrong."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block
from logitkit.errors import DataError

from .covariance import Robust

GROUPINGS = "cluster", "second_cluster", "both"


class Meat(NamedTuple):
    """Of the scores' summed outer products M, for a root W of the inverse Hessian: W'MW, MW and M's diagonal."""

    inner: Array
    cross: Array
    diagonal: Array


def meat_of(objective: Objective, theta: Array, root: Array, diagonal: Array, robust: Robust) -> Meat:
    """For two ways, that of each less that of their crossing (Cameron, Gelbach and Miller, 2011)."""
    by_row = partial(_row_terms, objective=objective, theta=theta, root=root, diagonal=diagonal, hc3=robust.hc3)
    total = sum(
        factor
        * (objective.source.sum(by_row) if way == "row" else _cluster_terms(objective, theta, root, diagonal, way))
        for way, factor in robust.parts.items()
    )
    return _unstacked(np.asarray(total), root)


def clusters_of(values: dict[str, Array], way: str) -> Array:
    """Each row's number in one of the `GROUPINGS`."""
    if way != "both":
        return values[way].astype(np.intp)
    return values["cluster"].astype(np.intp) << 31 | values["second_cluster"].astype(np.intp)


def _cluster_terms(objective: Objective, theta: Array, root: Array, diagonal: Array, way: str) -> Array:
    # Each block sums the clusters that it holds, and a second summation joins those that several blocks share.
    scores = _joined(objective.source.fold(lambda block: [_cluster_sums(block, objective, theta, way)], _piled))[1]
    total, step = np.zeros((sum(root.shape), root.shape[1] + 1)), max((1 << 21) // max(root.shape[1], 1), 1)
    for start in range(0, scores.shape[0], step):
        part = scores[start : start + step]
        moves = part @ root
        total[len(root) :, :-1] += moves.T @ moves
        if diagonal.any():
            total[: len(root)] += np.column_stack([part.T @ moves, part.power(2).sum(axis=0)])
    return total


def _piled(one: list[tuple[Array, Any]], other: list[tuple[Array, Any]]) -> list[tuple[Array, Any]]:
    """Joining only once the pile has doubled keeps both time and memory in proportion to the clusters."""
    pile = one + other
    return [_joined(pile)] if sum(clusters.size for clusters, _ in pile) > 2 * pile[0][0].size else pile


def _joined(pile: list[tuple[Array, Any]]) -> tuple[Array, Any]:
    from scipy.sparse import vstack

    clusters, groups = np.unique(np.concatenate([own for own, _ in pile]), return_inverse=True)
    return clusters, _summing(groups, clusters.size, 1.0) @ vstack([sums for _, sums in pile], format="csr")


def sandwich(root: Array, diagonal: Array, meat: Meat) -> tuple[Array, Array, bool]:
    """The root of W (W'MW) W', what the inverse's diagonal part adds to each variance, and whether M was indefinite.

    Negative eigenvalues are set to 0 in the basis of W, so that the repair does not depend on the columns' units.
    """
    values, vectors = np.linalg.eigh(meat.inner)
    added = diagonal * (diagonal * meat.diagonal + 2 * np.vecdot(root, meat.cross))
    is_indefinite = values.min(initial=0) < -1e-9 * values.max(initial=0)
    return root @ (vectors * np.sqrt(np.maximum(values, 0))), added, bool(is_indefinite)


def _unstacked(total: Array, root: Array) -> Meat:
    return Meat(total[len(root) :, :-1], total[: len(root), :-1], total[: len(root), -1])


def _residuals(block: Block, objective: Objective, theta: Array) -> Array:
    return objective.family.residuals(block, theta.reshape(-1, objective.n_outputs))


def _row_terms(block: Block, objective: Objective, theta: Array, root: Array, diagonal: Array, hc3: bool) -> Array:
    total, n_outputs = np.zeros((sum(root.shape), root.shape[1] + 1)), objective.n_outputs
    by_column = root.reshape(len(root) // n_outputs, -1)
    for _, part in block.parts_for(by_column):
        residuals = _residuals(part, objective, theta)
        score_roots = part.times(by_column).reshape(len(residuals), n_outputs, root.shape[1])
        # A row with frequency weight 3 is three observations, each with a third of its residual and of its leverage.
        copies = np.maximum(part.extras.get("copies", np.ones(1)), 1e-300)[:, None]
        if hc3:
            variances = np.einsum("ikr,ilr->ikl", score_roots, score_roots)
            if diagonal.any():
                variances += part.matrix.times(diagonal[1:], squared=True)[:, None, None]
            residuals = _left_out_residuals(
                residuals, objective.family.row_hessians(part, theta) @ variances / copies[..., None]
            )
        copies = copies / part.extras["psu_scale"][:, None] ** 2 if "psu_scale" in part.extras else copies
        sizes = residuals / np.sqrt(copies)
        moves = np.einsum("ikr,ik->ir", score_roots, sizes)
        if n_auxiliary := objective.layout.n_auxiliary:
            moves += objective.family.auxiliary_gradients(part, theta) / np.sqrt(copies) @ root[1 : 1 + n_auxiliary]
        total[len(root) :, :-1] += moves.T @ moves
        if diagonal.any():  # With several outputs there is no diagonal part.
            total[: len(root)] += np.column_stack(
                [part.transposed_times(moves * sizes), part.moments(sizes[:, 0] ** 2)[1]]
            )
    return total


def _left_out_residuals(residuals: Array, leverage: Array) -> Array:
    room = np.eye(residuals.shape[1]) - leverage
    is_scalar = residuals.shape[1] == 1
    if ((room if is_scalar else np.linalg.det(room)) < 1e-8).any():
        raise DataError(
            "HC3 errors are undefined, since a row is fitted exactly (its leverage is 1). Use 'HC0' or 'HC1'."
        )
    return residuals / room[:, 0] if is_scalar else np.linalg.solve(room, residuals[..., None])[..., 0]


def _summing(groups: Array, n_groups: int, factors: Any) -> Any:
    """The matrix that adds up each group's rows, times their factors."""
    from scipy.sparse import csc_array

    return csc_array(
        (np.broadcast_to(factors, groups.shape), groups, np.arange(groups.size + 1)), (n_groups, groups.size)
    ).tocsr()


def _cluster_sums(block: Block, objective: Objective, theta: Array, way: str) -> tuple[Array, Any]:
    """The block's clusters, and a sparse matrix of their summed scores."""
    from scipy.sparse import csr_array, hstack

    clusters, groups = np.unique(clusters_of(block.extras, way), return_inverse=True)
    dense, sparse = block.matrix.parts()
    columns = [np.ones((groups.size, 1))]
    columns += [dense.take(np.arange(dense.n_rows)).values] if dense else []
    columns += [sparse.as_scipy] if sparse else []
    scale = block.extras.get("stratum_scale" if way == "second_cluster" else "psu_scale", 1.0)  # Of a survey.
    summings = (_summing(groups, clusters.size, own * scale) for own in _residuals(block, objective, theta).T)
    sums = [csr_array(summing @ part) for summing in summings for part in columns]
    sums.insert(
        1, csr_array(_summing(groups, clusters.size, scale) @ objective.family.auxiliary_gradients(block, theta))
    )
    by_class = hstack(sums, format="csr")
    return clusters, by_class[:, np.arange(theta.size).reshape(objective.n_outputs, -1).T.ravel()]


def count_observations(objective: Objective, by_copies: bool = True) -> float:
    """How many the rows with weight stand for."""

    def of_block(block: Block) -> float:
        counts, extras = block.row_weights > 0, block.extras
        return float(extras["copies"] @ counts if by_copies and "copies" in extras else counts.sum())

    return objective.source.fold(of_block)


def count_clusters(objective: Objective, way: str = "cluster") -> int:
    """Those that have a row with weight."""
    found = objective.source.collect(lambda block: _distinct(clusters_of(block.extras, way)[block.row_weights > 0]))
    return _distinct(np.concatenate(found)).size


def _distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) > 0]
