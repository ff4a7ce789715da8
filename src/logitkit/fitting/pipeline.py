"""From training rows to a model: choose the route, solve, and gather the statistics."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from msgspec import structs

from .. import progress
from ..arrays import Array
from ..design.encoder import TableEncoder
from ..design.training import Training
from ..errors import ConvergenceError, DataError, warn
from ..inference.goodness import null_loss
from ..model.cautions import describe_inflation
from ..model.model import Model
from ..model.records import Goodness, Penalty
from ..objective.objective import Objective
from ..objective.statistics import column_moments
from ..problem import unpenalized_objective
from ..solvers.exact import NotFiniteError
from ..threads import Workers
from .exact import solve_exactly
from .findings import describe_outlier
from .options import Options
from .penalized import Fits, solve_penalized
from .solution import Solution


@contextmanager
def engine(training: Training, options: Options) -> Iterator[Objective]:
    """The objective without a penalty, for as long as its threads last."""
    progress.report("Fitting")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        try:
            yield (objective := unpenalized_objective(training, workers))
        except NotFiniteError as error:
            raise training.not_finite_error() or DataError(str(error)) from None
        except ConvergenceError as error:
            raise ConvergenceError(f"{error}{describe_outlier(objective, training)}") from None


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
    goodness = _goodness(solution, objective, training, options)
    means = (
        _means(objective)[: training.encoder.n_columns]
        if isinstance(training.encoder, TableEncoder) or options.cov
        else None
    )
    estimates, auxiliary = np.split(solution.estimates, [training.encoder.n_columns + 1])
    model = Model(
        encoder=training.encoder,
        outcome=training.outcome,
        roles=training.roles,
        weight_type=options.weight_type,
        intercept=training.shows_intercept,
        estimates=estimates,
        auxiliary=auxiliary.ravel(),
        errors=solution.errors,
        method=solution.method,
        penalty=penalty,
        n_rows=training.n_rows,
        goodness=goodness,
        run=structs.replace(solution.run, passes=objective.source.n_passes),
        findings=solution.findings,
        bounds=fits.plan.named_bounds(),
        validation=validation,
        means=means,
        estimability=solution.estimability,
    )
    if inflation := describe_inflation(model, most_rows=5):
        warn(inflation)
    return model


def _means(objective: Objective) -> Array:
    return objective.layout.in_user_order(column_moments(objective)[0] + objective.layout.center)[
        objective.n_outputs :: objective.n_outputs
    ]


def _goodness(solution: Solution, objective: Objective, training: Training, options: Options) -> Goodness:
    saturated, constant = training.grouped_constants
    loglik, rank = constant - solution.loss, solution.rank
    null = null_loss(objective, "offset" in training.roles)
    has_criteria = solution.method != "penalized" and (options.weight_type or "weights" not in training.roles)
    return Goodness(
        loglik=loglik,
        deviance=max(2 * (solution.loss - saturated), 0.0),
        null_deviance=max(2 * (null - saturated), 0.0),
        aic=2 * rank - 2 * loglik if has_criteria else None,
        bic=math.log(training.n_observations) * rank - 2 * loglik if has_criteria else None,
        rank=rank,
        null_loss=null,
    )
