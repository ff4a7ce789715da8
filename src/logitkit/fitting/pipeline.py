"""From training rows to a model: penalise, solve, and gather the statistics."""

import math
from dataclasses import replace

import numpy as np

from .. import progress
from ..arrays import Array
from ..design.checks import not_finite_error
from ..design.encoder import ArrayEncoder
from ..design.training import Roles, Training
from ..errors import DataError
from ..inference.goodness import grouped_constants, null_loss
from ..model.model import Model
from ..model.records import Goodness, Penalty
from ..objective.objective import Objective
from ..objective.statistics import column_statistics
from ..problem import unpenalized_objective
from ..solvers.exact import NotFiniteError
from ..threads import Workers
from .exact import solve_exactly
from .options import Options
from .solution import Solution


def fit_training(training: Training, roles: Roles, options: Options, start: Array | None = None) -> Model:
    """`start` holds the intercept and the coefficients for the exact solver to begin from."""
    if options.weight_type == "sampling":
        training = training.with_unit_mean_weights()
    weights = training.row_values.get("weights")
    if weights is not None and options.weight_type is None and (np.floor(weights) == weights).all():
        options = replace(options, weight_type="frequency")
    progress.report("Fitting")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        objective = _penalized(unpenalized_objective(training, workers), training, options)
        try:
            if options.solver == "auto":
                solution = solve_exactly(objective, training, options, start)
            else:
                from .descent import solve_by_descent

                solution = solve_by_descent(objective, training, options, workers)
        except NotFiniteError as error:
            raise not_finite_error(training.columns, training.encoder.column_names()) or DataError(str(error)) from None
        goodness = _goodness(solution, objective, training)
    standardize = options.standardize if options.standardize == "auto" else bool(options.standardize)
    return Model(
        encoder=training.encoder,
        outcome=training.response.outcome,
        roles={role: given if isinstance(given, str) else None for role, given in roles.given().items()},
        weight_type=options.weight_type,
        intercept=training.intercept,
        estimates=solution.estimates,
        errors=solution.errors,
        method=solution.method,
        penalty=Penalty(float(options.alpha), standardize) if options.alpha else None,
        n_rows=training.n_rows,
        goodness=goodness,
        run=solution.run,
        findings=solution.findings,
    )


def _penalized(objective: Objective, training: Training, options: Options) -> Objective:
    if not options.alpha:
        return objective
    ridge = np.full(objective.size, options.alpha * objective.total_weight, float)
    is_sparse_matrix = isinstance(training.encoder, ArrayEncoder) and training.columns.dense is None
    if options.standardize and not (options.standardize == "auto" and is_sparse_matrix):
        statistics = column_statistics(objective)
        sd = np.where(statistics.sd > 0, statistics.sd, 1)
        ridge *= (statistics.natural_unit if options.standardize == "auto" else sd) ** 2
    ridge[0] = 0
    return replace(objective, ridge=ridge)


def _goodness(solution: Solution, objective: Objective, training: Training) -> Goodness:
    values, saturated, constant = training.row_values, 0.0, 0.0
    if "trials" in values:
        saturated, constant = grouped_constants(values["successes"], values["trials"], values.get("weights"))
    loglik, rank = constant - solution.loss, solution.rank
    null = null_loss(objective, "offset" in values)
    penalized = solution.method == "penalized"
    return Goodness(
        loglik=loglik,
        deviance=max(2 * (solution.loss - saturated), 0.0),
        null_deviance=max(2 * (null - saturated), 0.0),
        aic=None if penalized else 2 * rank - 2 * loglik,
        bic=None if penalized else math.log(training.n_observations) * rank - 2 * loglik,
        rank=rank,
        null_loss=null,
    )
