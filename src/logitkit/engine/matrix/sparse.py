"""Sparse columns and category codes, as compressed rows."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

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
        self._float32: Self | None = None

    def as_scipy(self) -> csr_array:
        values = self.values if self.values.size else np.ones(self.indices.size)
        row_starts = self.row_starts.astype(np.int32) if self.indices.size < 2**31 else self.row_starts
        return csr_array((values, self.indices.view(np.int32), row_starts), shape=(self.n_rows, self.n_columns))

    def times(self, vector: Array, squared: bool = False) -> Array:
        if vector.ndim == 2:
            return self.as_scipy() @ vector
        out = np.empty(self.n_rows, vector.dtype)
        sparse.times(self.row_starts, self.indices, self.values, np.require(vector, None, ["C", "W"]), squared, out)
        return out

    def moments(self, weights: Array) -> Array:
        if not self.values.size:
            return np.tile(self.transposed_times(weights), (2, 1))
        sparse.add_moments(self.row_starts, self.indices, self.values, weights, out := np.zeros((self.n_columns, 2)))
        return out.T

    def transposed_times(self, vector: Array) -> Array:
        if vector.ndim == 2:
            return self.as_scipy().T @ vector
        out = np.zeros(self.n_columns, vector.dtype)
        vector = np.require(vector, None, ["C", "W"])
        sparse.transposed_times(self.row_starts, self.indices, self.values, vector, out)
        return out

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        sums += self.transposed_times(weights)
        sparse.add_gram(self.row_starts, self.indices, self.values, weights, lower, diagonal)

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        out = np.zeros((self.n_columns, 8))  # A column's line fills one line of the cache.
        out[:, 3], out[:, 4], out[:, 6] = np.inf, -np.inf, zeros
        sparse.column_summary(self.row_starts, self.indices, self.values, np.require(weights, float, ["C", "W"]), out)
        has_gaps = out[:, 5] < np.count_nonzero(weights)
        np.minimum(out[:, 3], 0, out=out[:, 3], where=has_gaps)
        np.maximum(out[:, 4], 0, out=out[:, 4], where=has_gaps)
        return out.T[:5]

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
        sparse.select(self.row_starts, self.indices, self.values, new_numbers, row_starts, indices, values)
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
        if self._float32 is None:
            self._float32 = copy(self)
            self._float32.values = read_only(self.values.astype(np.float32, copy=False))
        return self._float32
