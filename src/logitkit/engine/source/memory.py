"""Blocks in memory, visited by threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd
from typing import Self

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.matrix.base import Matrix
from logitkit.threads import Workers

from .base import Source, Value
from .block import Block

#: About a millisecond of work: long against Python's overhead, short against an interrupt or a sample's memory.
BLOCK_ENTRIES = 1 << 22
#: Less work than this takes longer to hand to a thread than to do.
THREAD_ENTRIES = 200_000
#: NumPy's temporary arrays for this many rows stay in the cache, and are not asked of the system each time.
PLAIN_ROWS = 12_000


class MemorySource(Source):
    in_memory = True

    def __init__(self, blocks: Sequence[Block], workers: Workers, whole: Block | None = None) -> None:
        self.blocks, self.workers, self.whole = blocks, workers, whole
        first = blocks[0].matrix
        self.n_columns, self.n_exclusive, self.is_large = first.n_columns, first.n_exclusive, first.is_large
        self.n_rows = sum(block.matrix.n_rows for block in blocks)
        self.n_entries = sum(block.matrix.n_entries for block in blocks)
        self._is_serial = len(blocks) == 1 or not self.is_large  # Short calls would queue for Python's lock.

    @classmethod
    def cut(cls, whole: Block, workers: Workers) -> Self:
        """Cut all the rows into blocks, the same number for each thread."""
        matrix = whole.matrix
        if len(points := _cut_points(whole, workers)) <= 2:
            return cls([whole], workers, whole)
        blocks = [whole.slice(start, stop) for start, stop in pairwise(points) if stop > start]
        room = np.empty((2, matrix.n_rows + 3 * len(blocks)))  # One allocation is large enough for huge pages.
        for index, block in enumerate(blocks):
            block.room = room[:, block.first_row + 3 * index :][:, : block.matrix.n_rows + 3]
        return cls(blocks, workers, whole)

    @cached_property
    def gram_cost(self) -> float:
        return sum(block.matrix.gram_cost for block in self.blocks)

    def accumulate(self, add: Callable[[Block, Array], None], start: Callable[[], Array]) -> Array:
        def add_share(share: Sequence[Block]) -> Array:
            total = start()
            for block in share:
                if not self.workers.cancelled:
                    add(block, total)
            return total

        return self._add_up(add_share)

    def sum(self, function: Callable[[Block], Array]) -> Array:
        if self.workers.cancelled:
            raise CancelledError
        if len(self.blocks) == 1:
            return function(self.blocks[0])
        return self._add_up(
            lambda share: reduce(iadd, (function(block) for block in share if not self.workers.cancelled))
        )

    def _add_up(self, total_of: Callable[[Sequence[Block]], Array]) -> Array:
        if self._is_serial:
            return total_of(self.blocks)
        totals = self.workers.map(total_of, self.workers.shares(self.blocks))
        if len(totals) * totals[0].size < THREAD_ENTRIES or totals[0].ndim == 0:
            return reduce(iadd, totals)
        runs = [np.s_[own[0] : own[-1] + 1] for own in self.workers.shares(range(len(totals[0])))]
        self.workers.map(lambda own: reduce(iadd, (total[own] for total in totals)), runs)
        return totals[0]

    def collect(self, function: Callable[[Block], Value]) -> list[Value]:
        return list(map(function, self.blocks)) if self._is_serial else self.workers.map(function, self.blocks)

    def all_rows(self) -> Block:
        assert self.whole is not None, "Only a source that was cut from one block can give it back."
        return self.whole

    def of_block(self, whole: Block) -> MemorySource:
        return MemorySource.cut(whole, self.workers)

    def map(self, function: Callable[[Block], Block]) -> MemorySource:
        return MemorySource(self.collect(function), self.workers)

    def map_rows(self, function: Callable[[Block], Block]) -> MemorySource:
        return self.map(function) if self.whole is None else self.of_block(function(self.whole))

    def reweighted(self, function: Callable[[Block], Block]) -> MemorySource:
        blocks, whole = self.collect(function), self.whole
        if whole is not None:
            columns = zip(*((block.labels, block.weights, block.offset) for block in blocks))
            labels, weights, offset = (
                own[0] if own[0] is None or len(own) == 1 else np.concatenate(own) for own in columns
            )
            whole = replace(whole, labels=labels, weights=weights, offset=offset)
        return MemorySource(blocks, self.workers, whole)


def _cut_points(whole: Block, workers: Workers) -> list[int]:
    """A stratum is never cut, and is worked on by NumPy."""
    matrix = whole.matrix
    if (strata := whole.extras.get("strata")) is None:
        return matrix.cut_points(count) if (count := _block_count(matrix, workers)) > 1 else []
    ends = np.append(np.flatnonzero(strata[1:] != strata[:-1]) + 1, matrix.n_rows)
    step = min(PLAIN_ROWS, max(BLOCK_ENTRIES // (matrix.n_columns + 1), 1))
    return np.unique([0, *ends[ends.searchsorted(np.arange(step, matrix.n_rows, step))], matrix.n_rows]).tolist()


def _block_count(matrix: Matrix, workers: Workers) -> int:
    if not (matrix.is_large or matrix.block_entries):
        return -(-matrix.n_rows // PLAIN_ROWS)
    threads = max(min(workers.count, matrix.n_entries // THREAD_ENTRIES), 1)
    # Every block returns a whole gradient, so it must hold many entries for each column.
    block_entries = max(BLOCK_ENTRIES, 32 * matrix.n_columns, matrix.block_entries)
    threads = min(threads, -(-matrix.n_entries // (matrix.block_entries or 1)))
    return threads * -(-matrix.n_entries // (threads * block_entries))
