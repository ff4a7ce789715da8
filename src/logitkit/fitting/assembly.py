"""From the engine's estimate to the model, in the user's columns."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.errors import warn
from logitkit.inference.estimate import Estimate, null_loss
from logitkit.model.cautions import describe_inflation
from logitkit.model.model import Model
from logitkit.model.records import Estimability, Findings, Goodness, Method, Run, StandardErrors, Validation

from .estimability import estimability_of

if TYPE_CHECKING:
    from .penalized import Fits


def model_of(
    found: Estimate,
    objective: Objective,
    fits: Fits,
    errors: StandardErrors | str,
    findings: Findings,
    *,
    validation: Validation | None = None,
    run: Run | None = None,
    rank: int | None = None,
    estimability: Estimability | None = None,
) -> Model:
    """`objective` is that of all the rows, without a penalty. A descent method gives its own last three arguments."""
    training, options, penalty = fits.training, fits.options, fits.plan.record(validation.alpha if validation else None)
    method: Method = "penalized" if penalty else "firth" if options.firth else "shrunk" if found.separation else "mle"
    n_columns, parameters = training.encoder.n_columns, found.user_estimates(centered=options.is_penalized)
    run = run or Run("auto", found.is_finished, np.array(found.result.losses) / found.whole.total_weight)
    has_means = isinstance(training.encoder, TableEncoder) or options.cov or options.for_estimator
    model = Model(
        encoder=training.encoder,
        outcome=training.outcome,
        roles=training.roles,
        weight_type=options.weight_type,
        intercept=training.shows_intercept,
        estimates=parameters[: n_columns + 1],
        auxiliary=parameters[n_columns + 1 :].ravel(),
        errors=errors,
        method=method,
        penalty=penalty,
        n_rows=training.n_rows,
        goodness=_goodness(found, objective, fits, found.rank if rank is None else rank),
        findings=findings,
        bounds=fits.plan.named_bounds(),
        validation=validation,
        means=column_means(objective, training) if has_means else None,
        estimability=estimability or estimability_of(found, fits.terms, at_limit=not options.firth),
        run=structs.replace(run, passes=objective.source.n_passes),
    )
    if inflation := describe_inflation(model, most_rows=5):
        warn(inflation)
    return model


def column_means(objective: Objective, training: Training) -> Array:
    if training.strata:  # The objective lacks the strata that give no information.
        return training.rows.fold(lambda rows: rows.columns.means())
    layout, sums = objective.layout.by_column, objective.source.column_sums()
    return layout.in_user_order(sums / sums[0] + layout.center)[1 : training.encoder.n_columns + 1]


def _goodness(found: Estimate, objective: Objective, fits: Fits, rank: int) -> Goodness:
    training, options, theta = fits.training, fits.options, found.result.theta
    # The solver's last loss is a forecast, which is exact to rounding only after a short last step.
    is_exact = (options.tol <= 1e-9 and not options.firth) or options.solver != "auto"
    loss = float(
        (found.result.losses[-1] if is_exact else found.objective.loss(theta)) - found.objective.penalty_of(theta)
    )
    has_criteria = not options.is_penalized and (options.weight_type or "weights" not in training.roles)
    null, n_observations = null_loss(objective, "offset" in training.roles), training.n_observations
    return Goodness.of(loss, null, rank, n_observations if has_criteria else None, *training.grouped_constants)
