"""A binned variable as one CASE, which a person can read."""

from collections.abc import Sequence

from logitkit.data.tables.categories import MISSING_LEVEL, Level
from logitkit.design.expression import Expression

from ..spellings import as_stored
from .columns import Columns
from .operations import translate
from .syntax import LARGEST, case, is_finite, number


def by_slot(expression: Expression, columns: Columns, values: Sequence[str], gap: str = " ") -> str:
    """The one of the `values` that stands at the row's slot."""
    bins, (inner,) = expression.bins, expression.arguments
    assert bins is not None
    *values, missing, never_seen = values
    if bins.groups is None:
        x, is_missing = _number(inner, columns, bins.cuts)
        special = [(_among(x, [code]), own) for code, own in zip(bins.special, values[bins.n_regular :])]
        ranges = [(f"{x} < {_literal(cut)}", own) for cut, own in zip(bins.cuts, values)]
        return case((is_missing, missing), *special, *ranges, otherwise=values[bins.n_regular - 1], gap=gap)
    column, members = columns[str(inner.value)], [*bins.groups, *([code] for code in bins.special)]
    if column.is_text:
        found = column.category([*(level for own in members for level in own), MISSING_LEVEL])
        results = [*(value for own, value in zip(members, values) for _ in own), missing]
        return found.choose(results, never_seen, gap)
    x, is_missing = _number(inner, columns, [])
    branches = [(_among(x, own), value) for own, value in zip(members, values)]
    return case((is_missing, missing), *branches, otherwise=never_seen, gap=gap)


def _number(inner: Expression, columns: Columns, cuts: list[float]) -> tuple[str, str]:
    """The value, and the condition that it is missing. Databases sort NaN, and SQLite text, above all numbers."""
    if inner.operation != "column":
        numbers = (columns[name] for name in inner.variables if columns[name].variable.levels is None)
        x = translate(inner, columns).sql
        return x, f"({' AND '.join([*(own.is_number() for own in numbers), is_finite(x)])}) IS NOT TRUE"
    x = (column := columns[str(inner.value)]).raw
    # The column may be a boolean, which DuckDB compares only with integers, or text, which MySQL compares as 0.
    if set(cuts) <= {1} or columns.dialect.translation == "mysql":
        return x, f"({column.is_number()}) IS NOT TRUE"
    return x, f"{x} IS NULL OR {x} NOT BETWEEN -{LARGEST} AND {LARGEST}"


def _among(x: str, levels: Sequence[Level]) -> str:
    literals = [_literal(level) for own in levels for level in as_stored(own)]
    return f"{x} = {literals[0]}" if len(literals) == 1 else f"{x} IN ({', '.join(literals) or 'NULL'})"


def _literal(value: float) -> str:
    return str(int(value)) if value % 1 == 0 and abs(value) < 2**31 else number(value)
