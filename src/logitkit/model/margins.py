"""Average marginal effects of the user's own variables, through every column that each enters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import progress
from ..arrays import Array
from ..design.columns import Columns
from ..design.encoder import ArrayEncoder, TableEncoder
from ..design.expression import TESTS
from ..design.frame import Frame
from ..design.slopes import slope
from ..errors import DataError, suggestion
from ..tables.categories import Categories
from . import wald
from .averages import Average, Averages, ClassAverages, encoder_of, in_use
from .fitted import Fitted
from .training_rows import training_rows

if TYPE_CHECKING:
    import pandas as pd


#: An effect's name, its average, and the model's columns that it moves.
_Effect = tuple[str, Average, Array]


def margins(
    model: Fitted, data: Any, y: Any, variables: Sequence[str] | None, level: float, given: dict[str, Any]
) -> "pd.DataFrame":
    import pandas as pd

    known, variables = model.encoder.variable_names(), [variables] if isinstance(variables, str) else variables
    for name in set(variables or ()) - set(known):
        raise DataError(f"The model has no variable {name!r}. {suggestion(name, known)}")
    rows, wanted = training_rows(model, data, y, given), known if variables is None else variables
    if not model.outcome.multinomial:
        return _table(Averages(model, rows), wanted, level)
    tables = [_table(ClassAverages(model, rows, index), wanted, level) for index in range(len(model.classes))]
    return pd.concat(tables, keys=model.classes, names=["class", None])


def _table(averages: Averages, wanted: Sequence[str], level: float) -> "pd.DataFrame":
    import pandas as pd

    model, effects = averages.model, {}
    places = {name: index for index, name in enumerate(model.encoder.variable_names())}
    for done, name in enumerate(wanted):
        progress.report("Averaging effects", done / len(wanted))
        find = _column_effects if isinstance(model.encoder, ArrayEncoder) else _variable_effects
        for label, average, moved in find(averages, name, places[name]):
            effects[label] = average.value, standard_error(model, average.gradient, moved)
    effect, se = np.reshape(list(effects.values()), (-1, 2)).T
    columns = {"effect": effect, "se": se, "p": wald.two_sided_p(effect / se), **wald.interval(effect, se, level)}
    return pd.DataFrame(np.transpose(list(columns.values())), list(effects), list(columns))


def standard_error(model: Fitted, gradient: Array, moved: Array) -> float:
    """By the delta method. An effect that moves a separated or redundant column has none."""
    places, gradient = model.coefficient_places((moved + 1).tolist()), gradient.ravel()
    if isinstance(model.errors, str) or (np.isnan(model.errors.se.ravel()[places]) & (gradient[places] != 0)).any():
        return np.nan
    return float(np.linalg.norm(model.combined_root(gradient[None]))) or np.nan


def _is_binary(values: Array) -> bool:
    return values[0] in (0, 1) and bool(((values == 0) | (values == 1)).all())


def _column_effects(averages: Averages, name: str, index: int) -> Iterator[_Effect]:
    values, moved = averages.rows.variable(index), np.array([index])
    if _is_binary(values):
        actual, zeros, ones = (Columns(column[:, None], None, moved) for column in (values, 0 * values, 0 * values + 1))
        yield name, averages.of_probability(actual, ones).minus(averages.of_probability(actual, zeros)), moved
    else:
        yield name, averages.of_column(index), moved


def _variable_effects(averages: Averages, name: str, index: int) -> Iterator[_Effect]:
    encoder, frame = averages.model.encoder, averages.rows.frame
    assert isinstance(encoder, TableEncoder)
    assert frame is not None
    own = {
        key: factor
        for key, factor in encoder.factors.items()
        if name in factor.expression.variables and factor.expression.operation != "missing"
    }
    encode = encoder_of(encoder, frame, list(own))
    values = frame.values[name]
    column = encoder.variables[index]

    def with_value(value: Array | Categories) -> Columns:
        return encode(encoder.factor_values(replace(frame, values=frame.values | {name: value}), own))

    if isinstance(values, Categories):
        # The variable's own factor, if it has one, gives the labels and the reference level.
        label, levels, reference = name, column.levels or [], 0
        for key, factor in own.items():
            if factor.levels and set(levels) <= set(factor.levels):
                label, levels, reference = key, factor.levels, factor.reference
        labels, codes = [f"{label}[T.{level}]" for level in levels], np.zeros(frame.n_rows, np.int32)
        yield from _differences(
            averages, encode({}), labels, reference, lambda at: with_value(Categories(codes, [levels[at]]))
        )
    elif column.hashed:  # Its values are not known.
        return
    elif _is_binary(values):
        yield from _differences(
            averages, encode({}), [name, name], 0, lambda at: with_value(np.full(frame.n_rows, float(at)))
        )
    elif (place := _only_column(encoder, list(own))) is not None:
        yield name, averages.of_column(place), np.array([place])
    else:
        slopes = {key: slope(frame, factor.expression, name) for key, factor in own.items()}
        parts = [encoder_of(encoder, frame, [key])({key: rate}) for key, rate in slopes.items() if rate is not None]
        if parts:
            yield name, averages.of_slope(parts), np.concatenate([np.asarray(part.positions) for part in parts])
        for key in (key for key, factor in own.items() if factor.levels or factor.expression.operation in TESTS):
            yield from _step_effects(averages, encoder, frame, key)


def _only_column(encoder: TableEncoder, keys: list[str]) -> int | None:
    """Where a variable with these factors stands, if it is a column by itself and enters no other."""
    terms = [(term, columns) for term, columns in encoder.term_columns() if not set(term.factors).isdisjoint(keys)]
    if (
        len(terms) == len(keys) == 1
        and terms[0][0].factors == keys
        and encoder.factors[keys[0]].expression.operation == "column"
    ):
        return terms[0][1].start
    return None


def _step_effects(averages: Averages, encoder: TableEncoder, frame: Frame, key: str) -> Iterator[_Effect]:
    """A number that is cut into steps has no slope there, so each step is compared with the reference."""
    factor, encode = encoder.factors[key], encoder_of(encoder, frame, [key])
    labels = [f"{key}[T.{level}]" for level in factor.levels] if factor.levels else [key, key]
    kind = np.int32 if factor.levels else float
    return _differences(
        averages, encode({}), labels, factor.reference, lambda at: encode({key: np.full(frame.n_rows, at, kind)})
    )


def _differences(
    averages: Averages, actual: Columns, labels: list[str], reference: int, imagine: Callable[[int], Columns]
) -> Iterator[_Effect]:
    baseline = imagine(reference)
    base = averages.of_probability(actual, baseline)
    for at, label in enumerate(labels):
        if at != reference:
            imagined = imagine(at)
            yield label, averages.of_probability(actual, imagined).minus(base), in_use(imagined, baseline)
