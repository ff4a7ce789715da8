"""What every export takes from a model: the variables that it needs, their coefficients, and the checks on a row."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.design.encoder import Factor, TableEncoder, Term, Variable
from logitkit.design.expression import Expression, column
from logitkit.design.operations import TESTS
from logitkit.design.products import by_product
from logitkit.errors import DataError
from logitkit.model.estimability import aliased_probe
from logitkit.model.fitted import Fitted
from logitkit.model.pruning import pruned, used_columns

from .spellings import as_stored


class Scorer(NamedTuple):
    model: Fitted
    #: A matrix's columns are variables too.
    encoder: TableEncoder
    #: By column, with the intercept first. A multinomial model has a further axis of classes.
    estimates: Array
    #: The name of the offset's column.
    offset: str | None
    #: As `aliased_probe`, where a row that breaks a dependence gets no score.
    probe: Array | None

    @classmethod
    def of(cls, model: Fitted, offset: str | None) -> Scorer:
        model = pruned(model.expanded)
        offset, encoder, estimates = _offset_name(model, offset), model.encoder, model.estimates.copy()
        if model.outcome.family_name == "ordinal":  # The thresholds hold the intercept.
            estimates[0] = 0
        if isinstance(encoder, TableEncoder):
            factors = {
                name: structs.replace(own, expression=_in_any_precision(own.expression))
                for name, own in encoder.factors.items()
            }
            encoder = structs.replace(encoder, factors=factors)
            return cls(model, encoder, estimates, offset, None if "strata" in model.roles else aliased_probe(model))
        used = np.ones(encoder.n_columns, bool) if (own := used_columns(model)) is None else own
        names = [*compress(encoder.column_names(), used)]
        if len(set(names)) < len(names):
            raise DataError("An export reads columns by name, but two of the model's have the same. Rename one.")
        factors = {name: Factor(column(name)) for name in names}
        table = TableEncoder([*map(Variable, names)], factors, [Term([name], [{name: False}]) for name in names])
        return cls(model, table, estimates[np.append(True, used)], offset, None)

    @property
    def link(self) -> str:
        """How scores become probabilities. With strata a row has none by itself, and so keeps its linear predictor."""
        return "identity" if "strata" in self.model.roles else self.model.outcome.family_name

    @property
    def thresholds(self) -> Array:
        """Of an ordinal model: logit P(y <= k) is thresholds[k] less the score."""
        return -self.model.predictor_coefficients[0]

    def products(self, values: Array) -> dict[tuple[str, ...], Array]:
        """Each product's factors and its grid of values: first the categories, then the curves, then the numbers.

        A number has no axis in the grid. The intercept is the product of no factors.
        """
        factors, grids = self.encoder.factors, dict[tuple[str, ...], Array]({(): values[0]})
        for coding, grid in by_product(self.encoder, values[1:]):
            ranks = [0 if factors[name].is_coded else 1 if factors[name].width else 2 for name in coding]
            order, names = sorted(range(len(ranks)), key=ranks.__getitem__), [*coding]
            grid = grid.transpose(*order, *range(len(order), grid.ndim))
            key = tuple(names[axis] for axis in order)
            grids[key] = grids.get(key, 0) + grid[*(0 if ranks[axis] == 2 else slice(None) for axis in order)]
        return grids


def _in_any_precision(expression: Expression) -> Expression:
    """Scoring compares in the column's own precision, where 0.1 is not above 0.1. An export sees only a double."""
    arguments = [*map(_in_any_precision, expression.arguments)]
    result, sides = structs.replace(expression, arguments=arguments), {own.operation: own for own in arguments}
    if expression.operation in TESTS and sides.keys() == {"column", "constant"}:
        test, level = TESTS[expression.operation].value, sides["constant"].value or 0.0
        for single in as_stored(level):
            as_double = test(*(level if own.operation == "constant" else single for own in arguments))
            if as_double != (truth := test(level, level)):
                exception = Expression("==" if truth else "!=", [sides["column"], Expression("constant", value=single)])
                result = Expression("or" if truth else "and", [result, exception])
    return result


def _offset_name(model: Fitted, given: str | None) -> str | None:
    if "offset" not in model.roles:
        if given is not None:
            raise DataError("This model was fitted without an offset, so it takes none.")
        return None
    name = model.roles["offset"] if given is None else given
    if not isinstance(name, str):
        raise DataError("This model was fitted with an offset, so its export needs one too. Name a column as offset=.")
    return name
