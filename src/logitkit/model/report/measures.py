"""The headline figures, each with what it means."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...inference.metrics import calibration
from ...threads import Workers
from ..evaluation import summed_errors
from ..fitted import Fitted
from ..labelled import Labelled
from ..plots.confusion import Confusion
from ..plots.performance import Curve
from .words import percent


class Measure(NamedTuple):
    name: str
    value: str
    meaning: str


def measures(
    model: Fitted, rows: Labelled, curves: list[Curve], matrix: Confusion, is_fitted: bool
) -> Iterator[Measure]:
    weights, scores = rows.weights, rows.scores
    if scores.ndim == 2:
        yield Measure("Accuracy", percent(matrix.accuracy), "The share of rows whose likeliest class is the right one.")
        if len(curves) == len(model.outcome.values):
            auc = np.mean([curve.measures["auc"] for curve in curves])
            yield Measure("Mean AUC", f"{auc:.3f}", "Of each class against the rest. 0.5 is chance, 1 is perfect.")
    elif curves:
        found = curves[0].measures
        yield Measure("AUC", f"{found['auc']:.3f}", "How often an event outranks a non-event. 0.5 is chance.")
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


def _calibration_slope(rows: Labelled) -> float:
    with Workers() as workers, np.errstate(invalid="ignore", over="ignore"):
        return calibration(rows.scores, rows.labels, rows.weights, workers)["calibration_slope"]
