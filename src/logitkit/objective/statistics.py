"""Weighted summaries of each column, for penalties and priors that must not depend on units."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..source.block import Block
from ..source.parts import Extent
from .objective import Objective

#: The weak normal prior's standard deviation: per unit of a 0/1 column, and per standard deviation of any other.
PRIOR_SD = 2.5


class ColumnStatistics(NamedTuple):
    """By coefficient. `mean` is that of the centred column; `sd` has divisor n."""

    mean: Array
    sd: Array
    binary: Array

    @property
    def natural_unit(self) -> Array:
        """1 for a 0/1 column or a constant, and otherwise the standard deviation."""
        return np.where(self.binary | (self.sd == 0), 1, self.sd)


def column_moments(objective: Objective) -> tuple[Array, Array]:
    """Each centred column's mean and variance."""
    first, second = objective.source.moments.repeat(objective.width, axis=1)
    mean, mean_square = first / first[0], second / first[0]
    variance = np.maximum(mean_square - mean**2, 0)
    variance[variance < 1e-14 * mean_square] = 0  # An uncentred constant, but for rounding.
    return mean, variance


def column_statistics(objective: Objective) -> ColumnStatistics:
    mean, variance = column_moments(objective)
    # Within [0, 1], only a column of zeros and ones has the greatest variance that its mean allows.
    share = mean + objective.center
    binary = np.abs(variance - share * (1 - share)) <= 1e-9 * variance
    binary[: objective.width] = False
    if (binary & (variance > 0)).any():
        low, high = column_range(objective)
        binary &= (low == 0) & (high == 1)
    return ColumnStatistics(mean, np.sqrt(variance), binary)


def column_range(objective: Objective, label: int | None = None) -> tuple[Array, Array]:
    """Each uncentred column's least and greatest value over the rows that count, or over one class's rows."""

    def block_range(block: Block) -> Extent:
        weights = block.row_weights if label is None else objective.class_shares(block)[:, label]
        return Extent(*block.matrix.column_range(np.flatnonzero(weights)))

    low, high = (np.append(1, side) for side in objective.source.fold(block_range))
    return low.repeat(objective.width) + objective.center, high.repeat(objective.width) + objective.center


def largest_values(objective: Objective) -> Array:
    """Each coefficient's greatest effect on a score."""
    return np.abs(np.subtract(column_range(objective), objective.center)).max(axis=0)
