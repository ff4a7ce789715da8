"""Probabilities and slopes averaged over rows, with some columns set to other values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import UNMOVED, Array
from logitkit.data.columns import Columns
from logitkit.engine.families.multinomial import against_own_class
from logitkit.model.estimability import aliased_probe, is_moved, separating_probe
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import linear_scores

from .counterfactual import part_of_score
from .evaluation_data import EvaluationData
from .limits import Limits, training_limits

ALIASED = "it needs rows that the data does not determine, such as an empty cell, or a column without those it follows"
SEPARATED = "it depends on how the separated coefficients run to infinity"
OTHER_ROWS = "separated coefficients decide some of these rows, and only the training rows show their limits"


class Average(NamedTuple):
    """An average over the rows, and its gradient by the coefficients; or NaN, and the reason."""

    value: float
    gradient: Any = None
    #: Which rows the separated coefficients decide, and how.
    limits: Any = 0.0
    reason: str = ""

    def minus(self, other: Average) -> Average:
        """A difference that takes rows to or from their limit has no Wald error."""
        has_error = self.gradient is not None and other.gradient is not None and np.all(self.limits == other.limits)
        gradient = self.gradient - other.gradient if has_error else None
        return Average(self.value - other.value, gradient, reason=self.reason or other.reason)

    def logarithm(self) -> Average:
        if self.value == 0:
            return self._replace(value=-np.inf, gradient=None)
        return self._replace(
            value=float(np.log(self.value)), gradient=None if self.gradient is None else self.gradient / self.value
        )


class Rest(NamedTuple):
    """The rows without some of their columns, which stand at `positions`."""

    positions: Array
    scores: Array
    #: How far they move along the aliased directions, and along the separating ones.
    aliased: Any
    separating: Any


class Averages:
    """Of the event, or of the class with the given number.

    With `limits`, separated rows count at their limit. Without, they count as they are scored, and as fixed; or if it
    `is_strict`, they leave the average undetermined.
    """

    def __init__(
        self,
        model: Fitted,
        rows: EvaluationData,
        index: int = 0,
        limits: Limits | None = None,
        variance: Callable[[Array], float] | None = None,
        is_strict: bool = False,
    ) -> None:
        """`variance` gives that of a gradient times the parameters, where the model lacks its whole covariance."""
        self.variance, self._is_strict = variance, is_strict
        self.model, self.rows, self.limits, self.shares = model, rows, limits, rows.weights / rows.weights.sum()
        self.aliased, self._separating = aliased_probe(model), separating_probe(model)
        self._index, self._coefficients = index, model.predictor_coefficients
        self._has_errors = not isinstance(model.errors, str)

    def standard_error(self, average: Average) -> float:
        """By the delta method."""
        if not self._has_errors or average.gradient is None:
            return np.nan
        gradient = self.model.family.parameter_gradient(average.gradient)
        if self.variance and not self.model.has_covariance_of(gradient):
            return float(np.sqrt(variance)) if (variance := self.variance(gradient)) > 0 else np.nan
        return float(np.linalg.norm(self.model.combined_root(gradient[None]))) or np.nan

    def rest(self, actual: Columns) -> Rest:
        """`actual` holds the columns that will be set to other values."""
        assert actual.positions is not None
        positions, columns = actual.positions, self.rows.columns

        def without(probe: Array | None) -> Array | None:
            if probe is not None:
                (probe := probe.copy())[positions + 1] = 0
            return None if probe is None else linear_scores(columns, probe)

        separating = self.limits.moves(columns, positions) if self.limits else without(self._separating)
        scores = self.rows.scores - part_of_score(actual, self._coefficients)
        return Rest(positions, scores, without(self.aliased), separating)

    def of_probability(self, rest: Rest, imagined: Columns) -> Average:
        """The probability, with some columns set to other values."""
        if self.aliased is not None and is_moved(rest.aliased + part_of_score(imagined, self.aliased)).any():
            return Average(np.nan, reason=ALIASED)
        scores, shares = rest.scores + part_of_score(imagined, self._coefficients), self.shares
        limits: Any = 0.0
        if self.limits:
            limits = self.limits.of([one + other for one, other in zip(rest.separating, self.limits.moves(imagined))])
            if np.isnan(limits).any():
                return Average(np.nan, reason=SEPARATED)
            scores += limits
        elif self._separating is not None:
            limits = is_moved(rest.separating + part_of_score(imagined, self._separating))
            if self._is_strict and limits.any():
                return Average(np.nan, reason=OTHER_ROWS)
            shares = shares * ~limits
        fitted, rates = self._probability(scores)
        gradient = None
        if self._has_errors:
            spread = (shares * rates.T).T
            gradient = self._sums(self.rows.columns, spread, intercept=True)
            gradient[rest.positions + 1] = self._sums(imagined, spread)[rest.positions + 1]
        return Average(float(self.shares @ fitted), gradient, limits)

    def of_log_odds(self, one: Columns, other: Columns) -> Average:
        """The difference in log odds between two settings of some columns. Of classes, it is against the first."""
        unit = np.zeros(self._coefficients.shape[1:])
        unit.flat[self._index] = 1
        if self.model.outcome.is_multinomial:
            unit[0] -= 1
        for probe, reason in (self.aliased, ALIASED), (self._separating, SEPARATED):
            if probe is not None:
                moves = part_of_score(one, probe) - part_of_score(other, probe)
                if is_moved(moves @ unit if moves.ndim > 1 else moves).any():
                    return Average(np.nan, reason=reason)
        weights = np.multiply.outer(self.shares, unit)
        gradient = self._sums(one, weights) - self._sums(other, weights)
        return Average(float(np.vdot(gradient, self._coefficients)), gradient)

    def of_slope(self, slopes: Sequence[Columns], values: Array) -> Average:
        """The probability's slope in a variable with these values, given the slopes of some columns."""

        def rise(coefficients: Array) -> Array:
            return np.sum([part_of_score(part, coefficients) for part in slopes], axis=0)

        if reason := self._why_no_slope(rise, values):
            return Average(np.nan, reason=reason)
        own, spread = rise(self._coefficients), self._spread
        gradient = self._sums(self.rows.columns, self._bend(own), intercept=True)
        return Average(float(np.vdot(spread, own)), gradient + sum(self._sums(part, spread) for part in slopes))

    def of_column(self, index: int, values: Array) -> Average:
        """As `of_slope`, for a variable that is just one of the columns. All such share their sums over the rows."""
        if reason := self._why_no_slope(lambda probe: probe[None, 1 + index], values):
            return Average(np.nan, reason=reason)
        (bends, total), coefficients = self._unit_slopes, self._coefficients[1 + index]
        gradient = bends @ coefficients.reshape(-1)
        gradient[1 + index] += total
        return Average(float(np.vdot(total, coefficients)), gradient)

    def _why_no_slope(self, rise: Callable[[Array], Array], values: Array) -> str:
        """A row at its limit has no slope, whatever the coefficients. In any other the slope must be estimable."""
        if self.aliased is None and self._separating is None:
            return ""
        step = float(np.std(values.astype(float)) or abs(values[0]) or 1)
        if self.aliased is not None and is_moved(step * rise(self.aliased)).any():
            return ALIASED
        if (
            self.aliased is not None
            and self.rows.is_imagined
            and is_moved(linear_scores(self.rows.columns, self.aliased)).any()
        ):
            return ALIASED
        if self._separating is None:
            return ""
        if self.limits is None and is_moved(linear_scores(self.rows.columns, self._separating)).any():
            return OTHER_ROWS
        if np.isnan(self._training_limits).any():
            return SEPARATED
        is_open, moves = (
            self._training_limits == 0,
            np.broadcast_to(step * rise(self._separating), self.rows.scores.shape),
        )
        if self.model.outcome.is_multinomial:
            moves = against_own_class(moves, self.rows.labels)
        return SEPARATED if not self._spread.any() or (np.abs(moves[is_open]) > UNMOVED).any() else ""

    def _probability(self, scores: Array) -> tuple[Array, Array]:
        """Each row's probability, and its derivative by the scores."""
        return self.model.family.probability_of(scores, self._index)

    @cached_property
    def _training_limits(self) -> Array:
        if self.limits and self.rows.is_imagined:
            return self.limits.of(self.limits.moves(self.rows.columns, np.empty(0, int)))
        return training_limits(self.model, self.rows)

    @cached_property
    def _scores(self) -> Array:
        return self.rows.scores + self._training_limits if self.limits else self.rows.scores

    @cached_property
    def _actual(self) -> tuple[Array, Array]:
        return self._probability(self._scores)

    @cached_property
    def _spread(self) -> Array:
        return (self.shares * self._actual[1].T).T

    def _bend(self, rise: Array) -> Array:
        """The derivative of the weighted slope by the scores."""
        return (self.shares * self.model.family.probability_bend(self._scores, self._index, rise).T).T

    @cached_property
    def _unit_slopes(self) -> tuple[Array, Array]:
        units = np.eye(self._coefficients[0].size).reshape(-1, *self._spread.shape[1:])
        bends = [self._sums(self.rows.columns, self._bend(unit), intercept=True) for unit in units]
        return np.stack(bends, axis=-1), self._spread.sum(axis=0)

    def _sums(self, columns: Columns, weights: Array, intercept: bool = False) -> Array:
        sums = np.zeros(self._coefficients.shape)
        parts = [] if columns.dense is None else [np.einsum("ij,i...->j...", columns.dense, weights)]
        parts += [] if columns.sparse is None else [columns.sparse.T @ weights]
        sums[slice(1, None) if columns.positions is None else columns.positions + 1] = np.concatenate(parts)
        sums[0] = weights.sum(axis=0) * intercept
        return sums
