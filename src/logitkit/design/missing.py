"""Count the missing values of a table's rows, and leave out the incomplete rows."""

from collections.abc import Collection
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data import checks
from logitkit.errors import DataError, counted

from .rows import Rows


class Gaps(NamedTuple):
    """The missing values of some rows. They add up over parts."""

    n_rows: int
    n_complete: int
    by_column: dict[str, int]
    #: Of the incomplete rows: the summed weight of each of the target's values.
    counts: dict[Any, float]


class MissingRule(NamedTuple):
    #: The option `missing`.
    policy: str
    #: What a message calls the roles' columns, and the target's.
    names: dict[str, str]
    #: The variables whose missing values do not make a row incomplete.
    exempt: Collection[str]


def gaps_in(rows: Rows, rule: MissingRule) -> dict[str, Array]:
    """By column, where it has any."""
    masks = chain(
        ((rule.names[role], np.isnan(column)) for role, column in rows.all_values.items()),
        [] if rows.classes is None else [(rule.names["successes"], rows.classes.codes < 0)],
        ((name, rows.frame.is_missing(name)) for name in rows.frame.values if name not in rule.exempt),
    )
    return {name: mask for name, mask in masks if mask.any()}


def count_gaps(rows: Rows, rule: MissingRule) -> Gaps:
    gaps, n_rows = gaps_in(rows, rule), rows.frame.n_rows
    if gaps and rule.policy == "raise":
        name, mask = next(iter(gaps.items()))
        raise DataError(
            f"Column {name!r} is missing in {counted(int(mask.sum()), 'row')}, first in "
            f"{rows.where(int(mask.argmax()))}. Fill them, or pass missing='drop' or missing='indicator'."
        )
    lacking = np.flatnonzero(np.any(list(gaps.values()), axis=0)) if gaps else np.empty(0, int)
    values = {role: column[lacking] for role, column in rows.values.items()}
    weights = values.get("weights", np.ones(lacking.size))
    if rows.classes is None:
        events, others = weights * values["successes"], weights * (values["trials"] - values["successes"])
        known = np.isfinite(events + others)
        counts = {"success": float(events[known].sum()), "failure": float(others[known].sum())}
    else:
        totals = rows.classes.take(lacking).totals(np.nan_to_num(weights, posinf=0))
        counts = dict(zip(rows.classes.levels, totals.tolist()))
    return Gaps(n_rows, n_rows - lacking.size, {name: int(mask.sum()) for name, mask in gaps.items()}, counts)


def check_gaps(gaps: Gaps, missing: str) -> None:
    if 2 * gaps.n_complete < gaps.n_rows:
        worst = sorted(gaps.by_column.items(), key=lambda item: -item[1])[:5]
        advice = "Remove those rows first."
        if missing == "drop":
            advice = "Leave those columns out, or pass missing='indicator' (--missing indicator) to keep the rows."
        raise DataError(
            f"{gaps.n_rows - gaps.n_complete:,} of {gaps.n_rows:,} rows have missing values, which is over half: "
            f"{', '.join(f'{name!r} in {count:,}' for name, count in worst)}. {advice}"
        )


def usable_rows(rows: Rows, rule: MissingRule, has_gaps: bool) -> Rows:
    """The complete rows that have weight."""
    if has_gaps and (gaps := gaps_in(rows, rule)):
        rows = rows.take(np.flatnonzero(~np.any(list(gaps.values()), axis=0)))
    checks.check_row_values(rows.values, {role: f"Column {name!r}" for role, name in rule.names.items()}, rows.where)
    # A level that only weightless rows have is as unknown as one that no row has.
    return rows if (weights := rows.weights) is None else rows.take(np.flatnonzero(weights))
