"""What a table's first rows settle: the formula, and which variables are numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..source.parts import Parts
from ..tables.table import Table
from .formula import Formula
from .piece import Piece
from .variables import Kind, variable_kinds


class Schema(NamedTuple):
    """What the table's first rows settle."""

    formula: Formula
    kinds: dict[str, Kind]
    #: The columns that are categories by their own type or by the user's word.
    declared: set[str]
    named_categories: list[str]
    #: The order of the levels, for the categories that declare one.
    orders: dict[str, list[Any]]
    #: The columns that count as numbers only because they have no value yet.
    blank: list[str]
    #: Given a column's name and all its distinct cells, gives the level that each stands for.
    type_cells: Callable[[str, list[Any], bool], list[Any]]

    @classmethod
    def of(cls, table: Table, formula: Formula, categorical: list[str], is_part: bool) -> "Schema":
        kinds = variable_kinds(table, formula.factors.values(), categorical)
        declared = {name for name, kind in kinds.items() if kind == "category" and table.is_declared_category(name)}
        blank = [name for name, kind in kinds.items() if is_part and kind == "plain number" and _is_blank(table, name)]
        orders = {name: table.declared_order(name) for name in declared}
        return cls(formula, kinds, declared.union(categorical), categorical, orders, blank, table.type_cells)


def with_late_kinds(pieces: Parts[Piece], schema: Schema) -> Schema:
    """A column that starts without values takes its type from the first part that has some."""

    def kinds_of(piece: Piece, names: list[str]) -> dict[str, Kind] | None:
        table = piece.opened.table
        assert table is not None
        return {
            name: "plain number" if table.is_numeric(name) else "category"
            for name in names
            if not _is_blank(table, name)
        } or None

    while not pieces.is_whole and schema.blank and (found := pieces.first(partial(kinds_of, names=schema.blank))):
        schema = schema._replace(kinds=schema.kinds | found, blank=[name for name in schema.blank if name not in found])
    return schema


def _is_blank(table: Table, name: str) -> bool:
    return table.is_numeric(name) and bool(
        np.isnan(table.numbers(name)[:9]).all() and np.isnan(table.numbers(name)).all()
    )
