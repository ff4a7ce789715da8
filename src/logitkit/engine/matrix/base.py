"""What the rest of the engine may ask of a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from logitkit.arrays import Array, namespace_of

_NOT_STORED = "This matrix offers products only: it has no stored columns."


class Gram(NamedTuple):
    """A symmetric matrix: `lower` has what lies under the diagonal, in the core columns only."""

    lower: Array
    diagonal: Array

    def whole(self) -> Array:
        matrix = np.zeros((self.diagonal.size,) * 2)
        matrix[:, : self.lower.shape[1]] = np.tril(self.lower, -1)
        matrix += matrix.T
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def times(self, vectors: Any) -> Array:
        """The product with a SciPy sparse matrix."""
        under, n_core = np.tril(self.lower, -1), self.lower.shape[1]
        product = under @ vectors[:n_core] + self.diagonal[:, None] * vectors.toarray()
        product[:n_core] += under.T @ vectors
        return product


def empty_summary(n_columns: int) -> Array:
    return np.repeat([[0], [0], [0], [np.inf], [-np.inf]], n_columns, axis=1)


class Matrix(ABC):
    """Some rows of the design, centred. A vector argument may also be a 2-D array of several vectors."""

    n_rows: int
    n_columns: int
    n_entries: int
    #: This many last columns never share a row, like one factor's levels: their block of X'WX is diagonal.
    n_exclusive: int = 0
    #: Whether it is in main memory, and large enough to be worth threads and samples.
    is_large: bool = True
    #: The entries that a block should have at least, where a product has a high fixed cost.
    block_entries: int = 0

    def placed(self, values: Array) -> Any:
        """On the matrix's own device. `times` answers there to a vector that is, and sums always come as NumPy's."""
        return values

    @abstractmethod
    def times(self, vector: Array, squared: bool = False) -> Array:
        """X @ vector, or the same with X's entries squared."""

    @abstractmethod
    def transposed_times(self, vector: Array) -> Array:
        """X.T @ vector."""

    @abstractmethod
    def moments(self, weights: Array) -> Array:
        """Shape (2, columns): each column's weighted sum, and its weighted sum of squares."""

    @abstractmethod
    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, float32: bool = False) -> None:
        """Add X'w to `sums`, the diagonal of X'WX to `diagonal`, and what lies under that to `lower`.

        `lower` lacks the exclusive columns, and its other entries are undefined. `float32` allows single precision.
        """

    def add_to_hessian(self, weights: Any, total: Array, float32: bool = False) -> None:
        """Add [1, X]'W[1, X] to `total`, whose last column is the diagonal and whose others hold what lies under it."""
        total[0, -1] += float(namespace_of(weights).sum(weights))
        self.add_gram(weights, total[1:, 0], total[1:, 1:-1], total[1:, -1], float32)

    def column_summary(self, weights: Array, zeros: Array) -> Array:
        """Shape (5, columns): the two `moments`, the weight of the non-zeros, and the least and greatest values.

        Rows without weight do not count. `zeros` are what centring has made of each column's zero.
        """
        raise TypeError(_NOT_STORED)

    @abstractmethod
    def slice(self, start: int, stop: int) -> Self:
        """A view of consecutive rows."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """A copy of the rows at these positions."""

    def taken_in_parts(self, rows: Array) -> Iterator[tuple[Any, Matrix]]:
        """As `take`, with the slice of `rows` that each part is for. A part may be overwritten by the next."""
        yield np.s_[:], self.take(rows)

    def as_array(self) -> Array:
        return self.times(np.eye(self.n_columns))

    def joined(self, parts: Sequence[Self]) -> Self:
        """Matrices like this one, each made by `take`, one under another."""
        raise TypeError(_NOT_STORED)

    def select(self, columns: Array) -> Matrix:
        """A copy of the columns at these rising positions."""
        raise TypeError(_NOT_STORED)

    def screening_times(self, vectors: Array) -> Array:
        """As `transposed_times` of several vectors, where columns far from zero may lose a few digits."""
        return self.transposed_times(vectors)

    def tiles(self, float32: bool = False, n_entries: int = 0) -> Iterator[tuple[Any, Matrix]]:
        """Runs of rows, as slices and matrices, each best used for several products before the next is made."""
        yield np.s_[:], self.in_float32() if float32 else self

    @property
    @abstractmethod
    def gram_cost(self) -> float:
        """Roughly how long `add_gram` takes, counted in entries that a gradient pass reads in that time."""

    def cut_points(self, n_parts: int) -> list[int]:
        """Row numbers that cut the matrix into parts of equal work."""
        return [self.n_rows * part // n_parts for part in range(n_parts + 1)]

    def in_float32(self) -> Matrix:
        """The matrix in a form whose products with float32 vectors are quicker, and good to single precision."""
        return self

    def parts(self) -> tuple[Any, Any]:
        """The dense and the sparse columns, or `None` for either, for kernels that walk the entries themselves."""
        raise TypeError(_NOT_STORED)
