"""Multinomial rows as binomial ones, each of which sets a row's own class against one other."""

from dataclasses import replace
from itertools import combinations
from typing import Self

import numpy as np

from ..arrays import Array
from ..matrix.base import Matrix
from ..source.block import Block
from .block_terms import add_gram
from .class_terms import joined_pairs, pair_totals


def pair_rows(block: Block, width: int) -> Block:
    rivals = (block.labels[:, None] + np.arange(1, width)) % width
    matrix = ClassPairs(replace(block, extras={}), rivals, width)
    weights = None if block.weights is None else block.weights.repeat(width - 1)
    offset = None if block.offset is None else matrix.margins(block.offset)
    return Block(matrix, np.ones(rivals.size, np.uint8), weights, offset)


class ClassPairs(Matrix):
    """For each row and each of its rivals: +[1, x] in its own class's columns, and -[1, x] in the rival's.

    The first column, class 0's intercept, is left out. Nothing is stored but the rows themselves.
    """

    compiled = False

    def __init__(self, rows: Block, rivals: Array, width: int) -> None:
        self._rows, self._rivals, self._width = rows, rivals, width
        self.n_rows, self.n_columns = rivals.size, (rows.matrix.n_columns + 1) * width - 1
        self.n_entries = rows.matrix.n_entries * width
        self._each = np.arange(len(rivals))[:, None]

    def times(self, vector: Array, squared: bool = False) -> Array:
        assert not squared, "Only sampling needs this, and it takes compiled matrices alone."
        padded = np.insert(vector, 0, 0, axis=0).reshape(self._rows.matrix.n_columns + 1, -1)
        return self.margins(self._rows.times(padded).reshape(len(self._rivals), self._width, *vector.shape[1:]))

    def margins(self, scores: Array) -> Array:
        """From scores by row and class."""
        margins = scores[self._each, self._rows.labels[:, None]] - scores[self._each, self._rivals]
        return margins.reshape(self.n_rows, *scores.shape[2:])

    def _by_class(self, vector: Array, rival_sign: int) -> Array:
        by_rival = vector.reshape(*self._rivals.shape, *vector.shape[1:])
        result = np.zeros((len(by_rival), self._width, *vector.shape[1:]))
        result[self._each, self._rivals] = rival_sign * by_rival
        result[self._each[:, 0], self._rows.labels] = by_rival.sum(axis=1)
        return result.reshape(len(by_rival), int(np.prod(result.shape[1:])))

    def transposed_times(self, vector: Array) -> Array:
        return self._rows.transposed_times(self._by_class(vector, -1)).reshape(-1, *vector.shape[1:])[1:]

    def moments(self, weights: Array) -> Array:
        squares = [self._rows.moments(own.copy())[1] for own in self._by_class(weights, 1).T]
        return np.stack([self.transposed_times(weights), np.ravel(squares, order="F")[1:]])

    def add_gram(self, weights: Array, sums: Array, lower: Array, diagonal: Array, rough: bool = False) -> None:
        matrix, width = self._rows.matrix, self._width
        totals = pair_totals((matrix.n_columns, matrix.n_exclusive), width)
        by_pair, by_class = dict(zip(combinations(range(width), 2), totals)), self._by_class(weights, 1)
        for own in np.unique(self._rows.labels).tolist():
            rows = np.flatnonzero(self._rows.labels == own)
            part = matrix.take(rows)
            for rival in set(range(width)) - {own}:
                add_gram(part, by_class[rows, rival], by_pair[min(own, rival), max(own, rival)], rough)
        gram = joined_pairs(totals, width).reshape(self.n_columns + 1, -1)[1:, 1:]
        sums += self.transposed_times(weights)
        lower += gram
        diagonal += gram.diagonal()

    def take(self, rows: Array) -> Self:
        own, rival = np.divmod(rows, self._rivals.shape[1])
        return type(self)(self._rows.take(own), self._rivals[own, rival, None], self._width)

    def slice(self, start: int, stop: int) -> Self:
        return self.take(np.arange(start, stop))

    @property
    def gram_cost(self) -> float:
        return self._rows.matrix.gram_cost * self._width + 3e4 * self._width**2
