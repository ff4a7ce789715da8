"""Weighted summaries of each column, for penalties and priors that must not depend on units or storage."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.source.block import Block
from logitkit.engine.source.parts import Extent

from .objective import Objective

#: The weak normal prior's standard deviation, for an effect per natural unit.
PRIOR_SD = 2.5


class ColumnStatistics(NamedTuple):
    """By coefficient, in the user's origins. `sd` has divisor n."""

    mean: Array
    sd: Array
    low: Array
    high: Array
    #: The share of the weight that is in rows where the column is not zero.
    nonzero_share: Array
    is_two_valued: Array

    @classmethod
    def of(cls, column_summary: Array, total_weight: float, center: Array) -> ColumnStatistics:
        """From a `Matrix.column_summary` of columns that were centred."""
        (mean, variance), (nonzero, low, high) = (
            _mean_and_variance(column_summary[:2] / total_weight),
            column_summary[2:],
        )
        variance[low == high] = 0
        # Only a column that keeps to the two ends of its range has the greatest variance that its mean allows.
        is_two_valued = (variance > 0) & (variance >= (mean - low) * (high - mean) * (1 - 1e-9))
        return cls(mean + center, np.sqrt(variance), low + center, high + center, nonzero / total_weight, is_two_valued)

    @property
    def natural_unit(self) -> Array:
        """The range of a column with two values, the standard deviation of one with more, and 1 for a constant."""
        return np.where(self.is_two_valued, self.high - self.low, np.where(self.sd > 0, self.sd, 1))

    @property
    def penalty_unit(self) -> Array:
        """The natural unit, except that a mostly zero column has the root mean square of its non-zeros, or 1 if more.

        Its standard deviation would free a rare indicator from the penalty, and undo a weighting such as tf-idf.
        """
        size = np.hypot(self.sd, self.mean) / np.sqrt(np.maximum(self.nonzero_share, 1e-300))
        return np.where(self.nonzero_share < 0.5 - 1e-9, np.maximum(size, 1), self.natural_unit)


def _mean_and_variance(moments: Array) -> tuple[Array, Array]:
    mean, mean_square = moments
    variance = np.maximum(mean_square - mean**2, 0)
    variance[variance < 1e-14 * mean_square] = 0  # An uncentred constant, but for rounding.
    return mean, variance


def column_moments(objective: Objective) -> tuple[Array, Array]:
    """Each centred column's mean and variance."""
    moments = objective.source.moments
    return _mean_and_variance(moments.repeat(objective.n_outputs, axis=1) / moments[0, 0])


def root_mean_squares(objective: Objective) -> Array:
    """By coefficient, of the centred columns."""
    squares = objective.source.moments[1]
    return np.sqrt(squares / squares[0]).repeat(objective.n_outputs)


def column_statistics(objective: Objective, label: int | None = None) -> ColumnStatistics:
    """Over the rows that count, or over one class's rows."""
    column_summary = _column_summary(objective, label)
    return ColumnStatistics.of(
        column_summary.repeat(objective.n_outputs, axis=1), column_summary[0, 0], objective.layout.center
    )


def largest_values(objective: Objective) -> Array:
    """Each coefficient's greatest effect on a linear predictor."""
    return np.abs(_column_summary(objective, None)[3:]).max(axis=0).repeat(objective.n_outputs)


def _column_summary(objective: Objective, label: int | None) -> Array:
    source, zeros = objective.source, -objective.layout.center[objective.n_outputs :: objective.n_outputs]
    if label is None and source.column_summary is not None:
        return source.column_summary

    def of_block(block: Block) -> tuple[Array, Extent]:
        weights = block.row_weights if label is None else objective.family.class_shares(block)[:, label]
        column_summary = np.column_stack([[*[weights.sum()] * 3, 1, 1], block.matrix.column_summary(weights, zeros)])
        return column_summary[:3], Extent(*column_summary[3:])

    sums, extent = source.fold(of_block)
    column_summary = np.vstack([sums, *extent])
    if label is None:
        source.column_summary, source.moments = column_summary, sums[:2]
    return column_summary


def score_variances(block: Block, root: Array, diagonal: Array) -> Array:
    """For an inverse of the form `root @ root.T + diag(diagonal)`."""
    parts = [np.vecdot(moves, moves) for _, part in block.parts_for(root) for moves in [part.times(root)]]
    variances = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return variances + block.matrix.times(diagonal[1:], squared=True) if diagonal.any() else variances
