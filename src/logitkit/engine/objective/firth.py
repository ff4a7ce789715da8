"""Firth's objective: the loss less half the log determinant of X'WX. It always has a minimum, but is not convex."""

from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np

from logitkit.arrays import EMPTY, Array, on_host
from logitkit.engine.families.base import Position
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.source.block import Block

from .inverse import Inverse
from .objective import Objective, Point
from .statistics import score_variances


@dataclass(frozen=True)
class FirthObjective(Objective):
    #: The coefficients in the determinant. Fixing some of them leaves the penalty as it is.
    support: Array = field(default_factory=lambda: EMPTY)
    #: A constant added to the objective.
    lift: float = 0.0
    #: The inverse of X'WX at the latest point, which the solver needs too.
    latest: dict[object, Inverse] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, plain: Objective) -> FirthObjective:
        parts = {part.name: getattr(plain, part.name) for part in fields(Objective)}
        return replace(cls(**parts, support=plain.free), ridge=np.zeros(plain.size), norm_scale=None)

    def evaluate(self, theta: Array) -> Point:
        plain = super().evaluate(theta)
        penalty, gradient = self.penalty(plain.at)
        return Point(plain.at, plain.loss + penalty + self.lift, plain.gradient + gradient * self.free)

    def penalty(self, at: Position) -> tuple[float, Array]:
        """Its value and gradient. It is infinite where the rows in some direction have lost all their curvature."""
        if not np.isfinite(at.theta).all() or (inverse := self.inverse(at)).left_out(self.support).size:
            return np.inf, np.zeros(self.size)
        root, diagonal = inverse.square_root()
        return -inverse.log_determinant() / 2, self.source.sum(partial(_gradient, at=at, root=root, diagonal=diagonal))

    def inverse(self, at: Position) -> Inverse:
        if at.key not in self.latest:
            self.latest.clear()
            products = partial(self.hessian_in_basis, at)
            self.latest[at.key] = Inverse.accurate(self.hessian(at), self.support, self.layout.center, products)
        return self.latest[at.key]


def _gradient(block: Block, at: Position, root: Array, diagonal: Array) -> Array:
    """Each row pulls its probability toward a half, in proportion to its leverage."""
    leverage = on_host(BINOMIAL.curvature(block, at)) * score_variances(block, root, diagonal)
    return block.transposed_times(leverage * np.tanh(block.linear_predictor(at.theta) / 2) / 2)
