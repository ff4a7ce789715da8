"""Read a table's training rows, part by part."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import DataError
from ..source.parts import Parts
from ..tables.categories import Categories, comparable
from ..tables.table import BOOLEAN, Table, if_category
from . import checks
from .bases import BASES
from .frame import Frame
from .piece import Piece
from .row_values import cluster_numbers, read_clusters, read_row_value, weights_with_trials
from .schema import Schema
from .target import merge_spellings
from .variables import read_target, read_variables

#: The keys of the target and of the clusters among the categories, whose other keys are the variables' names.
TARGET, CLUSTER = 0, 1


class Rows(NamedTuple):
    frame: Frame
    classes: Categories | None
    values: dict[str, Array]
    clusters: Categories | None
    where: checks.Locate
    #: As `Table.notation`, for the numbers of a part that have one.
    notations: dict[str, str] | None = None

    @property
    def categories(self) -> dict[Any, Categories]:
        every: dict[Any, Any] = {**self.frame.values, TARGET: self.classes, CLUSTER: self.clusters}
        return {key: column for key, column in every.items() if isinstance(column, Categories)}

    @property
    def all_values(self) -> dict[str, Array]:
        return self.values | ({"cluster": cluster_numbers(self.clusters)} if self.clusters else {})

    @property
    def weights(self) -> Array | None:
        return weights_with_trials(self.values)

    def with_categories(self, changed: dict[Any, Categories]) -> "Rows":
        values = {name: changed.get(name, column) for name, column in self.frame.values.items()}
        frame = Frame(self.frame.n_rows, values, dict(self.frame.filled))
        return self._replace(
            frame=frame, classes=changed.get(TARGET, self.classes), clusters=changed.get(CLUSTER, self.clusters)
        )

    def take(self, rows: Array) -> "Rows":
        if rows.size == self.frame.n_rows:
            return self
        classes, clusters = (own and own.take(rows) for own in (self.classes, self.clusters))
        values = {role: column[rows] for role, column in self.values.items()}
        where = self.where
        return Rows(self.frame.take(rows), classes, values, clusters, lambda row: where(int(rows[row])))

    def __sizeof__(self) -> int:
        return 8 * self.frame.n_rows * (len(self.frame.values) + len(self.values) + 1)


def read_rows(pieces: Parts[Piece], schema: Schema, cluster_name: Any) -> Parts[Rows]:
    """Every part's categories have the same levels."""
    target = schema.formula.target
    if not pieces.is_whole and target and any(node.operation in BASES for node in target.walk()):
        raise DataError("For data in parts, the target cannot be centred or scaled. Write the number into the formula.")
    parts = pieces.map(partial(_read, schema=schema, is_part=not pieces.is_whole)).kept()
    pieces.release()
    if pieces.is_whole:
        return parts
    _require_one_notation(parts)
    seen = parts.fold(lambda rows: {key: dict.fromkeys(own.levels) for key, own in rows.categories.items()}, _united)
    columns = {TARGET: target and target.operation == "column" and target.value, CLUSTER: cluster_name}
    books = {}
    for key, cells in seen.items():
        name, levels = columns.get(key, key), list(cells)
        is_by_type = key in schema.formula.factors and key not in schema.declared
        levels = comparable(
            schema.type_cells(name, levels, not is_by_type) if isinstance(name, str) else levels, str(name)
        )
        book = Categories(np.arange(len(levels)), levels).renamed(levels)
        book = merge_spellings(book) if key == TARGET else book
        books[key] = dict(zip(cells, book.codes.tolist())), book.levels
    return parts.map(partial(_with_common_levels, books=books)).kept(is_cheap=True)


def _require_one_notation(parts: Parts[Rows]) -> None:
    """Each part settles by itself how its numbers are written, so they must agree."""
    unusual = parts.fold(lambda rows: {name: own for name, own in (rows.notations or {}).items() if own != "."})

    def conflict(rows: Rows) -> DataError | None:
        for name, notation in unusual.items():
            values, own = np.asarray(rows.frame.values[name]), (rows.notations or {}).get(name)
            telling = np.flatnonzero(~np.isnan(values) if notation == BOOLEAN else values % 1 > 0)
            if own != notation and (own or telling.size):
                way = (
                    "Write it one way"
                    if BOOLEAN in (own, notation)
                    else "Give the decimal mark, with decimal= (--decimal)"
                )
                said = notation if notation == BOOLEAN else "decimal commas"
                return DataError(
                    f"Column {name!r} has {said} in some rows, but not in those from {rows.where(0)} on. {way}."
                )
        return None

    if unusual and (error := parts.first(conflict)):
        raise error


def _united(one: dict[Any, dict[Any, None]], other: dict[Any, dict[Any, None]]) -> dict[Any, dict[Any, None]]:
    return {key: own if other[key].keys() <= own.keys() else own | other[key] for key, own in one.items()}


def _with_common_levels(rows: Rows, books: dict[Any, tuple[dict[Any, int], list[Any]]]) -> Rows:
    changed = {}
    for key, own in rows.categories.items():
        codes, levels = books[key]
        changed[key] = Categories(np.array([*map(codes.get, own.levels), -1], np.int32)[own.codes], levels)
    return rows.with_categories(changed)


def _read(piece: Piece, schema: Schema, is_part: bool) -> Rows:
    (opened, target, roles), table = piece, piece.opened.table
    assert table is not None
    for name in (name for name, kind in schema.kinds.items() if is_part and kind == "plain number"):
        _require_same_type(table, name)
    given = roles.given()
    clusters = given.pop("cluster", None)
    if clusters is not None:
        clusters = (
            table.cells(clusters)
            if is_part and isinstance(clusters, str)
            else read_clusters(clusters, table.n_rows, table)
        )
    values = {role: read_row_value(role, source, table.n_rows, table) for role, source in given.items()}
    classes = read_target(table, schema.formula.target or target, values, as_written=is_part)
    frame = read_variables(table, schema.kinds, is_part)
    numbers = [name for name, kind in schema.kinds.items() if is_part and "number" in kind]
    notations = {name: notation for name in numbers if (notation := table.notation(name))}
    return Rows(frame, classes, values, clusters, opened.where, notations)


def _require_same_type(table: Table, name: str) -> None:
    advice = f"Or, {if_category(name)}."
    try:
        table.numbers(name)
    except DataError as error:
        raise DataError(f"{error} {advice} Its type changes there: the first rows have only numbers.") from None
    if table.n_rows and not table.is_numeric(name):
        raise DataError(
            f"Column {name!r} starts as numbers, but has codes or text from {table.where(0)} on. Correct it. {advice}"
        )
