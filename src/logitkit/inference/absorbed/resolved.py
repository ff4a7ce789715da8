"""A panel's estimate with its dependence and separation settled, as `inference.estimate` settles any other."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Array
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.solvers.absorbing import Reduced
from logitkit.engine.solvers.driver import Accuracy

from .errors import corrected
from .estimate import estimate
from .prior import SlopePrior, with_prior
from .structure import Levels, Slopes


class Resolved:
    """`slopes` and `left` describe the rows that are not set aside, and `levels` all the rows."""

    def __init__(self, whole: AbsorbedObjective, accuracy: Accuracy, tolerance: float) -> None:
        """`tolerance` is as in `Slopes.of`."""
        self.whole, self.panel, self._accuracy, self._tolerance = whole, whole.panel, accuracy, tolerance
        self.found, panel = estimate(whole, accuracy), whole.panel
        self.set_aside, reduced = np.flatnonzero(self.found.objective.weights == 0), self.found.at_curvature()
        self.levels = self.left = Levels.of(panel, reduced.totals > 0, reduced.weights > 0).with_joint(reduced)
        if self.set_aside.size:
            self.levels = Levels.of(panel, np.ones(panel.size, bool), np.ones(panel.n_rows, bool))
            self.levels = self.levels.with_joint(self._on_all_rows) if self.left.may_hide_joint(panel) else self.levels
        #: The columns that are estimated and have no penalty.
        self.independent = among = whole.ridge[: panel.n_columns] == 0
        self.slopes = on_all = Slopes.of(reduced, among, tolerance)
        if self.set_aside.size and self.slopes.null_space(among)[0]:
            on_all = Slopes.of(self._on_all_rows, among, 0.0)
        # One column of each dependence is set to 0: first among all the rows, and then among those that are left.
        self.dropped, lines = on_all.null_space(among)
        among[self.dropped], self._aliased = False, lines @ on_all.vectors
        self.running, lines = self.slopes.null_space(among)
        among[self.running], self._separating = False, lines @ self.slopes.vectors
        theta = self.found.result.theta - self.found.result.theta[self.dropped] @ self._aliased
        theta -= theta[self.running] @ self._separating
        self.found = self.found._replace(result=self.found.result._replace(theta=theta))

    @cached_property
    def _on_all_rows(self) -> Reduced:
        return Reduced(self.panel).under(self.whole.weights)

    def correct_bias(self) -> None:
        self.found = corrected(self.found, self.slopes, self.independent, self._accuracy)
        self.slopes = Slopes.of(self.found.at_curvature(), self.independent, self._tolerance)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The sets of identical columns, each with the fitted one first."""
        groups, columns, origins = dict[int, list[int]](), self.panel.columns, self.panel.origins
        for copy, direction in zip(self.dropped, self._aliased):
            first, *others = np.flatnonzero(direction[: len(columns)]).tolist()
            if others == [copy] and all(np.array_equal(own[first], own[copy]) for own in (origins, columns)):
                groups.setdefault(first, [first]).append(copy)
        return list(groups.values())

    @property
    def redundant(self) -> list[int]:
        return [column for column in self.dropped if not any(column in group for group in self.groups)]

    @property
    def separated(self) -> list[int]:
        """The columns that can run to infinity."""
        return np.flatnonzero(self.shared(self._separating.T[: self.panel.n_columns].copy()).any(axis=1)).tolist()

    def shared(self, values: Array, groups: list[list[int]] | None = None) -> Array:
        """In place, identical columns share the first one's values equally."""
        for group in self.groups if groups is None else groups:
            values[group] = values[group[0]] / len(group)
        return values

    def coefficients(self, prior: SlopePrior, row_weight: float) -> Array:
        """In the user's order and origins."""
        panel, theta = self.panel, self.panel.at_origin(self.found.result.theta)
        if self.set_aside.size:
            separating, aliased = (panel.at_origin(own.T) for own in (self._separating, self._aliased))
            theta = with_prior(panel, theta, self.set_aside, self.left, separating, aliased, prior, row_weight)
            theta -= aliased @ theta[self.dropped]
        result = np.empty(panel.size)
        result[panel.order] = self.shared(self.levels.normalized(theta))
        return result

    def aliased_directions(self, is_dummy: Array) -> tuple[Any, list[int]]:
        """Those that no row moves along, as sparse columns, and the pivots of the first ones, which move slopes.

        Identical numbers share a coefficient, which settles their direction. Dummies are identical only in one coding.
        """
        settled = [group for group in self.groups if not is_dummy[group].any()]
        is_open = np.array([not any(own in group for group in settled) for own in self.dropped], bool)
        levels, lines = self.levels.directions(), self._of_slopes(self._aliased[is_open], settled)
        # One mixture is enough to show that a row lies across groups.
        mixture = levels @ np.random.default_rng(0).uniform(1, 2, (levels.shape[1], min(levels.shape[1], 1)))
        return sparse.hstack([lines, sparse.csc_array(mixture)], "csc"), list(compress(self.dropped, is_open))

    def separating_directions(self) -> tuple[Any, list[int]]:
        """Likewise those that only the rows set aside move along."""
        levels = self.left.directions()[:, : None if self.set_aside.size else 0]
        return sparse.hstack([self._of_slopes(self._separating, self.groups), levels], "csc"), self.running

    def _of_slopes(self, lines: Array, groups: list[list[int]]) -> Any:
        """In the user's origins, at a length that moves a row by a tenth at most if only the slopes moved."""
        panel = self.panel
        sizes = panel.spreads + np.ptp(panel.origins, axis=1) + 1e-6 * np.abs(panel.origins).max(axis=1)
        scaled = self.shared(panel.at_origin(lines.T), groups) / (10 * np.abs(lines[:, : sizes.size]) @ sizes + 1e-23)
        scaled[sizes.size :][np.abs(scaled[sizes.size :]) < 1e-12] = 0
        return sparse.csc_array(scaled)
