"""Everything that a model holds, without what can be done with it."""

from typing import Literal

from msgspec import Struct

from ..arrays import Array
from ..design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from ..design.target import Outcome
from ..errors import DataError
from .records import Errors, Findings, Goodness, Method, Penalty, Run


class Fitted(Struct, frozen=True, eq=False, kw_only=True):
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    #: The column that gave each of weights, trials and offset; `None` where an array did.
    roles: dict[str, str | None]
    weight_type: Literal["frequency", "sampling"] | None
    intercept: bool
    #: The intercept (0 if there is none), then one coefficient for each of the encoder's columns.
    estimates: Array
    #: Or the reason that there are none.
    errors: Errors | str
    method: Method
    penalty: Penalty | None
    n_rows: int
    goodness: Goodness
    run: Run
    findings: Findings

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return [INTERCEPT] * self.intercept + self.encoder.column_names()

    def named_part(self, values: Array) -> Array:
        """Values by coefficient, without the place of an intercept that the model lacks."""
        return values if self.intercept else values[1:]

    def require_errors(self) -> Errors:
        if isinstance(self.errors, str):
            raise DataError(self.errors)
        return self.errors
