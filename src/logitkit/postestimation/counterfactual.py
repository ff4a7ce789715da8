"""Rows with some variables set to other values. Margins, risks, odds-ratio curves and effect plots all use these."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.tables.categories import Categories, as_level_of, tidy
from logitkit.design.encoder import ArrayEncoder, Factor, TableEncoder, Term
from logitkit.design.frame import Frame
from logitkit.errors import DataError, OptionError, listing, suggestion
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import linear_scores

from .evaluation_data import EvaluationData


def factors_of(encoder: TableEncoder, names: Iterable[str]) -> dict[str, Factor]:
    wanted = set(names)
    return {key: own for key, own in encoder.factors.items() if not wanted.isdisjoint(own.expression.variables)}


def require_variables(model: Fitted, names: Iterable[Any]) -> None:
    known = model.encoder.variable_names()
    for name in (name for name in names if name not in known):
        raise DataError(f"The model has no variable {name!r}. {suggestion(str(name), known)}")


def combinations(model: Fitted, at: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Of each variable's values, with the first variable's changing slowest."""
    if at is not None and not isinstance(at, Mapping):
        raise OptionError(f"at must be {{variable: value or list}}, such as {{'age': [40, 60]}}, not {at!r}.")
    require_variables(model, at or ())
    lists = [[own] if np.ndim(own) == 0 else list(own) for own in (at or {}).values()]
    if not all(lists):
        raise OptionError("at has a variable without any value. Give it one, or leave it out.")
    if any(len(set(own)) < len(own) for own in lists):
        raise OptionError("at gives a variable the same value twice. Give each once.")
    return [dict(zip(at or (), values)) for values in product(*lists)]


class Products:
    """The products of a formula that hold any of some factors."""

    def __init__(self, encoder: TableEncoder, frame: Frame, keys: list[str]) -> None:
        found = [(coding, own) for coding, own in encoder.product_columns() if not coding.keys().isdisjoint(keys)]
        self._encoder = structs.replace(encoder, terms=[Term(list(coding), [coding]) for coding, _ in found])
        self._positions = np.concatenate([np.empty(0, np.intp), *(np.arange(own.start, own.stop) for _, own in found)])
        self._values = encoder.factor_values(frame, {key for coding, _ in found for key in coding})
        self._n_rows = frame.n_rows
        #: Whether they hold no other factor, so that setting these factors adds one amount to every row's score.
        self.is_additive = self._values.keys() <= set(keys)

    def columns(self, changes: dict[str, Array]) -> Columns:
        """Their columns, with some factors' values changed."""
        n_rows = next(map(len, changes.values()), self._n_rows)
        columns = self._encoder.encode(self._values | changes, n_rows)
        return columns._replace(positions=self._positions[columns.positions])


class Counterfactual:
    """The model's columns that some variables enter: as they are in the rows, and at other values."""

    def __init__(self, model: Fitted, rows: EvaluationData, names: list[str]) -> None:
        self._model, self._rows, self._names = model, rows, names
        if not names:
            self.actual = Columns(np.empty((rows.labels.size, 0)), None, np.empty(0, np.intp))
        elif isinstance(encoder := model.encoder, ArrayEncoder):
            self._places = np.array([*map(encoder.column_names().index, names)])
            self.actual = Columns(np.column_stack([*map(rows.variable, self._places)]), None, self._places)
        else:
            assert rows.frame is not None
            self._keys = list(factors_of(encoder, names))
            self._products = Products(encoder, rows.frame, self._keys)
            self.actual = self._products.columns({})

    def at(self, values: Mapping[str, Any], is_checked: bool = True) -> Columns:
        """Each variable has one value for all the rows. Unchecked, one that the formula cannot use gives NaN."""
        if not self._names:
            return self.actual
        if isinstance(encoder := self._model.encoder, ArrayEncoder):
            line = [_number(name, values[name]) for name in self._names]
            return Columns(np.tile(line, (self._rows.labels.size, 1)), None, self._places)
        # A factor of these variables alone is worked out once, and not for each row.
        single = [key for key in self._keys if set(encoder.factors[key].expression.variables) <= values.keys()]
        n_rows, found = self._rows.labels.size, encoder.factor_values(self._frame(values, 1), single)
        found = {key: np.broadcast_to(own, (n_rows, *own.shape[1:])) for key, own in found.items()}
        if others := [key for key in self._keys if key not in found]:
            found |= encoder.factor_values(self._frame(values, n_rows), others)
        for key in self._keys if is_checked else ():
            if (factor := encoder.factors[key]).fails(found[key][: 1 if key in single else None]).any():
                advice = f"Choose from {listing(factor.levels, 12)}" if factor.levels else "Choose another value"
                shown = ", ".join(
                    f"{name} = {values[name]!r}" for name in factor.expression.variables if name in values
                )
                raise DataError(f"The model's {key!r} has no value at {shown}. {advice}.")
        return self._products.columns(found)

    def rows_at(self, values: Mapping[str, Any]) -> EvaluationData:
        model, rows, changed = self._model, replace(self._rows, is_imagined=True), self.at(values)
        scores = rows.scores + (
            part_of_score(changed, own := model.predictor_coefficients) - part_of_score(self.actual, own)
        )
        if isinstance(encoder := model.encoder, TableEncoder):
            frame = self._frame(values, rows.labels.size)
            return replace(
                rows, frame=frame, scores=scores, columns=encoder.encode(encoder.factor_values(frame), frame.n_rows)
            )
        dense, sparse, _ = rows.columns
        matrix: Any = sparse.astype(float).tolil() if dense is None else dense.astype(float)
        matrix[:, self._places] = changed.dense
        return replace(
            rows, scores=scores, columns=Columns(None, matrix.tocsr()) if dense is None else Columns(matrix, None)
        )

    def _frame(self, values: Mapping[str, Any], n_rows: int) -> Frame:
        frame, encoder = self._rows.frame, self._model.encoder
        assert frame is not None
        assert isinstance(encoder, TableEncoder)
        for variable in (own for own in encoder.variables if own.name in values):
            name, value, levels = variable.name, values[variable.name], variable.levels
            if variable.hashed:
                raise DataError(f"{name!r} is hashed, so the model does not know its values. Choose another variable.")
            if levels is None:
                frame = frame.with_variable(
                    name, np.full(n_rows, _number(name, value), np.asarray(frame.values[name][:1]).dtype)
                )
                continue
            level = as_level_of(tidy(value.item() if isinstance(value, np.generic) else value), levels[0])
            level = variable.spellings.get(
                level, next((own for own, code in variable.codes.items() if as_level_of(code, "") == level), level)
            )
            if level not in variable.positions and level != variable.filler:
                raise DataError(f"{name!r} has no level {value!r}. {suggestion(str(value), [*map(str, levels)])}")
            frame = frame.with_variable(name, Categories(np.zeros(n_rows, np.int32), [level]))
        return frame


def _number(name: str, value: Any) -> float:
    if not (isinstance(value, int | float | np.number | np.bool_) and np.isfinite(value)):
        raise DataError(f"{name!r} is a number, so it cannot be set to {value!r}.")
    return float(value)


def part_of_score(columns: Columns, coefficients: Array) -> Array:
    """What some columns add to the score, without the intercept."""
    assert columns.positions is not None
    own = coefficients[np.append(0, columns.positions + 1)]
    own[0] = 0
    return linear_scores(columns._replace(positions=None), own)
