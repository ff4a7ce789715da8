"""Learn a table's encoder from its training rows."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import DataError, listing, suggestion, warn
from ..tables.categories import Categories, Level, as_level_of
from ..tables.table import Table, in_formula
from . import checks
from .encoder import MISSING_LEVEL, Factor, TableEncoder, Term, Variable
from .expression import Expression
from .formula import code_terms, parse_formula
from .frame import Frame
from .labels import check_labels
from .table_rows import TableRows, training_rows
from .training import Roles, TableOptions, Training

MAX_COLUMNS = 10_000_000
Reference = Mapping[str, Any] | str | None


def table_training(table: Table, target: Any, roles: Roles, options: TableOptions) -> Training:
    """`target` is a formula, a column's name, or the target's values."""
    if isinstance(target, int):
        target = str(target)
    if target is None:
        raise DataError(f"Name the target column, or give a formula. The columns are {listing(table.names, 12)}.")
    reserved = [given for given in roles.given().values() if isinstance(given, str)]
    formula = parse_formula(target if isinstance(target, str) else None, table, reserved)
    roles, reference = roles.with_reference_class(formula.target_name, options.reference)
    rows = training_rows(table, formula, target, roles, options.missing)
    frame, weights = rows.frame, rows.response.weights

    variables = [_learn_variable(name, rows) for name in frame.values]
    flags = {f"{name}[missing]": Expression("missing", value=name) for name in frame.filled}
    factors = {
        name: _learn_factor(name, frame.learn(expression, weights, name), rows, reference)
        for name, expression in (formula.factors | flags).items()
    }
    _check_references(reference, factors)
    for factor in factors.values():
        if factor.levels is not None and factor.expression.operation == "column":
            name = str(factor.expression.value)
            check_labels(
                table,
                name,
                frame.categories(factor.expression),
                max(rows.response.total_weight, frame.n_rows),
                rows.where,
            )
    terms, intercept = formula.terms + [(name,) for name in flags], bool(options.intercept and formula.intercept)
    codings = code_terms(terms, {name for name, factor in factors.items() if factor.levels is not None}, intercept)
    encoder = TableEncoder(variables, factors, [Term(list(term), coding) for term, coding in zip(terms, codings)])
    if encoder.n_columns > MAX_COLUMNS:
        raise DataError(
            f"The formula makes {encoder.n_columns:,} columns, past the limit of {MAX_COLUMNS:,}. Use fewer."
        )
    for name, count in Counter(["Intercept"] * intercept + encoder.column_names()).most_common(1):
        if count > 1:
            raise DataError(f"Two of the model's columns would be named {name!r}. Rename the table's column.")
    columns = encoder.encode(checked_factor_values(encoder, frame, rows.where), frame.n_rows)
    return Training(
        columns, encoder, rows.response, rows.row_values, rows.n_rows, roles.names(), intercept, rows.dropped
    )


def checked_factor_values(encoder: TableEncoder, frame: Frame, where: checks.Locate) -> dict[str, Array]:
    values = encoder.factor_values(frame)
    for name, factor in encoder.factors.items():
        value = values[name] if values[name].ndim == 1 else values[name].sum(axis=1)
        valid = np.isfinite(value) if factor.levels is None else value >= 0
        if not valid.all():
            row = int(valid.argmin())
            inputs = [(variable, frame.values[variable]) for variable in factor.expression.variables]
            cells = ", ".join(f"{variable!r} is {x[row]:g}" for variable, x in inputs if not isinstance(x, Categories))
            raise DataError(f"{name!r} is undefined in {where(row)}, where {cells}. Change the term or the row.")
    return values


def _learn_variable(name: str, rows: TableRows) -> Variable:
    """Settle a variable's levels and its rule for missing values, and apply them to the frame."""
    frame, weights = rows.frame, rows.response.weights
    values, missing = frame.values[name], frame.is_missing(name)
    filler: float | str | None = None
    levels = None
    if isinstance(values, Categories):
        levels = sorted(level for level, count in zip(values.levels, values.totals()) if count)
        if any(isinstance(level, float) and np.isinf(level) for level in levels):
            raise DataError(f"Column {name!r} holds infinity. Correct it, or leave the cell empty.")
        frame.values[name] = values.recoded(values.levels, levels)
        filler = MISSING_LEVEL if missing.any() else None
    else:
        checks.require(
            ~np.isinf(values), values, f"Column {name!r}", "Correct it, or leave the cell empty.", rows.where
        )
        if re.fullmatch(r"(?i)id|.*[_ .]id|row_?names?|index|unnamed: \d+", name) and (np.diff(values) > 0).all():
            warn(
                f"Column {name!r} looks like a row number, and is used as a predictor. To leave it out, write "
                f"'~ . - {in_formula(name)}'."
            )
        if missing.all():
            filler = 0.0
        elif missing.any():
            filler = float(
                np.average(values[~missing].astype(float), weights=None if weights is None else weights[~missing])
            )
    if filler is not None:
        frame.fill(name, filler)
    return Variable(name, levels, filler)


def _learn_factor(name: str, expression: Expression, rows: TableRows, reference: Reference) -> Factor:
    frame = rows.frame
    is_bare_category = expression.operation == "column" and isinstance(frame.values[str(expression.value)], Categories)
    if expression.operation != "C" and not is_bare_category:
        example: Array = (
            frame.take(np.arange(1)).numbers(expression) if expression.operation != "column" else np.empty(0)
        )
        return Factor(expression, width=example.shape[1] if example.ndim == 2 else None)
    categories = frame.categories(expression)
    levels, counts = categories.levels, categories.totals(rows.response.weights).astype(float)
    wanted = expression.settings.get("reference")
    if isinstance(reference, Mapping):
        wanted = next((reference[key] for key in _reference_keys(name, expression) if key in reference), wanted)
    elif wanted is None:
        wanted = reference
    return Factor(expression, levels, _reference_position(name, wanted, levels, counts), counts.tolist())


def _reference_keys(name: str, expression: Expression) -> list[str]:
    return [name, *expression.variables] if expression.operation == "C" else [name]


def _reference_position(name: str, wanted: Any, levels: list[Level], counts: Array) -> int:
    if wanted is None:
        return 0
    for candidate in (wanted, as_level_of(wanted, levels[0])):
        if candidate in levels:
            return levels.index(candidate)
    if wanted == "most_frequent":
        return int(counts.argmax())
    raise DataError(
        f"{name!r} has no level {wanted!r} among the rows used. {suggestion(str(wanted), list(map(str, levels)))}"
    )


def _check_references(reference: Reference, factors: dict[str, Factor]) -> None:
    categories = {name: factor for name, factor in factors.items() if factor.levels is not None}
    known = [key for name, factor in categories.items() for key in _reference_keys(name, factor.expression)]
    for key in reference if isinstance(reference, Mapping) else ():
        if key not in known:
            advice = suggestion(key, known) if known else "The model has no categories."
            raise DataError(f"reference names {key!r}, which is not a category in the model. {advice}")
