"""The one Newton loop, which for the binomial family is iteratively reweighted least squares (IRLS).

At theta, with gradient g and a Hessian H that may be sampled, old or implicit, each iteration has three steps:

1. Model. A `Quadratic` minimises g'd + d'Hd / 2, with any nonsmooth penalty, and so promises a `decrease`.
2. Proof. Once that is small, it asks for a `Certificate`: a dual solution, which shows that the minimum exists and
   bounds the distance to it by the duality gap. The loop stops only on that.
3. Line search along d, to Armijo's condition.

Under separation the decrease falls only by a constant factor a step, while the certificate keeps failing. The loop then
stops with `RUNAWAY`, so that the caller can find out why. See Boyd and Vandenberghe, Convex Optimization, 9.5 and 5.5.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Certificate, Objective, Point

from .driver import Iterate, Status
from .line_search import first_length, line_search


class Step(NamedTuple):
    direction: Array
    #: The fall in loss that the quadratic model expects.
    decrease: float
    #: The gap that `certify` can be expected to prove here.
    provable_gap: float


class Quadratic(Protocol):
    #: Whether the latest step came from the exact Hessian at its own point.
    exact: bool
    #: Whether some coefficient has no curvature of its own.
    singular: bool
    #: Whether a certificate that the minimum exists stands clear of rounding errors.
    well_conditioned: bool

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        """A step toward a gap of `goal`. With `refresh`, the last one fell short and better curvature is wanted."""

    def certify(self, point: Point) -> Certificate:
        """Prove how near the minimum the point of the latest step is."""


def hides_gain(objective: Objective, point: Point, step: Array, largest: Array | None = None) -> bool:
    """Whether a step that promises next to nothing still moves a row's eta so far that its curvature changes.

    The curvature of one huge value can outweigh its column's, until the row is far enough out to lose it. Only then
    does the gain from the other rows show. `largest` holds the columns' greatest sizes, and can spare the pass.
    """
    if largest is not None and np.abs(step) @ largest < 0.25:
        return False
    return objective.certify(point.at, point.at, None, step).move >= 0.5


#: Newton steps that move an eta by a half or more although the loss has settled, before we suspect separation.
_RUNAWAY_STEPS = 2
#: Rows far out in the tails can keep moving without changing the loss. An outlier that hides real progress moves by
#: 1 a step, so after this many such steps it has lost all its curvature, and nothing is hidden.
_CRAWL_LIMIT = 750
#: The loss has settled when a step promises less than this share of its first value.
_SETTLED = 1e-6
#: Newton's method gains far more per step than this, unless a coefficient is on its way to infinity.
_CREEPING = 0.1


def newton(
    objective: Objective, quadratic: Quadratic, point: Point, tol: float, polish: float, watch: bool
) -> Iterator[Iterate]:
    """Iterate from `point` until the gap is proved to be at most `tol` times the loss.

    While rounding allows, go on until a step promises less than `polish` times the loss. With `watch`, stop at
    signs that the minimum is not unique or does not exist, so that the caller can find out why.
    """
    settled = _SETTLED * point.loss
    last_decrease, runaway_steps, refresh, moved = np.inf, 0, False, False
    crawling = 0
    while True:
        goal = tol * point.loss
        step = quadratic.step(point, min(tol, polish) * point.loss, refresh)
        here = Iterate(point.theta, point.loss, step.decrease, direction=step.direction)
        if watch and quadratic.singular:
            yield here._replace(status=Status.SINGULAR)
        creeping = _CREEPING * last_decrease < step.decrease < settled
        polished = step.decrease <= polish * point.loss or (quadratic.exact and step.decrease > last_decrease / 2)
        finishing = polished and step.provable_gap <= goal
        # A loss that one badly missed row has blown up is no measure of what is negligible.
        is_flat = step.decrease < 1e-16 * min(point.loss, objective.total_weight)
        if finishing or (watch and creeping):
            certificate = quadratic.certify(point)
            crawling += is_flat
            if finishing and crawling > _CRAWL_LIMIT:
                yield here._replace(status=Status.CONVERGED)
            if finishing and certificate.gap <= goal:
                # The last step is free, since nothing needs the gradient after it.
                status = Status.CONVERGED if quadratic.well_conditioned or not watch else Status.UNPROVED
                yield Iterate(point.theta + step.direction, point.loss - step.decrease, certificate.gap, status)
            if certificate.move >= 0.5 and not quadratic.exact and not refresh:
                refresh = True
                continue
            runaway_steps += certificate.move >= 0.5
            if watch and runaway_steps >= _RUNAWAY_STEPS:
                yield here._replace(status=Status.RUNAWAY)
        if moved:
            yield here
        length = 1.0 if moved else first_length(objective, point, step.decrease)
        following = line_search(objective, point, step.direction, length)
        if following is None and quadratic.exact:
            if polished:
                yield here._replace(status=Status.RUNAWAY if watch else Status.CONVERGED if is_flat else Status.STALLED)
            polish = np.inf
        moved, refresh = following is not None, following is None or runaway_steps > 0
        point, last_decrease = following or point, step.decrease if moved else np.inf


def settle(
    objective: Objective, quadratic: Quadratic, point: Point, enough: float, max_iter: int
) -> tuple[Point, Array | None]:
    """Go on until a step promises less than `enough`. Returns the point and that step, or `None` if it never did."""
    refresh = False
    for _ in range(max_iter):
        step = quadratic.step(point, enough, refresh)
        if step.decrease < enough:
            return point, step.direction
        length = first_length(objective, point, step.decrease)
        following = line_search(objective, point, step.direction, length)
        if following is None and quadratic.exact:  # Only rounding errors are left.
            return point, 0 * step.direction
        # On the way to infinity each step gains the same share, so longer ones save many Hessians.
        while following and length < 64 and following.gradient @ step.direction < -0.6 * step.decrease / length**2:
            length *= 4
            further = objective.evaluate(point.theta + length * step.direction)
            if not further.loss < following.loss:
                break
            following = further
        point, refresh = following or point, following is None
    return point, None
