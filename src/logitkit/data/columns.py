"""The model's columns for some rows."""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, on_host, take_rows


class Columns(NamedTuple):
    """Dense columns, then a SciPy CSR matrix; either may be `None`. `positions` give their places in the model."""

    dense: Array | None
    sparse: Any
    positions: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        parts = [part for part in (self.dense, self.sparse) if part is not None]
        return parts[0].shape[0], sum(part.shape[1] for part in parts)

    def on_host(self) -> Columns:
        return self._replace(dense=on_host(self.dense))

    def take(self, rows: Array) -> Columns:
        dense, sparse = (None if part is None else take_rows(part, rows) for part in (self.dense, self.sparse))
        return Columns(dense, sparse, self.positions)

    def by_column(self) -> Array:
        """One dense array of shape (columns, rows), in the model's order. It may share our memory."""
        if self.sparse is None:
            return np.ascontiguousarray(np.transpose(self.dense), float)  # type: ignore[type-var]
        result, n_dense = np.zeros(self.shape[::-1]), self.shape[1] - self.sparse.shape[1]
        places, entries = np.arange(len(result)) if self.positions is None else self.positions, self.sparse.tocoo()
        if self.dense is not None:
            result[places[:n_dense]] = self.dense.T
        np.add.at(result, (places[n_dense + entries.col], entries.row), entries.data)
        return result

    def subset(self, chosen: list[int]) -> Columns:
        """Of a matrix, which is all dense or all sparse."""
        return Columns(*(None if part is None else on_host(part)[:, chosen] for part in self[:2]))

    def means(self) -> Array:
        """In the model's order."""
        means = np.concatenate([part.T @ np.ones(part.shape[0]) for part in self[:2] if part is not None])
        return (means if self.positions is None else means[np.argsort(self.positions)]) / self.shape[0]

    @property
    def n_bytes(self) -> int:
        return (0 if self.dense is None else self.dense.nbytes) + (0 if self.sparse is None else 12 * self.sparse.nnz)


def compressed(entries: list[tuple[Array, Array | None]], n_columns: int) -> Any:
    """A CSR matrix. Each entry has a column for every row, negative for none, and its numbers, or `None` for ones."""
    from scipy.sparse import csr_array

    n_rows, has_numbers = len(entries[0][0]), any(numbers is not None for _, numbers in entries)
    row_starts = np.zeros(n_rows + 1, np.int32 if n_rows * len(entries) < 2**31 else np.int64)
    np.cumsum(sum((codes >= 0 for codes, _ in entries), np.zeros(n_rows, np.int32)), out=row_starts[1:])
    indices = np.empty(row_starts[-1], np.int32)
    values = np.empty(indices.size) if has_numbers else np.ones(indices.size, np.float32)
    for start in range(0, n_rows, step := max((1 << 17) // len(entries), 256)):  # So many rows stay in the cache.
        rows, own = np.s_[start : start + step], np.s_[row_starts[start] : row_starts[min(start + step, n_rows)]]
        codes = np.stack([codes[rows] for codes, _ in entries]).T.ravel()
        kept = ... if own.stop - own.start == codes.size else np.flatnonzero(codes >= 0)
        indices[own] = codes[kept]
        if has_numbers:
            filled = [np.ones(len(other[rows])) if numbers is None else numbers[rows] for other, numbers in entries]
            values[own] = np.stack(filled).T.ravel()[kept]
    return csr_array((values, indices, row_starts), shape=(n_rows, n_columns))
