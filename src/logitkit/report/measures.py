"""The headline figures, each with what it means, and whether they come from the fitted rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitkit.inference.metrics import calibration
from logitkit.model.fitted import Fitted
from logitkit.postestimation.evaluation import summed_errors
from logitkit.postestimation.evaluation_data import EvaluationData
from logitkit.postestimation.training_rows import difference_from_training
from logitkit.threads import Workers

from .charts.confusion import Confusion
from .charts.performance import Curve
from .words import percent


class Measure(NamedTuple):
    name: str
    value: str
    meaning: str


def measures(
    model: Fitted, rows: EvaluationData, curves: list[Curve], matrix: Confusion, is_fitted: bool
) -> Iterator[Measure]:
    weights, scores = rows.weights, rows.scores
    if scores.ndim == 2:
        yield Measure("Accuracy", percent(matrix.accuracy), "The share of rows whose likeliest class is the right one.")
        if len(curves) == len(model.outcome.values):
            auc = np.mean([curve.measures["auc"] for curve in curves])
            yield Measure("Mean AUC", f"{auc:.3f}", "Of each class against the rest. 0.5 is chance, 1 is perfect.")
    elif curves:
        found = curves[0].measures
        interval = f" Its 95% interval is {found['auc_lower']:.3f} to {found['auc_upper']:.3f}."
        meaning = "How often an event outranks a non-event. 0.5 is chance."
        yield Measure("AUC", f"{found['auc']:.3f}", meaning + interval * math.isfinite(found["auc_lower"]))
        yield Measure("Gini", f"{2 * found['auc'] - 1:.3f}", "Twice the AUC, less 1. 0 is chance, 1 is perfect.")
        yield Measure("KS", f"{found['ks']:.3f}", "The widest gap between events and non-events. 0 is chance.")
        chance = f"Events among flagged rows, over all thresholds. {curves[0].rate:.2g} is chance."
        yield Measure("Average precision", f"{found['average_precision']:.3f}", chance)
        # On the fitted rows the slope is 1 by construction, which would pass for good news.
        if not is_fitted and not math.isnan(slope := _calibration_slope(rows)):
            yield Measure("Calibration slope", f"{slope:.2f}", "1 is ideal. Below 1, predictions are too extreme.")
    loss, brier = (
        total / weights.sum() for total in summed_errors(rows, model.family.probabilities(scores), model.family)
    )
    if scores.ndim == 1:
        yield Measure("Brier score", f"{brier:#.3g}", "The mean squared error of the probabilities. Lower is better.")
    yield Measure("Log loss", f"{loss:#.3g}", "How surprised the model is by the outcomes. Lower is better.")


def verdict(curves: list[Curve], is_fitted: bool) -> str:
    """For two classes, the performance in words."""
    (curve,) = curves
    caught = curve.deciles["cumulative_gain"][0]
    ranking = f"The tenth of the rows with the highest probabilities holds {caught:.0%} of the events."
    return ranking if is_fitted else f"{ranking} {rates(curve)}"


def rates(curve: Curve) -> str:
    predicted = float(curve.deciles["mean_probability"].mean())
    return f"Overall the model predicts an event rate of {percent(predicted)}, and {percent(curve.rate)} was observed."


def misses_the_rate(curve: Curve) -> bool:
    """By more than chance explains, and by enough to matter."""
    events, others, expected = (float(totals[-1]) for totals in curve.groups)
    variance = max(expected * (1 - expected / (events + others)), 1)
    return curve.counts_rows and abs(events - expected) > max(3 * math.sqrt(variance), min(events, others) / 10)


def _calibration_slope(rows: EvaluationData) -> float:
    with Workers() as workers, np.errstate(invalid="ignore", over="ignore"):
        return calibration(rows.scores, rows.labels, rows.weights, workers)["calibration_slope"]


class Origin(NamedTuple):
    name: str
    meaning: str

    @property
    def is_fitted(self) -> bool:
        return self.name == FITTED.name


_OPTIMISTIC = "so they flatter it: expect it to do somewhat worse on new rows."
FITTED = Origin("fitted rows", f"The figures come from the rows that the model was fitted on, {_OPTIMISTIC}")
HELD_OUT = Origin(
    "held-out rows",
    "The figures come from rows that the report's author held out of the fit, so they show how the model does on "
    "rows that it has not seen.",
)
MISTAKEN = Origin(
    FITTED.name,
    "The rows were given as held out, but they match the fitted rows in count and log-likelihood. The figures "
    f"therefore come from rows that the model has seen, {_OPTIMISTIC}",
)
UNKNOWN = Origin(
    "rows of unstated origin",
    "These rows do not match the fitted rows as a whole, but nobody has said that they were held out of the fit. If "
    "the model has seen any of them, the figures flatter it.",
)


def origin(model: Fitted, rows: EvaluationData, held_out: bool | None) -> Origin:
    if not rows.is_sample and not difference_from_training(model, rows):
        return MISTAKEN if held_out else FITTED
    found = UNKNOWN if held_out is None else HELD_OUT if held_out else FITTED
    if not rows.is_sample:
        return found
    meaning = "Nobody has said whether the model was fitted on these rows." if found is UNKNOWN else found.meaning
    return found._replace(meaning=f"{meaning} They are a random sample of all {rows.unscored.n_rows:,} rows.")
