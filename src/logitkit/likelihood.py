"""The two likelihoods, from scores: binomial for one score a row, and multinomial for one for each class."""

import numpy as np

from .arrays import LARGEST_SCORE, LEAST_CURVATURE, Array, or_empty

_LEAST_ODDS = np.exp(-LARGEST_SCORE)


def probability(scores: Array) -> Array:
    """The sigmoid, accurate in both tails."""
    result = np.negative(scores)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def class_probabilities(scores: Array) -> Array:
    """The softmax of each row."""
    shares = np.array(scores.T, order="C")
    with np.errstate(invalid="ignore"):
        np.exp(np.subtract(shares, shares.max(axis=0), out=shares), out=shares)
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
    odds[odds < _LEAST_ODDS] = 0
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
    is_own = labels == np.arange(len(residuals))[:, None]
    np.add(residuals, is_own * np.maximum(own, LEAST_CURVATURE), out=shares.T)
    residuals -= is_own * residuals.sum(axis=0)
    if weights is None:
        return float(losses.sum()), residuals.T
    return float(weights @ losses), (residuals * weights).T


def _class_terms(scores: Array, labels: Array) -> tuple[Array, Array, Array]:
    """The losses, the other classes' probabilities, and the own one's. Kept apart, 1 - p has no cancellation.

    Classes run down the first axis, since NumPy is slow to add along a short last one.
    """
    by_class = np.ascontiguousarray(scores.T)
    shares, cells = by_class - by_class.max(axis=0), labels * np.intp(labels.size) + np.arange(labels.size)
    own_score = shares.take(cells)
    own = np.exp(shares, out=shares).take(cells)
    shares.put(cells, 0)
    shares[shares < _LEAST_ODDS] = 0
    others = shares.sum(axis=0)
    scale = 1 / (own + others)
    shares *= scale
    return np.log1p(others + (own - 1)) - own_score, shares, own * scale


def against_own_class(scores: Array, labels: Array) -> Array:
    """Each row's score for every class, less that for its own."""
    return np.asarray(scores - scores[np.arange(len(scores)), labels, None])
