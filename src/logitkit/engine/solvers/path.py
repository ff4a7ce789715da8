"""Minimise one objective, or a run of them under falling penalties, each from the ones before.

At a lasso's optimum, the Karush-Kuhn-Tucker (KKT) conditions say that each coefficient at zero has |gradient| <= lasso.
Its KKT ratio is the quotient of the two. Most columns stay at zero, so `_screened` repeats four steps:

1. Screen. Extrapolate the gradient to the next alphas, and take the columns whose ratio comes near 1 as the working
   set. This is the sequential strong rule (Tibshirani and others 2012), with a measured slope in place of a bound.
2. Solve for a batch of alphas on a copy of those columns, each from a guess along the path so far.
3. Check the KKT conditions of all the columns, in one pass for the whole batch.
4. Yield the solutions up to the first that fails, and go on from there with the columns that broke them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block

from . import active_set, column_descent
from .driver import Accuracy, Iterate, Status
from .minimize import NotFiniteError, converged, iterate, minimize
from .proximal_newton import InexactProximalNewton, ProximalGradient
from .together import Together

#: Up to so many coefficients, leaving some out saves less than it costs.
_FEW = 300
#: One check covers the penalties down to this share of the last one checked.
_REACH = 0.4
#: On tall data, up to so many penalties share each pass.
_BATCH = 11


def follow(
    at: Callable[[float], Objective], alphas: Sequence[float], start: Array | None, accuracy: Accuracy
) -> Iterator[Iterate]:
    """The minimum of `at(alpha)` for each alpha. The objectives differ only in their penalties."""
    objective = at(alphas[0])
    trail = _Trail(objective.null_start() if start is None else start)
    if objective.nonsmooth:  # An iterative step is no exact one, so it must be smaller for the same digits.
        accuracy = accuracy.polished(objective.source.pass_is_cheap, 1e-4 if len(alphas) > 1 else 1e-6)
    if objective.nonsmooth is None:
        for alpha in alphas:
            objective = at(alpha)
            result = minimize(objective, accuracy, trail.guess(alpha, objective) if trail.alphas else start)
            yield trail.add(alpha, objective, converged(result, accuracy))
    elif objective.size <= _FEW or not objective.nonsmooth.lasso.any():
        quadratic = _quadratic(objective)
        is_tall = isinstance(quadratic, active_set.ActiveSet) and not objective.source.pass_is_cheap
        in_batches = is_tall and objective.family.has_row_weights and len(alphas) > _BATCH
        found = _in_batches(at, alphas, trail, accuracy) if in_batches else repeat(None)
        for alpha, known in zip(alphas, found):
            objective = at(alpha)
            result = known or _solve(objective, quadratic, trail.guess(alpha, objective), accuracy)
            yield trail.add(alpha, objective, result)
    else:
        yield from _screened(at, alphas, trail, accuracy)


class _Trail:
    """The latest solutions."""

    def __init__(self, start: Array) -> None:
        self.alphas: list[float] = []
        self.thetas = [start]

    def add(self, alpha: float, objective: Objective, result: Iterate) -> Iterate:
        theta = objective.canonical(objective.nonsmooth.snapped(result.theta) if objective.nonsmooth else result.theta)
        self.alphas, self.thetas = [*self.alphas[-2:], alpha], [*self.thetas[-2:], theta]
        return result._replace(theta=theta)

    def take(self, positions: Array) -> _Trail:
        part = _Trail(self.thetas[-1])
        part.alphas, part.thetas = self.alphas, [theta[positions] for theta in self.thetas]
        return part

    def guess(self, alpha: float, objective: Objective) -> Array:
        """On the curve through the last ones, up to the first kink."""
        theta, nonsmooth = self.thetas[-1], objective.nonsmooth
        if len(self.alphas) < 3 or not self.alphas[0] > self.alphas[1] > self.alphas[2] > alpha > self.alphas[2] / 2:
            return theta
        first, second, third, here = np.log([*self.alphas, alpha])
        if third - here > 1.5 * (second - third):
            return theta
        slope = (theta - self.thetas[1]) / (third - second)
        bend = (slope - (self.thetas[1] - self.thetas[0]) / (second - first)) / (third - first)
        # A coefficient that has met a kink puts a corner in every curve.
        is_smooth = nonsmooth is None or np.array_equal(nonsmooth.resting(theta), nonsmooth.resting(self.thetas[0]))
        guess = theta + (here - third) * (slope + is_smooth * bend * (here - second))
        if nonsmooth is None:
            return guess
        return np.clip(
            np.where((nonsmooth.lasso > 0) & (guess * theta <= 0), 0, guess), nonsmooth.lower, nonsmooth.upper
        )


def _quadratic(objective: Objective) -> active_set.ActiveSet | InexactProximalNewton:
    source, cost = objective.source, active_set.step_cost(objective)
    may_factorise = objective.size <= 3000 and cost < 100 * objective.pass_cost + 3e7
    if source.in_memory and source.is_large and objective.family.has_row_weights:
        if source.n_rows > 20 * objective.size and cost < 30 * objective.pass_cost:
            return active_set.ActiveSet(objective)
        # Only a wide problem is worth waiting for the compiler.
        if column_descent.is_at_hand() or (source.n_rows < 2 * objective.size and not may_factorise):
            return InexactProximalNewton(objective, column_descent.ColumnDescent(objective))
    if may_factorise:
        return active_set.ActiveSet(objective)
    return InexactProximalNewton(objective, ProximalGradient(objective))


def _solve(
    objective: Objective, quadratic: active_set.ActiveSet | InexactProximalNewton, start: Array, accuracy: Accuracy
) -> Iterate:
    quadratic.retarget(objective)
    return converged(iterate(objective, quadratic, start, accuracy), accuracy)


def _in_batches(
    at: Callable[[float], Objective], alphas: Sequence[float], trail: _Trail, accuracy: Accuracy
) -> Iterator[Iterate | None]:
    """`None` for an alpha that must be solved alone, as the first is. The caller adds each to the trail."""
    yield None
    together, done = Together(at(alphas[0]), trail.thetas[-1], accuracy), 1
    while done < len(alphas):
        batch = [own for own in alphas[done : done + _BATCH] if own >= _REACH * alphas[done]]
        results, done = together.solve([*map(at, batch)]), done + len(batch)
        yield from results
        if not results[-1]:
            together = Together(at(batch[-1]), trail.thetas[-1], accuracy)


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
        expected = kkt_ratios(at(last_alpha if is_near else alpha), theta, gradient)
        is_complete = np.delete(expected, working).max(initial=0) <= 1
        if is_near:
            ahead = gradient + 0.7 * trend * last_alpha * np.log(batch[-1] / last_alpha)
            expected = np.maximum(expected, kkt_ratios(at(last_alpha), theta, ahead))
        # Until the working set is nearly right, exact solutions on it would be wasted.
        tol = accuracy.tol if is_near or is_complete else max(min(tol / 100, 1e-3), accuracy.tol)
        if not (losses and is_complete):
            working = working_set(whole, theta, expected, working if losses and tol == accuracy.tol else working[:1])
            kept, part = whole.layout.coefficients_of(working), whole.restricted(working)
            quadratic = _quadratic(part)
        local, is_loose = trail.take(kept), tol != accuracy.tol
        loose = accuracy._replace(tol=tol, polish=np.inf) if is_loose else accuracy
        if accuracy.may_stop:  # The rounds of one alpha share its iterations.
            loose = loose._replace(max_iter=accuracy.max_iter - len(losses))
        thetas, results = np.zeros((len(batch), whole.size)), list[Iterate]()
        for each, own in zip(batch, thetas):
            part = part.penalized_as(at(each), kept)
            start = theta[kept] if losses and not results else local.guess(each, part)
            results.append(local.add(each, part, _solve(part, quadratic, start, loose)))
            own[kept] = results[-1].theta
        for each, result, theta, found in zip(batch, results, thetas, gradients(whole, thetas)):
            if last_alpha > each:
                trend = (found / each - gradient / last_alpha) / np.log(each / last_alpha)
            objective, gradient, last_alpha, losses = at(each), found, each, [*losses, *result.losses]
            if is_loose or np.delete(kkt_ratios(objective, theta, gradient), working).max(initial=0) > 1 + 1e-9:
                result = result._replace(status=Status.EXHAUSTED)
            if result.status is Status.EXHAUSTED and not (accuracy.may_stop and len(losses) >= accuracy.max_iter):
                break
            yield trail.add(each, objective, result._replace(theta=theta, losses=losses))
            done, tol, losses = done + 1, 1.0, []


#: A column joins the working set once its gradient is expected to be this share of what would move it from zero.
_LIKELY = 0.75


def kkt_ratios(objective: Objective, theta: Array, gradient: Array) -> Array:
    """For each column at zero under a lasso, its gradient as a share of what would move it; 0 for any other."""
    nonsmooth = objective.nonsmooth
    assert nonsmooth
    pull = np.abs(gradient) * (((gradient < 0) & (nonsmooth.upper > 0)) | ((gradient > 0) & (nonsmooth.lower < 0)))
    shares = np.divide(
        pull, nonsmooth.lasso, out=np.zeros(theta.size), where=objective.free & (theta == 0) & (nonsmooth.lasso > 0)
    )
    return shares if objective.n_outputs == 1 else shares.reshape(-1, objective.n_outputs).max(axis=1)


def working_set(objective: Objective, theta: Array, expected_ratios: Array, earlier: Array) -> Array:
    """The columns in use, the `earlier` ones, and the likeliest others."""
    assert objective.nonsmooth
    needed = (theta != 0) | (objective.free & (objective.nonsmooth.lasso == 0))
    chosen = needed.reshape(-1, objective.n_outputs).any(axis=1)
    # A sparse column costs so little that a working set of them may be larger.
    source, likely = objective.source, np.flatnonzero(expected_ratios > _LIKELY)
    room = max(
        3 * np.count_nonzero(chosen), min(source.n_rows * source.n_columns // source.n_entries * 600, source.n_rows), 50
    )
    chosen[likely[np.argsort(-expected_ratios[likely])[:room]]] = chosen[earlier] = True
    return np.flatnonzero(chosen)


def gradients(objective: Objective, thetas: Array) -> Array:
    """The loss's gradient at each row of `thetas`, most of whose coefficients are zero."""
    by_column = thetas.reshape(len(thetas), -1, objective.n_outputs)
    used = np.flatnonzero(by_column[:, 1:].any(axis=(0, 2)))
    coefficients = by_column[:, np.append(0, used + 1)].swapaxes(0, 1).reshape(used.size + 1, -1)
    result = objective.source.sum(partial(_gradients, objective=objective, used=used, coefficients=coefficients))
    if not np.isfinite(result).all():
        raise NotFiniteError
    return result.reshape(len(thetas), objective.n_outputs, -1).swapaxes(1, 2).reshape(thetas.shape)


def _gradients(block: Block, objective: Objective, used: Array, coefficients: Array) -> Array:
    """A row for each column of `coefficients`."""
    residuals = objective.family.residuals(block.select(used), coefficients)
    if residuals.shape[1] == 1:
        return block.transposed_times(residuals[:, 0])[None]
    return np.hstack([residuals.sum(axis=0)[:, None], block.matrix.screening_times(residuals).T])
