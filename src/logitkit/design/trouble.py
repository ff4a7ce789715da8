"""Why rows cannot be scored."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import counted, warn

UNSEEN = "has the unseen level"
UNDETERMINED = "has a value whose effect, beside the row's other values, the training rows do not determine"
SCORED_ANYWAY = (
    "the data does not determine the score, since they break a dependence among the training columns, such as a "
    "column that was always 0. They are scored with the redundant columns' coefficients at 0. A penalty settles this."
)
#: Of one column's faulty values, so many are told apart.
_MOST_NOTES = 1000


class Problem(NamedTuple):
    """Rows that cannot be scored because of one column. `cells` are their values, where those are the cause."""

    column: str
    cause: str
    rows: Array
    cells: list[Any] | None = None

    def notes(self) -> list[str]:
        if self.cells is None:
            return [f"column {self.column!r} {self.cause}"] * self.rows.size
        return [f"column {self.column!r} {self.cause} {cell!r}" for cell in self.cells]


class Trouble:
    """The problems of some rows, in short. They add up over parts."""

    def __init__(self, n_rows: int, problems: list[Problem], cautions: Mapping[str, int] | None = None) -> None:
        """`cautions` count the rows that have a score, by what must be said of it."""
        self.n_rows, self.cautions = n_rows, Counter(cautions)
        self.n_affected = np.unique(np.concatenate([own.rows for own in problems])).size if problems else 0
        self._notes = {(own.column, own.cause): Counter(own.notes()) for own in problems}

    def __add__(self, other: "Trouble") -> "Trouble":
        total = Trouble(self.n_rows + other.n_rows, [], self.cautions + other.cautions)
        total.n_affected = self.n_affected + other.n_affected
        for key in self._notes | other._notes:
            both = self._notes.get(key, Counter()) + other._notes.get(key, Counter())
            total._notes[key] = Counter(dict(both.most_common(_MOST_NOTES)))
        return total

    def warn(self, failure: str) -> None:
        """`failure` has a place for the rows' share, and one for the causes."""
        if self.n_affected:
            warn(failure.format(self.share, self.causes))
        for caution, count in self.cautions.items():
            warn(f"In {count:,} of {counted(self.n_rows, 'row')}, {caution}")

    @property
    def share(self) -> str:
        return f"{self.n_affected:,} of {counted(self.n_rows, 'row')}"

    @property
    def causes(self) -> str:
        causes = [
            "; ".join(f"{note} in {counted(count, 'row')}" for note, count in notes.most_common(5))
            + f"; and {'at least ' * (len(notes) == _MOST_NOTES)}{len(notes) - 5:,} more such values" * (len(notes) > 5)
            for notes in list(self._notes.values())[:8]
        ]
        return "; ".join(causes) + "; ..." * (len(self._notes) > 8)
