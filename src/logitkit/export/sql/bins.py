"""A binned variable as one CASE, which a person can read."""

from collections.abc import Sequence

from logitkit.data.tables.categories import MISSING_LEVEL, Level
from logitkit.design.expression import Expression

from ..spellings import as_stored, single_below
from .columns import Columns
from .operations import translate
from .syntax import case, double, is_finite, number


def by_slot(expression: Expression, columns: Columns, values: Sequence[str], gap: str = " ") -> str:
    """The one of the `values` that stands at the row's slot."""
    bins, (inner,) = expression.bins, expression.arguments
    assert bins is not None
    *values, missing, never_seen = values
    if bins.groups is None:
        x, is_missing = _number(inner, columns)
        special = [(_among(x, [code]), own) for code, own in zip(bins.special, values[bins.n_regular :])]
        shortfalls = [single_below(cut) if inner.operation == "column" else [] for cut in bins.cuts]
        ranges = [
            (" AND ".join([f"{x} < {_literal(cut)}", *(f"{x} <> {number(single)}" for single in singles)]), own)
            for cut, singles, own in zip(bins.cuts, shortfalls, values)
        ]
        return case((is_missing, missing), *special, *ranges, otherwise=values[bins.n_regular - 1], gap=gap)
    column, members = columns[str(inner.value)], [*bins.groups, *([code] for code in bins.special)]
    if column.is_text:
        found = column.category([*(level for own in members for level in own), MISSING_LEVEL])
        results = [*(value for own, value in zip(members, values) for _ in own), missing]
        return found.choose(results, never_seen, gap)
    x, is_missing = _number(inner, columns)
    branches = [(_among(x, own), value) for own, value in zip(members, values)]
    return case((is_missing, missing), *branches, otherwise=never_seen, gap=gap)


def _number(inner: Expression, columns: Columns) -> tuple[str, str]:
    """The value, and the condition that it is missing."""
    checks = [columns[name].is_number() for name in inner.variables if not columns[name].is_text]
    x = double(columns[str(inner.value)].raw) if inner.operation == "column" else translate(inner, columns).sql
    return x, f"({' AND '.join(checks + [is_finite(x)] * (inner.operation != 'column'))}) IS NOT TRUE"


def _among(x: str, levels: Sequence[Level]) -> str:
    literals = [_literal(level) for own in levels for level in as_stored(own)]
    return f"{x} = {literals[0]}" if len(literals) == 1 else f"{x} IN ({', '.join(literals) or 'NULL'})"


def _literal(value: float) -> str:
    return str(int(value)) if value % 1 == 0 and abs(value) < 2**31 else number(value)
