"""The one door into the engine: choose how the user's columns are stored, ordered and centred."""

from typing import Any

import numpy as np

from logitkit.arrays import Array, is_on_device, on_host, take_rows
from logitkit.threads import Workers

from .base import Matrix
from .compression import arrange_sparse, compress
from .dense import DenseMatrix, LargeDenseMatrix
from .side_by_side import SideBySide

#: Up to this many cells (2 MB), a dense copy in one thread is quickest.
SMALL_CELLS = 1 << 18
#: Below this share of non-zeros, compressed rows are quicker, and take under a quarter of a float64 array's memory.
_SPARSE_BELOW = 0.1
#: Above this share, a dense copy is quicker and at most twice the size.
_DENSE_ABOVE = 1 / 3
#: With many classes, up to so many cells get a single-precision copy (128 MB).
_COPIED_CELLS = 1 << 25
_FEW_LEVELS, _PROBE_ROWS = 12, 255


def arrange(
    dense: Array | None, sparse: Any, weights: Array | None, centered: bool, workers: Workers
) -> tuple[Matrix, Array, Array]:
    """Arrange dense columns followed by those of a SciPy CSR matrix. Either may be `None`.

    Returns a matrix, an order and centres, where `matrix[:, j]` is the user's column `order[j]` minus `center[j]`.
    """
    parts = [part for part in (dense, sparse) if part is not None]
    n_rows, n_columns = parts[0].shape[0], sum(part.shape[1] for part in parts)
    probe = _probe_rows(n_rows, weights)
    if n_rows * n_columns <= SMALL_CELLS:
        values = np.empty((n_rows, n_columns), order="F")
        np.concatenate([part.toarray() if part is sparse else on_host(part) for part in parts], axis=1, out=values)
        center = _center(values[probe], centered)
        values -= center
        return (DenseMatrix(values), np.arange(n_columns), center)

    if dense is not None and is_on_device(dense):
        from .device import DeviceMatrix

        center = _center(on_host(take_rows(dense, probe)).astype(float), centered)
        return (DeviceMatrix(dense, center), np.arange(n_columns), center)
    if dense is not None and sparse is not None and _has_few_levels(sparse):
        both = np.empty((n_rows, n_columns), order="F")
        both[:, : dense.shape[1]], both[:, dense.shape[1] :] = dense, sparse.toarray()
        dense, sparse = both, None
    if dense is None or not dense.shape[1]:
        if sparse.nnz <= _DENSE_ABOVE * n_rows * n_columns:
            return arrange_sparse(sparse, centered, workers)
        dense, sparse = sparse.toarray(), None
    dense = readable(dense)
    if sparse is None and np.count_nonzero(dense[probe]) < _SPARSE_BELOW * dense.itemsize / 8 * probe.size * n_columns:
        compressed = compress(LargeDenseMatrix(dense), 1.2 * _SPARSE_BELOW * dense.itemsize / 8, workers)
        if compressed is not None:
            return arrange_sparse(compressed, centered, workers, own_copy=True)
    left = LargeDenseMatrix(dense, _center(dense[probe].astype(float), centered, may_stay=True))
    left.may_copy = dense.size <= _COPIED_CELLS
    if sparse is None:
        return (left, np.arange(n_columns), left.center)
    right, order, center = arrange_sparse(sparse, centered, workers)
    return (
        SideBySide(left, right),
        np.concatenate([np.arange(left.n_columns), order + left.n_columns]),
        np.concatenate([left.center, center]),
    )


def _has_few_levels(sparse: Any) -> bool:
    """A few dummies take less time to read than the uneven rows of their codes."""
    return bool(sparse.shape[1] <= min(_FEW_LEVELS, 6 * sparse.nnz / sparse.shape[0] + 2))


def readable(dense: Array) -> Array:
    if LargeDenseMatrix.can_read(dense):
        return dense
    return np.array(dense, dtype=np.float32 if dense.dtype.char in "ef" else float, order="C")


def dense_center(dense: Array, weights: Array | None) -> Array:
    return _center(dense[_probe_rows(len(dense), weights)].astype(float), True)


def _probe_rows(n_rows: int, weights: Array | None) -> Array:
    """A few rows that count, spread over the data at steps that no period in it can match."""
    rows = None if weights is None or weights.all() else np.flatnonzero(weights)
    count = n_rows if rows is None else rows.size
    spread = (np.arange(min(_PROBE_ROWS, 15 + count // 64)) * 0.6180339887498949 % 1 * count).astype(np.intp)
    return spread if rows is None else rows[spread]


def _center(probe: Array, centered: bool, may_stay: bool = False) -> Array:
    """A median: outliers do not move it, and as one of the column's own values it leaves a constant exactly zero.

    With `may_stay`, columns that all lie near zero are left there, so that BLAS can read them in place.
    """
    if not centered:
        return np.zeros(probe.shape[1])
    low, median, high = np.sort(probe, axis=0)[np.array([1, 2, 3]) * len(probe) // 4]
    return np.zeros(probe.shape[1]) if may_stay and (np.abs(median) <= 4 * (high - low)).all() else median.copy()
