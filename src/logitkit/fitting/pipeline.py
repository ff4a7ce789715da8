"""From training rows to a model: penalise, solve, and gather the statistics."""

import math
from dataclasses import replace

import numpy as np

from .. import progress
from ..design.checks import not_finite_error
from ..design.encoder import ArrayEncoder
from ..design.training import Roles, Training
from ..errors import DataError, SeparationError
from ..inference.covariance import model_covariance
from ..inference.estimate import Estimate, estimate
from ..inference.goodness import grouped_constants, null_loss
from ..model.model import Model
from ..model.records import Errors, Goodness, Penalty, Run
from ..objective.objective import Objective
from ..objective.statistics import column_statistics
from ..problem import unpenalized_objective
from ..solvers.exact import DEFAULT_MAX_ITER, Accuracy, NotFiniteError
from ..threads import Workers
from .findings import describe_findings, too_wide
from .options import Options

#: A model keeps its whole covariance up to this many numbers (1,000 columns), and past it the errors alone.
MAX_COVARIANCE_CELLS = 1001**2


def fit_training(training: Training, roles: Roles, options: Options, start: np.ndarray | None = None) -> Model:
    """`start` holds the intercept and the coefficients to begin from."""
    if options.weight_type == "sampling":
        training = training.with_unit_mean_weights()
    n_rows, n_columns = training.columns.shape
    if not options.alpha and n_columns >= max(training.response.total_weight, n_rows, 1000):
        raise SeparationError(too_wide(n_rows, n_columns))
    no_errors = _why_no_errors(training, options)
    # Errors need every coefficient settled, even one that a single row among millions decides.
    accuracy = Accuracy(options.tol, options.max_iter or DEFAULT_MAX_ITER, np.inf if no_errors else 1e-10 / n_rows)
    progress.report("Fitting")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        objective = _penalized(unpenalized_objective(training, workers), training, options)
        try:
            found = estimate(objective, accuracy, None if start is None else objective.centered(start))
        except NotFiniteError as error:
            raise not_finite_error(training.columns, training.encoder.column_names()) or DataError(str(error)) from None
        findings = describe_findings(found, training, options.separation)
        theta, total = found.result.theta, objective.total_weight
        return Model(
            encoder=training.encoder,
            outcome=training.response.outcome,
            roles={role: given if isinstance(given, str) else None for role, given in roles.given().items()},
            weight_type=options.weight_type,
            intercept=training.intercept,
            estimates=found.for_user(theta),
            errors=no_errors or _errors(found),
            method="penalized" if options.alpha else "shrunk" if found.separation else "mle",
            penalty=Penalty(
                float(options.alpha),
                options.standardize if options.standardize == "auto" else bool(options.standardize),
            )
            if options.alpha
            else None,
            n_rows=training.n_rows,
            goodness=_goodness(found, training, penalized=bool(options.alpha)),
            run=Run(options.solver, True, np.array(found.result.losses) / total),
            findings=findings,
        )


def _penalized(objective: Objective, training: Training, options: Options) -> Objective:
    if not options.alpha:
        return objective
    unit = np.ones(objective.size)
    is_sparse_matrix = isinstance(training.encoder, ArrayEncoder) and training.columns.dense is None
    if options.standardize and not (options.standardize == "auto" and is_sparse_matrix):
        statistics = column_statistics(objective)
        unit = (
            statistics.natural_unit if options.standardize == "auto" else np.where(statistics.sd > 0, statistics.sd, 1)
        )
    ridge = options.alpha * objective.total_weight * unit**2
    ridge[0] = 0
    return replace(objective, ridge=ridge)


def _why_no_errors(training: Training, options: Options) -> str | None:
    if options.alpha:
        return (
            "A penalised model has no standard errors: the penalty biases the estimates, so the usual errors and "
            "p-values would mislead. Fit without a penalty to get them."
        )
    if options.cov is None:
        return "Standard errors were not computed. Fit with cov='model', or the estimator with inference=True."
    weights = training.row_values.get("weights")
    if weights is not None and options.weight_type is None and (weights % 1).any():
        return (
            "The weights are fractional, so standard errors depend on what they mean. Fit with weight_type='sampling' "
            "for survey or propensity weights, or weight_type='frequency' if they count rows (--weight-type)."
        )
    return None


def _errors(found: Estimate) -> Errors:
    progress.report("Computing standard errors")
    covariance = model_covariance(found)
    se = covariance.standard_errors
    se[se == 0] = np.nan
    if found.separation:
        se[found.objective.order[found.unbounded]] = np.nan
    if covariance.root.size > MAX_COVARIANCE_CELLS:
        return Errors("model", se)
    return Errors("model", se, *covariance)


def _goodness(found: Estimate, training: Training, penalized: bool) -> Goodness:
    objective, values = found.objective, training.row_values
    loss = found.result.last.loss
    if objective.ridge.any():
        loss -= float(objective.ridge @ found.result.theta**2) / 2
    saturated = constant = 0.0
    if "trials" in values:
        saturated, constant = grouped_constants(values["successes"], values["trials"], values.get("weights"))
    loglik, rank = constant - loss, int(objective.free.sum())
    n_observations = float(values["weights"].sum()) if "weights" in values else training.columns.shape[0]
    return Goodness(
        loglik=loglik,
        deviance=max(2 * (loss - saturated), 0.0),
        null_deviance=max(2 * (null_loss(objective, "offset" in values) - saturated), 0.0),
        aic=None if penalized else 2 * rank - 2 * loglik,
        bic=None if penalized else math.log(n_observations) * rank - 2 * loglik,
    )
