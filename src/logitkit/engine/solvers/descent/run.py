"""Run a descent method until it reaches the minimum, diverges or uses up its iterations."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Iterate, Status, run
from logitkit.engine.solvers.minimize import finite_point
from logitkit.errors import ConvergenceError

from . import whitening
from .coordinate import coordinate_descent
from .gradient import gradient_descent
from .stochastic import stochastic_descent
from .stretch import Settings, Stretch

METHODS = {"gd": gradient_descent, "coordinate": coordinate_descent, "sgd": stochastic_descent}
#: Left to itself, SGD stops this near the minimum: each further digit would take many times the epochs.
SGD_GOAL = 2e-4
_PATH_POINTS = 1000


class _Limits(NamedTuple):
    max_iter: int
    #: A loss that has converged, and one at which to stop at once.
    converged: float
    enough: float
    #: The rate diverges if the loss is above `high` in `patience` iterations, or ends above `too_high`.
    high: float = math.inf
    too_high: float = math.inf
    patience: int = 1


def descend(
    objective: Objective, solver: str, settings: Settings, minimum: float | None, tol: float, max_iter: int | None
) -> tuple[Iterate, Array | None]:
    """With the path of `theta`, if two coefficients move. `minimum` is the objective's least value, if it is known."""
    path = [settings.first(np.zeros(objective.size) if settings.rate else objective.null_start())[None]]
    is_drawable = objective.n_outputs == 1 and objective.size <= 3 and np.count_nonzero(objective.free) == 2
    limits, basis = _limits(objective, solver, settings, minimum, tol, max_iter), None
    if settings.rate is None and whitening.is_affordable(objective):
        objective, basis = whitening.whitened(objective)
        if settings.start is not None and basis is not None:
            settings = settings._replace(start=np.linalg.lstsq(basis, settings.start)[0])
    check_rate(objective, solver, settings)

    def recorded(stretch: Stretch) -> Stretch:
        path.append(stretch.thetas.copy() if basis is None else stretch.thetas @ basis.T)
        return stretch

    stretches = METHODS[solver](objective, settings)
    result = run(
        _watched(map(recorded, stretches) if is_drawable else stretches, limits, minimum), limits.max_iter, tol
    )
    if result.status is Status.DIVERGED and settings.rate:
        raise diverged(objective, solver, settings.rate)
    result = result if basis is None else result._replace(theta=basis @ result.theta)
    return result, _thinned(np.concatenate(path)[: len(result.losses) + 1]) if is_drawable else None


def _thinned(steps: Array) -> Array:
    """The early steps are the long ones, so those are all kept."""
    if len(steps) <= _PATH_POINTS:
        return steps
    return steps[np.unique(np.geomspace(1, len(steps), _PATH_POINTS).round().astype(int)) - 1]


def _limits(
    objective: Objective, solver: str, settings: Settings, minimum: float | None, tol: float, max_iter: int | None
) -> _Limits:
    is_sgd, goal = solver == "sgd", tol
    if settings.rate is None and is_sgd and not max_iter:
        goal = max(tol, SGD_GOAL)
    elif settings.rate is None and objective.source.pass_is_cheap:
        goal = 1e-5 * tol  # Coefficients need about twice the loss's digits.
    if not max_iter:
        affordable = int(2e9 / (objective.pass_cost + 20_000))
        if is_sgd:
            max_iter = 20 if minimum is None or settings.rate else min(max(affordable // 2, 100), 10_000)
        else:
            max_iter = 1000 if minimum is None else max(affordable, 2000)
    least = minimum if minimum and tol else -math.inf
    limits = _Limits(max_iter, least * (1 + tol), least * (1 + goal))
    if settings.rate is None:
        return limits
    firsts = [np.zeros(objective.size), *[settings.first(EMPTY)] * (settings.start is not None)]
    start = max(finite_point(objective, theta).loss for theta in firsts) * (1 + 1e-9)
    # The noise of SGD alone can lift the loss well above its start.
    return (
        limits._replace(high=5 * start, too_high=5 * start, patience=5)
        if is_sgd
        else limits._replace(high=start, too_high=2 * start, patience=20)
    )


def _watched(stretches: Iterator[Stretch], limits: _Limits, minimum: float | None) -> Iterator[Iterate]:
    remaining, highs, previous = limits.max_iter, 0, math.inf
    for thetas, losses in stretches:
        values, status = losses[:remaining].tolist(), None
        for count, loss in enumerate(values, 1):
            highs += loss > limits.high
            if highs >= limits.patience or not loss < math.inf or (count == remaining and loss > limits.too_high):
                status = Status.DIVERGED
            elif loss <= limits.converged and (loss <= limits.enough or loss >= previous or count == remaining):
                status = Status.CONVERGED
            elif loss <= limits.enough:
                status = Status.EXHAUSTED
            previous = loss
            if status:
                break
        remaining -= count
        yield Iterate(thetas[count - 1], loss, loss - (minimum or 0), status, losses=values[: count - 1])
    # A line search found no lower point.
    status = Status.CONVERGED if previous <= limits.converged else Status.STALLED
    yield Iterate(thetas[-1], previous, 0, status)


def check_rate(objective: Objective, solver: str, settings: Settings) -> None:
    """SGD applies the penalty as a shrinking factor, which must stay above zero."""
    if solver == "sgd" and settings.rate and settings.rate * objective.ridge.max() >= objective.total_weight:
        raise diverged(objective, solver, settings.rate)


def safe_rate(objective: Objective, solver: str) -> float:
    """A rate at which the loss cannot diverge: one over a bound on the curvature that a step meets."""
    unshifted, at = objective.without_offset(), position(np.zeros(objective.size))
    if solver == "sgd":
        ones, unit = np.ones(objective.source.n_columns), objective.source.n_rows / objective.total_weight
        lengths = objective.source.collect(
            lambda block: (block.row_weights * (1 + block.matrix.times(ones, True))).max()
        )
        curvature = max(lengths) * unit / (4 if objective.n_outputs == 1 else 2) * objective.total_weight
    elif solver == "coordinate":
        curvature = unshifted.hessian_edges(at)[1].max()
    else:
        vector = np.random.default_rng(0).uniform(1, 2, objective.size)
        for _ in range(20):  # Power iteration.
            vector = unshifted.hessian_times(at, vector / np.linalg.norm(vector)) * objective.free
        curvature = np.linalg.norm(vector)
    rate = objective.total_weight / (curvature + objective.ridge.max())
    unit = 10.0 ** math.floor(math.log10(rate))
    return float(f"{math.floor(rate / unit) * unit:.0e}")


def diverged(objective: Objective, solver: str, rate: float) -> ConvergenceError:
    return ConvergenceError(
        f"The loss diverges at learning_rate={rate:g}: the steps overshoot. On these columns, "
        f"learning_rate={safe_rate(objective, solver):g} works. Or give none, and the solver chooses its own steps."
    )
