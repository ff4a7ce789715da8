"""Read a table's training rows, and leave out the incomplete ones."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ..arrays import Array
from ..errors import DataError, counted, listing, warn
from ..tables.categories import Categories
from ..tables.table import Table
from . import checks
from .event import same_value
from .expression import Expression
from .formula import Formula
from .frame import Frame, text_comparison
from .target import Response, merge_spellings
from .training import Dropped, Roles, make_response, read_row_value, read_separate_target


class TableRows(NamedTuple):
    frame: Frame
    response: Response
    row_values: dict[str, Array]
    #: Complete rows, with those of weight zero, which are not in the frame.
    n_rows: int
    dropped: Dropped | None
    where: checks.Locate


def read_variables(table: Table, expressions: Collection[Expression]) -> Frame:
    """Read each variable as numbers or as categories, by its type and by what the expressions do with it."""
    computed: set[object] = set()
    bare = set()
    for expression in expressions:
        if expression.operation == "column":
            bare.add(expression.value)
        for node in expression.walk():
            if node.operation != "C" and not text_comparison(node):
                computed.update(argument.value for argument in node.arguments if argument.operation == "column")
    values: dict[str, Array | Categories] = {}
    names = list(dict.fromkeys(name for expression in expressions for name in expression.variables))
    table.prepare(names)
    for name in names:
        is_number = name in computed or (name in bare and table.is_numeric(name))
        values[name] = table.numbers(name) if is_number else table.categories(name)
    return Frame(table.n_rows, values)


def read_target(table: Table, target: Any, values: dict[str, Array], known: Sequence[Any] = ()) -> Categories | None:
    """As `read_separate_target`, but the target may be an expression in the table's columns."""
    if isinstance(target, Expression):
        if "trials" in values:
            frame = read_variables(table, [Expression("negative", [target])])
            target = frame.numbers(target)
        elif known and target.operation == "column":
            target = table.categories(str(target.value), known)
        else:
            frame = read_variables(table, [Expression("C", [target])])
            target = frame.categories(frame.learn(target, None, "the target"))
    categories = read_separate_target(target, table.n_rows, values)
    return None if categories is None else merge_spellings(categories)


def training_rows(table: Table, formula: Formula, target: Any, roles: Roles, missing: str) -> TableRows:
    if not table.n_rows:
        raise DataError("The data has no rows.")
    values = {role: read_row_value(role, given, table.n_rows, table) for role, given in roles.given().items()}
    classes = read_target(table, formula.target or target, values)
    frame = read_variables(table, formula.factors.values())
    names = {role: given if isinstance(given, str) else role for role, given in roles.given().items()}
    names["successes"] = formula.target_name

    gaps = {names[role]: np.isnan(column) for role, column in values.items()}
    gaps |= {} if classes is None else {formula.target_name: classes.codes < 0}
    gaps |= {} if missing == "indicator" else {name: frame.is_missing(name) for name in frame.values}
    gaps = {name: mask for name, mask in gaps.items() if mask.any()}
    rows = np.flatnonzero(~np.any(list(gaps.values()), axis=0)) if gaps else np.arange(table.n_rows)
    n_rows = rows.size
    _check_gaps(gaps, table, n_rows, missing)

    def where(row: int) -> str:
        return table.where(int(rows[row]))

    complete = {role: column[rows] for role, column in values.items()}
    checks.check_row_values(complete, {role: f"Column {name!r}" for role, name in names.items()}, where)
    # A level that only weightless rows have is as unknown as one that no row has.
    for role in {"weights", "trials"} & values.keys():
        if (values[role][rows] > 0).any():
            rows = rows[values[role][rows] > 0]
    kept_values, kept_classes = values, classes
    if rows.size < table.n_rows:
        frame, kept_values = frame.take(rows), {role: column[rows] for role, column in values.items()}
        kept_classes = None if classes is None else classes._replace(codes=classes.codes[rows])
    try:
        response = make_response(kept_classes, kept_values, roles.choice, formula.target_name)
    except DataError as error:
        cause = f" Rows with missing values in {listing(gaps)} were left out first." * bool(gaps)
        raise DataError(f"{error}{cause}") from None
    response = response._replace(outcome=structs.replace(response.outcome, expression=formula.target))

    dropped = None
    if gaps:
        rate = _event_rate(np.any(list(gaps.values()), axis=0), classes, values, response.outcome.event)
        rate = None if response.outcome.multinomial else rate
        dropped = Dropped(table.n_rows - n_rows, {name: int(mask.sum()) for name, mask in gaps.items()}, rate)
        warn(dropped.describe(n_rows, response.event_weight / response.total_weight))
    return TableRows(frame, response, kept_values, n_rows, dropped, where)


def _check_gaps(gaps: dict[str, Array], table: Table, n_complete: int, missing: str) -> None:
    if gaps and missing == "raise":
        name, mask = next(iter(gaps.items()))
        raise DataError(
            f"Column {name!r} is missing in {counted(int(mask.sum()), 'row')}, first in "
            f"{table.where(int(mask.argmax()))}. Fill them, or pass missing='drop' or missing='indicator'."
        )
    if 2 * n_complete < table.n_rows:
        worst = sorted(gaps, key=lambda name: -int(gaps[name].sum()))[:5]
        advice = "Remove those rows first."
        if missing == "drop":
            advice = "Leave those columns out, or pass missing='indicator' (--missing indicator) to keep the rows."
        raise DataError(
            f"{table.n_rows - n_complete:,} of {table.n_rows:,} rows have missing values, which is over half: "
            f"{', '.join(f'{name!r} in {gaps[name].sum():,}' for name in worst)}. {advice}"
        )


def _event_rate(rows: Array, classes: Categories | None, values: dict[str, Array], event: Any) -> float | None:
    if classes is None:
        events, trials = values["successes"][rows], values["trials"][rows]
    else:
        is_event = [same_value(event, level) for level in classes.levels]
        events, trials = np.append(is_event, np.nan)[classes.codes[rows]], np.ones(rows.sum())
    weights = values["weights"][rows] if "weights" in values else np.ones(events.size)
    known = np.isfinite(events + trials + weights)
    total = weights[known] @ trials[known]
    return float(weights[known] @ events[known] / total) if total > 0 else None
