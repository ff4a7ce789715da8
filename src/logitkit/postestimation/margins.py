"""Average marginal effects of the user's own variables, through every column that each enters."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.tables.categories import Categories
from logitkit.design.encoder import ArrayEncoder, Factor, TableEncoder
from logitkit.design.operations import TESTS
from logitkit.design.slopes import slope
from logitkit.errors import DataError, listing, suggestion, warn
from logitkit.model import wald
from logitkit.model.fitted import Fitted

from .averages import Average, Averages, Products
from .large_covariance import variance_from_rows
from .limits import Limits
from .training_rows import training_rows

if TYPE_CHECKING:
    import pandas as pd

#: Up to so many levels, a pass over the rows for each is quickest.
_FEW_LEVELS = 30
#: Without the whole covariance, each level costs a solve.
_MOST_SOLVED = 1000
_AT_LIMIT = "it takes rows to or from a probability of exactly 0 or 1, where Wald errors fail, so use lr_tests"
_IMPOSSIBLE = "no row could take that step while its variable's other terms stay as they are"


class _Effect(NamedTuple):
    name: str
    value: float = np.nan
    se: float = np.nan
    #: Why the value is NaN.
    reason: str = ""


def margins(
    model: Fitted, data: Any, y: Any, variables: Sequence[str] | None, level: float, given: dict[str, Any]
) -> "pd.DataFrame":
    import pandas as pd

    model.family.require("margins")
    known, variables = model.encoder.variable_names(), [variables] if isinstance(variables, str) else variables
    for name in set(variables or ()) - set(known):
        raise DataError(f"The model has no variable {name!r}. {suggestion(name, known)}")
    threads, wanted = given.pop("threads", None), _with_covariance(model) if variables is None else variables
    rows, whole = training_rows(model, data, y, given), model.expanded
    limits = Limits(whole, rows) if whole.estimability.separating else None
    with variance_from_rows(model, rows, threads) as variance:
        by_class = [
            _effects(Averages(whole, rows, index, limits, variance), wanted)
            for index in range(len(model.classes) if model.outcome.has_classes else 1)
        ]
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
    for effect in by_class[0]:
        if effect.reason:
            lacking["margin", effect.reason].append(effect.name)
        elif limits and np.isnan(effect.se) and not isinstance(model.errors, str):
            lacking["standard error", _AT_LIMIT].append(effect.name)
    if lacking:
        warn(" ".join(f"There is no {what} for {listing(names)}: {why}." for (what, why), names in lacking.items()))
    tables = [_table(effects, level) for effects in by_class]
    return pd.concat(tables, keys=model.classes, names=["class", None]) if model.outcome.has_classes else tables[0]


def _with_covariance(model: Fitted) -> list[str]:
    """The variables, but for those that are absorbed, or only in terms of too many levels to keep their covariance."""
    encoder, errors = model.encoder, model.errors
    if model.absorbed:
        absorbed = {name for factor in model.absorbed.factors.values() for name in factor.expression.variables}
        return [name for name in encoder.variable_names() if name not in absorbed]
    if isinstance(errors, str) or not errors.kept or not isinstance(encoder, TableEncoder):
        return encoder.variable_names()
    kept = set(errors.kept)
    terms = [factors for factors, own in model.terms if not own or own[0] * model.family.n_outputs in kept]
    used = {name for factors in terms for factor in factors for name in encoder.factors[factor].expression.variables}
    return [name for name in encoder.variable_names() if name in used]


def _effects(averages: Averages, wanted: Sequence[str]) -> list[_Effect]:
    encoder, effects = averages.model.encoder, dict[str, _Effect]()
    places = {name: index for index, name in enumerate(encoder.variable_names())}
    for done, name in enumerate(wanted):
        progress.report("Averaging effects", done / len(wanted))
        index = places[name]
        own = (
            _column_effects(averages, name, index) if isinstance(encoder, ArrayEncoder) else _Variable(averages, index)
        )
        effects |= {effect.name: effect for effect in own}
    return list(effects.values())


def _table(effects: list[_Effect], level: float) -> "pd.DataFrame":
    import pandas as pd

    effect, se = np.reshape([(own.value, own.se) for own in effects], (-1, 2)).T
    columns = {"effect": effect, "se": se, "p": wald.two_sided_p(effect / se), **wald.interval(effect, se, level)}
    return pd.DataFrame(np.transpose(list(columns.values())), [own.name for own in effects], list(columns))


def _effect(averages: Averages, name: str, average: Average) -> _Effect:
    return _Effect(name, average.value, averages.standard_error(average), average.reason)


def _is_binary(values: Array) -> bool:
    return values[0] in (0, 1) and bool(((values == 0) | (values == 1)).all())


def _column_effects(averages: Averages, name: str, index: int) -> Iterator[_Effect]:
    values, moved = averages.rows.variable(index), np.array([index])
    if not _is_binary(values):
        yield _effect(averages, name, averages.of_column(index, values))
        return
    actual, zeros, ones = (Columns(column[:, None], None, moved) for column in (values, 0 * values, 0 * values + 1))
    rest = averages.rest(actual)
    yield _effect(averages, name, averages.of_probability(rest, ones).minus(averages.of_probability(rest, zeros)))


class _Variable:
    """The effects of one of a table's variables. Every row that they are worked out on is one that could occur."""

    def __init__(self, averages: Averages, index: int) -> None:
        encoder, frame = averages.model.encoder, averages.rows.frame
        assert isinstance(encoder, TableEncoder)
        assert frame is not None
        self._averages, self._encoder, self._frame, self._variable = averages, encoder, frame, encoder.variables[index]
        self._name = self._variable.name
        self._own = _factors_of(encoder, [self._name])

    def __iter__(self) -> Iterator[_Effect]:
        name, values = self._name, self._frame.values[self._name]
        if isinstance(values, Categories):
            yield from self._of_category()
        elif self._variable.hashed:
            yield _Effect(name, reason="it is hashed, so the model does not know its values")
        elif not (known := values[~self._frame.filled[name]] if name in self._frame.filled else values).size:
            yield _Effect(name, reason="it is missing in every row")
        elif _is_binary(known):
            yield from self._between(np.array([0, 1], values.dtype), [name, name], 0)
        elif (place := self._only_column()) is not None:
            yield _effect(self._averages, name, self._averages.of_column(place, values))
        else:
            yield from self._of_number(values, known)

    def _of_category(self) -> Iterator[_Effect]:
        # The variable's own factor, if it has one, gives the labels and the reference level.
        label, levels, reference = self._name, self._variable.levels or [], 0
        for key, factor in self._own.items():
            if factor.levels and set(levels) <= set(factor.levels):
                label, levels, reference = key, factor.levels, factor.reference
        labels = [f"{label}[T.{level}]" for level in levels]
        return self._between(Categories(np.arange(len(levels)), levels), labels, reference)

    def _only_column(self) -> int | None:
        """Where the variable stands, if it is a column by itself and enters no other."""
        found = [own for own in self._encoder.product_columns() if not own[0].keys().isdisjoint(self._own)]
        is_bare = [factor.expression.operation for factor in self._own.values()] == ["column"]
        return found[0][1].start if is_bare and len(found) == 1 and len(found[0][0]) == 1 else None

    def _of_number(self, values: Array, known: Array) -> Iterator[_Effect]:
        terms = {key: factor for key, factor in self._own.items() if factor.expression.operation != "missing"}
        slopes = {key: slope(self._frame, factor.expression, self._name) for key, factor in terms.items()}
        steps = [key for key, rate in slopes.items() if rate is None]
        for key in steps:
            factor = terms[key]
            if factor.levels and factor.expression.arguments[0].operation == "column":  # It has no values in between.
                labels = [f"{key}[T.{level}]" for level in factor.levels]
                yield from self._between(np.array(factor.levels, values.dtype), labels, factor.reference)
                return
        if len(steps) < len(terms):
            yield self._slope({key: rate for key, rate in slopes.items() if rate is not None}, values)
        is_single = all(len(factor.expression.variables) == 1 for factor in terms.values())
        if len(steps) == len(terms) and is_single and not (len(steps) == 1 and _has_levels(terms[steps[0]])):
            yield from self._of_bands(np.unique(known))
        else:
            for key in steps:
                yield from self._of_step(key)

    def _slope(self, rates: dict[str, Array], values: Array) -> _Effect:
        """A missing value cannot change a little, so its row adds 0. Nor can a value that a test singles out."""
        frame = self._frame
        is_missing = frame.filled.get(self._name, np.zeros(frame.n_rows, bool))
        is_fixed = is_missing.copy()
        for node in (node for factor in self._own.values() for node in factor.expression.walk()):
            if node.operation in TESTS and self._name in node.variables:
                outcomes = frame.numbers(node)
                for side in (0, 1):
                    rows = (outcomes == side) & ~is_missing
                    is_code = node.variables == [self._name] and rows.any() and not np.ptp(values[rows])
                    is_fixed |= rows & (is_code or node.operation == ("!=", "==")[side])
        if not all(np.isfinite(rate[~is_fixed]).all() for rate in rates.values()):
            return _Effect(self._name, reason="its slope is infinite in some rows, as that of a square root is at 0")
        parts = [
            Products(self._encoder, frame, [key]).columns({key: np.where(is_fixed, 0, rate.T).T})
            for key, rate in rates.items()
        ]
        return _effect(self._averages, self._name, self._averages.of_slope(parts, values))

    def _of_bands(self, distinct: Array) -> Iterator[_Effect]:
        """The variable enters only in steps, so each run of values that score alike is set against the lowest."""
        coded = np.column_stack(list(self._values_at(distinct).values()))
        firsts = np.flatnonzero(np.append(True, (coded[1:] != coded[:-1]).any(axis=1)))
        ends = zip(distinct[firsts], distinct[np.append(firsts[1:], 0) - 1])
        labels = [f"{self._name}[{low:.10g}{f' to {high:.10g}' * bool(low < high)}]" for low, high in ends]
        return self._between(distinct[firsts], labels, 0)

    def _of_step(self, key: str) -> Iterator[_Effect]:
        """A step can be taken by itself if its variables enter nothing else."""
        factor = self._own[key]
        linked = _factors_of(self._encoder, factor.expression.variables)
        flags = [name for name, other in linked.items() if other.expression.operation == "missing"]
        if not _has_levels(factor) or len(linked) > 1 + len(flags):
            return iter([_Effect(key, reason=_IMPOSSIBLE)])
        labels = [f"{key}[T.{level}]" for level in factor.levels] if factor.levels else [key, key]

        def values_at(at: Array) -> dict[str, Array]:
            return {key: at if factor.levels else at.astype(float)} | dict.fromkeys(flags, np.zeros(at.size))

        return self._differences(list(linked), values_at, labels, factor.reference, True)

    def _values_at(self, values: Array | Categories) -> dict[str, Array]:
        """The variable's factors where it has these values: one for each row, or any number if they hold no other."""
        return self._encoder.factor_values(self._frame.with_variable(self._name, values), self._own)

    def _between(self, values: Array | Categories, labels: list[str], reference: int) -> Iterator[_Effect]:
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
    ) -> Iterator[_Effect]:
        """`values_at` gives some factors' values by level. If `is_single`, they depend on nothing else in a row."""
        averages, products = self._averages, Products(self._encoder, self._frame, keys)
        rest, others = averages.rest(products.columns({})), np.delete(np.arange(len(labels)), reference).tolist()
        if not others:
            yield _Effect(self._name, reason="the model's columns are the same for all of its values")
        elif (
            len(labels) > (_MOST_SOLVED if averages.variance else _FEW_LEVELS)
            and is_single
            and products.is_additive
            and rest.scores.ndim == 1
        ):
            from .many_levels import level_effects

            found = level_effects(averages, rest, products.columns(values_at(np.arange(len(labels)))), reference)
            yield from (_Effect(labels[at], *(part[at] for part in found)) for at in others)
        else:

            def average(at: int) -> Average:
                return averages.of_probability(rest, products.columns(values_at(np.full(self._frame.n_rows, at))))

            base = average(reference)
            yield from (_effect(averages, labels[at], average(at).minus(base)) for at in others)


def _factors_of(encoder: TableEncoder, names: list[str]) -> dict[str, Factor]:
    return {key: own for key, own in encoder.factors.items() if not set(names).isdisjoint(own.expression.variables)}


def _has_levels(factor: Factor) -> bool:
    return factor.levels is not None or factor.expression.operation in TESTS
