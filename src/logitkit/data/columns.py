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

    def on_host(self) -> "Columns":
        return self._replace(dense=on_host(self.dense))

    def take(self, rows: Array) -> "Columns":
        dense, sparse = (None if part is None else take_rows(part, rows) for part in (self.dense, self.sparse))
        return Columns(dense, sparse, self.positions)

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

    codes = np.stack([codes for codes, _ in entries], axis=1)
    present = codes >= 0
    row_starts = np.zeros(len(codes) + 1, np.int32 if codes.size < 2**31 else np.int64)
    np.cumsum(sum(present.T.view(np.uint8), np.int32(0)), out=row_starts[1:])
    if all(numbers is None for _, numbers in entries):
        values = np.ones(row_starts[-1], np.float32)
    else:
        filled = [np.ones(len(codes)) if numbers is None else numbers for _, numbers in entries]
        values = np.stack(filled, axis=1)[present]
    return csr_array((values, codes.ravel().compress(present.ravel()), row_starts), shape=(len(codes), n_columns))
