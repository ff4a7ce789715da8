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
    decay: float = 0.0
    #: The first `theta`, or `None` for the method's own.
    start: Array | None = None

    def share_of_rate(self, n_done: int) -> float:
        return 1 / (1 + self.decay * n_done)

    def first(self, otherwise: Array) -> Array:
        return otherwise if self.start is None else self.start.copy()


class Stretch(NamedTuple):
    """One or more iterations: the coefficients after each, as rows, and the summed objective there."""

    thetas: Array
    losses: Array

    @classmethod
    def to(cls, point: Point) -> Stretch:
        return cls(point.theta[None], np.array([point.loss]))
