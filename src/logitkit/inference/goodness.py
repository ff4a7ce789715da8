"""Log-likelihood, deviance and information criteria, as R's glm defines them."""

import math
from dataclasses import replace

import numpy as np

from ..matrix.dense import DenseMatrix
from ..objective.objective import Objective
from ..solvers.exact import Accuracy, converged, minimize
from ..source.block import Block


def null_loss(objective: Objective, has_offset: bool) -> float:
    """The summed loss with only the intercept, if there is one, and the offset."""
    if not has_offset:
        totals = objective.class_weights.tolist()
        if not objective.free[objective.width - 1]:
            return objective.total_weight * math.log(len(totals))
        return sum(total * math.log1p((objective.total_weight - total) / total) for total in totals)

    def without_columns(block: Block) -> Block:
        return replace(block, matrix=DenseMatrix(np.empty((block.matrix.n_rows, 0))))

    first = {name: getattr(objective, name)[:1] for name in ("order", "center", "ridge", "free")}
    null = replace(objective, source=objective.source.map(without_columns), norm_scale=None, kinks=None, **first)
    return converged(minimize(null, Accuracy())).last.loss
