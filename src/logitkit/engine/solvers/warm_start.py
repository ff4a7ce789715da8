"""A start near the optimum, from the fit to a sample of the rows. It changes the time, never the answer."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Array, or_empty
from logitkit.engine.families.base import position
from logitkit.engine.kernels.sampling import choose_rows
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import PRIOR_SD, column_statistics
from logitkit.engine.source.block import Block

from .cholesky import Cholesky
from .newton import settle

#: The sample has one row in this many, and is fitted if it has this many rows for each coefficient.
_THINNING, _ROWS_PER_COEFFICIENT = 32, 16


def start_from_sample(objective: Objective, theta: Array, fit: bool) -> tuple[Objective, Array, float]:
    """The objective made ready for sampled Hessians, a start, and the relative gap to expect there."""
    size = max(min(objective.source.n_rows // _THINNING, objective.source.most_sample_rows), 1000)
    sample = balanced_sample(objective, size)
    gap = 1.0 if fit else 1e-3
    if fit and size > _ROWS_PER_COEFFICIENT * objective.size:
        # A sample can be separated where the data is not, so a weak prior keeps its fit finite.
        prior = (column_statistics(sample).natural_unit / PRIOR_SD) ** 2 * objective.total_weight / size
        prior[: objective.n_outputs] = 0
        if not np.isfinite(prior).all():
            return objective, theta, gap
        gap = objective.size / size
        held = replace(sample, ridge=objective.ridge + prior)
        theta = _fit_roughly(replace(held, norm_scale=_norm_scale(held, theta)), theta, gap)
    return replace(objective, norm_scale=_norm_scale(sample, theta)), theta, gap


def balanced_sample(objective: Objective, size: int) -> Objective:
    """About `size` rows, as many of each class, weighted to stand for all."""
    totals = objective.class_weights
    rates = np.divide(size / totals.size, totals, out=np.zeros(totals.size), where=totals > 0)

    def thin(block: Block) -> Block:
        chances = objective.family.class_values(block, rates)
        rows, weights = choose_rows(or_empty(block.weights), *chances, 0.0, block.first_row + (1 << 48))
        return replace(block.take(rows), weights=weights, extras={})

    return replace(objective, source=objective.source.sample(thin), norm_scale=None)


def _norm_scale(sample: Objective, theta: Array) -> Array:
    diagonal = sample.hessian_edges(position(theta))[1] + sample.ridge
    # A column that the sample missed is rare, so each of its rows must get into the Hessian.
    return np.where(sample.free, 1 / np.fmax(diagonal, 1e-100), 0)


def _fit_roughly(sample: Objective, theta: Array, noise: float) -> Array:
    """Take Newton steps until the sample's own noise dominates what is left to gain."""
    point = sample.evaluate(theta)
    point, last_step = settle(sample, Cholesky(sample), point, noise * point.loss / 2, 30)
    return point.theta if last_step is None else point.theta + last_step
