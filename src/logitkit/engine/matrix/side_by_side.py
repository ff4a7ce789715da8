"""Dense columns followed by sparse ones."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from logitkit.arrays import Array

from .base import Matrix
from .dense import LargeDenseMatrix
from .sparse import SparseMatrix


class SideBySide(Matrix):
    def __init__(self, dense: LargeDenseMatrix, sparse: SparseMatrix) -> None:
        self.dense, self.sparse = dense, sparse
        self.split = dense.n_columns
        self.n_rows, self.n_columns = dense.n_rows, dense.n_columns + sparse.n_columns
        self.n_entries, self.n_exclusive = dense.n_entries + sparse.n_entries, sparse.n_exclusive

    def times(self, vector: Array, squared: bool = False) -> Array:
        result = self.dense.times(vector[: self.split], squared)
        result += self.sparse.times(vector[self.split :], squared)
        return result

    def moments(self, weights: Array) -> Array:
        return np.hstack([part.moments(weights) for part in (self.dense, self.sparse)])

    def transposed_times(self, vector: Array) -> Array:
        return np.concatenate([part.transposed_times(vector) for part in (self.dense, self.sparse)])

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        split = self.split
        self.dense.add_gram(weights, sums[:split], lower[:split, :split], diagonal[:split], float32)
        self.sparse.add_gram(weights, sums[split:], lower[split:, split:], diagonal[split:])
        start = 0
        for tile in self.dense.weighted_tiles(weights):
            lower[split:, :split] += self.sparse.slice(start, start + len(tile)).transposed_times(tile)
            start += len(tile)

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        left, right = zeros[: self.split], zeros[self.split :]
        return np.hstack([self.dense.column_summary(weights, left), self.sparse.column_summary(weights, right)])

    def as_array(self) -> Array:
        return np.hstack([self.dense.as_array(), self.sparse.as_array()])

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.dense.slice(start, stop), self.sparse.slice(start, stop))

    def take(self, rows: Array) -> Self:
        return type(self)(self.dense.take(rows), self.sparse.take(rows))

    def joined(self, parts: Sequence[Self]) -> Self:
        dense, sparse = zip(*(part.parts() for part in parts))
        return type(self)(self.dense.joined(dense), self.sparse.joined(sparse))

    def select(self, columns: Array) -> Matrix:
        left, right = np.split(columns, [columns.searchsorted(self.split)])
        dense, sparse = self.dense.select(left), self.sparse.select(right - self.split)
        if not isinstance(dense, LargeDenseMatrix):
            return sparse
        return SideBySide(dense, sparse) if right.size else dense

    def parts(self) -> tuple[LargeDenseMatrix, SparseMatrix]:
        return self.dense, self.sparse

    @property
    def gram_cost(self) -> float:
        return self.dense.gram_cost + self.sparse.gram_cost + self.sparse.n_entries * (2 + self.split / 4)
