"""The model of all the batches that `partial_fit` has seen, from running totals."""

import math

import numpy as np
from msgspec import structs

from logitkit.arrays import EMPTY, Array
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.fitting.assembly import column_means
from logitkit.fitting.options import Options
from logitkit.inference.estimate import intercept_only_loss
from logitkit.model.model import Model
from logitkit.model.records import Findings, Goodness, Penalty, Run

from .edits import as_in_model

_IN_BATCHES = (
    "This model was learnt batch by batch, so it has no standard errors. Its log-likelihood is the sum of each "
    "batch's, just after that was learnt."
)


def model_so_far(
    earlier: Model | None, batch: Training, objective: Objective, options: Options, estimates: Array
) -> Model:
    """`objective` is that of the batch, and `estimates` are those after it."""
    theta, alpha = objective.layout.centered(estimates.ravel()), float(options.alpha)
    penalty = objective.penalty_of(theta)
    loss, counts, n_rows = objective.loss(theta) - penalty, objective.class_weights, batch.n_rows
    means = column_means(objective, batch)
    if earlier and earlier.means is not None:
        loss, counts, n_rows = loss - earlier.loglik, counts + earlier.outcome.counts, n_rows + earlier.n_rows
        means = earlier.means + (means - earlier.means) * (objective.total_weight / counts.sum())
    total, has_null_fit = float(counts.sum()), batch.intercept and counts.all()
    null = intercept_only_loss(counts.tolist()) if has_null_fit else total * math.log(counts.size)
    rank = (batch.encoder.n_columns + batch.intercept) * (counts.size - 1)
    losses = np.array([loss / total + penalty / objective.total_weight])
    return Model(
        encoder=batch.encoder,
        outcome=structs.replace(batch.outcome, counts=counts.tolist(), tally=None),
        roles=batch.roles,
        weight_type=None,
        intercept=batch.intercept,
        estimates=as_in_model(estimates, alpha > 0),
        auxiliary=EMPTY,
        errors=_IN_BATCHES,
        method="penalized" if alpha else "mle",
        penalty=Penalty(alpha, False) if alpha else None,
        n_rows=n_rows,
        goodness=Goodness.of(float(loss), null, rank, None),
        findings=Findings(),
        means=means,
        run=Run("sgd", False, losses, options.descent.rate),
    )
