"""How well scores rank and calibrate, with weights. Tied scores stay together, so row order never matters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.matrix.arrange import arrange
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.solvers.minimize import minimize
from logitkit.engine.source.block import Block
from logitkit.engine.source.memory import MemorySource
from logitkit.threads import Workers

from .estimate import estimate

#: Data in parts is summed up by so many scores at most.
_MOST_GROUPS = 1 << 18
_FINE_GROUPS, _CURVE_POINTS = 200, 40


class ScoreGroups:
    """Rows, or groups of rows with their mean score, share of events and summed weight.

    When there are too many, those in one cell of a grid merge. The grid only ever doubles, so the groups do not
    depend on how the rows were cut into parts.
    """

    def __init__(self, scores: Array, labels: Array, weights: Array) -> None:
        self.scores, self.labels, self.weights = scores, labels, weights
        self._keys, self._step = scores, 0.0

    def merged(self) -> ScoreGroups:
        order = np.argsort(self._keys, kind="stable" if self._step else None)
        keys, step = self._keys[order], self._step
        while True:
            keys = np.floor(keys / step) * step if step else keys
            firsts = np.flatnonzero(np.diff(keys, prepend=-np.inf))
            if firsts.size <= _MOST_GROUPS:
                break
            step = 2 * step or 2.0**-24
        weights = self.weights[order]
        total, scores, events = (
            np.add.reduceat(weights * own, firsts) for own in (1, self.scores[order], self.labels[order])
        )
        result = ScoreGroups(scores / total if step else keys[firsts], np.minimum(events / total, 1), total)
        result._keys, result._step = keys[firsts], step
        return result

    def __add__(self, other: ScoreGroups) -> ScoreGroups:
        *rows, keys = (
            np.concatenate([vars(self)[name], vars(other)[name]]) for name in ("scores", "labels", "weights", "_keys")
        )
        both = ScoreGroups(*rows)
        both._keys, both._step = keys, max(self._step, other._step)
        return both.merged()


class Ranking(NamedTuple):
    """The ROC curve in counts: running totals from the highest score down, from zero, by distinct score."""

    events: Array
    others: Array
    expected: Array

    @classmethod
    def of(cls, scores: Array, labels: Array, weights: Array, as_probability: Callable[[Array], Array]) -> Ranking:
        is_event = labels == 1
        if (weights == 1).all() and np.count_nonzero(labels) == np.count_nonzero(is_event):
            # Sorting values is many times quicker than finding their order.
            falling = np.sort(-scores)
            ends = np.append(np.flatnonzero(np.diff(falling)), scores.size - 1)
            events = np.sort(-scores[is_event]).searchsorted(falling[ends], "right")
            totals = events, ends + 1 - events, np.cumsum(as_probability(-falling))[ends]
            return cls(*(np.append(0.0, total) for total in totals))
        order = np.argsort(-scores)
        scores, weights, labels = scores[order], weights[order], labels[order]
        last_of_tie = np.append(np.flatnonzero(np.diff(scores)), scores.size - 1)
        parts = weights * labels, weights * (1 - labels), weights * as_probability(scores)
        return cls(*(np.append(0, np.cumsum(part)[last_of_tie]) for part in parts))

    def measures(self) -> dict[str, float]:
        if not (self.events[-1] and self.others[-1]):
            return dict.fromkeys(["auc", "average_precision", "ks"], np.nan)
        recall, false_alarms = self.events / self.events[-1], self.others / self.others[-1]
        return {
            "auc": float(np.trapezoid(recall, false_alarms)),
            "average_precision": float(np.diff(recall) @ (self.events[1:] / (self.events + self.others)[1:])),
            "ks": float(np.abs(recall - false_alarms).max()),
        }

    def auc_variance(self) -> float:
        """DeLong's: that of the mean of the events' placements among the others, plus the others' among the events."""
        sides, variance = ((self.events, self.others), (self.others, self.events)), 0.0
        for own, other in sides if min(self.events[-1], self.others[-1]) > 1 else ():
            counts, placements = np.diff(own), (other[1:] + other[:-1]) / (2 * other[-1])
            placements -= counts @ placements / own[-1]
            variance += float(counts @ placements**2) / (own[-1] - 1) / own[-1]
        return variance if min(self.events[-1], self.others[-1]) > 1 else np.nan

    def calibration_curve(self) -> dict[str, Array]:
        """The event rate by predicted probability, as loess of degree 1 and span 0.75 on fine groups of the rows."""
        rows = self.events + self.others
        cuts = np.unique(rows.searchsorted(np.linspace(0, 1, _FINE_GROUPS + 1) * rows[-1]))
        sizes, events, expected = (np.diff(own[cuts])[::-1] for own in (rows, self.events, self.expected))
        x, reach = expected / sizes, np.cumsum(sizes) / rows[-1]
        low, high = x[reach.searchsorted([0.01, 0.99]).clip(max=x.size - 1)]
        predicted = np.unique(np.linspace(low, high, _CURVE_POINTS))
        gaps = x - predicted[:, None]
        order = np.argsort(distances := np.abs(gaps), axis=1)
        furthest = np.take_along_axis(
            order, (sizes[order].cumsum(axis=1) >= 0.75 * rows[-1]).argmax(axis=1)[:, None], 1
        )
        nearness = (
            1 - (distances / (1.001 * np.take_along_axis(distances, furthest, 1) + 1e-300)).clip(max=1) ** 3
        ) ** 3
        weights = nearness * sizes / (nearness @ sizes)[:, None]
        middle, rates = np.vecdot(weights, gaps), events / sizes
        centered = gaps - middle[:, None]
        slopes = (
            (weights * centered) @ rates / (np.vecdot(weights * centered, centered) + 1e-12 * np.ptp(x) ** 2 + 1e-300)
        )
        return {"predicted": predicted, "observed": np.clip(weights @ rates - slopes * middle, 0, 1)}

    def gains(self, n_groups: int) -> dict[str, Array]:
        """Groups of equal weight. A tie across a cut is shared in proportion."""
        rows = self.events + self.others
        cuts = np.linspace(0, rows[-1], n_groups + 1)
        events = np.interp(cuts, rows, self.events)
        expected = np.interp(cuts, rows, self.expected)
        size = np.diff(cuts)
        with np.errstate(invalid="ignore"):
            return {
                "rows": size,
                "events": np.diff(events),
                "event_rate": np.diff(events) / size,
                "mean_probability": np.diff(expected) / size,
                "lift": np.diff(events) / events[-1] * n_groups,
                "cumulative_gain": events[1:] / events[-1],
            }


