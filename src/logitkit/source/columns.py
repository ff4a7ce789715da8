"""A single-precision copy of a source in memory, column by column."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .base import Source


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
    n_dense = dense.n_columns if dense else 0
    values, starts, rows = np.empty(0), np.arange(n_dense + 1) * source.n_rows, np.empty(0, np.uint32)
    if dense:
        values = np.subtract(dense.values.T, dense.center[:, None], order="C").ravel()
    if sparse:
        columns = sparse.as_scipy().tocsc()
        values = np.concatenate([values, columns.data]) if dense else columns.data
        starts, rows = (
            np.append(starts, starts[-1] + columns.indptr[1:]),
            columns.indices.astype(np.int32, copy=False).view(np.uint32),
        )
    lengths = np.diff(starts)
    largest, firsts = np.zeros(lengths.size), starts[:-1][lengths > 0]
    largest[lengths > 0] = np.maximum(np.maximum.reduceat(values, firsts), -np.minimum.reduceat(values, firsts))
    units = np.where((largest > 1e9) | (largest < 1e-9), largest + 1e-300, 1)
    if (units != 1).any():
        values = values / units.repeat(lengths)
    return ByColumns(starts, rows, values.astype(np.float32), units, largest)
