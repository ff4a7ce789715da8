"""Sparse columns and category codes, as compressed rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from logitkit.arrays import EMPTY, Array, read_only
from logitkit.engine.kernels import sparse

from .base import Matrix


class SparseMatrix(Matrix):
    """Row i holds the entries from `row_starts[i]` to `row_starts[i + 1]`, in any order and without repeats.

    With `values=None` every entry is 1, so a category costs one integer code a row.
    """

    def __init__(
        self, row_starts: Array, indices: Array, values: Array | None, n_columns: int, n_exclusive: int = 0
    ) -> None:
        first, last = row_starts[0], row_starts[-1]
        self.row_starts = np.subtract(row_starts, first, dtype=np.int64)
        self.indices = read_only(indices[first:last].view(np.uint32))
        self.values = read_only(EMPTY if values is None or not values.size else values[first:last])
        self.n_rows, self.n_columns, self.n_exclusive = row_starts.size - 1, n_columns, n_exclusive
        # A row costs about as much as a few entries, even when it is empty.
        self.n_entries = self.indices.size + 4 * self.n_rows

    @cached_property
    def as_scipy(self) -> Any:
        """SciPy's products stand in for the kernels."""
        values = self.values if self.values.size else np.ones(self.indices.size)
        return csr_of(values, self.indices.view(np.int32), self.row_starts, self.n_columns)

    @cached_property
    def _transposed(self) -> Any:
        return _transposed(self.as_scipy)

    def as_array(self) -> Array:
        return self.as_scipy.toarray()

    def _with_values(self, values: Array) -> Any:
        return csr_of(values, self.as_scipy.indices, self.as_scipy.indptr, self.n_columns)

    def _squared(self) -> Any:
        return self._with_values(np.square(self.values, dtype=float)) if self.values.size else self.as_scipy

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.row_starts, self.indices, self.values

    def times(self, vector: Array, squared: bool = False) -> Array:
        if vector.ndim == 1:
            out = np.empty(self.n_rows, vector.dtype)
            if call := sparse.times.ready(*self._arrays, np.ascontiguousarray(vector), squared, out):
                call()
                return out
        return (self._squared() if squared else self.as_scipy) @ vector

    def moments(self, weights: Array) -> Array:
        if not self.values.size:
            return np.tile(self.transposed_times(weights), (2, 1))
        if call := sparse.add_moments.ready(*self._arrays, weights, out := np.zeros((self.n_columns, 2))):
            call()
            return out.T
        return np.stack([self._transposed @ weights, _transposed(self._squared()) @ weights])

    def transposed_times(self, vector: Array) -> Array:
        if vector.ndim == 1:
            out = np.zeros(self.n_columns, vector.dtype)
            if call := sparse.transposed_times.ready(*self._arrays, np.ascontiguousarray(vector), out):
                call()
                return out
        return self._transposed @ vector

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        sums += self.transposed_times(weights)
        if call := sparse.add_gram.ready(*self._arrays, weights, lower, diagonal):
            return call()
        weighted = self._with_values(self.as_scipy.data * weights.repeat(np.diff(self.row_starts)))
        product = (self._transposed.tocsr() @ weighted).tocoo()
        is_under = product.row > product.col
        lower[product.row[is_under], product.col[is_under]] += product.data[is_under]
        diagonal += product.diagonal()
        return None

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        out = np.zeros((self.n_columns, 8))  # A column's line fills one line of the cache.
        out[:, 3], out[:, 4], out[:, 6] = np.inf, -np.inf, zeros
        if call := sparse.column_summary.ready(*self._arrays, np.ascontiguousarray(weights, float), out):
            call()
        else:
            self._summarize(weights, zeros, out.T)
        has_gaps = out[:, 5] < np.count_nonzero(weights)
        np.minimum(out[:, 3], 0, out=out[:, 3], where=has_gaps)
        np.maximum(out[:, 4], 0, out=out[:, 4], where=has_gaps)
        return out.T[:5]

    def _summarize(self, weights: Array, zeros: Array, out: Array) -> None:
        """As the kernel does."""
        rows, weights = (self, weights) if weights.all() else (self.take(np.flatnonzero(weights)), weights[weights > 0])
        columns, values = rows.indices.astype(np.intp), rows.as_scipy.data.astype(float, copy=False)
        out[:2], out[5] = rows.moments(weights), np.bincount(columns, minlength=self.n_columns)
        out[2] = _transposed(rows._with_values(1.0 * (values != (zeros[columns] if zeros.any() else 0)))) @ weights
        for extreme, line in (np.minimum, 3), (np.maximum, 4):
            extreme.at(found := out[line].copy(), columns, values)
            out[line] = found

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(
            self.row_starts[start : stop + 1], self.indices, self.values, self.n_columns, self.n_exclusive
        )

    def take(self, rows: Array) -> Self:
        lengths = self.row_starts[rows + 1] - self.row_starts[rows]
        row_starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(row_starts[-1]) + np.repeat(self.row_starts[rows] - row_starts[:-1], lengths)
        values = self.values[entries] if self.values.size else None
        return type(self)(row_starts, self.indices[entries], values, self.n_columns, self.n_exclusive)

    def joined(self, parts: Sequence[Self]) -> Self:
        row_starts = np.append(0, np.cumsum(np.concatenate([np.diff(part.row_starts) for part in parts])))
        indices, values = (np.concatenate([getattr(part, name) for part in parts]) for name in ("indices", "values"))
        return type(self)(row_starts, indices, values, self.n_columns, self.n_exclusive)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row_starts, self.indices, self.values, self.n_columns, self.n_exclusive)

    def select(self, columns: Array) -> Self:
        new_numbers = np.full(self.n_columns, -1, np.int32)
        new_numbers[columns] = np.arange(columns.size)
        room = self.indices.size + 1
        row_starts, indices = np.zeros(self.n_rows + 1, np.int64), np.empty(room, np.int32)
        values = np.empty(room if self.values.size else 0, self.values.dtype)
        if call := sparse.select.ready(*self._arrays, new_numbers, row_starts, indices, values):
            call()
        else:
            kept = self.as_scipy[:, columns]
            row_starts, indices = kept.indptr, kept.indices.astype(np.int32, copy=False)
            values = kept.data if self.values.size else values
        n_exclusive = int(np.count_nonzero(columns >= self.n_columns - self.n_exclusive))
        return type(self)(row_starts, indices, values, columns.size, n_exclusive)

    def parts(self) -> tuple[None, Self]:
        return None, self

    @property
    def gram_cost(self) -> float:
        return self.n_entries + float(np.square(np.diff(self.row_starts), dtype=float).sum())

    def cut_points(self, n_parts: int) -> list[int]:
        work = self.row_starts + 4 * np.arange(self.n_rows + 1)
        return np.searchsorted(work, [self.n_entries * part // n_parts for part in range(n_parts + 1)]).tolist()

    def in_float32(self) -> Self:
        return self._float32

    @cached_property
    def _float32(self) -> Self:
        values = self.values.astype(np.float32, copy=False)
        return type(self)(self.row_starts, self.indices, values, self.n_columns, self.n_exclusive)


def csr_of(values: Array, indices: Array, row_starts: Array, n_columns: int) -> Any:
    """A SciPy matrix of these very arrays. Its constructor would check them, and copy any that are slices."""
    from scipy.sparse import csr_array

    matrix, kind = csr_array((row_starts.size - 1, n_columns)), np.int32 if indices.size < 2**31 else np.int64
    matrix.data, matrix.indices, matrix.indptr = (
        values,
        *(own.astype(kind, copy=False) for own in (indices, row_starts)),
    )
    return matrix


def _transposed(matrix: Any) -> Any:
    from scipy.sparse import csc_array

    result = csc_array(matrix.shape[::-1])
    result.data, result.indices, result.indptr = matrix.data, matrix.indices, matrix.indptr
    return result