def areas_under_curves(scores: Array, labels: Array, sides: list[Array]) -> Array:
    """The AUC by line of `scores` and by side. Each side has weights: one line, or one for each."""
    order, is_first = np.argsort(scores, axis=1), np.ones(scores.shape, bool)
    ordered, is_event = np.take_along_axis(scores, order, 1), labels[order]
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts, areas = np.flatnonzero(is_first), []
    lines = firsts.searchsorted(np.arange(len(scores)) * labels.size)
    for weights in sides:
        weights = np.take_along_axis(weights, order, 1)
        events = (weights * is_event).ravel()
        others = weights.ravel() - events
        if firsts.size < scores.size:
            events, others = np.add.reduceat(events, firsts), np.add.reduceat(others, firsts)
        below = np.cumsum(others)
        n_events, n_others, wins = (
            np.add.reduceat(own, lines) for own in (events, others, events * (below - others / 2))
        )
        areas.append((wins - n_events * (below - others)[lines]) / (n_events * n_others))
    return np.transpose(areas)


def calibration(scores: Array, labels: Array, weights: Array, workers: Workers) -> dict[str, float]:
    """The slope of a new fit to the scores, and the intercept of one with the slope held at 1. Ideal: 1 and 0."""
    total, events = float(weights.sum()), float(weights @ labels)
    if not events or not weights @ (1 - labels):
        return dict.fromkeys(["calibration_slope", "calibration_intercept"], np.nan)
    matrix, _, center = arrange(scores[:, None], None, None, True, workers)
    source = MemorySource.cut(Block(matrix, labels, weights), workers)
    objective = Objective.unpenalized(
        source, BINOMIAL, ParameterLayout.of(np.arange(1), center), np.array([total - events, events])
    )
    accuracy, as_scored = Accuracy(polish=1e-16), objective.layout.centered(np.array([0.0, 1.0]))
    shifted = minimize(objective.fixing(np.array([1])), accuracy, as_scored)
    refitted = estimate(objective, accuracy, shifted.theta)
    return {
        "calibration_slope": np.nan if refitted.separation or refitted.dependence else float(refitted.result.theta[1]),
        "calibration_intercept": float(objective.layout.uncentered(shifted.theta)[0]),
    }
