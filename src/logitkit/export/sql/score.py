"""The log odds as SQL, and the checks that a row must pass to have any."""

from collections.abc import Collection, Iterator
from functools import reduce

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import as_level_of, positions_of
from logitkit.design.encoder import ArrayEncoder, Factor, TableEncoder, Variable
from logitkit.design.frame import crossing_parts
from logitkit.design.products import by_product

from .arithmetic import Number, moderated, multiply
from .bins import by_slot
from .columns import Category, Column, numeric_category
from .curves import CURVES, Curve
from .operations import translate
from .syntax import INFINITY, ZERO, case, is_finite, number, times, total


class Score:
    """`checks` hold all the ways to be unscored, in the order to try them, so `terms` can leave out zeros."""

    def __init__(self, encoder: ArrayEncoder | TableEncoder, booleans: Collection[str]) -> None:
        self.encoder = encoder
        variables = encoder.variables if isinstance(encoder, TableEncoder) else map(Variable, encoder.column_names())
        self.columns = {variable.name: Column(variable, booleans) for variable in variables}
        self.checks = [check for column in self.columns.values() for check in column.checks()]
        factors = encoder.factors if isinstance(encoder, TableEncoder) else {}
        self.factors = {name: self._translate(factor) for name, factor in factors.items()}

    def _translate(self, factor: Factor) -> Number | Category | Curve:
        expression = factor.expression
        if expression.operation == "cross":
            category = self._crossing(expression.variables, [crossing_parts(str(own)) for own in factor.levels or []])
            self.checks.append(category.is_known())
            return category
        if expression.bins:
            if factor.levels is None:
                return Number(by_slot(expression, self.columns, [*map(number, factor.slot_values)]))
            key = by_slot(expression, self.columns, [*map(str, factor.slot_values)])
            self.checks.append(f"{key} >= 0")
            return Category(key, [[str(at)] for at in range(len(factor.levels))])
        inner = expression.arguments[0] if expression.operation in ("C", *CURVES) else expression
        value = translate(inner, self.columns)
        if factor.levels is not None:
            if inner.operation == "column":
                category = self.columns[str(inner.value)].category(factor.levels)
            else:
                category = numeric_category(value.sql, factor.levels)
            self.checks.append(category.is_known())
            return category
        if inner.operation not in ("column", "missing"):
            self.checks.append(is_finite(value.sql))
        if expression.operation not in CURVES:
            return value
        curve = Curve(expression, moderated(value, expression.settings.get("degree", 3)))
        self.checks += curve.checks()
        return curve

    def _crossing(self, names: list[str], cells: list[list[str]]) -> Category:
        """Its key joins the numbers of each column's level, which are NULL for an unknown one."""
        keys, codes, stride = [], np.zeros(len(cells), object), 1
        for column, texts in zip(map(self.columns.__getitem__, names), zip(*cells)):
            places = positions_of(list(dict.fromkeys(texts)))
            part = column.category([as_level_of(text, column.example) for text in places])
            branches = [(literal, str(at * stride)) for at, own in enumerate(part.literals) for literal in own]
            keys.append(f"CAST({case(*branches, of=part.key)} AS BIGINT)")
            codes, stride = codes + np.array([places[text] * stride for text in texts], object), stride * len(places)
        return Category(f"({' + '.join(keys)})", [[str(code)] for code in codes])

    def terms(self, estimates: Array) -> Iterator[str]:
        yield number(estimates[0])
        if isinstance(self.encoder, ArrayEncoder):
            yield from (times(number(b), column.value()) for b, column in zip(estimates[1:], self.columns.values()))
            return
        for coding, grid in by_product(self.encoder, estimates[1:]):
            factors = [self.factors[name] for name in coding]
            numbers = [factor for factor in factors if isinstance(factor, Number)]
            # Curves go inside the categories, where they are repeated least.
            others = {axis: factor for axis, factor in enumerate(factors) if not isinstance(factor, Number)}
            order = sorted(others, key=lambda axis: isinstance(others[axis], Curve))
            grid = np.moveaxis(grid, order, range(len(order))).reshape([grid.shape[axis] for axis in order])
            term = _weighted([others[axis] for axis in order], grid)
            if numbers:
                term = times(term, moderated(reduce(lambda a, b: multiply("*", a, b, INFINITY), numbers)))
            yield term


def _weighted(factors: list[Category | Curve], coefficients: Array) -> str:
    """The product's columns times their coefficients, which have an axis for each factor."""
    if not coefficients.any():
        return ZERO
    if not factors:
        return number(float(coefficients))
    first, *others = factors
    if isinstance(first, Curve) and not others:
        return first.weighted(coefficients)
    inner = [_weighted(others, part) for part in coefficients]
    if isinstance(first, Category):
        return first.choose(inner)
    return total(times(first.weighted(unit), part) for unit, part in zip(np.eye(len(inner)), inner))
