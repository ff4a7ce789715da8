"""The variance of a combination of all the parameters, for a model too large to keep their covariance.

For a gradient g and v = H^-1 g, it is g'v; or with robust errors, the variance of the rows' scores along v.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.inference.covariance import Robust, with_inverse_hessian
from logitkit.inference.robust import meat_of
from logitkit.model.fitted import Fitted
from logitkit.model.records import StandardErrors
from logitkit.threads import Workers

from .evaluation_data import EvaluationData
from .training_rows import Refit, require_clusters, training_of


@contextmanager
def variance_from_rows(
    model: Fitted, rows: EvaluationData, threads: int | None
) -> Iterator[Callable[[Array], float] | None]:
    """`None` if the model has no need of it."""
    if isinstance(errors := model.expanded.errors, str) or not errors.kept:
        yield None
        return
    require_clusters(model, rows)
    with Workers(threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        yield (_of_absorbed if model.absorbed else _of_levels)(model, rows, errors, workers)


def _of_levels(
    model: Fitted, rows: EvaluationData, errors: StandardErrors, workers: Workers
) -> Callable[[Array], float]:
    refit = Refit(model, training_of(model, rows), workers)
    found, inverse = with_inverse_hessian(refit.estimate(refit.objective()))
    layout = found.objective.layout

    def variance(gradient: Array) -> float:
        own = gradient[layout.order]
        own -= layout.center * np.resize(own[: layout.n_outputs], own.size)
        for group in found.groups:
            own[group[0]] = own[group].mean()
        direction = inverse.solve(own)
        return (
            _robust(errors, found.objective, found.result.theta, direction) if errors.parts else float(own @ direction)
        )

    return variance


def _of_absorbed(
    model: Fitted, rows: EvaluationData, errors: StandardErrors, workers: Workers
) -> Callable[[Array], float]:
    from logitkit.inference.absorbed.errors import on_moves

    from .absorbed import PanelRefit

    found = PanelRefit(model, rows, workers).as_fitted()
    panel, reduced = found.objective.panel, found.at_curvature()
    groups = [np.subtract(model.positions(names), 1) for names in model.findings.repeated]

    def variance(gradient: Array) -> float:
        own = gradient[1:][panel.order]
        own[: panel.n_columns] = gradient[1 : 1 + panel.n_columns] - panel.origins @ own[panel.n_shared :]
        for group in groups:
            own[group] = own[group].mean()
        direction = reduced.solve(-own, found.objective.free, lambda left, gain: left <= 1e-14 * gain)
        if not errors.parts:
            return float(own @ direction)
        return _robust(errors, on_moves(found, direction[None]), np.zeros(2), np.array([0.0, 1.0]))

    return variance


def _robust(errors: StandardErrors, objective: Objective, theta: Array, direction: Array) -> float:
    if errors.kind == "HC3" or errors.df:  # These need the whole inverse, or all of the survey's rows.
        return np.nan
    plan = Robust(False, errors.n_clusters, errors.parts)
    return float(meat_of(objective, theta, direction[:, None], np.zeros(theta.size), plan).inner[0, 0])
