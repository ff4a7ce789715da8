"""From training rows to the objective that solvers and statistics work on. Of several classes, all are free."""

import numpy as np

from .design.training import Training
from .matrix.arrange import arrange
from .objective.objective import Objective
from .source.block import Block
from .source.memory import MemorySource
from .threads import Workers


def unpenalized_objective(training: Training, workers: Workers, centered: bool = True) -> Objective:
    columns, response = training.columns, training.response
    centered = centered and training.intercept
    matrix, order, center = arrange(columns.dense, columns.sparse, response.weights, centered, workers)
    if columns.positions is not None:
        order = columns.positions[order]
    values = training.row_values
    extras = {"cluster": values["cluster"]} if "cluster" in values else {}
    extras |= {"copies": values["weights"]} if "weights" in values and not training.is_sampled else {}
    block = Block(matrix, response.labels, response.weights, values.get("offset"), extras=extras)
    free = np.ones(order.size + 1, bool)
    free[0] = training.intercept
    single = Objective(
        MemorySource.cut(block, workers),
        order=np.concatenate([[0], order + 1]),
        center=np.concatenate([[0.0], center]),
        total_weight=response.total_weight,
        event_weight=response.event_weight,
        ridge=np.zeros(free.size),
        free=free,
    )
    if not response.outcome.multinomial:
        return single
    from .objective.multinomial import MultinomialObjective

    return MultinomialObjective.of(single, np.array(response.outcome.counts))
