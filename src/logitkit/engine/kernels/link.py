"""The loss, residual and curvature, in loops that vectorise."""

import math
from typing import Any

import numpy as np
from numpy import uint64

from logitkit.arrays import LARGEST_SCORE, LEAST_CURVATURE, LEAST_ODDS, Array, namespace_of

from .kernel import helper, kernel, summing_helper

# Numba's exp and log1p are scalar calls, so these two are polynomials, exact to rounding on their ranges.
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(16)])
_ATANH_SERIES = np.array([2 / (2 * power + 1) for power in range(16)])
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TILE = 512
#: Up to this linear predictor, neither the odds nor the curvature need a floor.
_NEAR = 25.0


@helper
def _cubic(series: Array, first: int, x: float) -> float:
    return (series[first] + series[first + 1] * x) + (series[first + 2] + series[first + 3] * x) * (x * x)


@helper
def _polynomial(series: Array, x: float) -> float:
    """Sixteen terms, written out: a loop here would keep the loop over rows from vectorising."""
    fourth = (x * x) * (x * x)
    upper = _cubic(series, 8, x) + _cubic(series, 12, x) * fourth
    return _cubic(series, 0, x) + (_cubic(series, 4, x) + upper * fourth) * fourth


@helper
def exp_of_minus(value: float) -> float:
    reduced = min(value, LARGEST_SCORE)
    power_of_two = np.floor(0.5 - reduced * (1 / math.log(2)))
    remainder = -reduced - power_of_two * _LOG2_HIGH - power_of_two * _LOG2_LOW
    scaled = _polynomial(_EXP_SERIES, remainder) * np.int64((np.int64(power_of_two) + 1023) << 52).view(np.float64)
    return scaled if value < LARGEST_SCORE else 0.0


@helper
def _log1p(value: float) -> float:
    """For 0 or more. What is left of 1 + value without its power of two lies between 1 and 2."""
    power = (np.float64(1 + value).view(np.int64) >> 52) - 1023
    rest = (1 + value) * np.int64((1023 - power) << 52).view(np.float64) - 1 if power else value
    ratio = rest / (2 + rest)
    return power * math.log(2) + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@helper
def row_terms(eta: float, label: float) -> tuple[float, float, float]:
    """One row's loss, residual and curvature, without cancellation at any linear predictor."""
    odds = exp_of_minus(abs(eta))
    shared_reciprocal = 1 / ((1 + odds) * (2 + odds))
    larger_share = (2 + odds) * shared_reciprocal
    smaller_share = odds * larger_share
    ratio = odds * (1 + odds) * shared_reciprocal  # log(1 + odds) = 2 atanh(odds / (2 + odds))
    series = _polynomial(_ATANH_SERIES, ratio * ratio)
    miss = 1.0 - label if eta > 0 else 0.0 - label
    residual = miss - smaller_share if eta > 0 else miss + smaller_share
    return miss * eta + ratio * series, residual, max(smaller_share * larger_share, LEAST_CURVATURE * abs(residual))


def plain_terms(eta: Any, labels: Any) -> tuple[Any, Any, Any]:
    """As `row_terms`, for whole arrays on any device. One exponential gives p and 1 - p without cancellation."""
    xp = namespace_of(eta)
    sizes = abs(eta)
    is_far = bool(eta.size) and not float(xp.max(sizes)) < _NEAR
    odds = xp.exp(-sizes)
    if is_far:
        odds[odds < LEAST_ODDS] = 0.0
    larger_share = 1 / (1 + odds)
    smaller_share = odds * larger_share
    residuals = xp.astype(~xp.signbit(eta), xp.float64)
    residuals -= xp.astype(labels, xp.float64, copy=False)
    losses = xp.log1p(odds)
    losses += residuals * eta
    residuals -= xp.copysign(smaller_share, eta)
    curvature = smaller_share
    curvature *= larger_share
    if is_far:
        curvature = xp.maximum(curvature, LEAST_CURVATURE * abs(residuals))
    return losses, residuals, curvature


@summing_helper
def _add_up(values: Array, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += values[index]
    return total


@helper
def link_tile(
    etas: Array, labels: Array, weights: Array, start: int, count: int, losses: Array, curvature: Array
) -> tuple[float, float]:
    """Turn `count` linear predictors into residuals in place; return the sums of the losses and of the residuals.

    `labels`, `weights` (empty for none) and `curvature` are indexed from `start`. `losses` is scratch space.
    """
    labels, curvature = labels[start : start + count], curvature[start : start + count]
    for row in range(count):
        losses[row], etas[row], curvature[row] = row_terms(etas[row], np.float64(labels[row]))
    if weights.size:
        weights = weights[start : start + count]
        for row in range(count):
            losses[row] *= weights[row]
            etas[row] *= weights[row]
            curvature[row] *= weights[row]
    return _add_up(losses, count), _add_up(etas, count)


@kernel(gain=15)
def link(etas: Array, labels: Array, weights: Array, curvature: Array) -> float:
    """Turn linear predictors into residuals in place, fill `curvature`, and return the summed loss."""
    losses = np.empty(_TILE)
    loss = 0.0
    for start in range(0, etas.size, _TILE):
        count = min(_TILE, etas.size - start)
        loss += link_tile(etas[start:], labels, weights, start, count, losses, curvature)[0]
    return loss


@kernel(gain=5)
def links(etas: Array, labels: Array, weights: Array, losses: Array) -> None:
    """As `link` for each line of `etas`, whose losses it adds to."""
    curvature = np.empty(labels.size)
    for line in range(len(etas)):
        losses[line] += link(etas[line], labels, weights, curvature)


@kernel(gain=8)
def class_link(etas: Array, labels: Array, weights: Array, shares: Array) -> float:
    """Turn `etas`, rows by classes, into residuals, fill `shares` with probabilities, and return the loss."""
    n_rows, n_classes = etas.shape
    for row in range(n_rows):
        top = etas[row, 0]
        for column in range(1, n_classes):
            top = max(top, etas[row, column])
        for column in range(n_classes):
            etas[row, column] = top - etas[row, column]
    flat_scores, flat_shares = etas.reshape(-1), shares.reshape(-1)
    for cell in range(flat_scores.size):
        flat_shares[cell] = exp_of_minus(flat_scores[cell])
    loss, excess = 0.0, np.empty(n_rows)
    for row in range(n_rows):
        label, weight = uint64(labels[row]), weights[row] if weights.size else 1.0
        own, others = shares[row, label], 0.0
        shares[row, label] = 0
        for column in range(n_classes):
            others += shares[row, column]
        loss, excess[row] = loss + weight * etas[row, label], max(others + (own - 1), 0.0)
        scale = 1 / (own + others)
        for column in range(n_classes):
            shares[row, column] *= scale
            etas[row, column] = weight * shares[row, column]
        shares[row, label], etas[row, label] = max(own * scale, LEAST_CURVATURE), -weight * others * scale
    for row in range(n_rows):
        excess[row] = _log1p(excess[row])
    for row in range(weights.size):
        excess[row] *= weights[row]
    return loss + _add_up(excess, n_rows)
