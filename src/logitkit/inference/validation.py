"""Cross-validation of a penalty by held-out log loss."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from .. import progress
from ..arrays import UNMOVED, Array
from ..errors import DataError, counted, warn
from ..objective.objective import Objective
from ..source.block import Block
from ..threads import Workers
from .estimate import Estimate
from .folds import Fold
from .terms import Terms

#: One pass over the held-out rows scores this many fits.
_BATCH = 25


class Scores(NamedTuple):
    #: Shape (folds, alphas): the mean held-out log loss.
    losses: Array
    #: Each fold's held-out weight.
    weights: Array

    @property
    def mean(self) -> Array:
        return np.average(self.losses, axis=0, weights=self.weights)

    @property
    def se(self) -> Array:
        variance = np.average((self.losses - self.mean) ** 2, axis=0, weights=self.weights)
        return np.sqrt(variance / max(self.weights.size - 1, 1))

    def choices(self) -> tuple[int, int]:
        """Among falling alphas: the best, and the largest that is within one standard error of it."""
        best = int(self.mean.argmin())
        return best, int(np.argmax(self.mean <= self.mean[best] + self.se[best]))


def cross_validate(
    objective: Objective, folds: Sequence[Fold], fit_path: Callable[[int, Objective], Iterator[Estimate]]
) -> tuple[Scores, list[int]]:
    """`fit_path` gets a fold's number and its training rows. Returns the scores, and the folds that could be used."""
    source, outer = copy(objective.source), Workers(1)
    # A path in memory is mostly one thread's work, so there each thread takes whole folds.
    if source.in_memory and source.compiled:
        outer, source.workers = source.workers, source.workers.alone()

    undetermined: list[int] = []

    def score(number: int) -> list[float]:
        """The mean losses and then the weight, or nothing."""
        with progress.stage(f"Fold {number + 1} of {len(folds)}", number / len(folds)):
            training, sums = objective.on(source.reweighted(folds[number].training)), np.zeros(1)
            if not (training.class_weights > 1e-12 * training.total_weight).all():
                return []
            estimates, totals = fit_path(number, training), list[float]()
            while batch := list(islice(estimates, _BATCH)):
                thetas, last = [found.result.theta for found in batch], batch[-1]
                sums = source.sum(
                    partial(_held_out_losses, objective=objective, test=folds[number].test, thetas=np.transpose(thetas))
                )
                totals += sums[:-1].tolist()
            if last.dependence:
                from .estimability import aliased_directions

                directions, dropped = aliased_directions(last, Terms())
                probe = directions @ np.random.default_rng(0).uniform(1, 2, dropped.size)
                undetermined.append(sum(source.collect(partial(_n_moved, test=folds[number].test, probe=probe))))
        return [*np.divide(totals, sums[-1]), sums[-1]] if sums[-1] > 0 else []

    results = outer.map(score, range(len(folds)))
    used = [number for number, result in enumerate(results) if result]
    if not used:
        raise DataError("No fold has rows to test and every class to learn from. Merge or remove the rarest classes.")
    if lacking := len(folds) - len(used):
        warn(
            f"{lacking} of {counted(len(folds), 'fold')} lacked a class to learn from or rows to test, and had no say."
        )
    if sum(undetermined):
        warn(
            f"{counted(sum(undetermined), 'held-out row')} had values whose effect the other folds do not determine, "
            "and were scored with that effect at 0. Merge the rare levels among the columns that have no penalty."
        )
    table = np.array([results[number] for number in used])
    return Scores(table[:, :-1], table[:, -1]), used


def _n_moved(block: Block, test: Callable[[Block], Block], probe: Array) -> int:
    return int(np.count_nonzero((np.abs(block.times(probe)) > UNMOVED) & (test(block).row_weights > 0)))


def _held_out_losses(block: Block, objective: Objective, test: Callable[[Block], Block], thetas: Array) -> Array:
    """The summed loss of each column of `thetas`, and then the summed weight."""
    by_column = (
        thetas.reshape(-1, objective.n_outputs, thetas.shape[1])
        .swapaxes(1, 2)
        .reshape(objective.size // objective.n_outputs, -1)
    )
    used, held = np.flatnonzero(by_column[1:].any(axis=1)), test(block)
    rows = held.select(used) if 2 * used.size < len(by_column) else held
    coefficients = by_column if rows is held else by_column[np.append(0, used + 1)]
    total = np.zeros(thetas.shape[1] + 1)
    for _, part in rows.take(np.flatnonzero(held.row_weights)).parts_for(coefficients):
        total += [*objective.family.losses(part, coefficients), part.row_weights.sum()]
    return total
