"""The binomial likelihood: loss, residual and curvature from scores."""

import numpy as np

from .arrays import LEAST_CURVATURE, Array, or_empty


def probability(scores: Array) -> Array:
    """The sigmoid, accurate in both tails."""
    with np.errstate(over="ignore"):
        result = np.exp(-scores)
    result += 1
    return np.reciprocal(result, out=result)


def row_losses(scores: Array, labels: Array) -> Array:
    """Each row's log loss. `labels` are shares of events, from 0 to 1."""
    return np.subtract(scores > 0, labels, dtype=float) * scores + np.log1p(np.exp(-np.abs(scores)))


def derivatives(
    scores: Array, labels: Array, weights: Array | None, curvature: Array, compiled: bool
) -> tuple[float, Array]:
    """The summed loss and its derivatives by the scores. Fills `curvature`, and may overwrite `scores`."""
    if compiled:
        from .kernels.link import link

        return link(scores, labels, or_empty(weights), curvature), scores
    # One exponential gives p, 1 - p and their product without cancellation.
    odds = np.exp(-np.abs(scores))
    larger_share = 1 / (1 + odds)
    smaller_share = odds * larger_share
    miss = np.logical_not(np.signbit(scores)).astype(float) - labels
    residuals = miss - np.copysign(smaller_share, scores)
    np.maximum(smaller_share * larger_share, LEAST_CURVATURE * np.abs(residuals), out=curvature)
    if weights is None:
        return float(miss @ scores + np.log1p(odds).sum()), residuals
    curvature *= weights
    return float(weights @ (miss * scores + np.log1p(odds))), residuals * weights
