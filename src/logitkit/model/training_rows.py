"""Return to the rows that a model was fitted on, and refuse any others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..design.frame import Frame
from ..design.rows import Rows
from ..design.tally import Tally
from ..design.target import grouped_constants
from ..design.training import Training
from ..errors import DataError, row_number, warn
from ..inference.estimate import Estimate, estimate
from ..inference.firth import firth_estimate
from ..objective.objective import Objective
from ..problem import unpenalized_objective
from ..solvers.exact import Accuracy
from ..source.parts import Whole
from ..tables.categories import Categories
from ..terms import terms_of
from ..threads import Workers
from .fitted import Fitted
from .labelled import Labelled, labelled_rows
from .limits import training_limits
from .records import OUTDATED, UNSTATED_WEIGHTS


def training_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """The rows, in any order, if they give the model's own counts and log-likelihood."""
    rows = labelled_rows(model, data, y, given)
    if difference := difference_from_training(model, rows):
        raise DataError(f"These are not the rows that the model was fitted on: {difference}. Pass the training data.")
    if model.is_outdated:
        warn(OUTDATED)
    return _as_weighted_in_training(model, rows)


def difference_from_training(model: Fitted, rows: Labelled) -> str:
    """Empty if there is none."""
    rows = _as_weighted_in_training(model, rows)
    weights, expected = rows.weights, sum(model.outcome.counts)
    if model.outcome.complete and not math.isclose(weights.sum(), expected, rel_tol=1e-9):
        return f"they count {weights.sum():,.6g} complete rows, and it had {expected:,.6g}"
    limits = rows.scores + training_limits(model, rows) if model.estimability.separating else rows.scores
    loglik = grouped_constants(rows.row_values)[1] + model.family.log_likelihood(
        limits, rows.labels, weights, rows.strata
    )
    # Columns far from zero make a huge intercept, whose rounding shows in every score.
    noise = 1e-8 + 1e-15 * np.abs(model.estimates[0] if rows.strata is None else rows.scores).max() * expected
    if not math.isclose(loglik, model.goodness.loglik, rel_tol=1e-8, abs_tol=noise):
        return f"their log-likelihood is {loglik:.10g}, and its own is {model.goodness.loglik:.10g}"
    return ""


def _as_weighted_in_training(model: Fitted, rows: Labelled) -> Labelled:
    values = rows.row_values
    if model.weight_type != "sampling" or "weights" not in values:
        return rows
    return replace(rows, row_values=values | {"weights": values["weights"] / _row_weight(model, rows)})


def _row_weight(model: Fitted, rows: Labelled) -> float:
    """The fit scaled the weights to its own total, which it knows unless it lists only some of the target's values."""
    if model.outcome.complete:
        return float(rows.weights.sum() / sum(model.outcome.counts))
    return float(rows.row_values["weights"].mean())


@dataclass(frozen=True)
class Refit:
    """The training rows in the engine again."""

    model: Fitted
    rows: Labelled
    workers: Workers

    @cached_property
    def training(self) -> Training:
        rows, model = self.rows, self.model
        is_shares = "trials" in rows.row_values or model.outcome.has_classes
        one_class = Categories(np.zeros(rows.labels.size, np.int8), [0])
        plain = Rows(Frame(rows.labels.size, {}), one_class, {"weights": rows.weights}, None, row_number)
        labels = rows.labels if is_shares else rows.labels.astype(np.uint8)
        part = plain._replace(values=rows.row_values).encoded(rows.columns, labels)
        intercept = model.intercept or bool(model.family.needs_intercept)
        described = model.encoder, model.outcome, Tally.of(plain), model.n_rows, model.roles, intercept
        return Training(Whole(part), *described, weights_are_counts=True)

    def objective(self, centered: bool = True) -> Objective:
        return unpenalized_objective(self.training, self.workers, centered).with_reference()

    def estimate(self, objective: Objective) -> Estimate:
        """The model's own coefficients are the start, and say where it stands along any separating direction."""
        accuracy, start = (
            Accuracy(polish=1e-10 / objective.source.n_rows),
            objective.layout.centered(self.model.parameters),
        )
        found = estimate(objective, accuracy, start, terms_of(self.training))
        if found.dependence:
            start = found.dependence.null_space.by_class(objective.n_outputs).removed_from(start)
        if self.model.method == "firth":
            return firth_estimate(found.moved_to(start), accuracy)
        if separation := found.separation:
            return found.moved_to(found.result.theta + separation.directions @ start[separation.null_space.dropped])
        return found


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
