"""Minimise one objective, or a run of them under falling penalties, each from the ones before.

Under a lasso most columns stay at zero. So Newton's method runs on a copy of the likely ones, and one pass over all
the columns then checks several solutions at once.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..arrays import Array
from ..objective.objective import Objective
from . import active_set
from .column_descent import ColumnDescent
from .driver import Iterate
from .exact import Accuracy, converged, iterate, minimize
from .inexact import Inexact
from .proximal_gradient import ProximalGradient
from .screening import gradients, urges, working_set

#: Up to so many coefficients, leaving some out saves less than it costs.
_FEW = 300
#: One check covers the penalties down to this share of the last one checked.
_REACH = 0.4


def follow(
    at: Callable[[float], Objective], alphas: Sequence[float], start: Array | None, accuracy: Accuracy
) -> Iterator[Iterate]:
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

    def add(self, alpha: float, objective: Objective, result: Iterate) -> Iterate:
        theta = objective.canonical(objective.kinks.snapped(result.theta) if objective.kinks else result.theta)
        self.alphas, self.thetas = [*self.alphas[-2:], alpha], [*self.thetas[-2:], theta]
        return result._replace(theta=theta)

    def take(self, positions: Array) -> "_Trail":
        part = _Trail(self.thetas[-1])
        part.alphas, part.thetas = self.alphas, [theta[positions] for theta in self.thetas]
        return part

    def guess(self, alpha: float, objective: Objective) -> Array:
        """On the curve through the last ones, up to the first kink."""
        theta, kinks = self.thetas[-1], objective.kinks
        if len(self.alphas) < 3 or not self.alphas[0] > self.alphas[1] > self.alphas[2] > alpha > self.alphas[2] / 2:
            return theta
        first, second, third, here = np.log([*self.alphas, alpha])
        if third - here > 1.5 * (second - third):
            return theta
        slope = (theta - self.thetas[1]) / (third - second)
        bend = (slope - (self.thetas[1] - self.thetas[0]) / (second - first)) / (third - first)
        # A coefficient that has met a kink puts a corner in every curve.
        is_smooth = kinks is None or np.array_equal(kinks.resting(theta), kinks.resting(self.thetas[0]))
        guess = theta + (here - third) * (slope + is_smooth * bend * (here - second))
        if kinks is None:
            return guess
        return np.clip(np.where((kinks.lasso > 0) & (guess * theta <= 0), 0, guess), kinks.lower, kinks.upper)


def _quadratic(objective: Objective) -> active_set.ActiveSet | Inexact:
    source, cost = objective.source, active_set.step_cost(objective)
    if source.in_memory and source.compiled and objective.family.has_row_weights:
        is_tall = source.n_rows > 20 * objective.size and cost < 30 * objective.pass_cost
        return active_set.ActiveSet(objective) if is_tall else Inexact(objective, ColumnDescent(objective))
    if objective.size <= 3000 and cost < 100 * objective.pass_cost + 3e7:
        return active_set.ActiveSet(objective)
    return Inexact(objective, ProximalGradient(objective))


def _solve(
    objective: Objective, quadratic: active_set.ActiveSet | Inexact, start: Array, accuracy: Accuracy
) -> Iterate:
    quadratic.retarget(objective)
    return converged(iterate(objective, quadratic, start, accuracy))


def _screened(
    at: Callable[[float], Objective], alphas: Sequence[float], trail: _Trail, accuracy: Accuracy
) -> Iterator[Iterate]:
    whole, theta, working = at(alphas[0]), trail.thetas[-1], np.zeros(1, int)
    gradient = gradients(whole, theta[None])[0]
    #: How the gradient, as a share of alpha, changes with the logarithm of alpha.
    trend, last_alpha, done, tol = 0 * gradient, 0.0, 0, 1.0
    losses: list[float] = []
    while done < len(alphas):
        alpha, is_near = alphas[done], bool(trail.alphas) and alphas[done] > _REACH * trail.alphas[-1]
        batch = [later for later in alphas[done : done + 25] if later >= _REACH * alpha][: None if is_near else 1]
        expected = urges(at(last_alpha if is_near else alpha), theta, gradient)
        is_complete = np.delete(expected, working).max(initial=0) <= 1
        if is_near:
            ahead = gradient + 0.7 * trend * last_alpha * np.log(batch[-1] / last_alpha)
            expected = np.maximum(expected, urges(at(last_alpha), theta, ahead))
        # Until the working set is nearly right, exact solutions on it would be wasted.
        tol = accuracy.tol if is_near or is_complete else max(min(tol / 100, 1e-3), accuracy.tol)
        if not (losses and is_complete):
            working = working_set(whole, theta, expected, working if losses and tol == accuracy.tol else working[:1])
            kept, part = whole.layout.coefficients_of(working), whole.restricted(working)
            quadratic = _quadratic(part)
        local, rough = trail.take(kept), accuracy if tol == accuracy.tol else Accuracy(tol, accuracy.max_iter)
        thetas, results = np.zeros((len(batch), whole.size)), list[Iterate]()
        for each, own in zip(batch, thetas):
            part = part.penalized_as(at(each), kept)
            start = theta[kept] if losses and not results else local.guess(each, part)
            results.append(local.add(each, part, _solve(part, quadratic, start, rough)))
            own[kept] = results[-1].theta
        for each, result, theta, found in zip(batch, results, thetas, gradients(whole, thetas)):
            if last_alpha > each:
                trend = (found / each - gradient / last_alpha) / np.log(each / last_alpha)
            objective, gradient, last_alpha, losses = at(each), found, each, [*losses, *result.losses]
            if rough is not accuracy or np.delete(urges(objective, theta, gradient), working).max(initial=0) > 1 + 1e-9:
                break
            yield trail.add(each, objective, result._replace(theta=theta, losses=losses))
            done, tol, losses = done + 1, 1.0, []
