"""What solvers and statistics may ask of the data, wherever it lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from ..arrays import Array
from ..threads import Workers
from .block import Block

Value = TypeVar("Value")


class Source(ABC):
    n_rows: int
    n_columns: int
    n_exclusive: int
    #: The work of one pass, and of one Gram matrix, in the same unit.
    n_entries: int
    compiled: bool
    workers: Workers
    #: Whether the blocks lie in this process's memory, so that a method may walk down whole columns.
    in_memory: bool = False

    @property
    @abstractmethod
    def gram_cost(self) -> float: ...

    @property
    @abstractmethod
    def pass_is_cheap(self) -> bool:
        """Whether nobody would notice a few more passes."""

    @abstractmethod
    def accumulate(self, add: Callable[[Block, Array], None], start: Callable[[], Array]) -> Array:
        """Let `add` add each block into a total. Each worker has one total, since it can outweigh a block."""

    @abstractmethod
    def sum(self, function: Callable[[Block], Array]) -> Array:
        """The sum of a function over the blocks, added in a fixed order. It may overwrite the terms."""

    @abstractmethod
    def collect(self, function: Callable[[Block], Value]) -> list[Value]:
        """A small value from each block, in order."""

    @abstractmethod
    def all_rows(self) -> Block:
        """The rows as one block, for the methods that are not sums: they visit rows or columns one by one."""

    @abstractmethod
    def of_block(self, whole: Block) -> "Source":
        """A source in memory, with the same workers, of these rows."""

    @abstractmethod
    def map(self, function: Callable[[Block], Block]) -> "Source":
        """The source of the changed blocks."""

    def map_rows(self, function: Callable[[Block], Block]) -> "Source":
        """As `map`, for a change that keeps every row and does not depend on where the blocks are cut."""
        return self.map(function)

    def reweighted(self, function: Callable[[Block], Block]) -> "Source":
        """As `map`, for a change of weights and labels alone."""
        return self.map(function)
