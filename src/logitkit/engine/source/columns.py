"""A single-precision copy of a source in memory, column by column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.matrix.dense import LargeDenseMatrix

from .base import Source

if TYPE_CHECKING:
    from logitkit.engine.matrix.sparse import SparseMatrix


class ByColumns(NamedTuple):
    starts: Array
    #: Those of the sparse columns' values. The dense columns come first.
    rows: Array
    values: Array
    #: What each column was divided by, to be within single precision's range, and its largest magnitude.
    units: Array
    largest: Array


def by_columns(source: Source) -> ByColumns:
    dense, sparse = source.all_rows().matrix.parts()
    if not (dense and sparse):
        return _of_dense(dense) if dense else _of_sparse(sparse)
    left, right = _of_dense(dense), _of_sparse(sparse)
    return ByColumns(*map(np.concatenate, zip(left, right._replace(starts=right.starts[1:] + left.values.size))))


def _of_dense(matrix: LargeDenseMatrix) -> ByColumns:
    largest = np.maximum(matrix.values.max(axis=0) - matrix.center, matrix.center - matrix.values.min(axis=0))
    units, values = _units(largest), np.empty((matrix.n_columns, matrix.n_rows), np.float32)
    step = max((1 << 17) // matrix.n_columns, 64)  # Turning a few rows at a time stays in the cache.
    is_scaled = (units != 1).any()
    for start in range(0, matrix.n_rows, step):
        rows = matrix.values[start : start + step] - matrix.center
        values[:, start : start + step] = (rows / units if is_scaled else rows).T
    starts = np.arange(matrix.n_columns + 1) * matrix.n_rows
    return ByColumns(starts, np.empty(0, np.uint32), values.ravel(), units, largest)


def _of_sparse(matrix: SparseMatrix) -> ByColumns:
    columns = matrix.as_scipy.tocsc()
    values, starts = columns.data, columns.indptr.astype(np.int64)
    lengths, largest = np.diff(starts), np.zeros(matrix.n_columns)
    largest[lengths > 0] = np.maximum.reduceat(np.abs(values), starts[:-1][lengths > 0])
    if ((units := _units(largest)) != 1).any():
        values = values / units.repeat(lengths)
    return ByColumns(starts, columns.indices.astype(np.uint32), values.astype(np.float32), units, largest)


def _units(largest: Array) -> Array:
    return np.where((largest > 1e9) | ((largest < 1e-9) & (largest > 0)), largest, 1.0)
