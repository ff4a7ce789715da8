"""Dense columns on a GPU, through the array API standard. They stay there, and so may the rows' linear predictors."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from logitkit.arrays import Array, is_on_device, namespace_of, on_host, take_rows

from .base import Matrix, empty_summary
from .dense import DenseMatrix, LargeDenseMatrix

#: A centred float64 copy is made of at most so many entries at a time.
_TILE_ENTRIES = 1 << 26


class DeviceMatrix(Matrix):
    block_entries, is_large = _TILE_ENTRIES, False

    def __init__(self, values: Any, center: Array) -> None:
        self.values, self.center, self._xp = values, center, namespace_of(values)
        (self.n_rows, self.n_columns), self.n_entries = values.shape, values.size

    def placed(self, values: Any) -> Any:
        if hasattr(device := self.values.device, "use"):  # CuPy works on each thread's current device.
            device.use()
        if is_on_device(values):
            return values
        return self._xp.asarray(np.array(values, float if values.dtype.kind == "f" else np.int64), device=device)

    def _tiles(self) -> Iterator[tuple[Any, Any]]:
        step, center = max(_TILE_ENTRIES // self.n_columns, 1), self.placed(self.center)
        for start in range(0, max(self.n_rows, 1), step):
            rows = np.s_[start : min(start + step, self.n_rows)]
            yield rows, self._xp.astype(self.values[rows, :], self._xp.float64, copy=False) - center

    def _floats(self, values: Any) -> Any:
        return self._xp.astype(self.placed(values), self._xp.float64, copy=False)

    def times(self, vector: Any, squared: bool = False) -> Any:
        parts = [(tile * tile if squared else tile) @ self._floats(vector) for _, tile in self._tiles()]
        result = parts[0] if len(parts) == 1 else self._xp.concat(parts)
        return result if is_on_device(vector) else on_host(result)

    def transposed_times(self, vector: Any) -> Array:
        vector = self._floats(vector)
        return np.sum([on_host(tile.T @ vector[rows, ...]) for rows, tile in self._tiles()], axis=0)

    def moments(self, weights: Any) -> Array:
        weights = self._floats(weights)
        sums = [[on_host(weights[rows] @ own) for own in (tile, tile * tile)] for rows, tile in self._tiles()]
        return np.sum(sums, axis=0)

    def add_gram(self, weights: Any, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        weights = self._floats(weights)
        for rows, tile in self._tiles():
            sums += on_host(weights[rows] @ tile)
            tile *= self._xp.sqrt(weights[rows])[:, None]
            lower += (gram := on_host(tile.T @ tile))
            diagonal += gram.diagonal()

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        xp, total = self._xp, empty_summary(self.n_columns)
        total[:2] = self.moments(weights)
        for rows, tile in self._tiles():
            total[2] += on_host(self._floats(weights[rows]) @ xp.astype(tile != self.placed(zeros), xp.float64))
            if (counted := take_rows(tile, np.flatnonzero(weights[rows]))).size:
                total[3] = np.minimum(total[3], on_host(xp.min(counted, axis=0)))
                total[4] = np.maximum(total[4], on_host(xp.max(counted, axis=0)))
        return total

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop, :], self.center)

    def take(self, rows: Array) -> Self:
        return type(self)(self._xp.take(self.values, self.placed(rows), axis=0), self.center)

    def select(self, columns: Array) -> Matrix:
        if not columns.size:
            return DenseMatrix(np.empty((self.n_rows, 0)))
        return type(self)(self._xp.take(self.values, self.placed(columns), axis=1), self.center[columns])

    def parts(self) -> tuple[LargeDenseMatrix, None]:
        """A copy in main memory."""
        return self._on_host, None

    @cached_property
    def _on_host(self) -> LargeDenseMatrix:
        values = on_host(self.values)
        return LargeDenseMatrix(values.astype(np.float32) if values.dtype == np.float16 else values, self.center)

    @property
    def gram_cost(self) -> float:
        return self.n_entries * (1 + self.n_columns / 500)
