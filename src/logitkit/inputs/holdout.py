"""One side of a random split of the rows."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..design.piece import Opened, Piece


class Holdout(NamedTuple):
    """The target and roles must be columns of the data."""

    data: Any
    share: float
    seed: int
    is_test: bool
    #: The target or formula. If the target is a column, each of its values is split in the same proportion.
    target: str | None

    def side(self, piece: Piece) -> Piece:
        opened = piece.opened
        random = np.random.default_rng([self.seed, opened.n_rows])
        order = random.permutation(opened.n_rows)
        order = order[np.argsort(self._strata(opened)[order], kind="stable")]
        is_held_out = np.diff(np.floor(np.arange(order.size + 1) * self.share + random.random())) > 0
        return piece._replace(opened=opened.take(np.sort(order[is_held_out == self.is_test])))

    def _strata(self, opened: Opened) -> Array:
        if opened.labels is not None:
            return opened.labels
        target = self.target or ""
        name = opened.table and (
            opened.table.resolve(target) or opened.table.resolve(target.partition("~")[0].strip(" `"))
        )
        return opened.table.cells(name).codes if opened.table and name else np.zeros(opened.n_rows)
