"""Log-likelihood, deviance and information criteria, as R's glm defines them."""

import math

import numpy as np

from ..objective.objective import Objective
from ..solvers.exact import Accuracy, converged, minimize


def null_loss(objective: Objective, has_offset: bool) -> float:
    """The summed loss with only the intercepts, if there are any, and the offset."""
    if not objective.free[objective.n_outputs - 1]:
        return objective.loss(np.zeros(objective.size))
    if not has_offset:
        totals = objective.class_weights.tolist()
        return sum(total * math.log1p((objective.total_weight - total) / total) for total in totals)
    null = objective.restricted(np.arange(1 + objective.layout.n_auxiliary))
    return converged(minimize(null, Accuracy())).loss
