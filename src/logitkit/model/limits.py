"""Rows at their limit: where the probabilities go as the separated coefficients run to infinity."""

from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import UNMOVED, Array
from ..design.columns import Columns
from ..likelihood import against_own_class
from .estimability import as_matrix, moves_along, separating_probe, without_noise
from .fitted import Fitted
from .labelled import Labelled
from .prediction import linear_scores

if TYPE_CHECKING:
    from ..inference.cone import Cone

#: Added to a score, it makes a probability exactly 0 or 1.
_FAR = 1e100


def training_limits(model: Fitted, rows: Labelled) -> Array:
    """What takes the training rows' scores to their limit, when added. Each ends on the side of its own class."""
    if (probe := separating_probe(model)) is None:
        return np.zeros(rows.scores.shape)
    moves = linear_scores(rows.columns, probe)
    if moves.ndim == 1:
        return _FAR * (np.abs(moves) > UNMOVED) * (2 * rows.labels - 1)
    return -_FAR * (np.abs(against_own_class(moves, rows.labels)) > UNMOVED)


class Limits:
    """The limits of other rows, as far as the training rows imply them."""

    def __init__(self, model: Fitted, rows: Labelled) -> None:
        assert model.estimability.separating is not None
        directions, width = (
            as_matrix(model.estimability.separating, model.estimates.size).tocsr(),
            model.estimates[0].size,
        )
        #: Two classes count as a reference at 0, and the event.
        self._by_class = [0 * directions] * (width == 1) + [directions[own::width] for own in range(width)]
        self._rows, self._is_binary = rows, width == 1

    def moves(self, columns: Columns, without: Array | None = None) -> list[Any]:
        """By class, how the rows move along each direction. Only with some columns left out is the intercept in."""
        from scipy.sparse import diags_array

        if without is None:
            return [moves_along(columns, own, intercept=False) for own in self._by_class]
        kept = diags_array(np.isin(np.arange(self._by_class[0].shape[0]), without + 1, invert=True) * 1.0)
        return [moves_along(columns, kept @ own) for own in self._by_class]

    def of(self, moves: list[Any]) -> Array:
        """As `training_limits`. A row is NaN if separating directions disagree on which of its classes wins."""
        n_rows, width = moves[0].shape[0], len(moves)
        signs = np.zeros((n_rows, width, width))
        for one, other in combinations(range(width), 2):
            signs[:, one, other] = self._cone.signs(without_noise(moves[one] - moves[other]))
        signs -= signs.swapaxes(1, 2)
        loses = np.asarray((signs < 0).any(axis=2))
        is_open: Any = (np.isnan(signs) & ~loses[:, None] & ~loses[..., None]).any(axis=(1, 2))
        limits = np.where(is_open[:, None], np.nan, -_FAR * loses)
        return limits[:, 1] - limits[:, 0] if self._is_binary else limits

    @cached_property
    def _cone(self) -> "Cone":
        from scipy.sparse import vstack

        from ..inference.cone import Cone

        moves, labels = self.moves(self._rows.columns, np.empty(0, int)), self._rows.labels
        rows = [np.flatnonzero(labels == own) for own in range(len(moves))]
        return Cone(without_noise(vstack([own[at] - rival[at] for own, at in zip(moves, rows) for rival in moves])))
