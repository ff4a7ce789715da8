"""A short way to the model of a small plain array, where the general one takes ten times as long as the solver."""

import math

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import Categories
from logitkit.design.encoder import ArrayEncoder
from logitkit.design.target import Outcome
from logitkit.engine.matrix.dense import LargeDenseMatrix, layout_of
from logitkit.engine.solvers.small import minimize_small
from logitkit.inference.estimate import intercept_only_loss
from logitkit.model.model import Model
from logitkit.model.records import Estimability, Findings, Goodness, Penalty, Run

from .options import Options

_NO_FINDINGS, _ALL_DETERMINED = Findings(), Estimability()


def small_fit(X: Array, y: Categories, encoder: ArrayEncoder, intercept: bool, options: Options) -> Model | None:
    """As `fit_training` for two classes, the greater as the event, with at most a plain ridge and no errors.

    It is `None` where the general way is needed.
    """
    if len(y.levels) != 2 or y.codes.shape != X.shape[:1] or y.codes.min() < 0 or not LargeDenseMatrix.can_read(X):
        return None
    (n_rows, n_columns), alpha, values = X.shape, float(options.alpha), sorted(y.levels)
    labels = (y.codes == y.levels.index(values[1])).view(np.uint8)
    counts = [float(n_rows - (n_events := np.count_nonzero(labels))), float(n_events)]
    ridge, start = np.zeros((2, n_columns + 1))
    ridge[1:], start[0] = alpha * n_rows, math.log(counts[1] / counts[0]) * intercept
    matrix, sums = layout_of(X, np.zeros(n_columns)), np.zeros(n_columns)
    if not (result := minimize_small(matrix, (labels, None, None), ridge, intercept, start, options.accuracy, sums)):
        return None
    loss = result.loss - alpha * n_rows * float(result.theta[1:] @ result.theta[1:]) / 2
    null = intercept_only_loss(counts) if intercept else n_rows * math.log(2)
    return Model(
        encoder=encoder,
        outcome=Outcome("y", values[1], values, counts),
        roles={},
        weight_type=None,
        intercept=intercept,
        estimates=result.theta,
        auxiliary=ridge[:0],
        errors="penalized" if alpha else "skipped",
        method="penalized" if alpha else "mle",
        penalty=Penalty(alpha, False) if alpha else None,
        n_rows=n_rows,
        goodness=Goodness.of(loss, null, n_columns + intercept, None if alpha else n_rows),
        findings=_NO_FINDINGS,
        means=sums / n_rows,
        estimability=_ALL_DETERMINED,
        run=Run("auto", True, np.divide(result.losses, n_rows)),
    )
