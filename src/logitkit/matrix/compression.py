"""Prepare compressed rows for the kernels: count, reorder and centre their columns."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Array
from ..kernels import dense as dense_kernels
from ..kernels import sparse as sparse_kernels
from ..threads import Workers
from .dense import LargeDenseMatrix
from .sparse import SparseMatrix

#: Rows longer than this are text or the like, not a few factors, and are not searched for exclusive columns.
_FACTOR_ROW_LENGTH = 64


def compress(matrix: LargeDenseMatrix, density_limit: float, workers: Workers) -> csr_array | None:
    """The non-zeros of a dense matrix, or `None` if they are more than the given share."""
    cuts = matrix.cut_points(min(workers.count, matrix.n_rows))
    room = int(density_limit * max(np.diff(cuts)) * matrix.n_columns) + matrix.n_columns
    indices, values = np.empty(room * (len(cuts) - 1), np.int32), np.empty(room * (len(cuts) - 1))

    def compress_part(part: int) -> Array | None:
        rows, space = matrix.slice(cuts[part], cuts[part + 1]), slice(part * room, (part + 1) * room)
        row_starts = np.zeros(rows.n_rows + 1, np.int64)
        return (
            row_starts if dense_kernels.compress(rows.layout, row_starts, indices[space], values[space]) >= 0 else None
        )

    row_starts, used = [np.zeros(1, np.int64)], 0
    for part, starts in enumerate(workers.map(compress_part, range(len(cuts) - 1))):
        if starts is None:
            return None
        for array in (indices, values):  # Close the gap before this part.
            array[used : used + starts[-1]] = array[part * room : part * room + starts[-1]]
        row_starts.append(starts[1:] + used)
        used += starts[-1]
    # Assigning the arrays skips the constructor's copies.
    result = csr_array((matrix.n_rows, matrix.n_columns))
    result.data, result.indices, result.indptr = values[:used], indices[:used], np.concatenate(row_starts)
    return result


def arrange_sparse(
    csr: Any, centered: bool, workers: Workers, own_copy: bool = False
) -> tuple[SparseMatrix, Array, Array]:
    """The matrix, its columns' order and their centres. With `own_copy`, `csr` may be overwritten."""
    values = csr.data if csr.data.dtype.char in "fd" else csr.data.astype(float)
    indices = np.ascontiguousarray(csr.indices, np.int32)
    whole = SparseMatrix(csr.indptr, indices, np.ascontiguousarray(values), csr.shape[1])
    parts = [whole.slice(*rows) for rows in pairwise(whole.cut_points(workers.count))]
    seek_factor = whole.indices.size <= _FACTOR_ROW_LENGTH * whole.n_rows
    counts, neighbors, rising, repeats, ones = zip(*workers.map(lambda part: _survey(part, seek_factor), parts))
    if any(repeats):
        summed = csr.astype(float)
        summed.has_canonical_format = summed.has_sorted_indices = False
        summed.sum_duplicates()
        return arrange_sparse(summed, centered, workers, own_copy=True)

    count = np.sum(counts, axis=0)
    exclusive = _exclusive_columns(np.min(neighbors, axis=0)) if seek_factor and all(rising) else slice(0, 0)
    if (count[exclusive] == whole.n_rows).any():  # It will be centred, and exclusive columns never are.
        exclusive = slice(0, 0)
    # Frequent columns side by side stay in the cache. Few distinct ranks let NumPy sort by radix.
    rank = 200 - (4 * np.log2(count + 1)).astype(np.uint8)
    rank[exclusive] = 255
    order = np.argsort(rank, kind="stable")
    new_numbers = np.empty(order.size, np.uint32)
    new_numbers[order] = np.arange(order.size)

    renumbered = (indices if own_copy else np.empty_like(indices)).view(np.uint32)[: whole.indices.size]
    ends = np.cumsum([0] + [part.indices.size for part in parts])
    workers.map(
        lambda part: sparse_kernels.renumber(parts[part].indices, new_numbers, renumbered[ends[part] : ends[part + 1]]),
        range(len(parts)),
    )

    # Only a column without zeros can lie so far from zero, like a timestamp, that it must be centred.
    center = np.zeros(order.size)
    full = count[order] == whole.n_rows
    if centered and full.any() and not all(ones):
        middle = slice(*whole.row_starts[whole.n_rows // 2 :][:2])
        center[renumbered[middle]] = values[middle]
        center[~full] = 0
        values = np.require(values if own_copy else values.copy(), float)
        for start in range(0, renumbered.size, 1 << 16):
            values[start : start + (1 << 16)] -= center.take(renumbered[start : start + (1 << 16)])
    n_exclusive = exclusive.stop - exclusive.start
    stored = None if all(ones) else np.ascontiguousarray(values)
    return SparseMatrix(whole.row_starts, renumbered, stored, order.size, n_exclusive), order, center


def _survey(part: SparseMatrix, seek_factor: bool) -> tuple[Array, Array, bool, bool, bool]:
    """Entries by column, next neighbours, and whether indices rise, any is repeated, and all values are 1."""
    counts = np.zeros(part.n_columns, np.uint32)
    next_neighbor = np.full(part.n_columns if seek_factor else 0, part.n_columns, np.int32)
    rising = sparse_kernels.count_columns(part.row_starts, part.indices, counts, next_neighbor)
    repeats = not rising and sparse_kernels.repeats_an_entry(part.row_starts, part.indices, part.n_columns)
    ones = bool((part.values[:256] == 1).all() and (part.values == 1).all())
    return counts, next_neighbor, rising, repeats, ones


def _exclusive_columns(next_neighbor: Array) -> slice:
    """The longest run of consecutive columns of which no row has two."""
    run_ends = np.minimum.accumulate(next_neighbor[::-1])[::-1]
    start = int(np.argmax(run_ends - np.arange(run_ends.size)))
    return slice(start, int(run_ends[start]))
