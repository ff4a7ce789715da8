"""What the Newton loop asks of a way to solve its quadratic model."""

from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..objective.objective import Certificate, Objective, Point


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
    """Whether a step that promises next to nothing still moves a row's score so far that its curvature changes.

    The curvature of one huge value can outweigh its column's, until the row is far enough out to lose it. Only then
    does the gain from the other rows show. `largest` holds the columns' greatest sizes, and can spare the pass.
    """
    if largest is not None and np.abs(step) @ largest < 0.25:
        return False
    return objective.certify(point.at, point.at, None, step).move >= 0.5
