"""Columns in which a few huge values, such as codes for missing, drown the others in every sum of squares."""

from functools import partial

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.source.block import Block

from .objective import Objective
from .statistics import root_mean_squares

_HUGE = 1e6


def swamped_columns(objective: Objective) -> dict[int, float]:
    """By the engine's column, with the intercept at 0: the size of its ordinary values."""
    sizes = root_mean_squares(objective)[:: objective.n_outputs]
    if not (columns := np.flatnonzero(sizes > _HUGE)).size:
        return {}
    found = objective.source.sum(partial(_small_values, columns=columns, limits=sizes[columns] / _HUGE))
    return {
        int(column): float(np.sqrt(squares / n_small))
        for column, (n_nonzero, n_small, squares) in zip(columns, found.T)
        if 2 * n_small > n_nonzero
    }


def without_swamping(objective: Objective) -> Objective:
    """With each row that holds a huge value weighted down to an ordinary row's size."""
    if not (swamped := swamped_columns(objective)):
        return objective
    columns, sizes = np.array(list(swamped)), np.array(list(swamped.values()))
    return objective.reweighted(lambda block: block.row_weights / (1 + ((_values(block, columns) / sizes) ** 2).sum(1)))


def hides_directions(objective: Objective, theta: Array) -> bool:
    """Whether huge values still outweigh the other rows' curvature in two or more coefficients.

    A direction in which those cancel is then lost to rounding, so no Newton step can prove anything about it.
    """
    if not (swamped := swamped_columns(objective)):
        return False
    places, sizes = (
        objective.layout.coefficients_of(np.array(list(swamped))),
        np.repeat(list(swamped.values()), objective.n_outputs),
    )
    ordinary, nonsmooth = objective.total_weight * sizes**2, objective.nonsmooth
    is_held = (objective.ridge[places] > _HUGE * ordinary) | ~objective.free[places]
    if nonsmooth:
        stays = nonsmooth.resting(theta) & (nonsmooth.violation(theta, objective.evaluate(theta).gradient) == 0)
        is_held |= (nonsmooth.lasso[places] * sizes > ordinary) | stays[places]
    units = np.equal.outer(np.arange(objective.size), places).astype(float)
    curvature = objective.hessian_in_basis(position(theta), units)[1].diagonal()
    most = 1e12 if objective.n_outputs == 1 else 1e9  # Classes that tie lose digits sooner.
    return bool(np.count_nonzero((curvature > most * ordinary) & ~is_held) > 1)


def _values(block: Block, columns: Array) -> Array:
    return block.times(np.equal.outer(np.arange(block.matrix.n_columns + 1), columns).astype(float))


def _small_values(block: Block, columns: Array, limits: Array) -> Array:
    values = np.abs(_values(block, columns)) * (block.row_weights > 0)[:, None]
    small = values * (values < limits)
    return np.array([np.count_nonzero(values, axis=0), np.count_nonzero(small, axis=0), (small**2).sum(axis=0)])
