"""What the Newton loop asks of a way to solve its quadratic model."""

from typing import NamedTuple, Protocol

from ..arrays import Array
from ..objective.objective import Certificate, Point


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
