"""Blocks on disk or on a cluster. Here a pass is the cost, so passes are counted."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.threads import Workers

from .base import Source, Value
from .block import Block
from .memory import MemorySource
from .parts import Parts, added
from .spill import LocalParts

State = TypeVar("State")


class PartedSource(Source):
    def __init__(self, blocks: Parts[Block], workers: Workers, passes: list[int] | None = None) -> None:
        self._blocks, self.workers = blocks, workers
        #: One count, which the sources that are made from this one share.
        self._passes = passes or [0]
        sizes = self.collect(_sizes)
        self._n_blocks, (self.n_columns, self.n_exclusive, self.is_large) = len(sizes), sizes[0][0]
        self.n_rows, self.n_entries, self._gram_cost = (sum(size[part] for size in sizes) for part in (1, 2, 3))

    def __getstate__(self) -> dict[str, Any]:
        """A function that travels to the blocks may refer to its objective, and so to this. It needs only the sizes."""
        stays = "_blocks", "workers", "moments", "column_summary"
        return {name: value for name, value in vars(self).items() if name not in stays}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__getstate__(), _blocks=self._blocks, workers=self.workers)
        return other

    @property
    def n_passes(self) -> int:
        return self._passes[0]

    @property
    def gram_cost(self) -> float:
        return self._gram_cost

    @property
    def most_sample_rows(self) -> int:
        return self._blocks.sample_bytes * self.n_rows // (12 * self.n_entries + 40 * self.n_rows)

    def _counted(self) -> Parts[Block]:
        self._passes[0] += 1
        progress.note(f"pass {self._passes[0]}")
        return self._blocks

    def accumulate(self, add: Callable[[Block, Array], None], start: Callable[[], Array]) -> Array:
        return self.sum(partial(_total, add=add, start=start))

    def sum(self, function: Callable[[Block], Array]) -> Array:
        return self.fold(function)

    def fold(self, function: Callable[[Block], Value], combine: Callable[[Value, Value], Value] = added) -> Value:
        return self._counted().fold(function, combine)

    def collect(self, function: Callable[[Block], Value]) -> list[Value]:
        return list(self._counted().each(function))

    def map(self, function: Callable[[Block], Block]) -> PartedSource:
        return PartedSource(self._blocks.map(function).kept(is_cheap=True), self.workers, self._passes)

    def reweighted(self, function: Callable[[Block], Block]) -> Self:
        other = copy(self)
        other._blocks = self._blocks.map(function).kept(is_cheap=True)
        return other

    def sample(self, thin: Callable[[Block], Block]) -> MemorySource:
        return MemorySource([Block.joined(self.collect(thin))], self.workers)

    def visit(
        self, step: Callable[[State, Block], State], state: State, merge: Callable[[list[State]], State], random: Any
    ) -> State:
        blocks = self._counted()
        if not isinstance(blocks, LocalParts):
            return merge(list(blocks.each(lambda block: step(deepcopy(state), block))))
        for block in blocks.in_order(random.permutation(self._n_blocks) if random else np.arange(self._n_blocks)):
            state = step(state, block)
        return state


def _sizes(block: Block) -> tuple[Any, ...]:
    matrix = block.matrix
    return (matrix.n_columns, matrix.n_exclusive, matrix.is_large), matrix.n_rows, matrix.n_entries, matrix.gram_cost


def _total(block: Block, add: Callable[[Block, Array], None], start: Callable[[], Array]) -> Array:
    add(block, total := start())
    return total
