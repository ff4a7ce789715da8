"""Evaluate a formula in another language that has IEEE arithmetic, as `Frame` does in NumPy. NaN is missing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from logitkit.data.tables.categories import MISSING_LEVEL, Level, as_level_of
from logitkit.design.encoder import Factor, TableEncoder, Variable
from logitkit.design.expression import Expression
from logitkit.design.frame import Frame, crossing_parts, text_comparison
from logitkit.design.operations import OPERATIONS
from logitkit.errors import DataError, listing

from .pieces import SPLINES, Pieces
from .spellings import example_of, single_below


class Translator[Value](ABC):
    """A language gives the primitives, and this class builds every factor but the categories from them."""

    language: str

    def __init__(self, encoder: TableEncoder) -> None:
        self.variables = {variable.name: variable for variable in encoder.variables}

    @abstractmethod
    def constant(self, value: float) -> Value: ...

    @abstractmethod
    def column(self, name: str, filler: float | None = None) -> Value:
        """Its numbers, with the filler where one is missing. An infinity becomes NaN."""

    @abstractmethod
    def was_missing(self, name: str) -> Value:
        """1 or 0, and NaN for an infinity."""

    @abstractmethod
    def apply(self, operation: str, *arguments: Value) -> Value:
        """An entry of `OPERATIONS`, but for `and`, `or` and `not`. A comparison with NaN gives NaN."""

    @abstractmethod
    def by_level(self, variable: Variable, results: Mapping[Level, Any], missing: Any, other: Any) -> Value: ...

    @abstractmethod
    def by_range(
        self, x: Value, cuts: list[float], results: Sequence[Any], special: Mapping[Level, Any], missing: Any
    ) -> Value:
        """The result at the number of cuts that x has reached, unless it is special or not finite."""

    @abstractmethod
    def polynomials(self, x: Value, degree: int, learnt: list[float]) -> Value:
        """The columns of `poly`, which are the plain powers if nothing was learnt."""

    @abstractmethod
    def spline(self, x: Value, pieces: Pieces) -> Value: ...

    def factor(self, factor: Factor) -> Value:
        """One that is no category: a number, or a curve's several."""
        expression = factor.expression
        if expression.bins:
            return self.by_slot(expression, factor.slot_values)
        if expression.operation == "poly":
            x = self.number(expression.arguments[0])
            return self.polynomials(x, expression.settings["degree"], expression.learnt)
        if expression.operation in SPLINES:
            return self.spline(self.number(expression.arguments[0]), Pieces.of(expression))
        return self.number(expression)

    def number(self, expression: Expression, is_filled: bool = True) -> Value:
        operation, name = expression.operation, str(expression.value)
        if operation == "column":
            filler = self.variables[name].filler
            return self.column(name, filler if is_filled and isinstance(filler, float) else None)
        if operation == "missing":
            return self.was_missing(name)
        if sides := text_comparison(expression):
            variable, is_equal = self.variables[str(sides[0].value)], float(operation == "==")
            level, missing = as_level_of(sides[1], example_of(variable)), float("nan")
            if variable.filler is not None:
                missing = is_equal if level == variable.filler else 1 - is_equal
            return self.by_level(variable, {level: is_equal}, missing, 1 - is_equal)
        if operation not in {"constant", "center", "scale", *OPERATIONS}:
            raise inexpressible(self.language, expression)
        if not expression.variables:
            return self.constant(float(Frame(1, {}).numbers(expression)))
        inputs = [self.number(argument, is_filled) for argument in expression.arguments]
        match operation:
            case "center" | "scale":
                centred = self.apply("-", inputs[0], self.constant(expression.learnt[0]))
                return (
                    centred if operation == "center" else self.apply("/", centred, self.constant(expression.learnt[1]))
                )
            case "not":
                return self.apply("==", inputs[0], self.constant(0))
            case "and" | "or":
                truths = [self.apply("!=", own, self.constant(0)) for own in inputs]
                return self.apply("minimum" if operation == "and" else "maximum", *truths)
            case "**" if expression.arguments[1].value == 0.5:  # As in NumPy, minus infinity then has no value.
                return self.apply("sqrt", inputs[0])
        return self.apply(operation, *inputs)

    def by_slot(self, expression: Expression, results: Sequence[Any]) -> Value:
        """The one of the `results` that stands at the row's slot among the bins."""
        bins, (inner,) = expression.bins, expression.arguments
        assert bins is not None
        *results, missing, never_seen = results
        special = dict(zip(bins.special, results[bins.n_regular :]))
        if bins.groups is None:
            cuts = bins.cuts if inner.operation == "column" else []
            special = {own: result for cut, result in zip(cuts, results[1:]) for own in single_below(cut)} | special
            return self.by_range(self.number(inner, False), bins.cuts, results[: bins.n_regular], special, missing)
        by_level = {level: result for group, result in zip(bins.groups, results) for level in group}
        return self.by_level(
            self.variables[str(inner.value)], by_level | special | {MISSING_LEVEL: missing}, missing, never_seen
        )


def crossed_levels(factor: Factor, variables: Mapping[str, Variable]) -> list[tuple[Level, ...]]:
    """For each level of a crossing, those of its columns."""
    examples = [example_of(variables[name]) for name in factor.expression.variables]
    return [tuple(map(as_level_of, crossing_parts(str(own)), examples)) for own in factor.levels or []]


def inexpressible(language: str, expression: Expression) -> DataError:
    way_out = "Export it with to_python" if expression.operation == "hash" else "Score with predict_proba"
    return DataError(
        f"{language} cannot express {expression.operation}(), which the formula applies to "
        f"{listing(expression.variables)}. {way_out}, or fit without it."
    )
