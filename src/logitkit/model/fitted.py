"""Everything that a model holds, without what can be done with it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from ..arrays import Array
from ..design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from ..design.target import Outcome
from ..errors import DataError, suggestion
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

    @property
    def terms(self) -> list[tuple[list[str], list[int]]]:
        """Each term's factors, and the places of its coefficients in `estimates`."""
        if isinstance(self.encoder, ArrayEncoder):
            return [([name], [place]) for place, name in enumerate(self.encoder.column_names(), 1)]
        return [(term.factors, [column + 1 for column in columns]) for term, columns in self.encoder.term_columns()]

    def positions(self, names: Sequence[str]) -> list[int]:
        """The places of these coefficients in `estimates`."""
        places = {name: place for place, name in enumerate(self.names, not self.intercept)} if names else {}
        for name in set(names) - places.keys():
            raise DataError(f"The model has no coefficient {name!r}. {suggestion(str(name), self.names)}")
        return [int(places[name]) for name in names]

    def covariance_root(self) -> tuple[Array, Array]:
        errors = self.require_errors()
        if errors.root is None or errors.diagonal is None:
            raise DataError("This needs the whole covariance matrix, which a model keeps for up to 1,000 columns.")
        return errors.root, errors.diagonal

    def combined_root(self, combinations: Array) -> Array:
        """R such that `R @ R.T` is the covariance of `combinations @ estimates`."""
        root, diagonal = self.covariance_root()
        return np.hstack([combinations @ root, (combinations * np.sqrt(diagonal))[:, diagonal > 0]])

    def named_part(self, values: Array) -> Array:
        """Values by coefficient, without the place of an intercept that the model lacks."""
        return values if self.intercept else values[1:]

    def require_errors(self) -> Errors:
        if isinstance(self.errors, str):
            raise DataError(self.errors)
        return self.errors
