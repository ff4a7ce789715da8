"""A preconditioner's block for the few sparse columns that have most of the curvature.

They are correlated, as the commonest levels of a factor are, and a diagonal cannot know it. On one-hot data, their
block of the Hessian saves four products in five.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Array
from logitkit.engine.families.base import Position
from logitkit.engine.kernels.sampling import choose_rows
from logitkit.engine.objective.inverse import shifted_cholesky
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block

_MOST_COLUMNS, _ROWS_PER_COLUMN = 1500, 12
#: As the diagonal is, the block is scaled down towards the penalty.
_SHARE = 0.3
#: On the long rows of text, or where no curvature is this many times its penalty, it saves less than it costs.
_LONGEST_ROW, _LEAST_CONDITION = 70, 300


def affordable_columns(objective: Objective, spread: Array) -> int:
    """As many as cost a few products, or 0 where a block does not help."""
    source = objective.source
    is_short = source.n_entries < min(_LONGEST_ROW, objective.size / 5) * source.n_rows
    if not (objective.family.has_row_weights and source.is_large and is_short):
        return 0
    if not (spread[1:] > _LEAST_CONDITION * objective.ridge[1:]).any():
        return 0
    count = min(int((source.n_entries / 12) ** 0.5), _MOST_COLUMNS, source.n_rows // (2 * _ROWS_PER_COLUMN))
    return min(count, objective.size - 1) if count >= 200 else 0


class FrequentColumns(NamedTuple):
    positions: Array
    #: Of the inverse of their block, once they are centred.
    root: Array

    @classmethod
    def of(cls, objective: Objective, at: Position, spread: Array, count: int) -> FrequentColumns:
        """`spread` is as `Centering` has it."""
        importance = (spread * objective.free / (objective.ridge + 1e-300))[1:]
        columns, rate = np.sort(np.argpartition(-importance, count - 1)[:count]), _ROWS_PER_COLUMN * count / spread[0]

        def add(block: Block, total: Array) -> None:
            curvature = objective.family.curvature(block, at)
            rows, weights = choose_rows(curvature, curvature, rate, 0.0, 0.0, block.first_row)
            block.matrix.take(rows).select(columns).add_to_hessian(weights, total)

        total = objective.source.accumulate(add, lambda: np.zeros((count + 1, count + 2)))
        sums, ridge = total[1:, 0] * objective.free[0] / np.sqrt(total[0, -1] + 1e-300), objective.ridge[1 + columns]
        # A column that the sample missed still has its own curvature.
        diagonal = np.maximum(total[1:, -1] - sums**2, spread[1 + columns] / 2) + ridge / _SHARE + 1e-300
        scale = diagonal**-0.5
        unit = (total[1:, 1:-1] - np.outer(sums, sums)) * scale * scale[:, None]
        np.fill_diagonal(unit, 1 + 1e-6)
        root = lapack.dtrtri(shifted_cholesky(unit.T), overwrite_c=True)[0]
        return cls(1 + columns, root * (scale * objective.free[1 + columns] / _SHARE**0.5)[:, None])

    def solve(self, vector: Array) -> Array:
        return self.root @ (self.root.T @ vector[self.positions])
