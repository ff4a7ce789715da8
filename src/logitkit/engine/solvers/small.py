"""The exact solver for a small dense binomial problem, as one compiled loop."""

import numpy as np

from logitkit.arrays import EMPTY, Array, Layout, or_empty
from logitkit.engine.kernels import small

from .driver import LEAST_TOL, Accuracy, Iterate, Status

#: Up to this many cells, one thread in one call is quickest.
MOST_CELLS = 700_000
_MOST_STEPS = 300


def minimize_small(
    matrix: Layout,
    rows: tuple[Array, Array | None, Array | None],
    ridge: Array,
    has_intercept: bool,
    start: Array,
    accuracy: Accuracy,
    sums: Array = EMPTY,
) -> Iterate | None:
    """`rows` are the labels, weights and offset. It is `None` if the loop is not at hand, or proves no minimum.

    Each column is added to its place in `sums`, if that is given.
    """
    if not (0 < matrix.size <= MOST_CELLS and accuracy.max_iter):
        return None
    tol, max_iter, polish, _ = accuracy.polished()
    (labels, weights, offset), theta, losses = rows, start.copy(), np.empty(min(max_iter, _MOST_STEPS))
    problem = matrix, (labels, or_empty(weights), or_empty(offset)), ridge, has_intercept
    call = small.minimize.ready(*problem, max(tol, LEAST_TOL), max(polish, LEAST_TOL), theta, losses, sums)
    n_steps, gap = call() if call else (0, 0.0)
    return (
        Iterate(theta, float(losses[n_steps - 1]), gap, Status.CONVERGED, losses=losses[:n_steps].tolist())
        if n_steps
        else None
    )
