"""Probabilities and slopes averaged over rows, with some columns set to other values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ..arrays import Array
from ..design.columns import Columns
from ..design.encoder import TableEncoder, Term
from ..design.frame import Frame
from ..likelihood import class_probabilities, probability
from .fitted import Fitted
from .labelled import Labelled
from .prediction import linear_scores


class Average(NamedTuple):
    """An average over the rows, and its gradient by the coefficients."""

    value: float
    gradient: Array

    def minus(self, other: "Average") -> "Average":
        return Average(self.value - other.value, self.gradient - other.gradient)


class Averages:
    def __init__(self, model: Fitted, rows: Labelled) -> None:
        self.model, self.rows, self.shares = model, rows, rows.weights / rows.weights.sum()
        self.fitted, self.rates = self._probability(rows.scores)
        self.spread = (self.shares * self.rates.T).T

    def _probability(self, scores: Array) -> tuple[Array, Array]:
        """Each row's probability, and its derivative by the scores."""
        fitted = probability(scores)
        return fitted, fitted * (1 - fitted)

    def _bend(self, rise: Array) -> Array:
        """The derivative of the weighted slope by the scores."""
        return self.spread * (1 - 2 * self.fitted) * rise

    def of_slope(self, slopes: Sequence[Columns]) -> Average:
        """The probability's slope, given the slopes of some columns."""
        rise = sum((self._part_of_score(part) for part in slopes), np.zeros(self.spread.shape))
        gradient = self._sums(self.rows.columns, self._bend(rise), intercept=True)
        return Average(
            float(np.vdot(self.spread, rise)), gradient + sum(self._sums(part, self.spread) for part in slopes)
        )

    def of_column(self, index: int) -> Average:
        """As `of_slope`, for a variable that is just one of the columns. All such share their sums over the rows."""
        (bends, total), coefficients = self._unit_slopes, self.model.estimates[1 + index]
        gradient = bends @ coefficients.reshape(-1)
        gradient[1 + index] += total
        return Average(float(np.vdot(total, coefficients)), gradient)

    @cached_property
    def _unit_slopes(self) -> tuple[Array, Array]:
        units = np.eye(self.model.estimates[0].size).reshape(-1, *self.spread.shape[1:])
        bends = [self._sums(self.rows.columns, self._bend(unit), intercept=True) for unit in units]
        return np.stack(bends, axis=-1), self.spread.sum(axis=0)

    def of_probability(self, actual: Columns, imagined: Columns) -> Average:
        """The probability, with some columns set to other values."""
        changed, rates = self._probability(
            self.rows.scores - self._part_of_score(actual) + self._part_of_score(imagined)
        )
        spread = (self.shares * rates.T).T
        gradient = self._sums(self.rows.columns, spread, intercept=True)
        return Average(
            float(self.shares @ changed), gradient - self._sums(actual, spread) + self._sums(imagined, spread)
        )

    def _part_of_score(self, columns: Columns) -> Array:
        return linear_scores(columns, np.concatenate([0 * self.model.estimates[:1], self.model.estimates[1:]]))

    def _sums(self, columns: Columns, weights: Array, intercept: bool = False) -> Array:
        sums = np.zeros(self.model.estimates.shape)
        parts = [] if columns.dense is None else [np.einsum("ij,i...->j...", columns.dense, weights)]
        parts += [] if columns.sparse is None else [columns.sparse.T @ weights]
        sums[slice(1, None) if columns.positions is None else columns.positions + 1] = np.concatenate(parts)
        sums[0] = weights.sum(axis=0) * intercept
        return sums


class ClassAverages(Averages):
    """For one of several classes."""

    def __init__(self, model: Fitted, rows: Labelled, index: int) -> None:
        self._own = np.eye(len(model.classes))[index]
        super().__init__(model, rows)

    def _probability(self, scores: Array) -> tuple[Array, Array]:
        shares = class_probabilities(scores)
        fitted = shares @ self._own
        return fitted, fitted[:, None] * (self._own - shares)

    def _bend(self, rise: Array) -> Array:
        shares = class_probabilities(self.rows.scores)
        excess = rise - np.vecdot(shares, rise)[:, None]
        return self.spread * (excess @ self._own)[:, None] - (self.shares * self.fitted)[:, None] * shares * excess


def in_use(*settings: Columns) -> Array:
    """The model's columns that are not all zero in any of the settings."""
    used = []
    for dense, sparse, positions in settings:
        assert dense is not None
        assert positions is not None
        used += [
            positions[: dense.shape[1]],
            *([] if sparse is None else [positions[dense.shape[1] + np.flatnonzero(np.bincount(sparse.indices))]]),
        ]
    return np.concatenate(used)


def encoder_of(encoder: TableEncoder, frame: Frame, keys: list[str]) -> Callable[[dict[str, Array]], Columns]:
    """A function from some factors' changed values to the columns of just the products that hold any of `keys`."""
    terms, places, start = [], [], 0
    for term in encoder.terms:
        for coding in term.products:
            size = encoder.size_of(coding)
            if not coding.keys().isdisjoint(keys):
                terms.append(Term(term.factors, [coding]))
                places.append(np.arange(start, start + size))
            start += size
    part, positions = structs.replace(encoder, terms=terms), np.concatenate([np.empty(0, np.intp), *places])
    values = encoder.factor_values(frame, {key for term in terms for key in term.products[0]})

    def encode(changes: dict[str, Array]) -> Columns:
        columns = part.encode(values | changes, frame.n_rows)
        return columns._replace(positions=positions[columns.positions])

    return encode
