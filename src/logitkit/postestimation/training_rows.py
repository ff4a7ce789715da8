"""Return to the rows that a model was fitted on, and refuse any others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.data.tables.categories import Categories
from logitkit.design.frame import Frame
from logitkit.design.problem import unpenalized_objective
from logitkit.design.rows import Rows
from logitkit.design.tally import Tally
from logitkit.design.target import grouped_constants
from logitkit.design.terms import terms_of
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.source.parts import Whole
from logitkit.errors import DataError, row_number, warn
from logitkit.inference.estimate import Estimate, estimate
from logitkit.inference.firth import firth_estimate
from logitkit.model.fitted import Fitted
from logitkit.model.records import OUTDATED, UNSTATED_WEIGHTS, Estimability, Findings
from logitkit.threads import Workers

from .evaluation_data import EvaluationData, evaluation_data
from .limits import training_limits


def training_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> EvaluationData:
    """The rows, in any order, if they give the model's own counts and log-likelihood."""
    if model.population:
        raise DataError("A recalibrated model is no longer the fit to its rows. Use the model that it came from.")
    rows = as_selected(model, evaluation_data(model, data, y, given), data, y, given)
    if difference := difference_from_training(model, rows):
        raise DataError(f"These are not the rows that the model was fitted on: {difference}. Pass the training data.")
    if model.is_outdated:
        warn(OUTDATED)
    return as_weighted_in_training(model, rows)


def as_selected(model: Fitted, rows: EvaluationData, data: Any, y: Any, given: dict[str, Any]) -> EvaluationData:
    """If this is the training data, without the rows that were incomplete for a term that selection left out."""
    if model.selection and model.findings.dropped and not rows.is_sample and difference_from_training(model, rows):
        with suppress(DataError):
            complete = evaluation_data(with_scope(model), data, y, given)
            fewer = rows.take(np.flatnonzero(np.isin(rows.positions, complete.positions)))
            return rows if difference_from_training(model, fewer) else fewer
    return rows


def with_scope(model: Fitted) -> Fitted:
    """A blank model of all the terms that selection had, which reads the rows as that did."""
    assert model.selection is not None
    scope = model.selection.scope
    blank = np.zeros((scope.n_columns + 1, *model.estimates.shape[1:]))
    return structs.replace(
        model,
        encoder=scope,
        estimates=blank,
        estimability=Estimability(),
        findings=Findings(dropped=model.findings.dropped, strata=model.findings.strata),
    )


def difference_from_training(model: Fitted, rows: EvaluationData) -> str:
    """Empty if there is none."""
    rows, model = as_weighted_in_training(model, rows), model.expanded
    rows = replace(rows, scores=rows.scores - model.recalibration) if model.population else rows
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


def as_weighted_in_training(model: Fitted, rows: EvaluationData) -> EvaluationData:
    values = rows.row_values
    if model.weight_type != "sampling" or "weights" not in values:
        return rows
    return replace(rows, row_values=values | {"weights": values["weights"] / _row_weight(model, rows)})


def _row_weight(model: Fitted, rows: EvaluationData) -> float:
    """The fit scaled the weights to its own total, which it knows unless it lists only some of the target's values."""
    if model.outcome.complete:
        return float(rows.weights.sum() / sum(model.outcome.counts))
    return float(rows.row_values["weights"].mean())


def training_of(model: Fitted, rows: EvaluationData) -> Training:
    """From the rows as `training_rows` gives them. They keep their variables."""
    values, outcome, n_rows = rows.row_values, model.outcome, rows.labels.size
    labels = rows.labels if "trials" in values or outcome.has_classes else rows.labels.astype(np.uint8)
    classes = None if "trials" in values else Categories(labels, [*range(model.family.n_classes)])
    clusters = (
        Categories(values["cluster"].astype(np.intp), [*range(int(values["cluster"].max()) + 1)])
        if "cluster" in values
        else None
    )
    part = Rows(rows.frame or Frame(n_rows, {}), classes, values, clusters, row_number, None, rows.columns, labels)
    return Training(
        Whole(part),
        model.encoder,
        outcome,
        Tally.of(part),
        model.n_rows,
        model.roles,
        model.intercept or bool(model.family.needs_intercept),
        model.findings.dropped,
        weight_unit=1.0 if model.weight_type == "sampling" and "weights" in values else None,
        weights_are_counts=model.weight_type == "frequency",
        strata=model.findings.strata,
    ).with_frames(Whole((part.frame, part.weights)))


def require_clusters(model: Fitted, rows: EvaluationData) -> None:
    for role in sorted(model.roles.keys() & {"cluster", "second_cluster", "groups"}):
        if role.replace("groups", "cluster") not in rows.row_values:
            option = role.removeprefix("second_")
            raise DataError(f"This needs to know which rows belong together, as the fit did. Give {option}= here too.")


@dataclass(frozen=True)
class Refit:
    """A model's training rows in the engine again."""

    model: Fitted
    training: Training
    workers: Workers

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


@dataclass(frozen=True)
class RefitWithRows(Refit):
    rows: EvaluationData


@contextmanager
def refitting(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Iterator[RefitWithRows]:
    if model.method == "penalized" or model.findings.at_bound or not model.run.converged:
        raise DataError("This needs an optimum that no penalty or bound holds. Fit with alpha=0 and solver='auto'.")
    threads = given.pop("threads", None)
    rows = training_rows(model, data, y, given)
    with Workers(threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        training = training_of(model, rows)._replace(weight_unit=None, weights_are_counts=True)
        yield RefitWithRows(model, training, workers, rows)


def require_likelihood(model: Fitted) -> None:
    """Profiles and likelihood ratios treat the rows as independent draws from the model."""
    if (model.weight_type == "sampling" and "weights" in model.roles) or model.design_df:
        raise DataError(
            "Sampling weights give no true likelihood. Use conf_int and wald_test, whose errors are robust."
        )
    if model.weight_type is None and "weights" in model.roles:
        raise DataError(UNSTATED_WEIGHTS)
    if "cluster" in model.roles:
        warn("The likelihood ignores the clusters. For results that respect them, use conf_int and wald_test.")
