"""Folds for cross-validation. A fold is a new weight for each row, so the data is never copied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, random_by_key
from ..errors import DataError
from ..objective.objective import Objective
from ..source.block import Block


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
