"""What a descent method is told, and what it reports."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Point


class Settings(NamedTuple):
    #: The learning rate, on the mean loss. `None` lets the method choose.
    rate: float | None = None
    batch_size: int = 1
    shuffle: bool = True
    seed: int = 0


class Stretch(NamedTuple):
    """One or more iterations: the coefficients after each, as rows, and the summed objective there."""

    thetas: Array
    losses: Array

    @classmethod
    def to(cls, point: Point) -> "Stretch":
        return cls(point.theta[None], np.array([point.loss]))
