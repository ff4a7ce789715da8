"""Minimise one objective, or a run of them under falling penalties, each from the ones before.

Under a lasso most columns stay at zero. So Newton's method runs on a copy of the likely ones, and one pass over all
the columns then checks several solutions at once.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from .. import progress
from ..arrays import Array
from ..objective.objective import Objective
from ..source.block import Block
from . import active_set
from .column_descent import ColumnDescent
from .driver import Result
from .exact import Accuracy, NotFiniteError, converged, iterate, minimize
from .inexact import Inexact, proximal_gradient

#: Up to so many coefficients, leaving some out saves less than it costs.
_FEW = 300
#: A column joins the working set once its gradient is this share of what would move it from zero.
_LIKELY = 0.6
#: One check covers the penalties down to this share of the last one checked.
_REACH = 0.75


def follow(
    at: Callable[[float], Objective], alphas: Sequence[float], start: Array | None, accuracy: Accuracy
) -> Iterator[Result]:
    """The minimum of `at(alpha)` for each alpha. The objectives differ only in their penalties."""
    objective = at(alphas[0])
    trail = _Trail(objective.null_start() if start is None else start)
    if objective.kinks:  # An iterative step is no exact one, so it must be smaller for the same digits.
        accuracy = accuracy.suited_to(objective, 1e-4 if len(alphas) > 1 else 1e-6)
    if objective.kinks is None:
        for alpha in alphas:
            objective = at(alpha)
            result = converged(minimize(objective, accuracy, trail.guess(alpha, objective) if trail.alphas else start))
            yield trail.add(alpha, objective, result)
    elif objective.size <= _FEW or not objective.kinks.lasso.any():
        quadratic = _quadratic(objective)
        for alpha in alphas:
            objective = at(alpha)
            yield trail.add(alpha, objective, _solve(objective, quadratic, trail.guess(alpha, objective), accuracy))
    else:
        yield from _screened(at, alphas, trail, accuracy)


class _Trail:
    """The latest solutions."""

    def __init__(self, start: Array) -> None:
        self.alphas: list[float] = []
        self.thetas = [start]

    def add(self, alpha: float, objective: Objective, result: Result) -> Result:
        theta = objective.canonical(objective.kinks.snapped(result.theta) if objective.kinks else result.theta)
        self.alphas, self.thetas = [*self.alphas[-1:], alpha], [self.thetas[-1], theta]
        return result._replace(last=result.last._replace(theta=theta))

    def take(self, positions: Array) -> "_Trail":
        part = _Trail(self.thetas[-1])
        part.alphas, part.thetas = self.alphas, [theta[positions] for theta in self.thetas]
        return part

    def guess(self, alpha: float, objective: Objective) -> Array:
        """On the line through the last two, up to the first kink."""
        theta, kinks = self.thetas[-1], objective.kinks
        if len(self.alphas) < 2 or not self.alphas[0] > self.alphas[1] > alpha > self.alphas[1] / 2:
            return theta
        reach = min(np.log(self.alphas[1] / alpha) / np.log(self.alphas[0] / self.alphas[1]), 1.5)
        guess = theta + reach * (theta - self.thetas[0])
        if kinks is None:
            return guess
        return np.clip(np.where((kinks.lasso > 0) & (guess * theta <= 0), 0, guess), kinks.lower, kinks.upper)


def _quadratic(objective: Objective) -> active_set.ActiveSet | Inexact:
    source, cost = objective.source, active_set.step_cost(objective)
    if source.in_memory and source.compiled and objective.width == 1:
        is_tall = source.n_rows > 20 * objective.size and cost < 30 * objective.pass_cost
        return active_set.ActiveSet(objective) if is_tall else Inexact(objective, ColumnDescent(objective))
    if objective.size <= 3000 and cost < 100 * objective.pass_cost + 3e7:
        return active_set.ActiveSet(objective)
    return Inexact(objective, proximal_gradient)


def _solve(objective: Objective, quadratic: active_set.ActiveSet | Inexact, start: Array, accuracy: Accuracy) -> Result:
    quadratic.retarget(objective)
    return converged(iterate(objective, quadratic, start, accuracy))


def _screened(
    at: Callable[[float], Objective], alphas: Sequence[float], trail: _Trail, accuracy: Accuracy
) -> Iterator[Result]:
    whole, done = at(alphas[0]), 0
    theta = trail.thetas[-1]
    urges = _urges(whole, theta, gradients(whole, theta[:, None])[:, 0])
    # Until the working set is nearly right, exact solutions on it would be wasted.
    tol, working = 1.0, np.zeros(1, int)
    losses: list[float] = []
    while done < len(alphas):
        is_near = bool(trail.alphas) and alphas[done] > _REACH**2 * trail.alphas[-1]
        batch = [alpha for alpha in alphas[done : done + 20] if alpha >= _REACH * alphas[done]][: 20 if is_near else 1]
        tol = accuracy.tol if is_near or (urges <= 1).all() else max(min(tol / 100, 1e-3), accuracy.tol)
        needed = _working_set(whole, theta, urges, working if is_near and losses else working[:1])
        if not losses or not np.isin(np.flatnonzero(urges > 1), working).all():
            working, kept = needed, whole.coefficients_of(needed)
            part = whole.restricted(working)
            quadratic = _quadratic(part)
        local = trail.take(kept)
        results: list[Result] = []
        rough = accuracy if tol == accuracy.tol else Accuracy(tol, accuracy.max_iter)
        for alpha in batch:
            part = part.penalized_as(at(alpha), kept)
            start = theta[kept] if losses and not results else local.guess(alpha, part)
            results.append(local.add(alpha, part, _solve(part, quadratic, start, rough)))
        thetas = np.zeros((whole.size, len(batch)))
        thetas[kept] = np.transpose([result.theta for result in results])
        for alpha, result, theta, gradient in zip(batch, results, thetas.T.copy(), gradients(whole, thetas).T):
            objective = at(alpha)
            urges, losses = _urges(objective, theta, gradient), losses + result.losses
            if np.delete(urges, working).max(initial=0) > 1 + 1e-9 or tol > accuracy.tol:
                progress.report("Fitting")
                break
            yield trail.add(alpha, objective, result._replace(last=result.last._replace(theta=theta), losses=losses))
            done, tol, losses = done + 1, 1.0, []
            if alpha == batch[-1] and done < len(alphas) and alphas[done] <= _REACH**2 * alpha:
                urges = _urges(at(alphas[done]), theta, gradient)


def _urges(objective: Objective, theta: Array, gradient: Array) -> Array:
    """For each column at zero, its gradient as a share of what would move it; infinite if it has no lasso."""
    kinks = objective.kinks
    assert kinks
    pull = np.maximum(-gradient * (kinks.upper > 0), gradient * (kinks.lower < 0))
    urges = np.divide(pull, kinks.lasso, out=np.full(theta.size, np.inf), where=kinks.lasso > 0)
    return (
        np.where(objective.free & (theta == 0) & (kinks.lasso > 0), urges, 0).reshape(-1, objective.width).max(axis=1)
    )


def _working_set(objective: Objective, theta: Array, urges: Array, earlier: Array) -> Array:
    assert objective.kinks
    needed = (theta != 0) | (objective.free & (objective.kinks.lasso == 0))
    chosen = needed.reshape(-1, objective.width).any(axis=1)
    likely, room = (
        np.flatnonzero(urges > _LIKELY),
        max(3 * np.count_nonzero(chosen), min(objective.source.n_rows // 4, 2000), 50),
    )
    chosen[likely[np.argsort(-urges[likely])[:room]]] = chosen[earlier] = True
    return np.flatnonzero(chosen)


def gradients(objective: Objective, thetas: Array) -> Array:
    """The loss's gradient at each column of `thetas`, most of whose coefficients are zero."""
    by_column = thetas.reshape(objective.size // objective.width, -1)
    used = np.flatnonzero(by_column[1:].any(axis=1))
    terms = partial(_gradients, objective=objective, used=used, coefficients=by_column[np.append(0, used + 1)])
    result = objective.source.sum(terms).reshape(thetas.shape)
    if not np.isfinite(result).all():
        raise NotFiniteError
    return result


def _gradients(block: Block, objective: Objective, used: Array, coefficients: Array) -> Array:
    scores = block.select(used).scores(coefficients).reshape(block.labels.size, objective.width, -1)
    residuals = np.stack([objective.residuals(block, each)[0] for each in scores.transpose(2, 0, 1)], axis=2)
    flat = residuals.reshape(len(residuals), -1)
    return block.transposed_times(flat[:, 0].copy())[:, None] if flat.shape[1] == 1 else block.transposed_times(flat)
