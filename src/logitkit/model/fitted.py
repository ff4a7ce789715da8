"""Everything that a model holds, without what can be done with it."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct, structs

from ..arrays import Array
from ..design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from ..design.target import Outcome
from ..errors import DataError, suggestion
from .records import Errors, Estimability, Findings, Goodness, Method, Penalty, Run, Validation


class Fitted(Struct, frozen=True, eq=False, kw_only=True):
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    #: The column that gave each of weights, trials and offset; `None` where an array did.
    roles: dict[str, str | None]
    weight_type: Literal["frequency", "sampling"] | None
    intercept: bool
    #: The intercept (0 if there is none), then one coefficient for each of the encoder's columns. For several
    #: classes, a row of each.
    estimates: Array
    #: Or the reason that there are none.
    errors: Errors | str
    method: Method
    penalty: Penalty | None
    n_rows: int
    goodness: Goodness
    run: Run
    findings: Findings
    #: By column, where it has any; `None` is unbounded.
    bounds: dict[str, tuple[float | None, float | None]] = {}
    validation: Validation | None = None
    #: The weighted training mean of each of the encoder's columns, where it was measured.
    means: Array | None = None
    estimability: Estimability = Estimability()

    @property
    def classes(self) -> list[Any]:
        """The target's values, in the order of a multinomial model's probabilities."""
        return list(self.outcome.values)

    @property
    def reference_class(self) -> Any:
        """The class that the others are set against, in a multinomial model without a penalty."""
        return self.outcome.values[0] if self.outcome.multinomial and not self.penalty else None

    @property
    def is_outdated(self) -> bool:
        """Whether it has separated or redundant columns, and comes from a file without their directions."""
        is_separated = self.findings.separated and self.method != "firth" and self.run.solver == "auto"
        has_directions = self.estimability.aliased or self.estimability.separating
        return bool(is_separated or self.findings.redundant) and not has_directions

    def class_views(self) -> dict[Any, Self]:
        """For each class that has coefficients, a model of those alone, for tables."""
        views, errors, width = {}, self.errors, len(self.outcome.values)
        for index in range(not self.penalty, width):
            own, findings = errors, self.findings
            if not isinstance(errors, str):
                root, diagonal = (
                    None if part is None else part[index::width] for part in (errors.root, errors.diagonal)
                )
                prefix = f"{self.outcome.values[index]}:"
                profiled = {key[len(prefix) :]: one for key, one in errors.profiled.items() if key.startswith(prefix)}
                own = structs.replace(errors, se=errors.se[:, index], root=root, diagonal=diagonal, profiled=profiled)
                lacking = np.isnan(own.se[self.positions(findings.separated)])
                findings = structs.replace(findings, separated=list(compress(findings.separated, lacking)))
            outcome = structs.replace(self.outcome, event=self.outcome.values[index], multinomial=False)
            views[outcome.event] = structs.replace(
                self, outcome=outcome, estimates=self.estimates[:, index], errors=own, findings=findings
            )
        return views

    def coefficient_places(self, positions: Sequence[int]) -> Array:
        """Where these columns' coefficients lie in `estimates.ravel()`, class by class."""
        if not self.outcome.multinomial:
            return np.array(positions, np.intp)
        width = len(self.outcome.values)
        return np.add.outer(np.arange(not self.penalty, width), np.array(positions, np.intp) * width).ravel()

    def require_two_classes(self, purpose: str) -> None:
        if self.outcome.multinomial:
            raise DataError(
                f"{purpose} is for models of two classes. To set one class against the rest, name an event."
            )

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
            raise DataError("This needs the whole covariance matrix, which a model keeps for up to 1,000 coefficients.")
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

    def require_validation(self) -> Validation:
        if self.validation is None:
            raise DataError("This model's penalty was not cross-validated. Fit with alpha='cv', or use lk.path.")
        return self.validation
