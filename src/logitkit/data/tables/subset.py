"""Some rows of a table. The columns' types are those of the whole."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from logitkit.arrays import Array

from .categories import Categories
from .column_type import Evidence, Survey
from .table import Table

Column = TypeVar("Column")


class Subset(Table):
    def __init__(self, whole: Table, rows: Array, converted: dict[Any, Any] | None = None) -> None:
        """Many subsets of one table share what they have `converted` of it."""
        self._converted = converted
        super().__init__(whole.names, rows.size, lambda position: whole.column_at(position).take(rows))
        self._whole, self._rows, where = whole, rows, whole.where
        self.row_labels, self.labels, self.units = whole.row_labels, whole.labels, whole.units
        self.decimals, self.trained_decimals = whole.decimals, whole.trained_decimals
        self.type_cells = whole.type_cells
        self.where = lambda row: where(rows[row])

    def resolve(self, name: str) -> str | None:
        return self._whole.resolve(name)

    def require(self, name: str) -> None:
        self._whole.require(name)

    def is_numeric(self, name: str) -> bool:
        return self._whole.is_numeric(name)

    def is_declared_category(self, name: str) -> bool:
        return self._whole.is_declared_category(name)

    def declared_order(self, name: str) -> list[Any]:
        return self._whole.declared_order(name)

    def value_codes(self, name: str) -> dict[Any, Any]:
        return self._whole.value_codes(name)

    def evidence(self, name: str) -> Evidence:
        return self._whole.evidence(name)

    def with_survey(self, survey: Survey) -> Subset:
        return Subset(self._whole.with_survey(survey), self._rows)

    def caution_on_numbers(self, name: str) -> str | None:
        return self._whole.caution_on_numbers(name)

    def numbers(self, name: str) -> Array:
        return self._once(name, partial(self._whole.numbers, name))[self._rows]

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        return self._once((name, *(known or ())), partial(self._whole.categories, name, known)).take(self._rows)

    def _once(self, key: Any, convert: Callable[[], Column]) -> Column:
        if self._converted is None:
            return convert()
        if key not in self._converted:
            self._converted[key] = convert()
        return self._converted[key]

    def cells(self, name: str) -> Categories:
        return self._whole.cells(name).take(self._rows)
