"""The user's data, or one part of it, before anything is read from it."""

from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays import Array
from . import checks
from .columns import Columns
from .row_values import Roles

if TYPE_CHECKING:
    from ..tables.table import Table


class Opened(NamedTuple):
    """A table, or a matrix. A LIBSVM file gives a matrix with its own indices as columns, and `labels`."""

    table: "Table | None" = None
    columns: Columns = Columns(None, None)
    labels: Array | None = None
    #: How a person finds a row of the matrix.
    locate: checks.Locate = checks.row_number

    @property
    def n_rows(self) -> int:
        return self.table.n_rows if self.table else self.columns.shape[0]

    @property
    def where(self) -> checks.Locate:
        return self.table.where if self.table else self.locate

    def take(self, rows: Array) -> "Opened":
        if self.table:
            from ..tables.subset import Subset

            return Opened(Subset(self.table, rows))
        return Opened(None, self.columns.take(rows), None if self.labels is None else self.labels[rows])


class Piece(NamedTuple):
    """Some rows, with their own stretch of any target and roles that were given as arrays."""

    opened: Opened
    target: Any
    roles: Roles
