"""The log odds as SQL, and the checks that a row must pass to have any."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import Level, positions_of
from logitkit.design.encoder import Factor

from ..scorer import Scorer
from ..translator import crossed_levels
from .arithmetic import Number, moderated, multiply
from .bins import by_slot
from .columns import Category, Columns, numeric_category
from .curves import CURVES, Curve
from .operations import translate
from .syntax import INFINITY, ZERO, case, is_finite, number, times, total


class Score:
    """`checks` hold all the ways to be unscored, in the order to try them, so `terms` can leave out zeros."""

    def __init__(self, scorer: Scorer, columns: Columns) -> None:
        self.scorer, self.columns = scorer, columns
        self.checks = [check for column in columns.values() for check in column.checks()]
        self.factors = {name: self._translate(factor) for name, factor in scorer.encoder.factors.items()}

    def _translate(self, factor: Factor) -> Number | Category | Curve:
        expression = factor.expression
        if expression.operation == "cross":
            variables = {name: own.variable for name, own in self.columns.items()}
            category = self._crossing(expression.variables, crossed_levels(factor, variables))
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

    def _crossing(self, names: list[str], cells: list[tuple[Level, ...]]) -> Category:
        """Its key joins the numbers of each column's level, which are NULL for an unknown one."""
        keys, codes, stride = [], np.zeros(len(cells), object), 1
        for column, levels in zip(map(self.columns.__getitem__, names), zip(*cells)):
            places = positions_of(list(dict.fromkeys(levels)))
            part = column.category([*places])
            branches = [(literal, str(at * stride)) for at, own in enumerate(part.literals) for literal in own]
            keys.append(f"CAST({case(*branches, of=part.key)} AS BIGINT)")
            codes, stride = codes + np.array([places[own] * stride for own in levels], object), stride * len(places)
        return Category(f"({' + '.join(keys)})", [[str(code)] for code in codes])

    def terms(self, estimates: Array) -> Iterator[str]:
        for names, grid in self.scorer.products(estimates).items():
            factors = [self.factors[name] for name in names]
            numbers = [factor for factor in factors if isinstance(factor, Number)]
            term = _weighted([factor for factor in factors if not isinstance(factor, Number)], grid)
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
