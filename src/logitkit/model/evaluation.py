"""A model's performance on rows with a known target."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import OptionError, counted, warn
from ..inference.metrics import Ranking, calibration
from ..likelihood import class_probabilities, probability, row_losses
from ..threads import Workers
from .fitted import Fitted
from .labelled import labelled_rows


def evaluate(
    model: Fitted, data: Any, y: Any, threshold: float, n_groups: int, given: dict[str, Any]
) -> dict[str, Any]:
    import pandas as pd

    if not 0 <= threshold <= 1 or n_groups < 1:
        raise OptionError(
            f"threshold must lie between 0 and 1, and groups be 1 or more, not {threshold!r} and {n_groups!r}."
        )
    rows = labelled_rows(model, data, y, **given)
    if rows.problems:
        left_out = np.unique(np.concatenate([problem.rows for problem in rows.problems])).size
        causes = "; ".join(problem.describe() for problem in rows.problems[:8])
        warn(f"{left_out:,} of {counted(rows.n_given, 'row')} could not be evaluated: {causes}.")
    weights, labels, scores = rows.weights, rows.labels, rows.scores
    if model.outcome.multinomial:
        return _evaluate_classes(model.classes, scores, labels, weights)
    if labels.max() == 0 or labels.min() == 1:
        warn(f"{'Every' if labels[0] else 'No'} row has the event, so ranking and calibration cannot be measured.")
    fitted, shares = probability(scores), weights / weights.sum()
    ranking = Ranking.of(scores, fitted, labels, weights)
    with Workers() as workers, np.errstate(invalid="ignore", over="ignore"):
        calibrated = calibration(scores, labels, weights, workers)
    by_class = np.stack([weights * (1 - labels), weights * labels])
    confusion = by_class @ np.column_stack([fitted <= threshold, fitted > threshold])
    (true_others, false_events), (missed, caught) = confusion
    with np.errstate(invalid="ignore"):
        at_threshold = {
            "accuracy": (true_others + caught) / confusion.sum(),
            "precision": caught / (caught + false_events),
            "recall": caught / (caught + missed),
            "specificity": true_others / (true_others + false_events),
        }
    classes = model.outcome.values if model.outcome.event is None else [model.outcome.other, model.outcome.event]
    return {
        "n_rows": labels.size,
        "event_rate": float(shares @ labels),
        "log_loss": float(shares @ row_losses(scores, labels)),
        **ranking.measures(),
        "brier": float(shares @ (labels * (1 - fitted) ** 2 + (1 - labels) * fitted**2)),
        **calibrated,
        "threshold": threshold,
        **{name: float(value) for name, value in at_threshold.items()},
        "confusion": pd.DataFrame(confusion, pd.Index(classes, name="actual"), pd.Index(classes, name="predicted")),
        "gains": pd.DataFrame(ranking.gains(n_groups), pd.RangeIndex(1, n_groups + 1, name="group")),
    }


def _evaluate_classes(classes: list[Any], scores: Array, labels: Array, weights: Array) -> dict[str, Any]:
    import pandas as pd

    fitted, shares, width = class_probabilities(scores), weights / weights.sum(), len(classes)
    confusion = np.bincount(labels * width + scores.argmax(axis=1), weights, width**2).reshape(width, width)
    auc = [Ranking.of(own, own, labels == index, weights).measures()["auc"] for index, own in enumerate(fitted.T)]
    with np.errstate(invalid="ignore"):
        precision, recall = (confusion.diagonal() / confusion.sum(axis=axis) for axis in (0, 1))
    by_class = pd.DataFrame(
        {"rows": confusion.sum(axis=1), "precision": precision, "recall": recall, "auc": auc},
        pd.Index(classes, name="class"),
    )
    own = fitted[np.arange(labels.size), labels]
    return {
        "n_rows": labels.size,
        "log_loss": float(shares @ row_losses(scores, labels)),
        "auc": float(by_class.auc.mean()),
        "brier": float(shares @ (np.vecdot(fitted, fitted) - 2 * own + 1)),
        "accuracy": float(confusion.trace() / confusion.sum()),
        "confusion": pd.DataFrame(confusion, pd.Index(classes, name="actual"), pd.Index(classes, name="predicted")),
        "by_class": by_class,
    }
