"""The one Newton loop. It stops only on a proof that the minimum exists and is within the tolerance."""

from collections.abc import Iterator

import numpy as np

from ..objective.objective import Objective, Point
from .driver import Iterate, Status
from .line_search import first_length, line_search
from .quadratic import Quadratic

#: Newton steps that move a score by a half or more although the loss has settled, before we suspect separation.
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
