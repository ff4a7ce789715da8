"""Cross-validation of a penalty by held-out log loss. A fold is a new weight for each row, so no data is copied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.arrays import UNMOVED, Array, random_by_key
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block
from logitkit.errors import DataError, counted, warn
from logitkit.threads import Workers

from .estimate import Estimate
from .terms import Terms


class Fold(NamedTuple):
    """Each gives a block with the weights, and for counted trials the labels, of one side."""

    training: Callable[[Block], Block]
    test: Callable[[Block], Block]


def stratified_folds(objective: Objective, count: int, seed: int, split_weights: bool) -> list[Fold]:
    """Each run of `count` rows of one class is dealt out to the folds, starting at a random one.

    With `split_weights`, a row of weight 3 is dealt out as three rows.
    """
    units = partial(_units, objective=objective, split_weights=split_weights)
    firsts, totals = zip(*objective.source.collect(lambda block: (block.first_row, units(block).sum(axis=0))))
    earlier = dict(zip(firsts, np.cumsum(totals, axis=0) - totals))

    def dealt(block: Block, fold: int, is_test: bool) -> Block:
        own, shares = units(block), objective.family.class_shares(block)
        ends = earlier[block.first_row] + own.cumsum(axis=0)
        rows, classes = own.nonzero()
        size, end = own[rows, classes], ends[rows, classes]
        held = _held_out(end, classes, fold, count, seed) - _held_out(end - size, classes, fold, count, seed)
        shares[rows, classes] *= (held if is_test else size - held) / size
        weights = shares.sum(axis=1)
        labels = shares[:, 1] / np.maximum(weights, 1e-300) if block.labels.dtype.kind == "f" else block.labels
        return replace(block, weights=weights, labels=labels)

    return [Fold(*(partial(dealt, fold=fold, is_test=side) for side in (False, True))) for fold in range(count)]


def _units(block: Block, objective: Objective, split_weights: bool) -> Array:
    """Shape (rows, classes): how many rows of each class a row stands for."""
    shares = objective.family.class_shares(block)
    return (np.ceil(shares - 1e-6) if split_weights else np.zeros(1)).clip(shares > 0, None).astype(np.int64)


def _held_out(n_units: Array, classes: Array, fold: int, count: int, seed: int) -> Array:
    """How many of a class's first so many units the fold gets."""
    runs, rest = np.divmod(n_units, count)
    return runs + ((random_by_key(runs * 1021 + classes, seed) + fold) % count < rest)


def grouped_folds(names: Sequence[Any], weights: Array, count: int, seed: int) -> list[Fold]:
    """The rows of one cluster stay together. Clusters are dealt out by their names, so the rows' order is no matter."""
    present = np.array(sorted(np.flatnonzero(weights).tolist(), key=names.__getitem__), np.intp)
    if present.size < 2:
        raise DataError("Cross-validation by groups needs at least two, and all rows are in one. Check the groups.")
    folds = np.zeros(weights.size, np.int32)
    folds[present] = np.random.default_rng(seed).permutation(present.size) % count

    def side(block: Block, fold: int, is_test: bool) -> Block:
        is_held_out = folds[block.extras["cluster"].astype(np.intp)] == fold
        return replace(block, weights=block.row_weights * (is_held_out == is_test))

    return [
        Fold(*(partial(side, fold=fold, is_test=each) for each in (False, True))) for fold in range(folds.max() + 1)
    ]


def given_folds(splits: Iterable[tuple[Array, Array]], n_rows: int) -> Iterator[Fold]:
    """From pairs of training and test rows, as scikit-learn's splitters give them."""

    def side(block: Block, counts: Array) -> Block:
        return replace(block, weights=block.row_weights * counts[block.first_row :][: block.labels.size])

    for split in splits:
        try:
            training, test = (np.bincount(np.arange(n_rows)[np.asarray(rows)], minlength=n_rows) for rows in split)
        except (IndexError, TypeError, ValueError) as error:
            raise DataError(
                f"cv must give pairs of training and test rows among the {n_rows:,} used: {error}."
            ) from None
        yield Fold(
            *(partial(side, counts=counts.astype(np.min_scalar_type(counts.max()))) for counts in (training, test))
        )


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
    objective: Objective,
    folds: Sequence[Fold],
    fit_path: Callable[[int, Objective], Iterator[Estimate]],
    rebuilt: Callable[[int], tuple[Objective, Fold]] | None = None,
) -> tuple[Scores, list[int]]:
    """`fit_path` gets a fold's number and its training rows. Returns the scores, and the folds that could be used.

    `rebuilt` gives all the rows with a fold's own columns, and the fold among those.
    """
    source, outer = copy(objective.source), Workers(1)
    # A path in memory is mostly one thread's work, so there each thread takes whole folds.
    if source.in_memory and source.is_large:
        outer, source.workers = source.workers, source.workers.alone()

    undetermined: list[int] = []

    def score(number: int) -> list[float]:
        """The mean losses and then the weight, or nothing."""
        with progress.stage(f"Fold {number + 1} of {len(folds)}", number / len(folds)):
            whole, fold = rebuilt(number) if rebuilt else (objective, folds[number])
            rows = source if whole is objective else whole.source
            training, sums = whole.on(rows.reweighted(fold.training)), np.zeros(1)
            if not (training.class_weights > 1e-12 * training.total_weight).all():
                return []
            estimates, totals = fit_path(number, training), list[float]()
            while batch := list(islice(estimates, _BATCH)):
                thetas, last = [found.result.theta for found in batch], batch[-1]
                sums = rows.sum(partial(_held_out_losses, objective=whole, test=fold.test, thetas=np.transpose(thetas)))
                totals += sums[:-1].tolist()
            if last.dependence:
                from .estimability import aliased_directions

                directions, dropped = aliased_directions(last, Terms())
                probe = directions @ np.random.default_rng(0).uniform(1, 2, dropped.size)
                undetermined.append(sum(rows.collect(partial(_n_moved, test=fold.test, probe=probe))))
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
