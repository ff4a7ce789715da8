"""Prepare compressed rows for the kernels: count, reorder and centre their columns."""

from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.kernels import dense as dense_kernels
from logitkit.engine.kernels import sparse as sparse_kernels
from logitkit.threads import Workers

from .dense import PLAIN_TILE_ENTRIES, LargeDenseMatrix
from .sparse import SparseMatrix, csr_of

#: Rows longer than this are text or the like, not a few factors, and are not searched for exclusive columns.
_FACTOR_ROW_LENGTH = 64


def compress(matrix: LargeDenseMatrix, density_limit: float, workers: Workers) -> Any:
    """The non-zeros of a dense matrix, or `None` if they are more than the given share."""
    cuts = matrix.cut_points(min(workers.count, matrix.n_rows))
    room = int(density_limit * max(np.diff(cuts)) * matrix.n_columns) + matrix.n_columns
    indices, values = np.empty(room * (len(cuts) - 1), np.int32), np.empty(room * (len(cuts) - 1))

    def compress_part(part: int) -> Array | None:
        rows, space = matrix.slice(cuts[part], cuts[part + 1]), slice(part * room, (part + 1) * room)
        row_starts = np.zeros(rows.n_rows + 1, np.int64)
        arguments = row_starts, indices[space], values[space]
        call = dense_kernels.compress.ready(rows.layout, *arguments)
        return row_starts if (call() if call else _compress(rows.values, *arguments)) >= 0 else None

    row_starts, used = [np.zeros(1, np.int64)], 0
    for part, starts in enumerate(workers.map(compress_part, range(len(cuts) - 1))):
        if starts is None:
            return None
        for array in (indices, values):  # Close the gap before this part.
            array[used : used + starts[-1]] = array[part * room : part * room + starts[-1]]
        row_starts.append(starts[1:] + used)
        used += starts[-1]
    return csr_of(values[:used], indices[:used], np.concatenate(row_starts), matrix.n_columns)


