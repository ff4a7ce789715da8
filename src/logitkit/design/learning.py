"""Learn a table's variables and factors from its training rows."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import EMPTY, Array
from logitkit.data import checks
from logitkit.data.tables.categories import (
    MISSING_LEVEL,
    Categories,
    Level,
    as_level_of,
    comparable,
    folded,
    in_order,
    positions_of,
    usable_codes,
)
from logitkit.data.tables.table import left_out
from logitkit.engine.source.parts import Extent, Parts
from logitkit.errors import DataError, listing, suggestion, warn

from .encoder import Factor, TableEncoder, Variable
from .event import same_value
from .expression import Expression
from .frame import Frame
from .hashing import hash_of, used_buckets
from .rows import Rows
from .suspect_categories import check_labels
from .table_reading import Schema

_MOST_TALLIED = 1000
_CATEGORIES = "C", "cross", "bin"
Reference = Mapping[str, Any] | str | None
_ROW_NUMBER = re.compile(r"(?i)id|.*[_ .]id|row_?names?|index|unnamed: \d+")


def learn_variables(
    parts: Parts[Rows], schema: Schema, fold_case: bool, binned: Collection[str]
) -> tuple[list[Variable], Parts[Rows]]:
    """Each variable's levels and its rule for missing values, and the rows with both applied."""
    summaries = parts.fold(lambda rows: {name: _summary(name, rows, name in binned) for name in rows.frame.values})
    levels = parts.first(lambda rows: _levels(rows.frame)) or {}
    to_fill = [name for name, (n_missing, _) in summaries.items() if n_missing and "number" in schema.kinds[name]]
    sums = parts.fold(lambda rows: {name: _known_sums(name, rows) for name in to_fill}) if to_fill else {}
    variables, recodings = [], {}
    for name, (n_missing, seen) in summaries.items():
        if schema.kinds[name] == "category":
            counts = dict(compress(zip(levels[name], seen.tolist()), seen.tolist()))
            filler = MISSING_LEVEL if n_missing or name in binned else None
            variable = _category(name, counts, filler, fold_case, schema.orders.get(name, []))
            codes = usable_codes(schema.codes.get(name, {}), variable.levels or [])
            variables.append(structs.replace(variable, codes=codes, binned=name in binned))
            recodings[name] = _recoding(variable, levels[name])
        elif schema.kinds[name] == "hashed":
            variables.append(Variable(name, filler=hash_of(MISSING_LEVEL) if n_missing else None, hashed=True))
        else:
            if not seen:
                warn(
                    f"Column {name!r} looks like a row number, and is used as a predictor. "
                    f"Leave it out with {left_out(name)}."
                )
            mean = sums[name][0] / (sums[name][1] or 1) if n_missing else None
            mean = 0.0 if name in binned else mean
            variables.append(Variable(name, filler=mean, binned=name in binned, boolean=name in schema.booleans))
    filled = [own for own in variables if isinstance(own.filler, float)]
    return variables, parts.map(partial(_settled, recodings=recodings, filled=filled))


def _levels(frame: Frame) -> dict[str, list[Any]]:
    """Every part has the same."""
    return {name: own.levels for name, own in frame.values.items() if isinstance(own, Categories)}


def n_unlike_row_number(name: str, values: Array | Categories) -> int:
    """It is 0 in every part of a column that is named like a row number, and always rises."""
    if isinstance(values, Categories) or not _ROW_NUMBER.fullmatch(name):
        return 1
    return int(np.count_nonzero(~(np.diff(values) > 0)))


def _summary(name: str, rows: Rows, is_binned: bool) -> tuple[int, Any]:
    """How many values are missing; and a category's rows by level, or how often a number is unlike a row number."""
    values = rows.frame.values[name]
    if isinstance(values, Categories):
        totals = values.totals()
        return int(values.codes.size - totals.sum()), totals
    n_falls = n_unlike_row_number(name, values)
    if is_binned or np.isfinite(values).all():
        return 0, n_falls
    checks.require(~np.isinf(values), values, f"Column {name!r}", "Correct it, or leave the cell empty.", rows.where)
    return int(np.count_nonzero(np.isnan(values))), n_falls


def _known_sums(name: str, rows: Rows) -> tuple[float, float]:
    values, known = np.asarray(rows.frame.values[name], float), ~rows.frame.is_missing(name)
    weights = known if rows.weights is None else rows.weights * known
    return float((np.where(known, values, 0) * weights).sum()), float(weights.sum())


