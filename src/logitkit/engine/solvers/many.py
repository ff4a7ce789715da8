"""Solve many small binomial problems side by side. One whose minimum is not proved is left to the general route."""

from itertools import pairwise

import numpy as np

from logitkit import progress
from logitkit.arrays import EMPTY, Array
from logitkit.engine.kernels.link import plain_terms
from logitkit.engine.kernels.many import Batch, Minima, Near, minimize_each
from logitkit.engine.kernels.small import MOST_INFLATION
from logitkit.threads import Workers

from .driver import LEAST_TOL, Accuracy

#: Each thread holds a dense copy of one problem. Larger ones are better spread over the threads one at a time.
MOST_CELLS, MOST_COLUMNS = 1 << 23, 150
#: A thread takes about so many cells at a time.
CHUNK_CELLS = 1 << 20
COLD = Near(EMPTY, EMPTY, np.empty((0, 0)))
_MOST_STEPS = 30


def near(batch: Batch, eta: Array, n_known: int = 0) -> Near:
    """A start at these linear predictors, offset included. The first `n_known` columns are centred."""
    _, residuals, curvature = plain_terms(eta, batch.labels)
    response = curvature * (eta - batch.offset if batch.offset.size else eta) - residuals
    if not n_known:
        return Near(curvature, response, COLD.gram)
    known, sides = batch.columns[:n_known], np.stack([curvature, response]) * batch.weights.prod(axis=0)
    gram, rooted = np.empty((n_known + 2, n_known + 1)), known * np.sqrt(sides[0])
    gram[[0, -1], 0], gram[[0, -1], 1:] = sides.sum(axis=1), sides @ known.T
    gram[1:-1, 0], gram[1:-1, 1:] = gram[0, 1:], rooted @ rooted.T
    return Near(curvature, response, gram)


