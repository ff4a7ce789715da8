"""Consecutive rows of the data."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import Array, namespace_of, on_host
from logitkit.engine.matrix.base import Matrix

Value = TypeVar("Value")


@dataclass(slots=True)
class Block:
    """`labels` are shares of events, from 0 to 1, or the numbers of classes. `weights` include the number of trials.

    With several classes, an `offset` has a column for each.
    """

    matrix: Matrix
    labels: Array
    weights: Array | None = None
    offset: Array | None = None
    first_row: int = 0
    #: Each row's `cluster` and `strata`, and how many `copies` of it a frequency weight stands for.
    extras: dict[str, Array] = field(default_factory=dict)
    #: Per-row values kept between passes. A source may lose it at any time, so all of it can be computed again.
    cache: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, init=False)
    #: Room for two of those arrays, where the source has set it aside.
    room: Array | None = field(default=None, init=False)

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> Block:
        """Blocks made by `take`, one under another, without their extras."""
        columns = zip(*((block.labels, block.weights, block.offset) for block in blocks))
        labels, weights, offset = (None if own[0] is None else np.concatenate(own) for own in columns)
        assert labels is not None
        return cls(blocks[0].matrix.joined([block.matrix for block in blocks]), labels, weights, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        """The cache stays behind."""
        return Block, (self.matrix, self.labels, self.weights, self.offset, self.first_row, self.extras)

    def __sizeof__(self) -> int:
        """About its bytes, by which a scheduler knows not to move it."""
        return 8 * self.matrix.n_entries + 32 * self.matrix.n_rows

    def space(self, which: int) -> Array:
        """The same memory at each call, with three values to spare. Fresh memory can cost more than a whole pass."""
        if self.room is None:
            self.room = np.empty((2, self.matrix.n_rows + 3))
        return self.room[which]

    def cached(self, name: str, key: Hashable, compute: Callable[[], Value]) -> Value:
        if not self.holds(name, key):
            self.cache[name] = key, compute()
        value: Value = self.cache[name][1]
        return value

    def holds(self, name: str, key: Hashable) -> bool:
        return name in self.cache and self.cache[name][0] == key

    @property
    def row_weights(self) -> Array:
        return np.ones(self.matrix.n_rows) if self.weights is None else self.weights

    def beside(self, values: Any) -> Block:
        """With its labels, weights and offset on the device that these values are on."""
        if isinstance(values, np.ndarray):
            return self

        def placed() -> Block:
            weights, offset = (own if own is None else self.matrix.placed(own) for own in (self.weights, self.offset))
            return Block(self.matrix, self.matrix.placed(self.labels), weights, offset)

        return self.cached("placed", None, placed)

    def times(self, theta: Any) -> Any:
        """[1, X] @ theta."""
        result = self.matrix.times(theta[1:, ...])
        result += theta[0, ...]
        return result

    def transposed_times(self, vector: Any) -> Array:
        """[1, X].T @ vector."""
        totals = on_host(namespace_of(vector).sum(vector, axis=0, keepdims=True))
        return np.concatenate([totals, self.matrix.transposed_times(vector)])

    def moments(self, weights: Any = None) -> Array:
        """Shape (2, coefficients): the weighted sums of [1, X]'s columns, and of their squares."""
        weights = self.row_weights if weights is None else weights
        return np.hstack([np.full((2, 1), float(namespace_of(weights).sum(weights))), self.matrix.moments(weights)])

    def local_linear_predictor(self, theta: Array) -> Any:
        """The `linear_predictor` for one set of coefficients, left on the matrix's device."""
        result = self.times(self.matrix.placed(theta))
        if self.offset is not None:
            result += self.beside(result).offset
        return result

    def linear_predictor(self, theta: Array) -> Array:
        """Several sets of coefficients may lie side by side, each with all its classes."""
        result = self.times(theta)
        if self.offset is not None and self.offset.ndim == 2:
            result += np.tile(self.offset, result.shape[1] // self.offset.shape[1])
        elif self.offset is not None:
            np.add(result.T, self.offset, out=result.T)
        return result

    def slice(self, start: int, stop: int) -> Block:
        return self.with_rows(self.matrix.slice(start, stop), slice(start, stop), start)

    def parts_for(self, vectors: Array) -> Iterator[tuple[Any, Block]]:
        """Runs of rows, as slices and blocks, whose products with these vectors fit the cache."""
        n_rows, step = self.matrix.n_rows, max((1 << 17) // max(vectors.shape[1], 1), 512)
        for start in range(0, n_rows, step):
            yield slice(start, start + step), self if n_rows <= step else self.slice(start, min(start + step, n_rows))

    def take(self, rows: Array) -> Block:
        return self.with_rows(self.matrix.take(rows), rows)

    def select(self, columns: Array) -> Block:
        return replace(self, matrix=self.matrix.select(columns))

    def with_rows(self, matrix: Matrix, rows: Any, start: int = 0) -> Block:
        """Some of the rows, whose matrix is at hand."""
        weights, offset = (None if values is None else values[rows] for values in (self.weights, self.offset))
        return Block(
            matrix,
            self.labels[rows],
            weights,
            offset,
            self.first_row + start,
            {name: values[rows] for name, values in self.extras.items()},
        )