def _category(name: str, counts: dict[Any, int], filler: str | None, fold_case: bool, order: list[Any]) -> Variable:
    if np.inf in counts or -np.inf in counts:
        raise DataError(f"Column {name!r} holds infinity. Correct it, or leave the cell empty.")
    if not all(isinstance(level, str) for level in counts):
        return Variable(name, in_order(counts, order), filler)
    commonest = {
        folded(level, fold_case): level for level in sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    }
    spellings = {level: commonest[folded(level, fold_case)] for level in sorted(counts.keys() - commonest.values())}
    return Variable(name, in_order(commonest.values(), order), filler, spellings, bool(fold_case))


def _recoding(variable: Variable, read: list[Any]) -> Categories:
    """The variable's code for each level as it was read, and last for a missing value; or none if they stay."""
    levels = variable.levels or []
    levels = levels if variable.filler is None or variable.filler in levels else [*levels, variable.filler]
    if levels == read and variable.filler is None:
        return Categories(EMPTY, levels)
    names = [variable.spellings.get(level, level) for level in read] if variable.spellings else read
    return Categories(np.arange(len(read) + 1), [*read, None]).looked_up(
        [*names, variable.filler], levels, positions_of(levels)
    )


def _in_written_order(name: str, levels: list[Any], written: Any) -> list[Any]:
    if not isinstance(written, list | tuple) or not all(isinstance(level, str | int | float) for level in written):
        raise DataError(f"In {name!r}, levels must be a list of numbers or text.")
    order = [as_level_of(level, levels[0]) for level in written]
    if len(set(order)) < len(order):
        raise DataError(f"In {name!r}, a level is named twice. Name each once.")
    if lacking := set(levels) - {*order, MISSING_LEVEL}:
        raise DataError(f"{name!r} does not list {listing(sorted(lacking))}. Add them, or leave their rows out.")
    return sorted(levels, key=[*order, MISSING_LEVEL].index)


def _settled(rows: Rows, recodings: dict[str, Categories], filled: list[Variable]) -> Rows:
    read = rows.categories
    rows = rows.with_categories(
        {
            name: own.take(read[name].codes) if own.codes.size else Categories(read[name].codes, own.levels)
            for name, own in recodings.items()
        }
    )
    for own in filled:
        rows.frame.fill(own.name, float(own.filler or 0), own.binned)
    return rows


def learn_factors(
    parts: Parts[Rows],
    frames: Parts[tuple[Frame, Array | None]],
    expressions: dict[str, Expression],
    schema: Schema,
    categorical: list[str],
    reference: Reference,
    n_observations: float,
    row_weight: float,
    observed: Callable[[Rows], tuple[Array | None, Array]] | None,
) -> dict[str, Factor]:
    """`observed` gives the rows' numbers of observations, or `None` for one each, and of events."""
    shaped = {
        name: own
        for name, own in expressions.items()
        if own.operation in (*_CATEGORIES, "poly", "bs", "cr", "rcs", "ns") or _is_bare_category(own, schema)
    }
    found = parts.fold(partial(_shapes, expressions=shaped, row_weight=row_weight, observed=observed)) if shaped else {}
    known = frames.first(lambda part: _levels(part[0])) or {}
    factors = {}
    for name, expression in expressions.items():
        if expression.operation == "hash":
            used = frames.fold(partial(_used_buckets, factor=Factor(expression)), np.union1d)
            factors[name] = Factor(expression, buckets=used.tolist())
            continue
        if expression.operation not in _CATEGORIES and not _is_bare_category(expression, schema):
            width = int(found[name].low) if name in found else None
            factors[name] = Factor(
                expression, None, width - 1 if width and expression.operation == "cr" else 0, [], width
            )
            continue
        inner, counts, first = expression.arguments[0] if expression.operation == "C" else expression, found[name], 0
        if _is_bare_category(inner, schema):
            levels, counts = known[str(inner.value)], counts.T
            first = 0 if schema.orders.get(str(inner.value)) else _first_sorted(levels)
        else:
            bins = expression.bins
            levels = list(compress(bins.labels, bins.rows)) if bins else in_order(comparable(list(counts), name))
            counts = [counts[level] for level in levels]
        if (written := expression.settings.get("levels")) is not None:
            of_level, levels, first = dict(zip(levels, counts)), _in_written_order(name, levels, written), 0
            counts = [of_level[level] for level in levels]
        wanted, codes = _wanted_reference(name, expression, reference), schema.codes.get(inner.value, {})
        wanted = (
            wanted
            if not codes or wanted in levels
            else next((label for label in codes if same_value(wanted, codes[label])), wanted)
        )
        weights, *tallies = np.transpose(counts)
        position = first if wanted is None else _reference_position(name, wanted, levels, weights)
        by_level = list(zip(*(own.tolist() for own in tallies))) if len(levels) <= _MOST_TALLIED else []
        factors[name] = Factor(expression, levels, position, weights.tolist(), tallies=by_level)
    _check_references(reference, factors)
    inners = (own.arguments[0] if own.bins else own for own in expressions.values())
    for name in dict.fromkeys(str(own.value) for own in inners if _is_bare_category(own, schema)):
        check_category(parts, schema, name, known[name], np.inf if name in categorical else n_observations)
    return factors


