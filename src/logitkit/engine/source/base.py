"""What solvers and statistics may ask of the data, wherever it lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, TypeVar

from logitkit.arrays import Array, read_only
from logitkit.threads import Workers

from .block import Block
from .parts import added

Value = TypeVar("Value")


class Source(ABC):
    n_rows: int
    n_columns: int
    n_exclusive: int
    #: The work of one pass, and of one Gram matrix, in the same unit.
    n_entries: int
    is_large: bool
    workers: Workers
    #: Whether the blocks lie in this process's memory, so that a method may walk down whole columns.
    in_memory: bool = False
    #: The rows as one block, if they were cut from one.
    whole: Block | None = None
    #: The columns' summary, once it has been taken.
    column_summary: Array | None = None

    @property
    @abstractmethod
    def gram_cost(self) -> float: ...

    @property
    def pass_is_cheap(self) -> bool:
        """Whether nobody would notice a few more passes."""
        return self.n_entries <= 1 << 22

    @property
    def n_passes(self) -> int | None:
        """So far, where they are counted."""
        return None

    @property
    def most_sample_rows(self) -> int:
        return self.n_rows

    @cached_property
    def moments(self) -> Array:
        """As `Block.moments`, for all the rows. Penalties, priors and the model all want them."""
        return read_only(self.sum(Block.moments))

    def column_sums(self) -> Array:
        """The first of the `moments`. On NumPy it costs a third as much without the squares."""
        if "moments" in vars(self):
            return self.moments[0]
        return self.sum(lambda block: block.transposed_times(block.row_weights))

    @abstractmethod
    def accumulate(self, add: Callable[[Block, Array], None], start: Callable[[], Array]) -> Array:
        """Let `add` add each block into a total. Each worker has one total, since it can outweigh a block."""

    @abstractmethod
    def sum(self, function: Callable[[Block], Array]) -> Array:
        """The sum of a function over the blocks, added in a fixed order. It may overwrite the terms."""

    @abstractmethod
    def collect(self, function: Callable[[Block], Value]) -> list[Value]:
        """A small value from each block, in order."""

    def fold(self, function: Callable[[Block], Value], combine: Callable[[Value, Value], Value] = added) -> Value:
        return reduce(combine, self.collect(function))

    @abstractmethod
    def map(self, function: Callable[[Block], Block]) -> Source:
        """The source of the changed blocks."""

    def map_rows(self, function: Callable[[Block], Block]) -> Source:
        """As `map`, for a change that keeps every row and does not depend on where the blocks are cut."""
        return self.map(function)

    def reweighted(self, function: Callable[[Block], Block]) -> Source:
        """As `map`, for a change that leaves the matrix alone."""
        return self.map(function)

    def sample(self, thin: Callable[[Block], Block]) -> Source:
        """As `map`, for blocks thinned to `most_sample_rows` in all, which are brought into memory."""
        return self.map(thin)

    def visit(
        self, step: Callable[[Value, Block], Value], state: Value, merge: Callable[[list[Value]], Value], random: Any
    ) -> Value:
        """Carry a state through the rows, for the methods that are not sums. Blocks come in `random` order, if given.

        On a cluster each block gets a copy of the state, and the results are merged.
        """
        return step(state, self.all_rows())

    def all_rows(self) -> Block:
        """The rows as one block, if they are `in_memory`."""
        raise TypeError("These rows are not in memory.")

    def of_block(self, whole: Block) -> Source:
        """A source of these rows with the same workers, if this one is `in_memory`."""
        raise TypeError("These rows are not in memory.")
