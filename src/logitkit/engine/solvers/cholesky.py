"""Newton steps from a factorised Hessian.

On large data the Hessian comes from a sample of the rows and is kept over several steps, corrected by BFGS updates
from exact gradients. It is taken again, from more rows, whenever that is expected to save passes.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import Position, Sampling
from logitkit.engine.objective.inverse import TRUSTED_INFLATION, Inverse
from logitkit.engine.objective.objective import Certificate, Objective, Point

from .bfgs import Bfgs
from .newton import Step

#: The stored part of a Hessian may have this many cells (800 MB): 10,000 columns beside the largest factor.
MAX_CELLS = 10_001**2
#: Up to this cost, in entries read, Python's overhead outweighs the Hessian, so every long step gets a new one.
_TRIVIAL_COST = 1e6
#: Up to this cost, a Hessian from all rows is quicker than fitting a sample first.
SAMPLING_COST = 4e6
#: Single precision leaves three digits of a Hessian with this variance inflation.
_FLOAT32_INFLATION = 1e4
#: A relative gap at which the curvature is still far from its final value.
_FAR = 0.02


def fits_in_memory(objective: Objective) -> bool:
    return objective.size * (objective.size - objective.n_exclusive) <= MAX_CELLS


def factor_cost(objective: Objective) -> float:
    """The time to invert the Hessian, in entries that a pass reads in that time."""
    core = objective.size - objective.n_exclusive
    return core**2 * (2 * core / 3 + objective.n_exclusive) / 12 + 20.0 * core * objective.size


def may_sample(objective: Objective) -> bool:
    source = objective.source
    is_tall = source.n_rows > 40 * objective.size
    return objective.family.can_sample and source.is_large and is_tall and objective.gram_cost > SAMPLING_COST


def planned_sample_size(objective: Objective, gap: float, goal: float) -> int | None:
    """The rows for a Hessian that makes the way from one relative gap to another cheapest; `None` for all.

    A step on m of n rows leaves about p/m of the gap, and its certificate overstates the gap about n/m times.
    """
    rows, size = objective.source.n_rows, objective.size
    row_cost = (objective.gram_cost + objective.pass_cost) / rows
    if objective.gram_cost < factor_cost(objective):
        return None
    if gap > _FAR:  # The Hessian may change, so a rough one does.
        best = max(24 * size, 0.5 * objective.pass_cost / row_cost)
    else:
        steps = np.arange(1, 20)
        needed = np.exp((math.log(4 * rows * max(gap / goal, 1)) + steps * math.log(1.5 * size)) / (steps + 1))
        needed = np.clip(needed, max(12 * size, rows / 64), None)
        best = needed[np.argmin(steps * objective.pass_cost + needed * row_cost)]
    return int(best) if 2 * best < rows else None


def exact_inverse(objective: Objective, at: Position) -> Inverse:
    products = partial(objective.hessian_in_basis, at)
    origins = 0 * objective.layout.center if objective.is_independent else objective.layout.center
    return Inverse.accurate(objective.hessian(at), objective.free, origins, products)


class Cholesky:
    def __init__(
        self, objective: Objective, expected_gap: float = 1.0, solve: Callable[[Array], Array] | None = None
    ) -> None:
        """`expected_gap` is how far above the minimum the start may lie, as a share of the loss.

        `solve` is a Hessian's from nearby, to use for as long as it serves. It gives no certificate.
        """
        self._solve, self._corrections = solve, Bfgs()
        self._objective, self._source = objective, objective.source
        self._gap = expected_gap
        self._sample_size: int | None = None if objective.norm_scale is None else 0
        self._always_refresh = objective.gram_cost + factor_cost(objective) <= _TRIVIAL_COST
        self._float32 = True
        self._last: Point | None = None
        #: What each step under the current Hessian promised.
        self._decreases: list[float] = []
        self._taken_near_optimum = False
        self.exact = self.singular = False
        self.well_conditioned = True

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        step = self._step(point) if self._solve and not (self._last or refresh or self._always_refresh) else None
        if self._last and not refresh and not (self._always_refresh and self._decreases[-1] > 1e-6 * point.loss):
            self._corrections.remember(self._last, point)
            step = self._step(point)
            self.exact, self._gap = False, step.decrease / point.loss
            if self._refresh_pays(point, step, goal):
                step = None
        if step is None:
            self._sample_size = self._next_sample_size(goal / point.loss, refresh)
            self._refresh(point)
            step = self._step(point)
            self._taken_near_optimum = _expected_drift(point, step) < _sampling_error(
                self._objective, self._sample_size
            )
        self._last = point
        self._decreases.append(step.decrease)
        return step

    def certify(self, point: Point) -> Certificate:
        step = -self._inverse.solve(point.gradient)
        return self._objective.certify(point.at, self._hessian_at, self._sampling, step)

    def _next_sample_size(self, goal: float, fell_short: bool) -> int | None:
        if self._sample_size is None or not (planned := planned_sample_size(self._objective, self._gap, goal)):
            return None
        # If a Hessian from near the optimum was not good enough, its sample was too small. And since samples always
        # grow, one that misses the few rows with any curvature left cannot hold the solver up for long.
        size = max(planned, self._sample_size * (4 if fell_short or self._taken_near_optimum else 2))
        return size if 2 * size < self._source.n_rows else None

    def _refresh(self, point: Point) -> None:
        objective = self._objective
        self._hessian_at, self._sampling, self._decreases = point.at, None, []
        self._solve, self._corrections = None, Bfgs()
        while self._sample_size and objective.norm_scale is not None:
            share = self._sample_size / self._source.n_rows
            sampling = Sampling(objective.norm_scale, self._sample_size / objective.size, share / 16)
            with np.errstate(over="ignore", invalid="ignore"):
                gram = objective.hessian(point.at, sampling, self._float32)
            lowest, highest = (1e-25, 1e35) if self._float32 else (0, np.inf)
            if ((gram.diagonal > lowest) & (gram.diagonal < highest))[objective.free].all():
                self._inverse = Inverse.of(gram, objective.free)
                if self._inverse.inflation.max(initial=0) < (
                    _FLOAT32_INFLATION if self._float32 else TRUSTED_INFLATION
                ):
                    self._sampling = sampling
                    return
            self._sample_size, self._float32 = self._sample_size if self._float32 else None, False
        self._inverse = exact_inverse(objective, point.at)
        self.exact, self.singular = True, bool(self._inverse.left_out(objective.free).size)
        self.well_conditioned = not self._inverse.changed.size

    def _step(self, point: Point) -> Step:
        vector = self._corrections.solve(point.gradient, self._solve or self._inverse.solve)
        decrease = max(float(point.gradient @ vector) / 2, 0)
        # In a sample's certificate, its few rows must absorb the gradient of all.
        pessimism = self._source.n_rows / self._sample_size if self._sample_size else 1
        return Step(-vector, decrease, decrease * pessimism)

    def _refresh_pays(self, point: Point, step: Step, goal: float) -> bool:
        """Whether a new Hessian would save more passes than it costs."""
        recent = self._decreases[-3:]
        if step.decrease >= min(recent) / 2:
            return True
        if step.provable_gap <= goal:
            return False
        objective, size = self._objective, self._next_sample_size(goal / point.loss, False)
        to_go = math.log(goal / step.provable_gap)
        fresh_rate = min(1.5 * _sampling_error(objective, size) + _expected_drift(point, step), 0.5)
        passes_saved = to_go * len(recent) / math.log(step.decrease / recent[0]) - to_go / math.log(fresh_rate)
        cost = (size / self._source.n_rows if size else 1) * objective.gram_cost + factor_cost(objective)
        return passes_saved * objective.pass_cost > 1.3 * cost


def _sampling_error(objective: Objective, sample_size: int | None) -> float:
    """Roughly the squared relative error of a Hessian from this many rows."""
    return objective.size / sample_size if sample_size else 1e-4


def _expected_drift(point: Point, step: Step) -> float:
    """Roughly the squared relative change in the Hessian between here and the optimum."""
    return 3 * step.decrease / point.loss
