"""The variables of a model for some rows, and the value of an expression on them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.tables.categories import Categories, as_level_of, crossed
from logitkit.engine.source.parts import Parts, Whole
from logitkit.errors import DataError

from .bases import BASES
from .expression import Expression
from .operations import OPERATIONS, TESTS
from .quantiles import Sample


@dataclass
class Frame:
    n_rows: int
    values: dict[str, Array | Categories]
    #: Where the missing values of a number were, before they were filled.
    filled: dict[str, Array] = field(default_factory=dict)

    def is_missing(self, name: str) -> Array:
        values = self.values[name]
        return values.codes < 0 if isinstance(values, Categories) else np.isnan(values)

    def take(self, rows: Array) -> Frame:
        values = {name: column.take(rows) for name, column in self.values.items()}
        return Frame(rows.size, values, {name: mask[rows] for name, mask in self.filled.items()})

    def with_only(self, names: Iterable[str]) -> Frame:
        return Frame(self.n_rows, {name: self.values[name] for name in names}, self.filled)

    def with_variable(self, name: str, values: Array | Categories) -> Frame:
        """Counterfactual rows, in which it has these values and is never missing. Their number may differ from ours."""
        n_rows = len(values.codes if isinstance(values, Categories) else values)
        return Frame(n_rows, self.values | {name: values}, self.filled | {name: np.zeros(n_rows, bool)})

    def fill(self, name: str, filler: float | str, is_binned: bool = False) -> None:
        """Replace a variable's missing values by a number, or give them a level of their own."""
        values = self.values[name]
        if isinstance(values, Categories):
            codes = np.where(values.codes < 0, len(values.levels), values.codes)
            self.values[name] = Categories(codes, levels := [*values.levels, filler]).renamed(levels)
        elif is_binned:  # Its filler is never used, so it keeps its precision.
            self.filled[name] = missing = ~np.isfinite(values)
            self.values[name] = np.where(missing, filler, values) if missing.any() else values
        else:
            self.filled[name] = missing = np.isnan(values)
            self.values[name] = np.where(missing, np.float64(filler), values)

    def unfilled(self, expression: Expression) -> Array | Categories:
        """A variable or an expression, with NaN wherever a number in it was missing."""
        values = self.values[str(expression.value)] if expression.operation == "column" else self.numbers(expression)
        for name in () if isinstance(values, Categories) else expression.variables:
            if name in self.filled and self.filled[name].any():
                values = np.where(self.filled[name], np.nan, values)
        return values

    def slots(self, expression: Expression) -> Array:
        """Each row's slot among the bins of `bin(...)` or `woe(...)`."""
        assert expression.bins is not None
        return expression.bins.slots(self.unfilled(expression.arguments[0]))

    def categories(self, expression: Expression) -> Categories:
        """The value of a bare category, of `C(...)` or `bin(...)`, or of a crossing."""
        if expression.bins:
            return Categories(self.slots(expression).astype(np.int32), expression.bins.labels)
        if expression.operation == "cross":
            found = crossed([self.categories(own) for own in expression.arguments])
            return found._replace(levels=[*map(crossing_name, found.levels)])
        inner = expression.arguments[0] if expression.operation == "C" else expression
        if inner.operation == "column" and isinstance(values := self.values[str(inner.value)], Categories):
            return values
        distinct, codes = np.unique(self.numbers(inner), return_inverse=True)
        finite = distinct[np.isfinite(distinct)]
        kind = bool if inner.operation in TESTS else int if (finite % 1 == 0).all() else float
        return Categories(codes, distinct.tolist()).renamed(
            [kind(float(str(x))) if np.isfinite(x) else None for x in distinct]
        )

    def numbers(self, expression: Expression) -> Array:
        """One column, or several for a basis. Missing and undefined values are NaN or infinite."""
        operation, arguments = expression.operation, expression.arguments
        if expression.bins:
            return np.array(expression.bins.woe)[self.slots(expression)]
        if operation == "missing":
            return self.filled[str(expression.value)].astype(float)
        if operation in ("column", "constant"):
            value = self.values[str(expression.value)] if operation == "column" else expression.value
            if isinstance(value, Categories | str):
                raise DataError(f"{expression.value!r} is text, which a formula can only compare with == or !=.")
            return np.asarray(value)
        if sides := text_comparison(expression):
            categories = self.categories(sides[0])
            matches = [level == as_level_of(sides[1], level) for level in categories.levels]
            return np.append(np.equal(matches, operation == "=="), np.nan)[categories.codes]
        inputs = [self.numbers(argument) for argument in arguments]
        # A float32 0.1 is not above 0.1, so a constant is compared in its column's precision.
        in_float32 = operation in TESTS and all(x.dtype == np.float32 for x in inputs if x.ndim)
        inputs = [x.astype(np.float32 if in_float32 else float, copy=False) for x in inputs]
        with np.errstate(all="ignore"):
            if operation in BASES:
                return BASES[operation].apply(inputs[0], expression.learnt, expression.settings)
            result = OPERATIONS[operation].value(*inputs)
            if operation in TESTS or operation == "**":  # These would turn a missing value into a number.
                result = np.where(np.isnan(inputs[0]) | np.isnan(inputs[-1]), np.nan, result)
            return result

    def learnt_here(self, expression: Expression, name: str) -> Expression:
        return learnt(Whole((self, None)), expression, name)


