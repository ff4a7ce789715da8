"""Dense columns in a CuPy array. They stay on the GPU, and vectors travel."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import cupy
import numpy as np

from ..arrays import Array
from .base import Matrix, empty_census
from .dense import DenseMatrix, LargeDenseMatrix

#: A centred float64 copy is made of at most so many entries at a time.
_TILE_ENTRIES = 1 << 26


class DeviceMatrix(Matrix):
    block_entries = _TILE_ENTRIES

    def __init__(self, values: Any, center: Array) -> None:
        self.values, self.center = values, center
        (self.n_rows, self.n_columns), self.n_entries = values.shape, values.size

    def _tiles(self) -> Iterator[tuple[Any, Any]]:
        step = max(_TILE_ENTRIES // self.n_columns, 1)
        with self.values.device:  # Each thread has its own current device.
            for start in range(0, max(self.n_rows, 1), step):
                yield np.s_[start : start + step], self.values[start : start + step] - cupy.asarray(self.center)

    def times(self, vector: Array, squared: bool = False) -> Array:
        parts = [((tile * tile if squared else tile) @ cupy.asarray(vector, float)).get() for _, tile in self._tiles()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def transposed_times(self, vector: Array) -> Array:
        return np.sum([(tile.T @ cupy.asarray(vector[rows], float)).get() for rows, tile in self._tiles()], axis=0)

    def moments(self, weights: Array) -> Array:
        total = np.zeros((2, self.n_columns))
        for rows, tile in self._tiles():
            own = cupy.asarray(weights[rows], float)
            total += cupy.stack([own @ tile, own @ (tile * tile)]).get()
        return total

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, rough: bool = False) -> None:
        for rows, tile in self._tiles():
            sums += (cupy.asarray(weights[rows]) @ tile).get()
            tile *= cupy.sqrt(cupy.asarray(weights[rows]))[:, None]
            gram = (tile.T @ tile).get()
            lower += gram
            diagonal += gram.diagonal()

    def census(self, weights: Array, zeros: Array) -> Array:
        total = empty_census(self.n_columns)
        total[:2] = self.moments(weights)
        for rows, tile in self._tiles():
            own = cupy.asarray(weights[rows], float)
            total[2] += (own @ (tile != cupy.asarray(zeros)).astype(float)).get()
            if len(counted := tile[own > 0]):
                total[3] = np.minimum(total[3], counted.min(axis=0).get())
                total[4] = np.maximum(total[4], counted.max(axis=0).get())
        return total

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop], self.center)

    def take(self, rows: Array) -> Self:
        with self.values.device:
            return type(self)(self.values[rows], self.center)

    def select(self, columns: Array) -> Matrix:
        if not columns.size:
            return DenseMatrix(np.empty((self.n_rows, 0)))
        with self.values.device:
            return type(self)(self.values[:, columns], self.center[columns])

    def parts(self) -> tuple[LargeDenseMatrix, None]:
        """A copy in main memory."""
        return self._on_host, None

    @cached_property
    def _on_host(self) -> LargeDenseMatrix:
        values = self.values.get()
        return LargeDenseMatrix(values.astype(np.float32) if values.dtype == np.float16 else values, self.center)

    @property
    def gram_cost(self) -> float:
        return self.n_entries * (1 + self.n_columns / 500)
