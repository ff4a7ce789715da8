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
from ..families.base import Family
from .records import NO_ERRORS, Errors, Estimability, Findings, Goodness, Method, Penalty, Run, Validation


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
    #: The family's further parameters, such as the gaps between thresholds.
    auxiliary: Array
    #: Or the reason that there are none, as a key of `NO_ERRORS`.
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
    def family(self) -> Family:
        return self.outcome.family

    @property
    def parameters(self) -> Array:
        return np.append(self.estimates, self.auxiliary)

    @property
    def score_coefficients(self) -> Array:
        """What gives a row's score, or its several."""
        return self.family.score_coefficients(self.parameters) if self.family.needs_intercept else self.estimates

    def linear_predictor(self, scores: Array) -> Array:
        """Without the thresholds, if there are any."""
        return scores[:, 0] - self.estimates[0] if self.family.needs_intercept else scores

    @property
    def why_no_errors(self) -> str:
        """Model files before version 3 hold the reason in words."""
        return NO_ERRORS.get(self.errors, self.errors) if isinstance(self.errors, str) else ""

    @property
    def separation(self) -> str | None:
        """What separates the classes, in words."""
        found = self.findings
        return found.separation.describe(self.outcome, found.separated, found.opposed) if found.separation else None

    @property
    def verdict(self) -> str:
        """Where a descent method that did not converge stands."""
        loss, minimum = f"The loss is {self.run.losses[-1]:.6g}", self.run.minimum
        if self.findings.separation:
            return f"{loss}. No maximum exists, so the weights will grow for ever."
        if minimum is None:
            reason = "the exact fit takes far longer" + ("" if self.penalty else ", and there may be no minimum")
            return f"{loss}. Its distance from the minimum is not known: on so many columns {reason}."
        excess = 100 * max(self.run.losses[-1] / minimum - 1, 0)
        text = f"{loss}, which is {excess:.3g}% above its minimum of {minimum:.6g}."
        rate = self.run.safe_rate
        return text if rate is None else f"{text} It oscillates; at learning_rate={rate:g} it falls at every step."

    @property
    def classes(self) -> list[Any]:
        """The target's values, in the order of the probabilities where it has several classes."""
        return list(self.outcome.values)

    @property
    def reference_class(self) -> Any:
        """The class that the others are set against, in a multinomial model without a penalty."""
        return self.outcome.values[0] if self.outcome.is_multinomial and not self.penalty else None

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
            outcome = structs.replace(self.outcome, event=self.outcome.values[index], family_name="binomial")
            views[outcome.event] = structs.replace(
                self, outcome=outcome, estimates=self.estimates[:, index], errors=own, findings=findings
            )
        return views

    def coefficient_places(self, positions: Sequence[int]) -> Array:
        """Where these columns' coefficients lie in `estimates.ravel()`, class by class."""
        if not self.outcome.is_multinomial:
            return np.array(positions, np.intp)
        width = len(self.outcome.values)
        return np.add.outer(np.arange(not self.penalty, width), np.array(positions, np.intp) * width).ravel()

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
        """R such that `R @ R.T` is the covariance of `combinations` times the first so many `parameters`."""
        root, diagonal = (own[: combinations.shape[1]] for own in self.covariance_root())
        return np.hstack([combinations @ root, (combinations * np.sqrt(diagonal))[:, diagonal > 0]])

    def named_part(self, values: Array) -> Array:
        """Values by coefficient, without the place of an intercept that the model lacks."""
        return values if self.intercept else values[1:]

    def require_errors(self) -> Errors:
        if isinstance(self.errors, str):
            raise DataError(self.why_no_errors)
        return self.errors

    def require_validation(self) -> Validation:
        if self.validation is None:
            raise DataError("This model's penalty was not cross-validated. Fit with alpha='cv', or use lk.path.")
        return self.validation
