"""The exact solver: choose a start and a way to solve Newton's quadratic that suit the data."""

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.outliers import hides_directions
from logitkit.errors import ConvergenceError, DataError

from . import cholesky, conjugate_gradient
from .driver import LEAST_TOL, Accuracy, Iterate, Status, run
from .newton import Quadratic, newton
from .small import minimize_small
from .warm_start import start_from_sample

_STRICT = Accuracy()


class NotFiniteError(DataError):
    """The first pass met a NaN or an infinity. The caller knows the columns' names, and says where."""

    def __init__(self, message: str = "The data holds values that are not finite, or too large to add up.") -> None:
        super().__init__(message)


class TooManyCoefficientsError(DataError):
    """Without a penalty, the Hessian must be factorised, and it does not fit in memory."""


def minimize(objective: Objective, accuracy: Accuracy, start: Array | None = None, watch: bool = False) -> Iterate:
    """Run Newton's method. With `watch`, it may stop early at signs of dependence or separation."""
    quadratic: Quadratic
    theta = objective.null_start() if start is None else start
    if dense := objective.dense_binomial_rows():
        rows = dense[1]
        problem = dense[0], (rows.labels, rows.weights, rows.offset), objective.ridge, bool(objective.free[0])
        if result := minimize_small(*problem, theta, accuracy):
            return result
    if conjugate_gradient.suits(objective):
        quadratic = conjugate_gradient.ConjugateGradient(objective)
    elif cholesky.fits_in_memory(objective):
        gap = 1.0
        if cholesky.may_sample(objective):
            objective, theta, gap = start_from_sample(objective, theta, fit=start is None)
        quadratic = cholesky.Cholesky(objective, gap)
        accuracy = accuracy.polished(objective.source.pass_is_cheap)
    else:
        raise TooManyCoefficientsError(
            f"{objective.size - 1:,} coefficients are too many for a fit without a penalty, which takes up to 10,000, "
            "or for two classes more if most are the levels of one factor. Absorb large factors after a bar, as in "
            "'y ~ x | person + firm', or add a penalty, for example alpha=0.001."
        )
    return iterate(objective, quadratic, theta, accuracy, watch)


def iterate(
    objective: Objective, quadratic: Quadratic, theta: Array, accuracy: Accuracy, watch: bool = False
) -> Iterate:
    point = _sound_start(objective, theta)
    if not accuracy.max_iter:
        return Iterate(point.theta, point.loss, np.inf, Status.EXHAUSTED, losses=[point.loss])
    tol = max(accuracy.tol, LEAST_TOL)
    result = run(newton(objective, quadratic, point, tol, accuracy.polish, watch), accuracy.max_iter, tol)
    # A huge value loses a factor e of its curvature in each step, so a short run has not been held back by one.
    if result.status is Status.CONVERGED and len(result.losses) > 15 and hides_directions(objective, result.theta):
        return result._replace(status=Status.STALLED)
    return result


def _sound_start(objective: Objective, theta: Array) -> Point:
    """A start from other rows can miss an outlier by more than any number of steps would mend. Zero never does."""
    point = objective.evaluate(theta)
    if np.isfinite(point.gradient.sum()) and point.loss <= objective.total_weight * np.log(
        objective.class_weights.size
    ) * (1 + 1e-9):
        return point
    plain = np.where(objective.free, objective.null_start(), theta)
    if nonsmooth := objective.nonsmooth:
        plain = np.clip(plain, nonsmooth.lower, nonsmooth.upper)
    other = point if np.array_equal(plain, theta) else objective.evaluate(plain)
    return _finite(point if point.loss <= other.loss else other)


def finite_point(objective: Objective, theta: Array) -> Point:
    """Evaluate, and so check the data: any NaN or infinity in it shows in the sums."""
    return _finite(objective.evaluate(theta))


def _finite(point: Point) -> Point:
    if not np.isfinite(point.loss + point.gradient.sum()):
        raise NotFiniteError
    return point


def expected_cost(objective: Objective) -> float:
    """Roughly the time that `minimize` takes, in entries read; infinite if it would refuse."""
    if conjugate_gradient.suits(objective):
        return 100.0 * objective.pass_cost
    if not cholesky.fits_in_memory(objective):
        return np.inf
    return 6 * objective.pass_cost + 2 * conjugate_gradient.factorising_cost(objective)


def converged(result: Iterate, accuracy: Accuracy = _STRICT) -> Iterate:
    if result.status and not accuracy.accepts(result.status):
        raise ConvergenceError(f"The solver stopped after {len(result.losses)} iterations: {result.status.value}.")
    return result
