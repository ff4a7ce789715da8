"""The two likelihoods, from scores: binomial for one score a row, and multinomial for one for each class."""

import numpy as np

from .arrays import LEAST_CURVATURE, Array, or_empty


def probability(scores: Array) -> Array:
    """The sigmoid, accurate in both tails."""
    result = np.negative(scores)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def class_probabilities(scores: Array) -> Array:
    """The softmax of each row."""
    with np.errstate(invalid="ignore"):
        shares = np.exp(np.subtract(scores.T, scores.max(axis=1), order="C"))
    shares /= shares.sum(axis=0)
    return shares.T


def fitted(scores: Array) -> Array:
    return probability(scores) if scores.ndim == 1 else class_probabilities(scores)


def row_losses(scores: Array, labels: Array) -> Array:
    """Each row's log loss. `labels` are shares of events, from 0 to 1, or else the numbers of classes."""
    if scores.ndim == 2:
        return _class_terms(scores, labels)[0]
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


def class_derivatives(
    scores: Array, labels: Array, weights: Array | None, shares: Array, compiled: bool
) -> tuple[float, Array]:
    """As `derivatives`, for several classes. The curvature follows from the probabilities, which fill `shares`."""
    if compiled:
        from .kernels.link import class_link

        scores = np.ascontiguousarray(scores)
        return class_link(scores, labels, or_empty(weights), shares), scores
    losses, residuals, own = _class_terms(scores, labels)
    cells = np.arange(labels.size), labels
    shares[:] = residuals
    shares[cells], residuals[cells] = np.maximum(own, LEAST_CURVATURE), -residuals.sum(axis=1)
    if weights is None:
        return float(losses.sum()), residuals
    return float(weights @ losses), residuals * weights[:, None]


def _class_terms(scores: Array, labels: Array) -> tuple[Array, Array, Array]:
    """The losses, the other classes' probabilities, and the own one's. Kept apart, 1 - p has no cancellation."""
    cells, below_top = (np.arange(labels.size), labels), scores.max(axis=1, keepdims=True) - scores
    shares = np.exp(-below_top)
    own, shares[cells] = shares[cells], 0
    others = shares.sum(axis=1)
    total = own + others
    return below_top[cells] + np.log1p(others + (own - 1)), shares / total[:, None], own / total