def learnt(frames: Parts[tuple[Frame, Array | None]], expression: Expression, name: str) -> Expression:
    """The expression with its constants learnt from these rows and their weights."""
    arguments = [learnt(frames, argument, name) for argument in expression.arguments]
    constants: list[float] = []
    if expression.operation in ("and", "or", "not"):
        _require_conditions(frames, arguments, name)
    if basis := BASES.get(expression.operation):
        try:
            constants = basis.learn(Sample(frames.map(partial(_finite, expression=arguments[0]))), expression.settings)
        except DataError:
            raise
        except (ValueError, TypeError, ZeroDivisionError) as error:
            raise DataError(f"The formula cannot use {name!r}: {error}.") from None
    return structs.replace(expression, arguments=arguments, learnt=constants)


def _require_conditions(frames: Parts[tuple[Frame, Array | None]], sides: list[Expression], name: str) -> None:
    """In NumPy and pandas these operators work on the bits of whole numbers, and in R they do not."""

    def first_other(part: tuple[Frame, Array | None]) -> float | None:
        values = np.concatenate([_finite(part, side)[0] for side in sides if side.operation not in TESTS])
        return next(iter(values[(values != 0) & (values != 1)].tolist()), None)

    if any(side.operation not in TESTS for side in sides) and (value := frames.first(first_other)) is not None:
        raise DataError(
            f"In {name!r}, &, | and ~ take conditions, or columns of 0 and 1, but one side is {value:g}. They do not "
            "work on bits. Write a comparison, such as x != 0; or for the bit of value 4, x // 4 % 2."
        )


def _finite(part: tuple[Frame, Array | None], expression: Expression) -> tuple[Array, Array]:
    frame, weights = part
    x = np.broadcast_to(frame.numbers(expression).astype(float), frame.n_rows)
    usable = np.isfinite(x)  # The caller reports the other rows.
    return x[usable], np.ones(usable.sum()) if weights is None else weights[usable]


def text_comparison(expression: Expression) -> tuple[Expression, Any] | None:
    """The column and the text, if the expression is like `sex == 'F'`."""
    if expression.operation in ("==", "!="):
        for one, other in (expression.arguments, expression.arguments[::-1]):
            if one.operation == "column" and other.operation == "constant" and isinstance(other.value, str):
                return one, other.value
    return None


def crossing_name(levels: tuple[Any, ...]) -> str:
    return ":".join(str(as_level_of(own, "")).replace("\\", "\\\\").replace(":", "\\:") for own in levels)


def crossing_parts(name: str) -> list[str]:
    """The inverse of `crossing_name`, as text."""
    return [re.sub(r"\\(.)", r"\1", own, flags=re.S) for own in re.findall(r"(?:\\.|[^:\\])+", name, re.S)]