def check_category(parts: Parts[Rows], schema: Schema, name: str, levels: list[Any], n_observations: float) -> None:
    check_labels(name, levels, name in schema.declared, n_observations, partial(_locate, parts, name))


def _used_buckets(part: tuple[Frame, Array | None], factor: Factor) -> Array:
    return used_buckets(factor.buckets_in(part[0]), factor.n_buckets)


def _first_sorted(levels: list[Any]) -> int:
    """The reference where no order is declared. Plain sorting picks it, whatever order the levels are shown in."""
    return levels.index(min(levels[:-1] if levels[1:] and levels[-1] == MISSING_LEVEL else levels))


def _is_bare_category(expression: Expression, schema: Schema) -> bool:
    return expression.operation == "column" and schema.kinds[str(expression.value)] == "category"


def _shapes(rows: Rows, expressions: dict[str, Expression], row_weight: float, observed: Any) -> dict[str, Any]:
    weights = None if rows.weights is None else rows.weights / row_weight
    lines = [weights, *(observed(rows) if observed else ())]
    return {name: _shape(own, rows.frame, lines) for name, own in expressions.items()}


def _shape(expression: Expression, frame: Frame, lines: list[Array | None]) -> Any:
    """A category's totals of each line by level, or a basis's width."""
    if expression.operation in (*_CATEGORIES, "column"):
        categories = frame.categories(expression)
        first = categories.totals(lines[0]).astype(float)
        totals = np.stack([first if own is lines[0] else categories.totals(own) for own in lines])
        # A variable's levels are the same in every part.
        is_variable = any(categories is own for own in frame.values.values())
        return totals if is_variable else dict(zip(categories.levels, totals.T))
    width = frame.take(np.arange(min(frame.n_rows, 1))).numbers(expression).shape[1]
    return Extent(width, width)


def _locate(parts: Parts[Rows], name: str, codes: list[int]) -> Any:
    def first_in(rows: Rows) -> tuple[str, int] | None:
        own = rows.categories[name].codes
        return next(((rows.where(row), own[row]) for row in np.flatnonzero(np.isin(own, codes))[:1].tolist()), None)

    return parts.first(first_in)


def checked_factor_values(encoder: TableEncoder, frame: Frame, where: checks.Locate) -> dict[str, Array]:
    values = encoder.factor_values(frame)
    for name, factor in encoder.factors.items():
        # A bare number was checked when it was read.
        is_bare = factor.expression.operation == "column" and not factor.is_coded
        if not is_bare and (failed := factor.fails(values[name])).any():
            row = int(failed.argmax())
            inputs = [(variable, frame.values[variable]) for variable in factor.expression.variables]
            cells = ", ".join(f"{variable!r} is {x[row]:g}" for variable, x in inputs if not isinstance(x, Categories))
            raise DataError(f"{name!r} is undefined in {where(row)}, where {cells}. Change the term or the row.")
    return values


def _wanted_reference(name: str, expression: Expression, reference: Reference) -> Any:
    wanted = expression.settings.get("reference")
    if isinstance(reference, Mapping):
        return next((reference[key] for key in _reference_keys(name, expression) if key in reference), wanted)
    return reference if wanted is None else wanted


def _reference_keys(name: str, expression: Expression) -> list[str]:
    return [name, *expression.variables] if expression.operation in ("C", "bin") else [name]


def _reference_position(name: str, wanted: Any, levels: list[Level], counts: Array) -> int:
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
