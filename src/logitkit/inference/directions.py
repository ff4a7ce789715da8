"""What directions in the coefficients do to the rows' margins, and which rows none of them can separate."""

from functools import partial

import numpy as np
from scipy.sparse import csc_array

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block
from logitkit.errors import ConvergenceError


def row_signs(block: Block) -> Array:
    """+1 for a row of events, -1 for a row without, and 0 for one with both, which no direction can separate."""
    return np.subtract(block.labels == 1, block.labels == 0, dtype=float)


def moved_by(directions: csc_array, lengths: Array) -> Array:
    """Whether each coefficient has more than a rounding error's part in any direction."""
    shares, moved = abs(directions.multiply(lengths[:, None]).tocsc()), np.zeros(lengths.size, bool)
    if shares.nnz:
        relative = shares.data / np.repeat(shares.max(axis=0).toarray().ravel(), np.diff(shares.indptr))
        moved[shares.indices[relative > 1e-8]] = True
    return moved


def squared_lengths(objective: Objective) -> Array:
    return objective.source.sum(lambda block: block.moments(np.sign(block.row_weights)))[1]


def margins_along(rows: Objective, basis: Array) -> Array:
    """For each row that counts, its margin along each direction."""
    return np.vstack(rows.source.collect(partial(_margins, basis=basis)))


def _margins(block: Block, basis: Array) -> Array:
    rows = block.take(np.flatnonzero(block.row_weights))
    return row_signs(rows)[:, None] * rows.times(basis)


def overlapping_rows(margins: Array) -> tuple[Array, Array]:
    """The rows that no direction separates, and a basis of the directions that leave those rows alone.

    A row cannot be separated exactly if it has a positive share in some vanishing sum of the rows.
    """
    from scipy.linalg import null_space

    column_scale = np.array([np.median(np.abs(column[column != 0])) if column.any() else 1 for column in margins.T])
    margins = margins / column_scale
    margins /= np.maximum(np.abs(margins).max(axis=1, keepdims=True), 1e-300)
    distinct, which = np.unique(margins, axis=0, return_inverse=True)
    overlapping = _by_linear_programme(csc_array(_well_conditioned(distinct)))
    held = np.linalg.qr(distinct[overlapping], mode="r") if overlapping.any() else np.zeros((1, margins.shape[1]))
    remaining = null_space(held, rcond=1e-9)
    return overlapping[which.ravel()], np.where(np.abs(remaining) > 1e-9, remaining, 0) / column_scale[:, None]


def _by_linear_programme(rows: csc_array) -> Array:
    from scipy.optimize import linprog
    from scipy.sparse import hstack

    (count, size), shares = rows.shape, [(0, 1)] * rows.shape[0]
    bounds: list[tuple[float, float | None]] = [*shares, *[(0, None)] * count]
    solution = linprog(np.repeat([-1, 0], count), A_eq=hstack([rows.T, rows.T]), b_eq=np.zeros(size), bounds=bounds)
    if solution.success:
        return np.asarray(solution.x[:count] > 0.5)
    from scipy.sparse import eye_array

    # Rounding can leave a sum only nearly 0. The dual, which seeks the direction itself, is slower but forgives that.
    costs, bounds = np.repeat([-1, 0], [count, size]), [*shares, *[(-1e6, 1e6)] * size]
    solution = linprog(costs, A_ub=hstack([eye_array(count), -rows]), b_ub=np.zeros(count), bounds=bounds)
    if not solution.success:
        raise ConvergenceError(f"The test for separation failed ({solution.message}). Add a penalty with alpha.")
    return np.asarray(solution.x[:count] < 1e-3)


def _well_conditioned(margins: Array) -> Array:
    """The same rows in other coordinates. Nearly dependent ones would hide a separation within the tolerances."""
    basis, sizes, _ = np.linalg.svd(margins, full_matrices=False)
    sizes = sizes[sizes > 1e-12 * sizes[0]]
    if not sizes.size or sizes[-1] > 1e-3 * sizes[0]:
        return margins
    basis = basis[:, : sizes.size] * margins.any(axis=1, keepdims=True)
    return np.asarray(basis / np.maximum(np.abs(basis).max(axis=1, keepdims=True), 1e-300))
