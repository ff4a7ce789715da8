"""The slopes' errors and their bias, from what the factors leave of each column."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import BINOMIAL, probability
from logitkit.engine.matrix.dense import LargeDenseMatrix
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.source.block import Block
from logitkit.engine.source.memory import MemorySource

from .estimate import PanelEstimate, estimate
from .structure import Slopes


def _linear_predictor(found: PanelEstimate) -> Array:
    panel = found.objective.panel
    eta = panel.times(found.result.theta)
    eta += panel.values.get("offset", 0)
    return eta


def on_moves(found: PanelEstimate, vectors: Array) -> Objective:
    """An ordinary objective, whose columns are the rows' moves along these lines, and which is at the fit at zero."""
    panel, values = found.objective.panel, found.objective.panel.values
    moves = panel.empty((len(vectors), panel.n_rows))
    for vector, out in zip(vectors, moves):
        panel.times(vector, out)
    extras = {name: own for name, own in values.items() if name not in ("labels", "weights", "offset")}
    block = Block(
        LargeDenseMatrix(moves.T), values["labels"], found.objective.weights, _linear_predictor(found), extras=extras
    )
    layout = ParameterLayout.of(np.arange(len(vectors)), np.zeros(len(vectors)))
    return Objective.unpenalized(MemorySource.cut(block, panel.workers), BINOMIAL, layout, np.ones(2), intercept=False)


def corrected(found: PanelEstimate, slopes: Slopes, independent: Array, accuracy: Accuracy) -> PanelEstimate:
    """The analytic correction of Fernandez-Val and Weidner (2016), for regressors that are strictly exogenous:

        b + (X'WX)^-1 sum over all levels of  sum(w (1 - 2p) x) / (2 sum(w)),

    where x is what the factors leave of the columns, and w = p (1 - p). The levels are then fitted again.
    """
    panel, reduced = found.objective.panel, found.at_curvature()
    skew = reduced.weights * (1 - 2 * probability(_linear_predictor(found)))
    shares = np.divide(0.5, reduced.totals, out=np.zeros(panel.size), where=reduced.totals > 0)
    shares[: panel.n_columns] = 0
    skew *= panel.times(shares)
    root = slopes.root(independent)
    change = root @ (root.T @ (slopes.vectors @ panel.totals(skew)))
    held = estimate(
        found.objective.fixing(np.arange(panel.n_columns)), accuracy, found.result.theta + change @ slopes.vectors
    )
    return held._replace(objective=replace(held.objective, free=found.objective.free))
