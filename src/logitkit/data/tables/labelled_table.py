"""A table from a statistics package, which stores a category as numbers with value labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from logitkit.errors import listing

from .categories import Categories, tidy
from .column_type import Evidence
from .table import Table, if_category


class LabelledTable(Table):
    """A column is a category if every value has a label. A formula that computes with it gets the numbers."""

    def __init__(self, plain: Table, value_labels: Mapping[str, Mapping[Any, str]]) -> None:
        super().__init__(plain.names, plain.n_rows, plain.column_at)
        self._value_labels = value_labels

    def _labels_of(self, name: str) -> dict[Any, Any]:
        """By value, in order. Values that share a label stay apart."""
        labels = {value: tidy(label) or str(value) for value, label in sorted(self._value_labels.get(name, {}).items())}
        uses = Counter(labels.values())
        return {value: label if uses[label] == 1 else f"{label} ({value})" for value, label in labels.items()}

    def _declared(self, name: str) -> Evidence:
        found, values = super()._declared(name), list(self._value_labels.get(name, ()))
        if not (values and found.n_numbers):
            return found
        is_labelled = pc.is_in(self.column(name).cast(pa.float64(), safe=False), pa.array(values, pa.float64()))
        return found._replace(n_declared=pc.sum(is_labelled).as_py() or 0)

    def is_declared_category(self, name: str) -> bool:
        return name in self._value_labels and not self.is_numeric(name)

    def declared_order(self, name: str) -> list[Any]:
        return list(self.value_codes(name))

    def value_codes(self, name: str) -> dict[Any, Any]:
        labels = self._labels_of(name) if self.is_declared_category(name) else {}
        return {label: value for value, label in labels.items()}

    def cells(self, name: str) -> Categories:
        return self._labelled_cells(name) if self.is_declared_category(name) else super().cells(name)

    def _labelled_cells(self, name: str) -> Categories:
        values, labels = super().cells(name), self._labels_of(name)
        return values.renamed([labels.get(value, str(value) if labels else value) for value in values.levels])

    def categories(self, name: str, known: Sequence[Any] | None = None) -> Categories:
        if not known:
            return self.cells(name)
        return self._labelled_cells(name) if isinstance(known[0], str) else super().cells(name)

    def caution_on_numbers(self, name: str) -> str | None:
        if not (self._survey.evidence[name] if self._survey else self._declared(name)).n_declared:
            return None
        labels = listing([f"{value} = {label}" for value, label in self._labels_of(name).items()])
        return (
            f"Column {name!r} is used as a number, since only some of its values have labels: {labels}. If any of "
            f"those means missing, declare it so in the file; or, {if_category(name)}."
        )
