"""Log-likelihood, deviance and information criteria, as R's glm defines them."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..matrix.dense import DenseMatrix
from ..objective.objective import Objective
from ..solvers.exact import Accuracy, converged, minimize
from ..source.block import Block


def null_loss(objective: Objective, has_offset: bool) -> float:
    """The summed loss with only the intercept, if there is one, and the offset."""
    if not has_offset:
        total, events = objective.total_weight, objective.event_weight
        rate = events / total if objective.free[0] else 0.5
        return -events * math.log(rate) - (total - events) * math.log1p(-rate)

    def without_columns(block: Block) -> Block:
        return replace(block, matrix=DenseMatrix(np.empty((block.matrix.n_rows, 0))))

    first = {name: getattr(objective, name)[:1] for name in ("order", "center", "ridge", "free")}
    null = replace(objective, source=objective.source.map(without_columns), norm_scale=None, **first)
    return converged(minimize(null, Accuracy())).last.loss


def grouped_constants(successes: Array, trials: Array, weights: Array | None) -> tuple[float, float]:
    """For rows of several trials: the saturated model's loss, and the summed log binomial coefficients."""
    from scipy.special import gammaln, xlogy

    failures, size = np.maximum(trials - successes, 0), np.maximum(trials, 1)
    saturated = -xlogy(successes, successes / size) - xlogy(failures, failures / size)
    choices = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
    return float(np.sum(saturated * (1 if weights is None else weights))), float(
        np.sum(choices * (1 if weights is None else weights))
    )
