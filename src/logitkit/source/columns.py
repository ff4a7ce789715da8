"""A copy of a source in memory, column by column."""

import numpy as np

from ..arrays import Array
from .base import Source


def by_columns(source: Source) -> tuple[Array, Array, Array]:
    """Where each column starts, the rows of the sparse columns' values, and the values. Dense columns are first."""
    dense, sparse = source.all_rows().matrix.parts()
    n_dense = dense.n_columns if dense else 0
    values, starts = np.empty((n_dense, source.n_rows)), np.arange(n_dense + 1) * source.n_rows
    for rows, tile in dense.tiles() if dense else ():
        values[:, rows] = tile.values.T
    if not sparse:
        return starts, np.empty(0, np.uint32), values.ravel()
    columns = sparse.as_scipy().tocsc()
    joined = np.concatenate([values.ravel(), columns.data]) if dense else columns.data
    return np.append(starts, starts[-1] + columns.indptr[1:]), columns.indices.astype(np.uint32), joined
