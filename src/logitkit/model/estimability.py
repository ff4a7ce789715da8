"""What a model's training data determines: the one test that scores, tests, margins, plots and exports share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import UNMOVED, Array
from logitkit.data.columns import Columns

from .records import Directions

if TYPE_CHECKING:
    from .fitted import Fitted


def as_matrix(directions: Directions, size: int) -> Any:
    """With a column for each direction."""
    from scipy.sparse import csc_array

    return csc_array(
        (directions.values, directions.places, directions.starts), (size, len(directions.pivots)), copy=True
    )


def _mixture(directions: Directions, size: int) -> Array:
    """What moves along any of the directions almost surely moves along a random mixture of them."""
    shares = np.random.default_rng(0).uniform(1, 2, len(directions.pivots)).repeat(np.diff(directions.starts))
    return np.bincount(directions.places, directions.values * shares, size)


def aliased_probe(model: Fitted) -> Array | None:
    """Coefficients whose score is beyond `UNMOVED` in just the rows that the data does not determine."""
    directions = model.estimability.aliased
    return None if directions is None else _mixture(directions, len(model.estimates))


def separating_probe(model: Fitted) -> Array | None:
    """Likewise for the rows whose score only the prior keeps finite. It has the shape of the score coefficients."""
    directions = model.estimability.separating
    return (
        None if directions is None else model.family.predictor_coefficients(_mixture(directions, model.parameters.size))
    )


def is_moved(scores: Array) -> Array:
    """By row, from a probe's scores. Those of several classes are relative to the first."""
    return np.asarray((np.abs(scores) if scores.ndim == 1 else np.abs(scores).max(axis=1)) > UNMOVED)


def moves_along(columns: Columns, directions: Any, intercept: bool = True) -> Any:
    """Sparse, by row and direction. `directions` has a row for the intercept, and then one for each model column."""
    from scipy import sparse

    directions, (dense, codes, positions) = directions.tocsr(), columns.on_host()
    own = directions[1:] if positions is None else directions[positions + 1]
    split = 0 if dense is None else dense.shape[1]
    used = np.flatnonzero(np.diff(own.indptr[: split + 1]))
    moves = sparse.csr_array(np.full((columns.shape[0], 1), float(intercept))) @ directions[[0]]
    if dense is not None:
        moves += sparse.csr_array(dense[:, used].astype(float)) @ own[used]
    return moves if codes is None else moves + sparse.csr_array(codes) @ own[split:]


def without_noise(moves: Any) -> Any:
    moves = moves.tocsr()
    moves.data[np.abs(moves.data) <= UNMOVED] = 0
    moves.eliminate_zeros()
    return moves


def dependences(model: Fitted) -> dict[int, list[int]]:
    """By place in the estimates: for each redundant column, the other columns that determine it."""
    if (directions := model.estimability.aliased) is None:
        return {}
    redundant = set(model.positions(model.findings.redundant))
    return {
        pivot: sorted(place for place in directions.places[start:end] if place not in (0, pivot))
        for pivot, start, end in zip(directions.pivots, directions.starts, directions.starts[1:])
        if pivot in redundant
    }


def open_combinations(model: Fitted, combinations: Array) -> tuple[bool, bool]:
    """Whether any row of `combinations @ parameters` moves along an aliased direction, and a separating one."""

    def any_moves(directions: Directions | None, rows: Array) -> bool:
        if directions is None:
            return False
        matrix = as_matrix(directions, rows.shape[1])
        return bool((np.abs(rows @ matrix) > 1e-7 * (np.abs(rows) @ abs(matrix))).any())

    by_class = (
        combinations[:, : model.estimates.size].reshape(len(combinations), len(model.estimates), -1).swapaxes(1, 2)
    )
    aliased, separating = model.estimability.aliased, model.estimability.separating
    return any_moves(aliased, by_class.reshape(-1, len(model.estimates))), any_moves(separating, combinations)
