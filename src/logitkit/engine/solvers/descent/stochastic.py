"""Stochastic gradient descent. One iteration is one epoch."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import column_moments
from logitkit.engine.solvers.warm_start import balanced_sample
from logitkit.engine.source.block import Block

from .stretch import Settings, Stretch
from .visiting import Rule, shuffled, visit

#: Adaptive steps shrink as this power of the rows seen. Averaging works for any between a half and one.
_DECAY_POWER = 0.6


def stochastic_descent(objective: Objective, settings: Settings) -> Iterator[Stretch]:
    learner = Learner(objective.size, settings)
    learner.observe(objective)
    if settings.start is not None:
        learner.coef = objective.layout.uncentered(settings.start)
    best = np.inf
    for n_done in count():
        if settings.rate and settings.decay:
            learner = Learner.resumed(
                learner.state, settings._replace(rate=settings.rate * settings.share_of_rate(n_done))
            )
        theta = learner.epoch(objective)
        loss = objective.loss(theta)
        yield Stretch(theta[None], np.array([loss]))
        if settings.rate is None:
            latest = objective.loss(objective.layout.centered(learner.coef))
            # An average that lags behind the latest iterate suffers from distance, and one that stalls from noise.
            learner.scale_steps(0.5 if loss >= best else 2 if latest < loss else 0.97)
            best = min(best, loss)


class Learner:
    """The state of the descent, which outlives any one batch of rows. Its arrays are in the user's columns."""

    def __init__(self, size: int, settings: Settings) -> None:
        self._settings, self._random = settings, np.random.default_rng(settings.seed)
        #: The latest iterate, and the average of the iterates with the weight behind it.
        self.coef, self._average, self._average_weight = np.zeros(size), np.zeros(size), 0.0
        self._mean, self._variance = np.zeros(size), np.zeros(size)
        self._n_rows, self._weight, self._classes, self._visits = 0, 0.0, np.zeros(1), 0
        self._curvature, self._boldness = 0.25, 1.0

    @property
    def state(self) -> dict[str, Any]:
        """All that it has learnt: numbers and arrays, which any tool can save."""
        state = vars(self) | {"_random": self._random.bit_generator.state}
        del state["_settings"]
        return state

    @classmethod
    def resumed(cls, state: dict[str, Any], settings: Settings) -> Learner:
        """A learner that goes on from that state, under new settings, and leaves the state as it is."""
        learner = cls(0, settings)
        learner._random.bit_generator.state = state["_random"]
        vars(learner).update({name: copy(value) for name, value in state.items() if name != "_random"})
        return learner

    def resume_from(self, coef: Array) -> None:
        """Go on from the fit to the rows observed so far, as if an epoch over them had given it."""
        self.coef, self._average = coef.copy(), coef.copy()
        self._visits, self._average_weight = self._n_rows, self._n_rows**3 / 3

    def observe(self, objective: Objective) -> None:
        """Take note of rows that have not been seen before."""
        is_first, share = not self._n_rows, objective.total_weight / (self._weight + objective.total_weight)
        self._n_rows += objective.source.n_rows
        self._weight += objective.total_weight
        self._classes = self._classes + objective.class_weights
        if self._settings.rate is not None:
            return
        mean, variance = _rough_moments(objective)
        distance = objective.layout.in_user_order(mean + objective.layout.center) - self._mean
        self._variance += share * (
            objective.layout.in_user_order(variance) - self._variance + (1 - share) * distance**2
        )
        self._mean += share * distance
        if is_first and objective.free[0]:
            shares = (self._classes / self._weight * self._n_rows + 0.5) / (self._n_rows + self._classes.size / 2)
            self.coef[: objective.n_outputs] = np.log(shares / shares[0])[-objective.n_outputs :]
            self._curvature = float(shares @ (1 - shares)) / shares.size

    def scale_steps(self, factor: float) -> None:
        self._boldness = max(self._boldness * factor, 1)

    def epoch(self, objective: Objective) -> Array:
        """Visit each row once, and return the estimate as the objective's `theta`."""
        random = self._random if self._settings.shuffle else None
        self.__dict__ = objective.source.visit(
            partial(Learner._learn, objective=objective), self, _averaged, random
        ).__dict__
        return objective.layout.centered(self._average if self._settings.rate is None else self.coef)

    def _learn(self, rows: Block, objective: Objective) -> Learner:
        settings, self._last_weight = self._settings, float(rows.row_weights.sum())
        order = shuffled(rows.matrix.n_rows, self._random) if settings.shuffle else np.arange(rows.matrix.n_rows)
        ridge = objective.ridge / objective.total_weight
        dense, _ = rows.matrix.parts()
        n_outputs = objective.n_outputs
        split = n_outputs * (1 + (dense.n_columns if dense else 0))
        theta, center = objective.layout.centered(self.coef), np.zeros(objective.size)
        if settings.rate is not None:
            rates = settings.rate * objective.free
            decay = -np.log1p(-rates * ridge) if ridge.any() else EMPTY
            visit(rows, order, self._rule(rates, decay, center[n_outputs:split:n_outputs], n_outputs), theta)
            self.coef = objective.layout.uncentered(theta)
            return self

        # Dense columns are centred at their running means. Sparse ones are not, or every step would touch them all.
        mean = self._mean[objective.layout.order] - objective.layout.center
        center[n_outputs:split] = mean[n_outputs:split] * objective.free[0]
        spread = self._variance[objective.layout.order] + (mean - center) ** 2
        average = objective.layout.centered(self._average)
        for vector in (theta, average):
            vector[:n_outputs] += center[::n_outputs] @ vector.reshape(-1, n_outputs)
        self._adaptive_epoch(objective, rows, order, center[n_outputs:split:n_outputs], spread, ridge, theta, average)
        for vector in (theta, average):
            vector[:n_outputs] -= center[::n_outputs] @ vector.reshape(-1, n_outputs)
        self.coef, self._average = objective.layout.uncentered(theta), objective.layout.uncentered(average)
        return self

    def _adaptive_epoch(
        self,
        objective: Objective,
        rows: Block,
        order: Array,
        center: Array,
        spread: Array,
        ridge: Array,
        theta: Array,
        average: Array,
    ) -> None:
        """Steps are renewed after each stretch of rows. Only then are sparse coefficients shrunk and averaged."""
        batch, split = self._settings.batch_size, (center.size + 1) * objective.n_outputs
        # A stretch is long enough to outweigh the work on all columns between two stretches.
        shortest = max(32, 4 * objective.size * order.size // max(rows.matrix.n_entries * objective.n_outputs, 1))
        start = 0
        while start < order.size:
            length = min(max(shortest, self._visits // 4), max(shortest, order.size // 8, 1024))
            part = order[start : start + -(-length // batch) * batch]
            start, self._visits = start + part.size, self._visits + part.size
            steps = self._row_steps(spread, ridge, self._visits - part.size / 2) * objective.free
            n_steps = -(-part.size // batch)
            steps *= min(batch, order.size) ** 0.5
            decay = np.log1p(steps[:split] * ridge[:split])
            # Half of the stretch's shrinkage before it and half after it leaves no bias of the first order.
            shrinkage = np.exp(steps[split:] * ridge[split:] * (-n_steps / 2))
            theta[split:] *= shrinkage
            curvature, dense_mean = visit(rows, part, self._rule(steps, decay, center, objective.n_outputs), theta)
            theta[split:] *= shrinkage
            self._curvature += min(part.size / 2000, 0.5) * (curvature - self._curvature)
            # Later iterates count more, so that the average forgets the start.
            weight = part.size * float(self._visits) ** 2
            self._average_weight += weight
            latest = np.concatenate([dense_mean, theta[split:]])
            average += weight / self._average_weight * (latest - average)

    def _rule(self, steps: Array, decay: Array, center: Array, n_outputs: int) -> Rule:
        settings = self._settings
        return Rule(
            steps, decay, center, n_outputs, settings.batch_size, self._n_rows / self._weight, settings.rate is None
        )

    def _row_steps(self, spread: Array, ridge: Array, visits: float) -> Array:
        """Each column's step: one over the curvature that some recent rows give it."""
        rate = max(self._curvature, 0.01 * self._classes.min() / self._weight, 1e-6)
        shares = spread * rate + ridge + 1e-300
        degrees_of_freedom = rate * np.divide(spread, shares, out=shares).sum()
        # At first, so many rows that a typical one moves its own eta by about its residual, but a small share of all.
        first_memory = min(max(degrees_of_freedom, 1) / rate / 2, max(self._n_rows / 16, 2000))
        growth = (1 + visits / first_memory) ** _DECAY_POWER
        self._boldness = min(self._boldness, growth**0.8)
        memory = first_memory * growth / self._boldness
        stiffness = spread * (rate * memory) + ridge * (self._n_rows + visits / 2)
        return np.divide(1, stiffness, out=stiffness, where=stiffness > 0)


def _averaged(learners: list[Learner]) -> Learner:
    """Of learners that went through different rows from one start."""
    first, weights = learners[0], [learner._last_weight for learner in learners]
    for name in ("coef", "_average", "_average_weight", "_curvature", "_visits"):
        setattr(first, name, np.average([getattr(learner, name) for learner in learners], axis=0, weights=weights))
    first._visits = int(first._visits)
    return first


def _rough_moments(objective: Objective) -> tuple[Array, Array]:
    """Steps need only the columns' rough sizes, so a sample will do, unless it misses a column altogether."""
    source = objective.source
    if not source.pass_is_cheap and source.n_entries > 0.5 * source.n_rows * source.n_columns:
        mean, variance = column_moments(balanced_sample(objective, min(source.n_rows // 32, source.most_sample_rows)))
        if variance[objective.n_outputs :].all():
            return mean, variance
    return column_moments(objective)
