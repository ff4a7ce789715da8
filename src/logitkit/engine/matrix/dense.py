"""Dense columns: a centred copy for small data, and the caller's own memory for large."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from logitkit.arrays import Array, Layout, or_empty
from logitkit.engine.kernels import dense, gram

from .base import Matrix, empty_summary

#: Half a typical second-level cache; and enough to outweigh the many calls that NumPy needs in place of a kernel.
_TILE_ENTRIES, PLAIN_TILE_ENTRIES = 1 << 16, 1 << 17
#: Temporary arrays for so many rows stay in the cache.
_TILE_ROWS = 16_000
#: Up to so many columns, our own Gram matrix is quicker than that of BLAS in double and in single precision.
_FEW_COLUMNS, _FEW_FLOAT32_COLUMNS = 256, 40
#: OpenBLAS has kernels for products of up to a million multiplications, which with few vectors are twice as quick.
_SMALL_PRODUCT, _FEW_VECTORS = 500_000, 32

# Once glibc has freed one array of this size, it reuses the memory of smaller ones. Until then each temporary array
# comes fresh from the system, which costs more than the arithmetic on it.
np.empty(1 << 20)


def layout_of(values: Array, center: Array) -> Layout:
    """For values that `LargeDenseMatrix.can_read`."""
    by_rows = values.strides[1] == values.itemsize and values.shape[1] > 1
    lines = values if by_rows else values.T
    stride = lines.strides[0] // values.itemsize
    if lines.flags.c_contiguous:
        return Layout(lines.reshape(-1), center, len(values), values.shape[1], lines.shape[1], by_rows)
    span = (len(lines) - 1) * stride + lines.shape[1]
    flat = as_strided(values, (span,), (values.itemsize,), writeable=False)
    return Layout(flat, center, len(values), values.shape[1], stride, by_rows)


class DenseMatrix(Matrix):
    """Centred float64 values, multiplied by NumPy alone."""

    is_large = False

    def __init__(self, values: Array) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape
        self.n_entries = values.size

    def times(self, vector: Array, squared: bool = False) -> Array:
        if squared and self.n_rows > (step := max(_TILE_ENTRIES // max(self.n_columns, 1), 64)):
            return np.concatenate([self.values[at : at + step] ** 2 @ vector for at in range(0, self.n_rows, step)])
        values = self.values**2 if squared else self.values
        if runs := self._short_runs(vector):
            (n_runs, length), vector = runs, np.ascontiguousarray(vector)
            whole = values[: n_runs * length].reshape(n_runs, length, -1) @ vector
            return np.concatenate([whole.reshape(n_runs * length, -1), values[n_runs * length :] @ vector])
        # Products with several vectors come in the order that the values have.
        return (vector.T @ values.T).T if self.values.strides[0] == self.values.itemsize else values @ vector

    def transposed_times(self, vector: Array) -> Array:
        if not (runs := self._short_runs(vector)):
            return self.values.T @ vector
        end = runs[0] * runs[1]
        whole = vector[:end].reshape(*runs, -1).mT @ self.values[:end].reshape(*runs, -1)
        return (whole.sum(axis=0) + vector[end:].T @ self.values[end:]).T

    def _short_runs(self, vectors: Array) -> tuple[int, int] | None:
        """The number and length of runs of rows whose products with a few vectors BLAS does not rearrange first."""
        if vectors.ndim == 1 or not 1 < vectors.shape[1] <= _FEW_VECTORS or not self.values.flags.c_contiguous:
            return None
        length = _SMALL_PRODUCT // max(self.n_columns * vectors.shape[1], 1) // 8 * 8
        return (self.n_rows // length, length) if 24 <= length < self.n_rows else None

    def moments(self, weights: Array) -> Array:
        return np.array([weights @ self.values, weights @ self.values**2])

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        sums += self.transposed_times(weights)
        for tile in self.weighted_tiles(np.sqrt(weights), float32):
            lower += (product := tile.T @ tile)
            diagonal += product.diagonal()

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

    def select(self, columns: Array) -> DenseMatrix:
        return DenseMatrix(self.values[:, columns])

    def in_float32(self) -> DenseMatrix:
        return self._float32

    @cached_property
    def _float32(self) -> DenseMatrix:
        with np.errstate(over="ignore"):
            values = self.values.astype(np.float32)
        return DenseMatrix(values if max(values.max(initial=0), -values.min(initial=0)) < 1e18 else self.values)

    def as_array(self) -> Array:
        return self.values

    def as_layout(self) -> Layout:
        return layout_of(self.values, np.zeros(self.n_columns))

    def parts(self) -> tuple[Self, None]:
        return self, None

    @property
    def gram_cost(self) -> float:
        return self.n_entries * (2 + self.n_columns / 40)


class LargeDenseMatrix(DenseMatrix):
    """Values of any number type, never copied whole. Kernels centre them as they read them, and NumPy tile by tile."""

    is_large = True

    def __init__(self, values: Array, center: Array | None = None) -> None:
        super().__init__(values)
        #: Whether all the data is small enough for a single-precision copy.
        self.may_copy = False
        self.center = np.zeros(self.n_columns) if center is None else center
        self.layout = layout_of(values, self.center)

    def as_layout(self) -> Layout:
        return self.layout

    def as_array(self) -> Array:
        return self.values - self.center if self.center.any() else self.values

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
        if vector.ndim == 1:
            out = np.zeros(self.n_rows + 3)
            if call := dense.times.ready(self.layout, np.ascontiguousarray(vector, float), squared or None, out):
                call()
                return out[: self.n_rows]
        return np.concatenate([tile.times(vector, squared) for _, tile in self.tiles()])

    def moments(self, weights: Array) -> Array:
        out = np.zeros((2, self.n_columns))
        if call := dense.moments.ready(self.layout, np.ascontiguousarray(weights, float), out[0], out[1]):
            call()
        for rows, tile in () if call else self.tiles():
            out += tile.moments(weights[rows])
        return out

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        out = empty_summary(self.n_columns)
        if call := dense.column_summary.ready(self.layout, np.ascontiguousarray(weights, float), zeros, out):
            call()
        for rows, tile in () if call else self.tiles():
            own = tile.column_summary(weights[rows], zeros)
            out = np.vstack([out[:3] + own[:3], np.minimum(out[3], own[3]), np.maximum(out[4], own[4])])
        return out

    def transposed_times(self, vector: Array) -> Array:
        if vector.ndim == 1:  # Reading the matrix is the cost, so the squares come free.
            sums, squares = np.zeros((2, self.n_columns))
            if call := dense.moments.ready(self.layout, np.ascontiguousarray(vector, float), sums, squares):
                call()
                return sums
        out = np.zeros((self.n_columns, *vector.shape[1:]))
        for rows, tile in self.tiles():
            out += tile.transposed_times(vector[rows])
        return out

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        if self.n_columns <= (_FEW_FLOAT32_COLUMNS if float32 else _FEW_COLUMNS):
            total, own = np.zeros((self.n_columns // 4 * 4 + 4,) * 2), np.s_[1 : self.n_columns + 1]
            if call := gram.add_gram.ready(self.layout, np.ascontiguousarray(weights, float), total):
                call()
                sums += total[own, 0]
                lower += total[own, own]
                diagonal += total.diagonal()[own]
                return
        super().add_gram(weights, sums, lower, diagonal, float32)

    def screening_times(self, vectors: Array) -> Array:
        if self.values.dtype != float or np.abs(self.center).max() > 1e6:
            return self.transposed_times(vectors)
        products = vectors.T @ self.values
        if self.center.any():
            products -= np.outer(vectors.sum(axis=0), self.center)
        return products.T

    def in_float32(self) -> Self:
        return self

    @cached_property
    def _rounded(self) -> Array:
        return self._copy(np.s_[:], None, np.empty(self.n_entries, np.float32))

    def tiles(self, float32: bool = False, n_entries: int = _TILE_ENTRIES) -> Iterator[tuple[Any, Matrix]]:
        dtype, values = np.float32 if float32 else np.float64, self.values
        is_ready = values.dtype == dtype and not self.center.any()
        if float32 and not is_ready and self.may_copy:
            values, is_ready = self._rounded, True
        n_entries = n_entries if is_ready else min(n_entries, 2 * PLAIN_TILE_ENTRIES)
        step = min(max(n_entries // self.n_columns, 64), _TILE_ROWS)
        space = np.empty(0 if is_ready else min(step, self.n_rows) * self.n_columns, dtype)
        for start in range(0, max(self.n_rows, 1), step):
            rows = np.s_[start : start + step]
            yield rows, DenseMatrix(values[rows] if is_ready else self._copy(rows, None, space))

    def weighted_tiles(self, row_scale: Array, float32: bool = False) -> Iterator[Array]:
        # A wide matrix needs long tiles, or adding up their products would outweigh computing them.
        step = max(_TILE_ENTRIES // self.n_columns, 2048)
        space = np.empty(min(step, self.n_rows) * self.n_columns, np.float32 if float32 else float)
        for start in range(0, max(self.n_rows, 1), step):
            yield self._copy(np.s_[start : start + step], row_scale[start : start + step], space)

    def _copy(self, rows: Any, row_scale: Array | None, space: Array) -> Array:
        """Some rows, given by a slice or their positions, centred and scaled."""
        positions = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        used = space[: positions.size * self.n_columns]
        tile = used.reshape((positions.size, self.n_columns), order="C" if self.layout.by_rows else "F")
        if call := dense.copy_rows.ready(self.layout, positions, or_empty(row_scale), used):
            call()
            return tile
        is_quick = not isinstance(rows, slice) and self.values.flags.c_contiguous  # Else `take` copies it all first.
        values = self.values.take(rows, 0) if is_quick else self.values[rows]
        if row_scale is None or self.center.any():
            values = np.subtract(values, self.center, out=tile)
        return tile if row_scale is None else np.multiply(values, row_scale[:, None], out=tile)

    def slice(self, start: int, stop: int) -> Self:
        part = type(self)(self.values[start:stop], self.center)
        part.may_copy = self.may_copy
        return part

    def take(self, rows: Array) -> Self:
        return type(self)(self._copy(rows, None, np.empty(rows.size * self.n_columns)))

    def taken_in_parts(self, rows: Array) -> Iterator[tuple[Any, Matrix]]:
        step = max(_TILE_ENTRIES // self.n_columns, 2048)
        space = np.empty(min(step, rows.size) * self.n_columns)
        for start in range(0, rows.size, step):
            yield np.s_[start : start + step], type(self)(self._copy(rows[start : start + step], None, space))

    def select(self, columns: Array) -> DenseMatrix:
        if not columns.size:
            return DenseMatrix(np.empty((self.n_rows, 0)))
        chosen = self.values.take(columns, axis=1, mode="clip") if self.layout.by_rows else self.values.T[columns].T
        return LargeDenseMatrix(chosen, self.center[columns])
