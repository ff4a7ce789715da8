"""Newton steps under a lasso or bounds, solved exactly from the Hessian, which is kept for as long as it serves."""

import math

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Array
from logitkit.engine.objective.inverse import shifted_cholesky
from logitkit.engine.objective.nonsmooth import NonsmoothPenalty
from logitkit.engine.objective.objective import Certificate, Objective, Point
from logitkit.engine.objective.statistics import largest_values

from .newton import Step, hides_gain

#: Once some row's curvature has fallen by this factor, the Hessian is taken again.
_STALE = 50.0


def step_cost(objective: Objective) -> float:
    """Roughly the time of a step with a new Hessian, in entries read."""
    return objective.gram_cost + objective.size**3 / 20


class ActiveSet:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective) -> None:
        self._hessian: Array | None = None
        #: The latest coefficients, and the gradient there without the penalty.
        self._last: tuple[Array, Array] | None = None
        self._largest = largest_values(objective)
        self._fall, self.exact = 1.0, False
        self.retarget(objective)

    def retarget(self, objective: Objective) -> None:
        """Go on with another penalty on the same data."""
        self._objective, self._decrease = objective, np.inf
        if self._fall > 1.5 + objective.gram_cost / objective.pass_cost / 2:
            self._hessian = None

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective, step = self._objective, None
        now = point.theta, point.gradient - objective.ridge * point.theta * objective.free
        if self._hessian is not None and self._last and not refresh and objective.gram_cost > 1e6:
            update(self._hessian, now[0] - self._last[0], now[1] - self._last[1])
            self.exact, step = False, self._solve(self._hessian, point, goal)
        if step is None or self._refresh_pays(step, goal):
            self._hessian, self._hessian_at = objective.hessian(point.at).whole(), point.at
            self._hessian[np.diag_indices(objective.size)] -= objective.ridge
            self.exact, self._fall = True, 1.0
            step = self._solve(self._hessian, point, goal)
        self._last, self._decrease, self._direction = now, step.decrease, step.direction
        return step

    def certify(self, point: Point) -> Certificate:
        """If no row has lost more than a factor of its curvature, the true model gains at most that factor more."""
        if not self.exact:
            self._fall = self._objective.curvature_fall(self._hessian_at, point.at)
        if self._is_damped or hides_gain(self._objective, point, self._direction, self._largest):
            return Certificate(np.inf, 1.0)
        return Certificate(self._fall * self._decrease, float(self._fall > _STALE))

    def _solve(self, hessian: Array, point: Point, goal: float) -> Step:
        objective = self._objective
        assert objective.nonsmooth
        ridge, violation = objective.ridge, objective.nonsmooth.violation(point.theta, point.gradient)
        # A model that promises more than the whole loss has lost a column's curvature.
        is_flat = violation**2 > 2 * point.loss * (hessian.diagonal() + ridge)
        self._is_damped = bool(is_flat.any())
        if self._is_damped:
            ridge = ridge + is_flat * np.abs(violation) * self._largest / 30
        target, decrease = minimize_model(hessian + np.diag(ridge), point, objective.nonsmooth, objective.free, goal)
        return Step(target - point.theta, decrease, decrease * self._fall)

    def _refresh_pays(self, step: Step, goal: float) -> bool:
        if step.provable_gap <= goal or self._decrease == np.inf:
            return False
        if step.decrease >= self._decrease / 2:
            return True
        passes_to_go = math.log(goal / step.provable_gap) / math.log(step.decrease / self._decrease)
        return (passes_to_go - 2) * self._objective.pass_cost > self._objective.gram_cost / 2


def update(hessian: Array, moved: Array, change: Array) -> None:
    """BFGS: make the Hessian true to the latest move."""
    expected = hessian @ moved
    if 0 < (assumed := float(moved @ expected)) / 4 < (found := float(moved @ change)) < 4 * assumed:
        hessian += np.outer(change, change / found) - np.outer(expected, expected / assumed)


def minimize_model(
    hessian: Array, point: Point, nonsmooth: NonsmoothPenalty, free: Array, goal: float
) -> tuple[Array, float]:
    """The minimum of the quadratic model with its kinks, and how far it lies under the point.

    Each round solves for the coefficients that are off their kinks, and goes as far as their signs and bounds allow.
    Once it gets all the way, those that want to leave a kink join them.
    """
    diagonal = hessian.diagonal()
    scale = np.divide(free, np.sqrt(np.abs(diagonal)), out=np.zeros(free.size), where=diagonal > 0)
    theta, gradient, decrease = point.theta.copy(), point.gradient.copy(), 0.0
    joining, is_optimal = None, False
    for _ in range(100 + 20 * free.size):
        violation, moving = nonsmooth.violation(theta, gradient), ~nonsmooth.resting(theta) & (scale > 0)
        if joining is None:
            kkt_ratios = np.abs(violation) * scale * ~moving
            joining = np.argsort(-kkt_ratios)[: max(np.count_nonzero(moving) // 2, 10)]
            joining = joining[kkt_ratios[joining] ** 2 > 1e-6 * goal]
            if is_optimal and not joining.size:
                break
        moving[joining] = True
        face = np.flatnonzero(moving)
        own, start, slopes = hessian[face][:, face], theta[face], violation[face]
        direction = _solved(own, scale[face], -slopes)
        low, high = _face_limits(nonsmooth.take(face), start, slopes)
        room = np.divide(
            np.where(direction > 0, high, low) - start, direction, out=high - low + 1, where=direction != 0
        )
        if (room <= 0).any():  # Together with the others, these would rather stay.
            joining = np.setdiff1d(joining, face[room <= 0])
            if is_optimal and not joining.size:
                break
            continue
        end, gain = _search(own, start, slopes, direction, room, low, high)
        theta[face], decrease = end, decrease + gain
        gradient += (end - start) @ hessian[face]
        is_optimal = bool((room >= 1).all())
        joining = None if is_optimal else face[:0]
    return theta, max(decrease, 0.0)


def _solved(matrix: Array, scale: Array, right_side: Array) -> Array:
    if not scale.size:
        return scale
    return scale * lapack.dpotrs(shifted_cholesky((matrix * scale * scale[:, None]).T), scale * right_side)[0]


def _face_limits(nonsmooth: NonsmoothPenalty, theta: Array, slopes: Array) -> tuple[Array, Array]:
    """How far each coefficient can go before it meets a kink."""
    side = np.sign(np.where(theta, theta, -slopes)) * (nonsmooth.lasso > 0)
    return np.maximum(nonsmooth.lower, np.where(side > 0, 0, -np.inf)), np.minimum(
        nonsmooth.upper, np.where(side < 0, 0, np.inf)
    )


def _search(
    hessian: Array, start: Array, slopes: Array, direction: Array, room: Array, low: Array, high: Array
) -> tuple[Array, float]:
    """The best of going to the first kink, which surely gains, and of going on while each stops at its own."""
    first = min(room.min(initial=1), 1)
    lengths = np.array([first, *(length for length in 0.5 ** np.arange(8) if length > first)])[:, None]
    ends = np.where(lengths >= room, np.where(direction > 0, high, low), start + lengths * direction)
    moves = ends - start
    gains = -np.vecdot(moves, slopes + moves @ hessian / 2)
    return ends[gains.argmax()], float(gains.max())
