"""The binomial objective on a panel, whose factors' levels are never made into columns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.engine.families.base import position
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.source.panel import Panel

from .layout import ParameterLayout
from .objective import Objective, Point


@dataclass(frozen=True, kw_only=True)
class AbsorbedObjective(Objective):
    """It offers only `evaluate` and `curvature`, which is all that Newton's loop and `Absorbing` ask for."""

    panel: Panel
    #: Zero in the rows that are set aside.
    weights: Array
    #: The key of the latest position, the rows' curvature there, and each level's total of it.
    latest: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, panel: Panel, ridge: Array | float = 0.0) -> AbsorbedObjective:
        """`ridge` is for the slopes."""
        weights, ridges, source = panel.values["weights"], np.zeros(panel.size), panel
        ridges[: panel.n_columns], shared = ridge, (source, BINOMIAL, ParameterLayout(panel.order, EMPTY), EMPTY)
        return cls(*shared, float(weights.sum()), ridges, np.ones(panel.size, bool), panel=panel, weights=weights)  # type: ignore[arg-type]

    def evaluate(self, theta: Array) -> Point:
        at, curvature = position(theta), self.latest[1] if self.latest else self.panel.empty(self.panel.n_rows)
        loss, gradient, totals = self.panel.evaluate(theta, self.weights, curvature)
        self.latest[:] = at.key, curvature, totals
        return self.point_of(at, np.append(loss, gradient))

    def curvature(self, point: Point) -> tuple[Array, Array]:
        """By row, and by level. The first lasts until the next evaluation."""
        if self.latest[0] != point.at.key:
            self.evaluate(point.theta)
        return self.latest[1], self.latest[2]
