"""Rows at their limit: where the probabilities go as the separated coefficients run to infinity."""

from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.engine.families.base import FAR
from logitkit.model.estimability import as_matrix, moves_along, separating_probe, without_noise
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import linear_scores

from .evaluation_data import EvaluationData

if TYPE_CHECKING:
    from logitkit.inference.cone import Cone


def training_limits(model: Fitted, rows: EvaluationData) -> Array:
    """What takes the training rows' scores to their limit, when added. Each ends on the side of its own class."""
    if (probe := separating_probe(model)) is None:
        return np.zeros(rows.scores.shape)
    return model.family.limits(linear_scores(rows.columns, probe), rows.labels, rows.strata)


class Limits:
    """The limits of other rows, as far as the training rows imply them."""

    def __init__(self, model: Fitted, rows: EvaluationData) -> None:
        from scipy.sparse import vstack

        assert model.estimability.separating is not None
        directions = as_matrix(model.estimability.separating, model.parameters.size).tocsr()
        width, size = model.family.n_outputs, model.estimates.size
        leading = vstack([directions[:width], directions[size:]]).toarray()
        intercepts = model.family.predictor_coefficients(leading).reshape(-1, leading.shape[1])
        self._by_score = [
            vstack([own[None], directions[width + at % width : size : width]], "csr")
            for at, own in enumerate(intercepts)
        ]
        #: Otherwise each score is the log odds of passing a cut, of which two classes have one.
        self._has_rivals, self._rows = width > 1, rows

    def moves(self, columns: Columns, without: Array | None = None) -> list[Any]:
        """By score, how the rows move along each direction. Only with some columns left out is the intercept in."""
        if without is None:
            return [moves_along(columns, own, intercept=False) for own in self._by_score]
        from scipy.sparse import diags_array

        kept = diags_array(np.isin(np.arange(self._by_score[0].shape[0]), without + 1, invert=True) * 1.0)
        return [moves_along(columns, kept @ own) for own in self._by_score]

    def of(self, moves: list[Any]) -> Array:
        """As `training_limits`. A row is NaN if separating directions disagree on which of its classes wins."""
        n_rows, width = moves[0].shape[0], len(moves)
        if not self._has_rivals:
            signs = np.column_stack([self._cone.signs(without_noise(own)) for own in moves])
            return FAR * signs.reshape(n_rows, *self._rows.scores.shape[1:])
        signs = np.zeros((n_rows, width, width))
        for one, other in combinations(range(width), 2):
            signs[:, one, other] = self._cone.signs(without_noise(moves[one] - moves[other]))
        signs -= signs.swapaxes(1, 2)
        loses = np.asarray((signs < 0).any(axis=2))
        is_open: Any = (np.isnan(signs) & ~loses[:, None] & ~loses[..., None]).any(axis=(1, 2))
        return np.where(is_open[:, None], np.nan, -FAR * loses)

    @cached_property
    def _cone(self) -> Cone:
        from scipy.sparse import vstack

        from logitkit.inference.cone import Cone

        moves, labels = self.moves(self._rows.columns, np.empty(0, int)), self._rows.labels
        if not self._has_rivals:
            sides = (np.where(labels > cut, 1.0, -1.0)[:, None] for cut in range(len(moves)))
            return Cone(without_noise(vstack([own.multiply(side) for own, side in zip(moves, sides)])))
        rows = [np.flatnonzero(labels == own) for own in range(len(moves))]
        return Cone(without_noise(vstack([own[at] - rival[at] for own, at in zip(moves, rows) for rival in moves])))