def _compress(dense: Array, row_starts: Array, indices: Array, values: Array) -> int:
    """As the kernel does."""
    count, step = 0, max(PLAIN_TILE_ENTRIES // dense.shape[1], 1)
    for start in range(0, len(dense), step):
        tile = np.ascontiguousarray(dense[start : start + step])
        cells = np.flatnonzero(tile != 0)
        if count + cells.size > indices.size:
            return -1
        ends = cells.searchsorted(np.arange(1, len(tile) + 1) * tile.shape[1])
        row_starts[start + 1 : start + 1 + len(tile)] = count + ends
        own, count = np.s_[count : count + cells.size], count + cells.size
        indices[own], values[own] = cells.astype(np.int32) % np.int32(tile.shape[1]), tile.take(cells)
    return count


class Survey(NamedTuple):
    """What some compressed rows show of their columns."""

    n_rows: int
    counts: Array
    #: The first later column that shares a row with each column; empty if that is not known.
    next_neighbor: Array
    #: The columns and values of one row.
    example: tuple[Array, Array]
    all_ones: bool
    repeats: bool

    @classmethod
    def of(cls, part: SparseMatrix, seek_factor: bool = True) -> Survey:
        counts = np.zeros(part.n_columns, np.uint32)
        next_neighbor = np.full(part.n_columns if seek_factor else 0, part.n_columns, np.int32)
        call = sparse_kernels.count_columns.ready(part.row_starts, part.indices, counts, next_neighbor)
        rising = call() if call else _count_columns(part, counts, next_neighbor)
        repeats = not rising and _repeats_an_entry(part)
        ones = bool((part.values[:256] == 1).all() and (part.values == 1).all())
        middle = slice(*part.row_starts[part.n_rows // 2 :][:2]) if part.n_rows else slice(0)
        example = part.indices[middle].copy(), part.values[middle].copy()
        return cls(part.n_rows, counts, next_neighbor[: None if rising else 0], example, ones, repeats)

    def merged(self, other: Survey) -> Survey:
        known = min(self.next_neighbor.size, other.next_neighbor.size)
        return Survey(
            self.n_rows + other.n_rows,
            np.add(self.counts, other.counts, dtype=np.int64),
            np.minimum(self.next_neighbor[:known], other.next_neighbor[:known]),
            (self if self.n_rows else other).example,
            self.all_ones and other.all_ones,
            self.repeats or other.repeats,
        )


def _count_columns(part: SparseMatrix, counts: Array, next_neighbor: Array) -> bool:
    """As the kernel does."""
    columns = part.indices.astype(np.intp)
    counts[:] = np.bincount(columns, minlength=counts.size)
    following = np.append(part.indices[1:], np.uint32(0)).view(np.int32)
    following[part.row_starts[1:] - 1] = part.n_columns  # The last entry of a row has no neighbour.
    rising = bool((following[: columns.size] > part.indices.view(np.int32)).all())
    if rising and next_neighbor.size:
        np.minimum.at(next_neighbor, columns, following[: columns.size])
    return rising


def _repeats_an_entry(part: SparseMatrix) -> bool:
    if call := sparse_kernels.repeats_an_entry.ready(part.row_starts, part.indices, part.n_columns):
        return call()
    # Rows are taken so few at a time that a row and a column fit in one 32-bit number, which sorts quickly.
    step = max(2**32 // part.n_columns, 1)
    for start in range(0, part.n_rows, step):
        rows = part.slice(start, min(start + step, part.n_rows))
        cells = (np.arange(rows.n_rows) * part.n_columns).astype(np.uint32).repeat(np.diff(rows.row_starts))
        cells += rows.indices
        cells.sort()
        if (cells[1:] == cells[:-1]).any():
            return True
    return False


def _renumber(indices: Array, new_numbers: Array, out: Array) -> None:
    if call := sparse_kernels.renumber.ready(indices, new_numbers, out):
        call()
    for start in () if call else range(0, indices.size, 1 << 16):
        out[start : start + (1 << 16)] = new_numbers.take(indices[start : start + (1 << 16)])


class Plan(NamedTuple):
    """The engine's column j is the given column `order[j]`, less `center[j]`."""

    order: Array
    center: Array
    n_exclusive: int
    all_ones: bool

    @classmethod
    def of(cls, survey: Survey, centered: bool) -> Plan:
        count, full = survey.counts, survey.counts == survey.n_rows
        exclusive = _exclusive_columns(survey.next_neighbor) if survey.next_neighbor.size else slice(0, 0)
        if full[exclusive].any():  # It will be centred, and exclusive columns never are.
            exclusive = slice(0, 0)
        # Frequent columns side by side stay in the cache. Few distinct ranks let NumPy sort by radix.
        rank = 200 - (4 * np.log2(count + 1)).astype(np.uint8)
        rank[exclusive] = 255
        order, center = np.argsort(rank, kind="stable"), np.zeros(count.size)
        # Only a column without zeros can lie so far from zero, like a timestamp, that it must be centred.
        if centered and full.any() and not survey.all_ones:
            center[survey.example[0]] = survey.example[1]
            center = (center * full)[order]
        return cls(order, center, exclusive.stop - exclusive.start, survey.all_ones)

    def apply(self, whole: SparseMatrix, workers: Workers, own_copy: bool = False) -> SparseMatrix:
        """With `own_copy`, the matrix's arrays are overwritten."""
        new_numbers, indices, values = np.empty(self.order.size, np.uint32), whole.indices, whole.values
        new_numbers[self.order] = np.arange(self.order.size)
        renumbered = _writable(indices) if own_copy else np.empty_like(indices)
        ends = np.linspace(0, indices.size, workers.count + 1).astype(int)
        runs = [slice(*run) for run in pairwise(ends)]
        workers.map(lambda run: _renumber(indices[run], new_numbers, renumbered[run]), runs)
        if self.center.any():
            values = np.require(_writable(values) if own_copy else values.copy(), float)
            for start in range(0, renumbered.size, 1 << 16):
                values[start : start + (1 << 16)] -= self.center.take(renumbered[start : start + (1 << 16)])
        stored = None if self.all_ones else values
        return SparseMatrix(whole.row_starts, renumbered, stored, self.order.size, self.n_exclusive)


def arrange_sparse(
    csr: Any, centered: bool, workers: Workers, own_copy: bool = False
) -> tuple[SparseMatrix, Array, Array]:
    """The matrix, its columns' order and their centres. With `own_copy`, `csr` may be overwritten."""
    whole = as_matrix(csr)
    parts = [whole.slice(*rows) for rows in pairwise(whole.cut_points(workers.count))]
    seek_factor = whole.indices.size <= _FACTOR_ROW_LENGTH * whole.n_rows
    survey = reduce(Survey.merged, workers.map(lambda part: Survey.of(part, seek_factor), parts))
    if survey.repeats:
        return arrange_sparse(without_repeats(csr), centered, workers, own_copy=True)
    plan = Plan.of(survey, centered)
    return plan.apply(whole, workers, own_copy), plan.order, plan.center


def as_matrix(csr: Any) -> SparseMatrix:
    values = np.ascontiguousarray(csr.data, None if csr.data.dtype.char in "fd" else float)
    return SparseMatrix(csr.indptr, np.ascontiguousarray(csr.indices, np.int32), values, csr.shape[1])


def without_repeats(csr: Any) -> Any:
    summed = csr.astype(float)
    summed.has_canonical_format = summed.has_sorted_indices = False
    summed.sum_duplicates()
    return summed


def _writable(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = True
    return view


def _exclusive_columns(next_neighbor: Array) -> slice:
    """The longest run of consecutive columns of which no row has two."""
    run_ends = np.minimum.accumulate(next_neighbor[::-1])[::-1]
    start = int(np.argmax(run_ends - np.arange(run_ends.size)))
    return slice(start, int(run_ends[start]))
