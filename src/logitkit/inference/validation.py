"""Cross-validation of a penalty by held-out log loss."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from .. import progress
from ..arrays import Array
from ..errors import DataError, counted, warn
from ..objective.objective import Objective
from ..source.block import Block
from .estimate import Estimate
from .folds import Fold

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
    losses, weights, used = [], [], []
    for number, fold in enumerate(folds):
        with progress.stage(f"Fold {number + 1} of {len(folds)}", number / len(folds)):
            training = objective.on(objective.source.reweighted(fold.training))
            if not (training.class_weights > 1e-12 * training.total_weight).all():
                continue
            estimates, totals = fit_path(number, training), []
            while thetas := [found.result.theta for found in islice(estimates, _BATCH)]:
                terms = partial(_held_out_losses, objective=objective, test=fold.test, thetas=np.transpose(thetas))
                *sums, weight = objective.source.sum(terms)
                totals += sums
        if weight > 0:
            losses.append(np.divide(totals, weight))
            weights.append(weight)
            used.append(number)
    if not used:
        raise DataError("No fold has rows to test and every class to learn from. Merge or remove the rarest classes.")
    if lacking := len(folds) - len(used):
        warn(
            f"{lacking} of {counted(len(folds), 'fold')} lacked a class to learn from or rows to test, and had no say."
        )
    return Scores(np.array(losses), np.array(weights)), used


def _held_out_losses(block: Block, objective: Objective, test: Callable[[Block], Block], thetas: Array) -> Array:
    """The summed loss of each column of `thetas`, and then the summed weight."""
    by_column = thetas.reshape(objective.size // objective.width, -1)
    used, held = np.flatnonzero(by_column[1:].any(axis=1)), test(block)
    rows = held.select(used) if 2 * used.size < len(by_column) else held
    coefficients = by_column if rows is held else by_column[np.append(0, used + 1)]
    total = np.zeros(thetas.shape[1] + 1)
    for _, part in rows.take(np.flatnonzero(held.row_weights)).parts_for(coefficients):
        scores = part.scores(coefficients).reshape(part.labels.size, objective.width, -1)
        losses = [part.row_weights @ objective.row_losses(each, part.labels) for each in scores.transpose(2, 0, 1)]
        total += [*losses, part.row_weights.sum()]
    return total
