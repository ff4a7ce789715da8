"""Which columns a lasso is likely to need."""

from functools import partial

import numpy as np

from ..arrays import Array
from ..objective.objective import Objective
from ..source.block import Block
from .exact import NotFiniteError

#: A column joins the working set once its gradient is expected to be this share of what would move it from zero.
_LIKELY = 0.75


def urges(objective: Objective, theta: Array, gradient: Array) -> Array:
    """For each column at zero under a lasso, its gradient as a share of what would move it; 0 for any other."""
    kinks = objective.kinks
    assert kinks
    pull = np.abs(gradient) * (((gradient < 0) & (kinks.upper > 0)) | ((gradient > 0) & (kinks.lower < 0)))
    shares = np.divide(
        pull, kinks.lasso, out=np.zeros(theta.size), where=objective.free & (theta == 0) & (kinks.lasso > 0)
    )
    return shares if objective.n_outputs == 1 else shares.reshape(-1, objective.n_outputs).max(axis=1)


def working_set(objective: Objective, theta: Array, expected_urges: Array, earlier: Array) -> Array:
    """The columns in use, the `earlier` ones, and the likeliest others."""
    assert objective.kinks
    needed = (theta != 0) | (objective.free & (objective.kinks.lasso == 0))
    chosen = needed.reshape(-1, objective.n_outputs).any(axis=1)
    # A sparse column costs so little that a working set of them may be larger.
    source, likely = objective.source, np.flatnonzero(expected_urges > _LIKELY)
    room = max(
        3 * np.count_nonzero(chosen), min(source.n_rows * source.n_columns // source.n_entries * 600, source.n_rows), 50
    )
    chosen[likely[np.argsort(-expected_urges[likely])[:room]]] = chosen[earlier] = True
    return np.flatnonzero(chosen)


def gradients(objective: Objective, thetas: Array) -> Array:
    """The loss's gradient at each row of `thetas`, most of whose coefficients are zero."""
    by_column = thetas.reshape(len(thetas), -1, objective.n_outputs)
    used = np.flatnonzero(by_column[:, 1:].any(axis=(0, 2)))
    coefficients = by_column[:, np.append(0, used + 1)].swapaxes(0, 1).reshape(used.size + 1, -1)
    result = objective.source.sum(partial(_gradients, objective=objective, used=used, coefficients=coefficients))
    if not np.isfinite(result).all():
        raise NotFiniteError
    return result.reshape(len(thetas), objective.n_outputs, -1).swapaxes(1, 2).reshape(thetas.shape)


def _gradients(block: Block, objective: Objective, used: Array, coefficients: Array) -> Array:
    """A row for each column of `coefficients`."""
    residuals = objective.family.residuals(block.select(used), coefficients)
    if residuals.shape[1] == 1:
        return block.transposed_times(residuals[:, 0])[None]
    return np.hstack([residuals.sum(axis=0)[:, None], block.matrix.screening_times(residuals).T])
