"""Turn correlated columns into uncorrelated ones of equal size, on which any descent method is quick."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.matrix.dense import DenseMatrix, LargeDenseMatrix
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.cholesky import exact_inverse


def is_affordable(objective: Objective) -> bool:
    """Whitening makes a dense copy of the data, here of at most 64 MB."""
    source = objective.source
    return source.in_memory and source.n_columns < 300 and source.n_rows * (source.n_columns + 1) <= 1 << 23


def whitened(objective: Objective) -> tuple[Objective, Array]:
    """The same objective in new coefficients, and the matrix that turns those into the given objective's."""
    single, basis = _whitened_columns(objective.on_columns())
    return objective.on_columns_of(single), np.kron(basis, np.eye(objective.n_outputs))


def _whitened_columns(objective: Objective) -> tuple[Objective, Array]:
    unshifted, at = objective.without_offset(), position(np.zeros(objective.size))
    root, diagonal = exact_inverse(unshifted, at).square_root()
    root = np.hstack([root, np.diag(np.sqrt(diagonal))])
    # Without the intercept's row, this is a root of the inverse of the centred columns' Gram matrix.
    used = 1 + np.flatnonzero(root[1:].any(axis=1))
    basis = np.zeros((objective.size, used.size))
    basis[used] = np.transpose(np.linalg.qr(root[used].T, mode="r"))
    if objective.free[0]:
        first_row, _ = unshifted.hessian_edges(at)
        basis[0] = -(first_row / first_row[0]) @ basis
    # A rotation keeps the columns uncorrelated, and this one makes the penalty a plain sum of squares again.
    ridge, rotation = np.linalg.eigh(basis.T @ (objective.ridge[:, None] * basis))
    basis = basis @ rotation

    rows = objective.source.all_rows()
    matrix = (LargeDenseMatrix if rows.matrix.is_large and used.size else DenseMatrix)(rows.times(basis))
    size = basis.shape[1] + 1
    new = replace(
        objective,
        source=objective.source.of_block(replace(rows, matrix=matrix)),
        layout=ParameterLayout(np.arange(size), np.zeros(size)),
        ridge=np.append(0, np.maximum(ridge, 0)),
        free=np.append(objective.free[0], np.ones(size - 1, bool)),
    )
    return new, np.column_stack([np.eye(objective.size)[0], basis])
