"""Return to the rows that a model was fitted on, and refuse any others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..design.target import Response, grouped_constants
from ..design.training import Training
from ..errors import DataError, warn
from ..inference.estimate import Estimate, estimate
from ..inference.firth import firth_estimate
from ..likelihood import row_losses
from ..objective.objective import Objective
from ..problem import unpenalized_objective
from ..solvers.exact import Accuracy
from ..threads import Workers
from .fitted import Fitted
from .labelled import Labelled, labelled_rows
from .records import UNSTATED_WEIGHTS


def training_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """The rows, in any order, if they give the model's own counts and log-likelihood."""
    rows = labelled_rows(model, data, y, as_in_training=True, **given)
    values = rows.row_values
    if model.weight_type == "sampling" and "weights" in values:
        rows = replace(rows, row_values=(values := values | {"weights": values["weights"] / values["weights"].mean()}))
    constant = grouped_constants(values)[1]
    loglik, count = constant - rows.weights @ row_losses(rows.scores, rows.labels), float(rows.weights.sum())
    if not math.isclose(count, sum(model.outcome.counts), rel_tol=1e-9) and model.outcome.complete:
        difference = f"they count {count:,.6g} complete rows, and it had {sum(model.outcome.counts):,.6g}"
    elif not math.isclose(loglik, model.goodness.loglik, rel_tol=1e-8, abs_tol=1e-8):
        difference = f"their log-likelihood is {loglik:.10g}, and its own is {model.goodness.loglik:.10g}"
    else:
        return rows
    raise DataError(f"These are not the rows that the model was fitted on: {difference}. Pass the training data.")


class Refit(NamedTuple):
    """The training rows in the engine again."""

    model: Fitted
    rows: Labelled
    workers: Workers

    def objective(self, centered: bool = True) -> Objective:
        rows, model = self.rows, self.model
        weights, is_plain = rows.weights, not rows.row_values.keys() & {"weights", "trials"}
        labels = (
            rows.labels if "trials" in rows.row_values or model.outcome.multinomial else rows.labels.astype(np.uint8)
        )
        response = Response(
            model.outcome, labels, None if is_plain else weights, weights.sum(), float(weights @ labels)
        )
        training = Training(
            rows.columns, model.encoder, response, rows.row_values, model.n_rows, model.roles, model.intercept
        )
        return unpenalized_objective(training, self.workers, centered).with_reference()

    def estimate(self, objective: Objective) -> Estimate:
        accuracy = Accuracy(polish=1e-10 / objective.source.n_rows)
        found = estimate(objective, accuracy, objective.centered(self.model.estimates.ravel()))
        return firth_estimate(found, accuracy) if self.model.method == "firth" else found


@contextmanager
def refitting(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Iterator[Refit]:
    if model.method == "penalized" or model.findings.at_bound or not model.run.converged:
        raise DataError("This needs an optimum that no penalty or bound holds. Fit with alpha=0 and solver='auto'.")
    threads = given.pop("threads", None)
    rows = training_rows(model, data, y, given)
    with Workers(threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        yield Refit(model, rows, workers)


def require_likelihood(model: Fitted) -> None:
    """Profiles and likelihood ratios treat the rows as independent draws from the model."""
    if model.weight_type == "sampling" and "weights" in model.roles:
        raise DataError(
            "Sampling weights give no true likelihood. Use conf_int and wald_test, whose errors are robust."
        )
    if model.weight_type is None and "weights" in model.roles:
        raise DataError(UNSTATED_WEIGHTS)
    if "cluster" in model.roles:
        warn("The likelihood ignores the clusters. For results that respect them, use conf_int and wald_test.")
