"""A model's performance on rows with a known target."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.scoring import UnscoredRows
from logitkit.engine.families.base import Family
from logitkit.engine.families.binomial import probability
from logitkit.errors import DataError, OptionError, warn
from logitkit.inference.metrics import Ranking, ScoreGroups, calibration
from logitkit.model.fitted import Fitted
from logitkit.model.wald import critical_value
from logitkit.threads import Workers

from .evaluation_data import EvaluationData, no_rows, on_evaluation_parts, required


class _Sums(NamedTuple):
    n_rows: int
    loss: float
    brier: float
    #: Weights by actual and predicted class.
    confusion: Array
    #: Of the event, or of each class against the rest.
    groups: tuple[ScoreGroups, ...]
    unscored: UnscoredRows
    #: In how many parts `are_independent` failed.
    n_dependent: int


def evaluate(
    model: Fitted, data: Any, y: Any, threshold: float, n_groups: int, given: dict[str, Any]
) -> dict[str, Any]:
    if not 0 <= threshold <= 1 or n_groups < 1:
        raise OptionError(
            f"threshold must lie between 0 and 1, and groups be 1 or more, not {threshold!r} and {n_groups!r}."
        )
    if (model.outcome.has_classes or "strata" in model.roles) and (threshold, n_groups) != (0.5, 10):
        raise OptionError(
            "A model of several classes, or with strata, has no threshold, and no table of gains. Leave them out."
        )
    if "strata" in model.roles:
        rows = on_evaluation_parts(model, data, y, given, lambda parts: parts.fold(required))
        rows.unscored.warn("{} could not be evaluated: {}.")
        return within_strata(model, rows)
    import pandas as pd

    sums = on_evaluation_parts(
        model,
        data,
        y,
        given,
        lambda parts: parts.fold(partial(_sums, model=model, threshold=threshold, is_whole=parts.is_whole)),
    )
    if not sums.n_rows:
        raise no_rows(sums.unscored)
    sums.unscored.warn("{} could not be evaluated: {}.")
    outcome, total = model.outcome, float(sums.confusion.sum())
    classes = outcome.values if outcome.event is None else [outcome.other, outcome.event]
    shared = {
        "log_loss": sums.loss / total,
        "brier": sums.brier / total,
        "accuracy": float(sums.confusion.trace()) / total,
    }
    confusion = pd.DataFrame(sums.confusion, pd.Index(classes, name="actual"), pd.Index(classes, name="predicted"))
    with np.errstate(invalid="ignore", over="ignore"):
        precision, recall = (sums.confusion.diagonal() / sums.confusion.sum(axis=axis) for axis in (0, 1))
    if outcome.has_classes:
        auc = [Ranking.of(own.scores, own.labels, own.weights, np.asarray).measures()["auc"] for own in sums.groups]
        columns = {"rows": sums.confusion.sum(axis=1), "precision": precision, "recall": recall, "auc": auc}
        by_class = pd.DataFrame(columns, pd.Index(classes, name="class"))
        return {
            "n_rows": sums.n_rows,
            **shared,
            "auc": float(by_class.auc.mean()),
            "confusion": confusion,
            "by_class": by_class,
        }
    (pooled,), event_rate = sums.groups, float(sums.confusion[1].sum()) / total
    if event_rate in (0, 1):
        warn(f"{'Every' if event_rate else 'No'} row has the event, so ranking and calibration cannot be measured.")
    ranking = Ranking.of(pooled.scores, pooled.labels, pooled.weights, probability)
    measures = ranking.measures()
    with Workers() as workers, np.errstate(invalid="ignore", over="ignore"):
        calibrated = calibration(pooled.scores, pooled.labels, pooled.weights, workers)
    return {
        "n_rows": sums.n_rows,
        "event_rate": event_rate,
        "log_loss": shared["log_loss"],
        "auc": measures["auc"],
        **auc_interval(ranking, measures["auc"], not sums.n_dependent),
        "gini": 2 * measures["auc"] - 1,
        **measures,
        "brier": shared["brier"],
        **calibrated,
        "threshold": threshold,
        "accuracy": shared["accuracy"],
        "precision": float(precision[1]),
        "recall": float(recall[1]),
        "specificity": float(recall[0]),
        "confusion": confusion,
        "gains": pd.DataFrame(ranking.gains(n_groups), pd.RangeIndex(1, n_groups + 1, name="group")),
        "calibration_curve": pd.DataFrame(ranking.calibration_curve()),
    }


def are_independent(model: Fitted, rows: EvaluationData) -> bool:
    """Whether the rows stand for so many independent observations as their weights say, as intervals need."""
    return model.roles.keys().isdisjoint(["cluster", "groups", "survey_strata"]) and (
        "weights" not in rows.row_values or model.weight_type == "frequency"
    )


def auc_interval(ranking: Ranking, auc: float, is_valid: bool) -> dict[str, float]:
    margin = critical_value(0.95) * ranking.auc_variance() ** 0.5 if is_valid else np.nan
    return {"auc_lower": float(np.maximum(auc - margin, 0)), "auc_upper": float(np.minimum(auc + margin, 1))}


def strata_sums(strata: Array, scores: Array, labels: Array) -> Any:
    """A row for each stratum that has both classes. Ties share the credit."""
    import pandas as pd

    table = pd.DataFrame({"stratum": strata, "score": scores, "case": labels * 1.0})
    by_stratum = table.groupby("stratum").score
    is_top = table.score == by_stratum.transform("max")
    parts = {"rows": 1, "ranks": by_stratum.rank() * table.case, "tops": is_top, "top_cases": is_top * table.case}
    sums = table.assign(**parts).groupby("stratum").sum().query("0 < case < rows")
    if not len(sums):
        raise DataError("No stratum has both a row with the event and one without. Check the column in strata().")
    return sums.assign(wins=sums.ranks - sums.case * (sums.case + 1) / 2, pairs=sums.case * (sums.rows - sums.case))


def within_strata(model: Fitted, rows: EvaluationData) -> dict[str, Any]:
    assert rows.strata is not None
    sums = strata_sums(rows.strata, rows.scores, rows.labels)
    return {
        "n_rows": rows.labels.size,
        "n_strata": len(sums),
        "log_loss": -model.family.log_likelihood(rows.scores, rows.labels, rows.weights, rows.strata) / len(sums),
        "auc": float(sums.wins.sum() / sums.pairs.sum()),
        "accuracy": float((sums.top_cases / sums.tops).mean()),
    }


def squared_errors(labels: Array, shares: Array) -> Array:
    if shares.ndim == 1:
        return labels * (1 - 2 * shares) + shares**2
    return np.asarray(np.vecdot(shares, shares) - 2 * shares[np.arange(labels.size), labels] + 1)


def summed_errors(rows: EvaluationData, shares: Array, family: Family) -> tuple[float, float]:
    """The log loss and the Brier score, given the rows' probabilities."""
    labels, weights = rows.labels, rows.weights
    return -family.log_likelihood(rows.scores, labels, weights), float(weights @ squared_errors(labels, shares))


def _sums(rows: EvaluationData, model: Fitted, threshold: float, is_whole: bool) -> _Sums:
    family = model.family
    weights, labels, scores, shares = rows.weights, rows.labels, rows.scores, family.probabilities(rows.scores)
    if scores.ndim == 1:
        events, is_flagged = weights * labels, (shares > threshold).view(np.uint8)
        confusion = np.stack([np.bincount(is_flagged, own, 2) for own in (weights - events, events)])
        groups = [ScoreGroups(scores, labels, weights)]
    else:
        width = shares.shape[1]
        confusion = np.bincount(labels * width + shares.argmax(axis=1), weights, width**2).reshape(width, width)
        groups = [ScoreGroups(own, labels == index, weights) for index, own in enumerate(shares.T)]
    loss, brier = summed_errors(rows, shares, family)
    kept = tuple(own if is_whole else own.merged() for own in groups)
    return _Sums(labels.size, loss, brier, confusion, kept, rows.unscored, int(not are_independent(model, rows)))
