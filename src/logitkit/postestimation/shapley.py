"""Share a formula's score among its variables: Shapley values, with the training rows as the background.

They depend on the score as a function and not on how it is coded, so origins and reference levels cancel.
"""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.frame import Frame
from logitkit.design.products import by_product

Names = tuple[str, ...]


class _Moments:
    """The training means of products of factors, as far as the means of the model's columns give them."""

    def __init__(self, encoder: TableEncoder, means: Array) -> None:
        self.factors = encoder.factors
        self.found: dict[Names, Array | None] = {(): np.ones(())}
        self.holding: dict[str, list[tuple[dict[str, bool], Array]]] = defaultdict(list)
        for coding, grid in by_product(encoder, means):
            for name in coding:
                self.holding[name].append((coding, grid))

    def of(self, names: Names) -> Array:
        """Failing the true mean, the factors count as independent, and a number with no known mean as centred."""
        if (exact := self._exact(names)) is not None:
            return exact
        if len(names) == 1:
            return np.zeros(self.factors[names[0]].size(False))
        return np.multiply.outer(self.of(names[:1]), self.of(names[1:]))

    def _exact(self, names: Names) -> Array | None:
        if names not in self.found:
            if len(names) == 1 and (counts := self.factors[names[0]].counts):
                self.found[names] = np.divide(counts, sum(counts))
            else:
                options = (self._from_product(names, *product) for product in self.holding[names[0]])
                self.found[names] = next((option for option in options if option is not None), None)
        return self.found[names]

    def _from_product(self, names: Names, coding: dict[str, bool], grid: Array) -> Array | None:
        """A category's levels add up to 1. So it can be summed out, or its reference level found by difference."""
        extra = [name for name in coding if name not in names]
        if not coding.keys() >= set(names) or any(
            coding[name] or not self.factors[name].spans_constant for name in extra
        ):
            return None
        grid = grid.transpose([list(coding).index(name) for name in (*extra, *names)])
        grid = np.array(grid.sum(axis=tuple(range(len(extra)))))
        for axis, name in enumerate(names):
            if coding[name]:
                if (without := self._exact(names[:axis] + names[axis + 1 :])) is None:
                    return None
                by_level = np.moveaxis(grid, axis, 0)
                by_level[self.factors[name].reference] += without - by_level.sum(axis=0)
        return grid


class Shares:
    """`estimates` has a row for each of the model's columns, and a column for each class."""

    def __init__(self, encoder: TableEncoder, estimates: Array, means: Array) -> None:
        self.encoder = encoder
        #: Some factors of a product, its coefficients with the others averaged out, and each variable's share of that.
        self.parts: list[tuple[Names, Array, dict[int, float]]] = []
        places, moments = {name: at for at, name in enumerate(encoder.variable_names())}, _Moments(encoder, means)
        for (coding, grid), (_, mean) in zip(by_product(encoder, estimates), by_product(encoder, means)):
            names, count = tuple(coding), len(coding)
            for own in (own for size in range(count + 1) for own in combinations(names, size)):
                others = tuple(name for name in names if name not in own)
                axes = [names.index(name) for name in others]
                averaged = np.tensordot(moments.of(others) if own else mean, grid, (range(len(axes)), axes))
                shares: dict[int, float] = defaultdict(float)
                for name in names:
                    weight = (1 if name in own else -1) / (count * math.comb(count - 1, len(own) - (name in own)))
                    variables = encoder.factors[name].expression.variables
                    for variable in variables:
                        shares[places[variable]] += weight / len(variables)
                self.parts.append((own, self._with_average_level(own, averaged), shares))

    def _with_average_level(self, names: Names, grid: Array) -> Array:
        """The code -1 then finds what `unseen="average"` gives an unseen level."""
        for axis, name in enumerate(names):
            if counts := self.encoder.factors[name].counts:
                grid = np.concatenate([grid, np.average(grid, axis, counts, keepdims=True)], axis)
        return grid

    def of(self, frame: Frame, classes: Array) -> Array:
        """Rows by variables, for the given class of each row."""
        values = self.encoder.factor_values(frame)
        result = np.zeros((len(self.encoder.variables), frame.n_rows))
        for names, grid, shares in self.parts:
            coded = [axis for axis, name in enumerate(names) if self.encoder.factors[name].is_coded]
            codes = (classes, *(values[names[axis]] for axis in coded))
            part = np.moveaxis(grid, [-1, *coded], range(len(codes)))[codes]
            for name in (name for axis, name in enumerate(names) if axis not in coded):
                part = np.einsum("ij...,ij->i...", part, values[name].reshape(frame.n_rows, -1))
            for place, share in shares.items():
                result[place] += share * part
        return result.T
