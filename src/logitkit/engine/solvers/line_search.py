"""A step length that lowers the loss, judged by slopes where rounding blurs the values."""

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective, Point

#: Columns that nearly cancel leave the loss no more accurate than this.
_LOSS_NOISE = 1e-9


def first_length(objective: Objective, point: Point, decrease: float) -> float:
    """How far to stretch the Newton step from an intercept alone, where curvature is greatest; otherwise 1.

    That step is a least-squares fit. For normal columns, the optimum lies 1 / (1 - R^2) times as far.
    """
    if (
        objective.nonsmooth
        or objective.n_outputs > 1
        or point.theta[1:].any()
        or abs(point.gradient[0]) > 1e-6 * objective.total_weight
    ):
        return 1.0
    explained = 2 * decrease / objective.total_weight - objective.size / objective.source.n_rows  # Adjusted R^2.
    return 1 / min(max(1 - explained, 0.4), 1)


def line_search(objective: Objective, point: Point, direction: Array, length: float = 1.0) -> Point | None:
    """The first acceptable point along the direction, trying the given length first; `None` if there is none."""
    slope = objective.slope(point, direction)
    for attempt in range(100 if slope < 0 else 0):
        theta = point.theta + length * direction
        if theta.tobytes() == point.theta.tobytes():
            break
        trial = objective.evaluate(objective.nonsmooth.snapped(theta) if objective.nonsmooth else theta)
        rise, end_slope = trial.loss - point.loss, -objective.slope(trial, -direction)
        # Where even slopes are rounding error, only rows far out in the tails are still moving. Let them.
        looks_lower = end_slope < -slope / 2 or -slope < 1e-20 * abs(point.loss)
        if rise <= 1e-4 * length * slope or (rise <= _LOSS_NOISE * abs(point.loss) and looks_lower):
            return trial
        # Where the loss has turned into a straight line, its two tangents meet near the minimum.
        meeting = (end_slope - rise / length) / (end_slope - slope) if np.isfinite(rise) and end_slope > 0 else 0.0
        # A step that has left the likelihood's domain is usually not much too long.
        length *= 0.3 if rise == np.inf and attempt < 4 else min(max(meeting, 1e-3), 0.5)
    return None
