"""Read labels and class weights as scikit-learn does."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..design import checks
from ..design.columns import Columns
from ..design.piece import Opened, Piece
from ..design.row_values import read_separate_target
from ..design.target import target_categories
from ..errors import DataError
from ..tables.categories import Categories


def as_matrix(piece: Piece) -> Piece:
    opened, table = piece.opened, piece.opened.table
    if table:
        opened = Opened(None, Columns(table.matrix(table.names), None), None, table.where)
    return Piece(opened, classes_of(np.ravel(piece.target)), piece.roles)


def _row_weights(piece: Piece) -> Array | None:
    given, n_rows = piece.roles.weights, piece.opened.n_rows
    read_separate_target(piece.target, n_rows, {})
    return None if given is None else checks.as_vector(given, n_rows, "sample_weight")


def class_counts(class_weight: Any, piece: Piece) -> dict[Any, float]:
    """The summed weight of each class, where it matters."""
    if class_weight is None and piece.roles.weights is None:
        return dict.fromkeys(piece.target.levels, 1.0)
    return dict(zip(piece.target.levels, piece.target.totals(_row_weights(piece)).tolist()))


def class_weighted(piece: Piece, by_class: dict[Any, float]) -> Piece:
    weights = np.array([*(by_class.get(level, 0) for level in piece.target.levels), 0])[piece.target.codes]
    given = _row_weights(piece)
    return piece._replace(roles=piece.roles._replace(weights=weights if given is None else weights * given))


def classes_of(y: Array) -> Categories:
    """Labels are taken as they are, as scikit-learn does: "a" and "a " are two classes."""
    if y.dtype.kind not in "OUS":
        return target_categories(y)
    try:
        levels = sorted(set(y.tolist()))
    except TypeError:
        raise DataError("Unknown label type: y mixes types, or has missing values. Give it one type.") from None
    if len(levels) == 2:
        return Categories((y == levels[1]).view(np.int8), levels)
    return Categories(np.searchsorted(np.array(levels, y.dtype), y), levels)
