"""The average effects of the user's own variables, through every column that each enters."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.tables.categories import Categories
from logitkit.design.encoder import Factor, TableEncoder
from logitkit.design.operations import TESTS
from logitkit.design.slopes import slope
from logitkit.errors import OptionError
from logitkit.model.fitted import Fitted

from .averages import Average, Averages
from .counterfactual import Counterfactual, Products, factors_of
from .evaluation_data import EvaluationData

#: Up to so many levels, a pass over the rows for each is quickest.
_FEW_LEVELS = 30
#: Without the whole covariance, each level costs a solve.
_MOST_SOLVED = 1000
_IMPOSSIBLE = "no row could take that step while its variable's other terms stay as they are"
Scale = Literal["difference", "ratio", "odds_ratio"]


class Effect(NamedTuple):
    """Of a ratio, the `value` and all else are its logarithm's."""

    name: str
    value: float = np.nan
    se: float = np.nan
    #: Why the value is NaN.
    reason: str = ""
    gradient: Any = None


class Setting(NamedTuple):
    """Some rows to average over, and how."""

    averages: Averages
    scale: Scale
    #: All the given rows as they are, which show what kind of variable each is.
    given: EvaluationData

    def comparing(self, actual: Columns, base: Columns) -> Callable[[Columns], Average]:
        """Other values of some columns against the `base` ones."""
        averages = self.averages
        if self.scale == "odds_ratio":
            return lambda other: averages.of_log_odds(other, base)
        rest = averages.rest(actual)

        def on_scale(columns: Columns) -> Average:
            risk = averages.of_probability(rest, columns)
            return risk.logarithm() if self.scale == "ratio" else risk

        first = on_scale(base)
        return lambda other: on_scale(other).minus(first)

    def require_slope(self, name: str) -> None:
        if self.scale != "difference":
            raise OptionError(
                f"A ratio compares two values of {name!r}. Give them, as in variables={{{name!r}: (40, 60)}}."
            )


def effects_of(setting: Setting, name: str, index: int, pair: Any) -> Iterator[Effect]:
    """Of the variable at this index, between a `pair` of values or else as suits it."""
    averages, model = setting.averages, setting.averages.model
    if pair is None and isinstance(model.encoder, TableEncoder):
        yield from _Variable(setting, index)
        return
    if pair is None and not _is_binary(setting.given.variable(index), model, index):
        setting.require_slope(name)
        yield _effect(averages, name, averages.of_column(index, setting.given.variable(index)))
        return
    changing = Counterfactual(model, averages.rows, [name])
    base, other = (changing.at({name: value}) for value in ((0, 1) if pair is None else pair))
    yield _effect(averages, name, setting.comparing(changing.actual, base)(other))


def _effect(averages: Averages, name: str, average: Average) -> Effect:
    return Effect(name, average.value, averages.standard_error(average), average.reason, average.gradient)


def _is_binary(values: Array, model: Fitted, place: int | None) -> bool:
    """A few rows may hold just 0 and 1 by chance, which the training mean of its column can show."""
    if place is not None and model.means is not None and not 0 <= model.means[place] <= 1:
        return False
    return values[0] in (0, 1) and bool(((values == 0) | (values == 1)).all())


