"""A step length that lowers the loss, judged by slopes where rounding blurs the values."""

import numpy as np

from ..arrays import Array
from ..objective.objective import Objective, Point

#: Columns that nearly cancel leave the loss no more accurate than this.
_LOSS_NOISE = 1e-9


def line_search(objective: Objective, point: Point, direction: Array) -> Point | None:
    """The first acceptable point along the direction, trying the whole step first; `None` if there is none."""
    slope = float(point.gradient @ direction)
    length = 1.0
    for _ in range(100 if slope < 0 else 0):
        theta = point.theta + length * direction
        if np.array_equal(theta, point.theta):
            break
        with np.errstate(over="ignore", invalid="ignore"):
            trial = objective.evaluate(theta)
            rise, end_slope = trial.loss - point.loss, float(trial.gradient @ direction)
        if rise <= 1e-4 * length * slope or (rise <= _LOSS_NOISE * point.loss and end_slope < -slope / 2):
            return trial
        # Where the loss has turned into a straight line, its two tangents meet near the minimum.
        meeting = (end_slope - rise / length) / (end_slope - slope) if np.isfinite(rise) and end_slope > 0 else 0.0
        length *= min(max(meeting, 1e-3), 0.5)
    return None
