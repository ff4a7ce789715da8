"""The exact solver: choose a start and a way to solve Newton's quadratic that suit the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, or_empty
from ..errors import ConvergenceError, DataError
from ..objective.objective import Objective, position
from ..objective.statistics import column_statistics
from ..source.block import Block
from . import cholesky, conjugate_gradient
from .driver import Result, Status, run
from .newton import newton
from .quadratic import Quadratic

DEFAULT_MAX_ITER = 500
#: The sample that gives the start has one row in this many.
_START_THINNING = 32


class NotFiniteError(DataError):
    """The first pass met a NaN or an infinity. The caller knows the columns' names, and says where."""


class Accuracy(NamedTuple):
    tol: float = 1e-10
    max_iter: int = DEFAULT_MAX_ITER
    #: Go on, past `tol`, until a step promises less than this share of the loss.
    polish: float = np.inf


def minimize(objective: Objective, accuracy: Accuracy, start: Array | None = None, watch: bool = False) -> Result:
    """Run Newton's method. With `watch`, it may stop early at signs of dependence or separation."""
    quadratic: Quadratic
    theta = objective.null_start() if start is None else start
    if conjugate_gradient.suits(objective):
        quadratic = conjugate_gradient.ConjugateGradient(objective)
    elif cholesky.fits_in_memory(objective.source):
        if cholesky.first_sample_size(objective.source):
            theta, norm_scale = _from_sample(objective, theta, fit=start is None)
            objective = replace(objective, norm_scale=norm_scale)
        quadratic = cholesky.Cholesky(objective)
        if objective.source.pass_is_cheap:
            accuracy = accuracy._replace(polish=min(accuracy.polish, 1e-4 * accuracy.tol))
    else:
        raise DataError(
            f"{objective.size - 1:,} columns are too many for a fit without a penalty, which takes up to 10,000, or "
            "more if most are the levels of one factor. Add a ridge penalty, for example alpha=0.001."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        point = objective.evaluate(theta)
    if not np.isfinite(point.loss + point.gradient.sum()):
        raise NotFiniteError("The data holds values that are not finite, or too large to add up.")
    tol = max(accuracy.tol, 1e-16)  # No float64 loss is more exact.
    return run(newton(objective, quadratic, point, tol, accuracy.polish, watch), accuracy.max_iter, tol)


def converged(result: Result) -> Result:
    if result.status is not Status.CONVERGED:
        raise ConvergenceError(f"The solver stopped after {len(result.losses)} iterations: {result.status.value}.")
    return result


def _from_sample(objective: Objective, theta: Array, fit: bool) -> tuple[Array, Array | None]:
    """A start near the optimum, and the reciprocal of the Hessian's diagonal there, from a sample of the rows."""
    from ..kernels.sampling import choose_rows

    size = max(objective.source.n_rows // _START_THINNING, 1000)
    classes = objective.event_weight, objective.total_weight - objective.event_weight
    event_rate, other_rate = (size / 2 / weight if weight > 0 else 0.0 for weight in classes)

    def thin(block: Block) -> Block:
        rates = other_rate, event_rate - other_rate, 0.0
        rows, weights = choose_rows(or_empty(block.weights), block.labels, *rates, block.first_row + (1 << 48))
        return replace(block.take(rows), weights=weights)

    sample = replace(objective, source=objective.source.map(thin), norm_scale=None)
    with np.errstate(all="ignore"):
        unit = column_statistics(sample).natural_unit
    if not np.isfinite(unit).all():
        return theta, None
    if fit and sample.source.n_rows > 16 * objective.size:
        # A sample can be separated where the data is not, so a prior keeps its fit finite.
        prior = unit**2 * objective.total_weight / size * PRIOR
        prior[0] = 0
        held = replace(sample, ridge=objective.ridge + prior)
        tol = 0.1 * objective.size / size  # Closer than this, the sample's own noise dominates.
        theta = run(newton(held, cholesky.Cholesky(held), held.evaluate(theta), tol, np.inf, False), 30, tol).theta
    diagonal = sample.hessian_edges(position(theta))[1] + objective.ridge
    # A column that the sample missed is rare, so each of its rows must get into the Hessian.
    return theta, np.where(objective.free, 1 / np.maximum(diagonal, 1e-100), 0)


PRIOR = 0.16