class _Variable:
    """The effects of one of a table's variables. Every row that they are worked out on is one that could occur."""

    def __init__(self, setting: Setting, index: int) -> None:
        averages, self._setting = setting.averages, setting
        encoder, frame = averages.model.encoder, averages.rows.frame
        assert setting.given.frame is not None
        self._given = setting.given.frame
        assert isinstance(encoder, TableEncoder)
        assert frame is not None
        self._averages, self._encoder, self._frame, self._variable = averages, encoder, frame, encoder.variables[index]
        self._name = self._variable.name
        self._own = factors_of(encoder, [self._name])

    def __iter__(self) -> Iterator[Effect]:
        name, values, filled = self._name, self._given.values[self._name], self._given.filled
        if isinstance(values, Categories):
            yield from self._of_category()
        elif self._variable.hashed:
            yield Effect(name, reason="it is hashed, so the model does not know its values")
        elif not (known := values[~filled[name]] if name in filled else values).size:
            yield Effect(name, reason="it is missing in every row")
        elif _is_binary(known, self._averages.model, place := self._only_column()):
            yield from self._between(np.array([0, 1], values.dtype), [name, name], 0)
        elif place is not None:
            self._setting.require_slope(name)
            yield _effect(self._averages, name, self._averages.of_column(place, values))
        else:
            yield from self._of_number(values, known)

    def _of_category(self) -> Iterator[Effect]:
        # The variable's own factor, if it has one, gives the labels and the reference level.
        label, levels, reference = self._name, self._variable.levels or [], 0
        for key, factor in self._own.items():
            if factor.levels and not factor.expression.bins and set(levels) <= set(factor.levels):
                label, levels, reference = key, factor.levels, factor.reference
        labels = [f"{label}[T.{level}]" for level in levels]
        return self._between(Categories(np.arange(len(levels)), levels), labels, reference)

    def _only_column(self) -> int | None:
        """Where the variable stands, if it is a column by itself and enters no other."""
        found = [own for own in self._encoder.product_columns() if not own[0].keys().isdisjoint(self._own)]
        is_bare = [factor.expression.operation for factor in self._own.values()] == ["column"]
        return found[0][1].start if is_bare and len(found) == 1 and len(found[0][0]) == 1 else None

    def _of_number(self, values: Array, known: Array) -> Iterator[Effect]:
        terms = {key: factor for key, factor in self._own.items() if factor.expression.operation != "missing"}
        slopes = {key: slope(self._frame, factor.expression, self._name) for key, factor in terms.items()}
        steps = [key for key, rate in slopes.items() if rate is None]
        for key in steps:
            factor = terms[key]
            is_bare = factor.expression.operation == "C" and factor.expression.arguments[0].operation == "column"
            if factor.levels and is_bare:  # It has no values in between.
                labels = [f"{key}[T.{level}]" for level in factor.levels]
                yield from self._between(np.array(factor.levels, values.dtype), labels, factor.reference)
                return
        if len(steps) < len(terms):
            self._setting.require_slope(self._name)
            yield self._slope({key: rate for key, rate in slopes.items() if rate is not None}, values)
        is_single = all(len(factor.expression.variables) == 1 for factor in terms.values())
        if len(steps) == len(terms) and is_single and not (len(steps) == 1 and _has_levels(terms[steps[0]])):
            yield from self._of_bands(np.unique(known))
        else:
            for key in steps:
                yield from self._of_step(key)

    def _slope(self, rates: dict[str, Array], values: Array) -> Effect:
        """A missing value cannot change a little, so its row adds 0. Nor can a value that a test singles out."""
        frame = self._frame
        is_missing = frame.filled.get(self._name, np.zeros(frame.n_rows, bool))
        is_fixed = is_missing.copy()
        for node in (node for factor in self._own.values() for node in factor.expression.walk()):
            if node.operation in TESTS and self._name in node.variables:
                outcomes, as_given = frame.numbers(node), self._given.numbers(node)
                for side in (0, 1):
                    rows = (as_given == side) & ~self._given.filled.get(self._name, np.False_)
                    is_code = node.variables == [self._name] and rows.any() and not np.ptp(values[rows])
                    is_fixed |= (outcomes == side) & (is_code or node.operation == ("!=", "==")[side])
        if not all(np.isfinite(rate[~is_fixed]).all() for rate in rates.values()):
            return Effect(self._name, reason="its slope is infinite in some rows, as that of a square root is at 0")
        parts = [
            Products(self._encoder, frame, [key]).columns({key: np.where(is_fixed, 0, rate.T).T})
            for key, rate in rates.items()
        ]
        return _effect(self._averages, self._name, self._averages.of_slope(parts, values))

    def _of_bands(self, distinct: Array) -> Iterator[Effect]:
        """The variable enters only in steps, so each run of values that score alike is set against the lowest."""
        coded = np.column_stack(list(self._values_at(distinct).values()))
        firsts = np.flatnonzero(np.append(True, (coded[1:] != coded[:-1]).any(axis=1)))
        ends = zip(distinct[firsts], distinct[np.append(firsts[1:], 0) - 1])
        labels = [f"{self._name}[{low:.10g}{f' to {high:.10g}' * bool(low < high)}]" for low, high in ends]
        return self._between(distinct[firsts], labels, 0)

    def _of_step(self, key: str) -> Iterator[Effect]:
        """A step can be taken by itself if its variables enter nothing else."""
        factor = self._own[key]
        linked = factors_of(self._encoder, factor.expression.variables)
        flags = [name for name, other in linked.items() if other.expression.operation == "missing"]
        if not _has_levels(factor) or len(linked) > 1 + len(flags):
            return iter([Effect(key, reason=_IMPOSSIBLE)])
        labels = [f"{key}[T.{level}]" for level in factor.levels] if factor.levels else [key, key]

        def values_at(at: Array) -> dict[str, Array]:
            return {key: at if factor.levels else at.astype(float)} | dict.fromkeys(flags, np.zeros(at.size))

        return self._differences(list(linked), values_at, labels, factor.reference, True)

    def _values_at(self, values: Array | Categories) -> dict[str, Array]:
        """The variable's factors where it has these values: one for each row, or any number if they hold no other."""
        return self._encoder.factor_values(self._frame.with_variable(self._name, values), self._own)

    def _between(self, values: Array | Categories, labels: list[str], reference: int) -> Iterator[Effect]:
        is_single = all(len(factor.expression.variables) == 1 for factor in self._own.values())
        return self._differences(
            list(self._own), lambda at: self._values_at(values.take(at)), labels, reference, is_single
        )

    def _differences(
        self,
        keys: list[str],
        values_at: Callable[[Array], dict[str, Array]],
        labels: list[str],
        reference: int,
        is_single: bool,
    ) -> Iterator[Effect]:
        """`values_at` gives some factors' values by level. If `is_single`, they depend on nothing else in a row."""
        averages, products = self._averages, Products(self._encoder, self._frame, keys)
        actual, others = products.columns({}), np.delete(np.arange(len(labels)), reference).tolist()
        is_many = (
            len(labels) > (_MOST_SOLVED if averages.variance else _FEW_LEVELS) and is_single and products.is_additive
        )
        if not others:
            yield Effect(self._name, reason="the model's columns are the same for all of its values")
        elif (
            is_many
            and averages.rows.scores.ndim == 1
            and self._setting.scale == "difference"
            and (averages.limits or not averages.model.estimability.separating)
        ):
            from .many_levels import level_effects

            found = level_effects(
                averages, averages.rest(actual), products.columns(values_at(np.arange(len(labels)))), reference
            )
            yield from (Effect(labels[at], *(part[at] for part in found)) for at in others)
        else:

            def columns(at: int) -> Columns:
                return products.columns(values_at(np.full(self._frame.n_rows, at)))

            compared = self._setting.comparing(actual, columns(reference))
            yield from (_effect(averages, labels[at], compared(columns(at))) for at in others)


def _has_levels(factor: Factor) -> bool:
    return factor.levels is not None or factor.expression.operation in TESTS
