"""Dense columns: a centred copy for small data, and the caller's own memory for large."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from logitkit.arrays import Array, Layout

from .base import Matrix, empty_summary

_TILE_ENTRIES = 1 << 16  # Half a typical second-level cache.
#: Up to so many columns, our own Gram matrix is quicker than that of BLAS in double and in single precision.
_FEW_COLUMNS, _FEW_FLOAT32_COLUMNS = 256, 40


class DenseMatrix(Matrix):
    """Centred float64 values, multiplied by NumPy alone."""

    compiled = False

    def __init__(self, values: Array) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape
        self.n_entries = values.size

    def times(self, vector: Array, squared: bool = False) -> Array:
        values = self.values**2 if squared else self.values
        # Products with several vectors come in the order that the values have.
        return (vector.T @ values.T).T if self.values.strides[0] == self.values.itemsize else values @ vector

    def transposed_times(self, vector: Array) -> Array:
        return self.values.T @ vector

    def moments(self, weights: Array) -> Array:
        return np.array([weights @ self.values, weights @ self.values**2])

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        sums += self.transposed_times(weights)
        for tile in self.weighted_tiles(np.sqrt(weights), float32):
            gram = tile.T @ tile
            lower += gram
            diagonal += gram.diagonal()

    def weighted_tiles(self, row_scale: Array, float32: bool = False) -> Iterator[Array]:
        """Consecutive runs of rows, centred and scaled. A tile is overwritten by the next."""
        yield self.values * row_scale[:, None]

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        counted = self.values if weights.all() else self.values[weights > 0]
        extremes = counted.min(axis=0, initial=np.inf), counted.max(axis=0, initial=-np.inf)
        return np.array([*self.moments(weights), weights @ (self.values != zeros), *extremes])

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop])

    def take(self, rows: Array) -> Self:
        return type(self)(self.values[rows])

    def joined(self, parts: Sequence[Self]) -> Self:
        return type(self)(np.concatenate([part.values for part in parts]))

    def select(self, columns: Array) -> "DenseMatrix":
        return DenseMatrix(self.values[:, columns])

    def in_float32(self) -> "DenseMatrix":
        return self._float32

    @cached_property
    def _float32(self) -> "DenseMatrix":
        with np.errstate(over="ignore"):
            values = self.values.astype(np.float32)
        return DenseMatrix(values if max(values.max(initial=0), -values.min(initial=0)) < 1e18 else self.values)

    def parts(self) -> tuple[Self, None]:
        return self, None

    @property
    def gram_cost(self) -> float:
        return self.n_entries * (2 + self.n_columns / 40)


class LargeDenseMatrix(DenseMatrix):
    """Values of any number type, never copied whole, and centred as the kernels read them."""

    compiled = True

    def __init__(self, values: Array, center: Array | None = None) -> None:
        super().__init__(values)
        self.center = np.zeros(self.n_columns) if center is None else center
        by_rows = values.strides[1] == values.itemsize and self.n_columns > 1
        (n_lines, length), stride = (
            (values.shape, values.strides[0]) if by_rows else (values.T.shape, values.strides[1])
        )
        stride //= values.itemsize
        span = (n_lines - 1) * stride + length if values.size else 0
        flat = as_strided(values, (span,), (values.itemsize,), writeable=False)
        self.layout = Layout(flat, self.center, self.n_rows, self.n_columns, stride, by_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the layout, which is a second view of the same values."""
        values = self.values if self.layout.by_rows else np.asfortranarray(self.values)
        return type(self), (values, self.center)

    @staticmethod
    def can_read(values: Array) -> bool:
        """Whether the kernels can use this memory as it is."""
        size, (row_stride, column_stride) = values.itemsize, values.strides
        lines_are_contiguous = row_stride == size or (column_stride == size and values.shape[1] > 1)
        known_type = values.dtype.isnative and (values.dtype.kind in "iub" or values.dtype.char in "fd")
        return lines_are_contiguous and known_type and values.flags.aligned and min(values.strides) >= 0

    def times(self, vector: Array, squared: bool = False) -> Array:
        from logitkit.engine.kernels import dense

        if vector.ndim == 2:
            return np.concatenate([tile.times(vector) for _, tile in self.tiles()])
        out = np.zeros(self.n_rows + 3)
        dense.times(self.layout, np.require(vector, float, ["C", "W"]), squared or None, out)
        return out[: self.n_rows]

    def moments(self, weights: Array) -> Array:
        from logitkit.engine.kernels import dense

        out = np.zeros((2, self.n_columns))
        dense.moments(self.layout, np.require(weights, float, ["C", "W"]), out[0], out[1])
        return out

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        from logitkit.engine.kernels import dense

        dense.column_summary(
            self.layout, np.require(weights, float, ["C", "W"]), zeros, out := empty_summary(self.n_columns)
        )
        return out

    def transposed_times(self, vector: Array) -> Array:
        if vector.ndim == 1:  # Reading the matrix is the cost, so the squares come free.
            return self.moments(vector)[0]
        out = np.zeros((self.n_columns, vector.shape[1]))
        for rows, tile in self.tiles():
            out += tile.transposed_times(vector[rows])
        return out

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        if self.n_columns > (_FEW_FLOAT32_COLUMNS if float32 else _FEW_COLUMNS):
            return super().add_gram(weights, sums, lower, diagonal, float32)
        from logitkit.engine.kernels import gram

        total, own = np.zeros((self.n_columns // 4 * 4 + 4,) * 2), np.s_[1 : self.n_columns + 1]
        gram.add_gram(self.layout, np.require(weights, float, ["C", "W"]), total)
        sums += total[own, 0]
        lower += total[own, own]
        diagonal += total.diagonal()[own]
        return None

    def screening_times(self, vectors: Array) -> Array:
        from scipy.linalg import blas

        if self.values.dtype != float or np.abs(self.center).max() > 1e6:
            return self.transposed_times(vectors)
        products = (vectors.T @ self.values).T
        return blas.dger(-1.0, self.center, vectors.sum(axis=0), a=products, overwrite_a=True)

    def in_float32(self) -> Self:
        return self

    def tiles(self, float32: bool = False) -> Iterator[tuple[Any, Matrix]]:
        start = 0
        for tile in self.weighted_tiles(np.ones(self.n_rows), float32, least_rows=64):
            yield np.s_[start : start + len(tile)], DenseMatrix(tile)
            start += len(tile)

    def weighted_tiles(self, row_scale: Array, float32: bool = False, least_rows: int = 2048) -> Iterator[Array]:
        # A wide matrix needs long tiles, or adding up their products would outweigh computing them.
        step = max(_TILE_ENTRIES // self.n_columns, least_rows)
        space = np.empty(min(step, self.n_rows) * self.n_columns, np.float32 if float32 else float)
        for start in range(0, max(self.n_rows, 1), step):
            yield self._copy(np.arange(start, min(start + step, self.n_rows)), row_scale[start : start + step], space)

    def _copy(self, rows: Array, row_scale: Array, space: Array) -> Array:
        from logitkit.engine.kernels import dense

        dense.copy_rows(self.layout, rows, row_scale, space)
        used = space[: rows.size * self.n_columns]
        return used.reshape((rows.size, self.n_columns), order="C" if self.layout.by_rows else "F")

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop], self.center)

    def take(self, rows: Array) -> Self:
        return type(self)(self._copy(rows, np.ones(rows.size), np.empty(rows.size * self.n_columns)))

    def select(self, columns: Array) -> DenseMatrix:
        if not columns.size:
            return DenseMatrix(np.empty((self.n_rows, 0)))
        chosen = self.values.take(columns, axis=1, mode="clip") if self.layout.by_rows else self.values.T[columns].T
        return LargeDenseMatrix(chosen, self.center[columns])
