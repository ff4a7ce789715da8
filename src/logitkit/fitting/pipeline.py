"""From training rows to a model: choose the route, solve, and gather the statistics."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .. import progress
from ..arrays import Array
from ..design.encoder import TableEncoder
from ..design.training import Training
from ..errors import DataError
from ..inference.goodness import null_loss
from ..model.model import Model
from ..model.records import Goodness, Penalty
from ..objective.objective import Objective
from ..objective.statistics import column_moments
from ..problem import unpenalized_objective
from ..solvers.exact import NotFiniteError
from ..threads import Workers
from .exact import solve_exactly
from .options import Options
from .penalized import Fits, solve_penalized
from .solution import Solution


@contextmanager
def engine(training: Training, options: Options) -> Iterator[Objective]:
    """The objective without a penalty, for as long as its threads last."""
    progress.report("Fitting")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        try:
            yield unpenalized_objective(training, workers)
        except NotFiniteError as error:
            raise training.not_finite_error() or DataError(str(error)) from None


def fit_training(training: Training, options: Options, start: Array | None = None) -> Model:
    """`start` holds the intercept and the coefficients for the exact solver to begin from."""
    fits = Fits(training, options)
    with engine(training, options) as objective:
        solution = None
        if options.solver != "auto":
            from .descent import solve_by_descent

            solution = solve_by_descent(objective, fits)
        elif not options.is_penalized:
            solution = solve_exactly(objective.with_reference(), training, options, start, fits.plan.bounds)
        return model_of(solution or solve_penalized(objective, fits, start), objective, fits)


def model_of(solution: Solution, objective: Objective, fits: Fits) -> Model:
    training, options, validation, penalty = fits.training, fits.options, solution.validation, None
    if options.is_penalized:
        standardize = options.standardize if options.standardize == "auto" else bool(options.standardize)
        alpha = validation.alpha if validation else float(options.alpha)
        penalty = Penalty(alpha, standardize, float(options.l1_ratio), fits.plan.named_factors())
    return Model(
        encoder=training.encoder,
        outcome=training.response.outcome,
        roles=training.roles,
        weight_type=options.weight_type,
        intercept=training.intercept,
        estimates=solution.estimates,
        errors=solution.errors,
        method=solution.method,
        penalty=penalty,
        n_rows=training.n_rows,
        goodness=_goodness(solution, objective, training),
        run=solution.run,
        findings=solution.findings,
        bounds=fits.plan.named_bounds(),
        validation=validation,
        means=_means(objective) if isinstance(training.encoder, TableEncoder) or options.cov else None,
    )


def _means(objective: Objective) -> Array:
    return objective.in_user_order(column_moments(objective)[0] + objective.center)[objective.width :: objective.width]


def _goodness(solution: Solution, objective: Objective, training: Training) -> Goodness:
    saturated, constant = training.grouped_constants
    loglik, rank = constant - solution.loss, solution.rank
    null = null_loss(objective, "offset" in training.roles)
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
