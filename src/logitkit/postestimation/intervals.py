"""Confidence limits for predicted probabilities."""

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import probability
from logitkit.model import wald
from logitkit.model.estimability import aliased_probe, is_moved, separating_probe
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import Scores, linear_scores


def with_limits(model: Fitted, scored: Scores, level: float) -> dict[str, Array]:
    """The probability of each score, and its confidence limits, which only an estimable score has."""
    model.family.require("predict_interval")
    model.require_unabsorbed("predict_interval")
    root, diagonal = model.covariance_root()
    scores, columns = scored.values, scored.columns
    places = 1 + (np.arange(len(root) - 1) if columns.positions is None else columns.positions)
    split = 0 if columns.dense is None else columns.dense.shape[1]
    variances, step = np.zeros(scores.size), max((1 << 20) // max(root.shape[1], 1), 1)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, scores.size, step):
            rows, moves = slice(start, start + step), root[0]
            for part, own in ((columns.dense, places[:split]), (columns.sparse, places[split:])):
                if part is not None:
                    values = part[rows].astype(float)
                    moves = moves + values @ root[own]
                    squares = values**2 if isinstance(values, np.ndarray) else values.power(2)
                    variances[rows] += squares @ diagonal[own]
            variances[rows] += np.vecdot(moves, moves)
    for probe in (aliased_probe(model), separating_probe(model)):
        if probe is not None:
            variances[is_moved(linear_scores(columns, probe))] = np.nan
    limits = wald.interval(scores, np.sqrt(variances), level, model.design_df)
    return {name: probability(values) for name, values in ({"probability": scores} | limits).items()}
