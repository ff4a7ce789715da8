"""The candidates of a screen: terms of a table, or the columns of a matrix."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.opening import is_table
from logitkit.data.tables.table import Table, in_formula
from logitkit.design.formula import Formula, parse_formula
from logitkit.errors import DataError, OptionError, counted

if TYPE_CHECKING:
    pass


class Candidates(NamedTuple):
    names: list[str]
    #: Those that are one column of numbers, and the values of some of them, by candidate and row.
    numeric: Array
    values: Callable[[Array], Array]
    #: The formulas that add each of the others, by number.
    formulas: dict[int, str] = {}
    is_matrix: bool = False


def in_matrix(given: Any, n_rows: int) -> Candidates:
    from scipy import sparse

    if is_table(given):
        table = Table.of(given)
        for name in (name for name in table.names if not table.is_numeric(name)):
            raise DataError(f"The candidate {name!r} is not a number. Put it in the data, and list it by name.")
        names, shape = table.names, (table.n_rows, len(table.names))
    else:
        given = sparse.csc_array(given) if sparse.issparse(given) else given
        names, shape = [f"x{at}" for at in range(given.shape[1])], given.shape
        if given.dtype.kind not in "biuf":
            raise DataError(f"A matrix of candidates must hold numbers, and this holds {given.dtype}. Convert it.")
    if shape[0] != n_rows or not names:
        raise DataError(
            f"The candidates have shape {shape}, and the data has {counted(n_rows, 'row')}. Give a "
            "row for each of those, and a column for each candidate."
        )

    def values(at: Array) -> Array:
        if is_table(given):
            return np.stack([table.numbers(names[own]) for own in at])
        part = given[:, at[0] : at[-1] + 1]
        part = part.toarray() if sparse.issparse(part) else part
        return (np.ma.filled(part.astype(float), np.nan) if np.ma.isMaskedArray(part) else np.asarray(part)).T

    return Candidates(names, np.arange(len(names)), values, is_matrix=True)


def among_terms(given: Any, table: Table, formula: str, reserved: list[str], declared: list[str]) -> Candidates:
    base = parse_formula(formula, table, reserved)
    taken = {*variables_of(base), *reserved, *table.row_labels, base.strata, ""}
    given = [name for name in table.names if name not in taken] if given is None else given
    names = [given] if isinstance(given, str) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError("Give the candidates as a list of columns or terms, or as a matrix of two dimensions.")
    names, numeric, formulas = list(dict.fromkeys(table.resolve(name) or name for name in names)), [], {}
    taken.update(declared)
    table.prepare([name for name in names if table.has(name)])
    for at, name in enumerate(names):
        if table.has(name) and name not in taken and _holds_numbers(table, name):
            numeric.append(at)
            continue
        formulas[at] = f"{formula} + {in_formula(name) if table.has(name) else name}"
        added = parse_formula(formulas[at], table, reserved)
        if not {*map(frozenset, added.terms)} >= {*map(frozenset, base.terms)} or added[4:] != base[4:]:
            raise DataError(f"The candidate {name!r} would change the base model. Write it as a term to add.")
    return Candidates(
        names, np.array(numeric, np.intp), lambda at: np.stack([table.numbers(names[own]) for own in at]), formulas
    )


def variables_of(formula: Formula) -> list[str]:
    parts = *formula.factors.values(), formula.target, formula.trials
    return [name for own in parts if own for name in own.variables]


def _holds_numbers(table: Table, name: str) -> bool:
    try:
        return table.is_numeric(name) and table.numbers(name) is not None
    except DataError:  # The general route meets it again, and makes it a note.
        return False