def minimize_many(
    batch: Batch, accuracy: Accuracy, workers: Workers, start: Near = COLD, with_errors: bool = False
) -> Minima:
    """Problems of like size should lie together, and each one's columns should rise."""
    (count, width), sizes = batch.chosen.shape, np.diff(batch.spans).ravel()
    shapes = (width + 1,), (width,), (width + 1, width + 1), (min(accuracy.max_iter, _MOST_STEPS),), (2,)
    out = Minima(*(np.zeros((count * (with_errors or len(shape) == 1), *shape)) for shape in shapes))
    tol, polish = max(accuracy.tol, LEAST_TOL), max(min(accuracy.tol, accuracy.polish), LEAST_TOL)

    def solve(span: tuple[int, int]) -> int:
        own = slice(*span)
        weights = batch.weights[own] if len(batch.weights) > 1 else batch.weights
        part = batch._replace(weights=weights, chosen=batch.chosen[own], spans=batch.spans[own])
        found = Minima(*(array[own] for array in out))
        if call := minimize_each.ready(part, start, tol, polish, found):
            call()
        else:
            with np.errstate(all="ignore"):
                _newton(part, start, polish, found)
        return span[1]

    cells = np.cumsum(sizes) * (width + 1)
    edges = np.flatnonzero(np.diff(cells // CHUNK_CELLS) | np.diff(np.frexp(sizes)[1])) + 1
    spans = list(pairwise([0, *edges.tolist(), count])) if count else []
    for n_done in workers.stream(solve, spans) if spans[1:] else map(solve, spans):
        if batch.rows.size:  # Problems on all the rows are a small piece of some job, which reports for itself.
            progress.advance(n_done / count)
    return out


def _newton(batch: Batch, start: Near, tol: float, out: Minima) -> None:
    """As the kernel, by undamped Newton steps on all the problems at once. Shorter ones get weightless rows."""
    (count, width), n_rows = batch.chosen.shape, np.diff(batch.spans).ravel()
    X, shape = np.ones((count, width + 1, n_rows.max())), (count, n_rows.max())
    weights, labels, offset = batch.weights if batch.weights.size else np.ones((1, 1)), batch.labels, batch.offset
    if batch.rows.size:
        places = batch.spans[:, :1] + np.arange(shape[1])
        rows = batch.rows[np.minimum(places, batch.spans[:, 1:] - 1)].astype(np.intp)
        for line, chosen in enumerate(batch.chosen.T, 1):
            X[:, line] = batch.columns.ravel().take(rows + chosen[:, None] * labels.size)
        weights = (places < batch.spans[:, 1:]) * (weights[0, rows] if batch.weights.size else 1.0)
        labels, offset = labels[rows], offset[rows] if offset.size else offset
    else:
        X[:, 1:] = batch.columns[batch.chosen]
    weights, labels = np.broadcast_to(weights, shape), np.broadcast_to(labels, shape)
    offset = np.broadcast_to(offset if offset.size else 0.0, shape)
    total, events = weights.sum(axis=1), np.vecdot(weights, labels)
    out.totals[:], out.center[:] = np.transpose([total - events, events]), _times(X[:, 1:], weights) / total[:, None]
    X[:, 1:] -= out.center[..., None]
    if start.curvature.size:
        out.theta[:] = _times(_inverse(X, weights * start.curvature), _times(X, weights * start.response))
    else:
        out.theta[:, 0] = np.log(events / (total - events)) - np.vecdot(weights, offset) / total
    eta, active, is_proved = _times(X.mT, out.theta) + offset, np.arange(count), np.zeros(count, bool)
    goal, is_open = np.minimum(tol, 1e-10 / n_rows if out.covariance.size else np.ones(count)), ~is_proved
    for iteration in range(out.losses.shape[1]):
        losses, residuals, curvature = plain_terms(eta, labels)
        loss, gradient, inverse = (
            np.vecdot(losses, weights),
            _times(X, residuals * weights),
            _inverse(X, curvature * weights),
        )
        step = -_times(inverse, gradient)
        moves, promised = _times(X.mT, step), -np.vecdot(gradient, step) / 2
        out.theta[active[is_open]] += step[is_open]
        out.losses[active[is_open], iteration] = (loss - promised)[is_open]
        if iteration:
            out.losses[active[is_open], iteration - 1] = loss[is_open]
        # As in `Objective.certify`, a step that hardly changes any row's curvature proves that a minimum is near.
        ended = np.flatnonzero(is_open & (promised <= goal[active] * loss))
        ended = ended[~((np.abs(moves[ended]) > 0.1) & (weights[ended] > 0)).any(axis=1)]
        is_proved[active[ended]], is_open[ended] = True, False
        if out.covariance.size:
            out.covariance[active[ended]] = inverse[ended]
        eta += moves
        if not (is_open := is_open & np.isfinite(promised)).any():
            break
        if is_open.mean() < 0.6:
            X, eta, labels, weights, active, is_open = (
                own[is_open] for own in (X, eta, labels, weights, active, is_open)
            )
    out.losses[~is_proved] = 0


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _inverse(X: Array, curvature: Array) -> Array:
    """Of each Hessian, or NaN where that is inexact."""
    hessians = (X * curvature[:, None]) @ X.mT
    diagonals = hessians.diagonal(axis1=1, axis2=2)
    scales = diagonals[:, None] ** -0.5 * diagonals[..., None] ** -0.5
    # A singular matrix must not stop the others. The shift nearly always sees to that.
    scaled = np.nan_to_num(hessians * scales, posinf=0, neginf=0) + 1e-15 * (identity := np.eye(X.shape[1]))
    try:
        inverses = np.linalg.inv(scaled)
    except np.linalg.LinAlgError:
        inverses = np.linalg.inv(np.where(np.linalg.slogdet(scaled).sign[:, None, None], scaled, -identity))
    inflation = inverses.diagonal(axis1=1, axis2=2)
    is_exact = ((inflation > 0) & (inflation < MOST_INFLATION) & (diagonals > 1e-280) & (diagonals < 1e280)).all(axis=1)
    return np.where(is_exact[:, None, None], inverses * scales, np.nan)
